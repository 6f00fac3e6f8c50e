/* Named values, written "NAME=VALUE NAME=VALUE". Names are words; values are words or integers. */
#pragma once

#include "base/text.h"

enum { WORD_BYTES = 32, MAX_PARAMS = 48, LINE_BYTES = 256 };

typedef struct {
  char name[WORD_BYTES], value[WORD_BYTES];
} Param;

typedef struct {
  int count;
  Param items[MAX_PARAMS];
} Params;

/* Adds or replaces a value. */
j3d_status params_set(Params *params, const char *name, const char *value);
j3d_status params_set_number(Params *params, const char *name, int64_t value);

/* Adds the pairs of a formatted text. A name that is already there is an error. */
j3d_status params_add(Params *params, const char *format, ...) PRINTF_LIKE(2);

/* Likewise for all but one of another set. */
j3d_status params_add_others(Params *params, const Params *from, const char *left_out);

/* NULL if absent. */
const char *params_get(const Params *params, const char *name);
/* 0 if absent or not a number. */
int64_t params_number(const Params *params, const char *name);

j3d_status params_format(const Params *params, char line[LINE_BYTES]);
