/* JSON, through Jansson: the command's reports, and the files that it reads. */
#pragma once

#include "formats/io/file.h"

/* A report is built from the outside in, and printed as one line when its outermost bracket closes. A key is
 * NULL for the outermost object and inside a list. */
void json_open(const char *key, char bracket);
void json_close(char bracket);

/* A byte that is not UTF-8, as a file's name may have, becomes U+FFFD. */
void json_text(const char *key, const char *value);
void json_int(const char *key, int64_t value);
/* To five digits, or to a whole number if that has more. What is not finite becomes null. */
void json_number(const char *key, double value);
void json_bool(const char *key, bool value);
struct json_t;
void json_copy_of(const char *key, const struct json_t *value);

/* Fails if a report was left unprinted for lack of memory. */
bool json_was_printed(void);

/* Every number becomes a real. An error names its line. The caller releases `root`, or it is NULL. */
bool json_parse(const File *file, struct json_t **root);

/* These take a value of such a file, or NULL. They fail without a message unless it is a list of just `count`
 * numbers, or a whole number from 0 to 2^53. */
bool json_to_numbers(const struct json_t *list, size_t count, double *numbers);
bool json_to_count(const struct json_t *value, int64_t *count);

/* Whether it is this string. */
bool json_is_text(const struct json_t *value, const char *text);
