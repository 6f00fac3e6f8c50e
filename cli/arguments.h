/* A verb's command line. */
#pragma once

#include "formats/io/report.h"

enum { MAX_ARGUMENTS = 4096 };

typedef struct {
  int count; /* of positional arguments */
  const char *positional[MAX_ARGUMENTS];
  int option_count;
  struct {
    char name[32];
    const char *value;
    bool is_output;
  } options[MAX_ARGUMENTS];
} Arguments;

/* `known` lists the options between spaces. Those that take a value end in "=", in "=+" if they may be
 * repeated, or in "=>" if they name a file to write. Both "--name value" and "--name=value" are read. */
bool arguments_parse(int count, char **words, const char *known, Arguments *arguments);

/* The value of the option's nth use, "" for a switch, or NULL. */
const char *option_at(const Arguments *arguments, const char *name, int nth);
static inline const char *option(const Arguments *arguments, const char *name) {
  return option_at(arguments, name, 0);
}

bool required_option(const Arguments *arguments, const char *name, const char **value);

/* Reads `count` integers from `least` to INT32_MAX, with commas between, or one that stands for them all.
 * If the option is absent, `values` is left alone. */
bool integer_option(const Arguments *arguments, const char *name, int32_t least, int count, int32_t *values);

/* Reads exactly `count` numbers that are finite as f32, with commas between. */
bool required_numbers(const Arguments *arguments, const char *name, int count, double *values);

/* Reads --background, which is black unless it is given. */
bool background_option(const Arguments *arguments, float colour[3]);
