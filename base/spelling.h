/* Words and numbers as people type them. None of this depends on the locale. */
#pragma once

#include "base/text.h"

void make_lower_case(char *string);
bool same_in_any_case(const char *a, const char *b);

/* An integer, also as 125_000, 1e5, 1.25e5 or 64.0. */
bool parse_typed_integer(const char *string, int64_t *value);

/* Where in `names`, which spaces or commas separate, the one nearest to `typed` begins. NULL if none is
 * close. */
const char *nearest_name(const char *typed, const char *names);

/* Ends the current message with "; did you mean NAME?", if there is such a name. */
void suggest_nearest(const char *typed, const char *names);
