/* A growing string, and helpers for fixed ones. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/status.h"

/* Zero is empty. A failed allocation is remembered, so check once, with text_status, after the last append.
 */
typedef struct {
  char *data;
  size_t length, capacity;
  bool failed;
} Text;

void text_append(Text *text, const void *bytes, size_t length);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2);
j3d_status text_status(const Text *text);
const char *text_string(const Text *text);
void text_free(Text *text);

/* Appends a file, or refuses one longer than `limit`. */
j3d_status text_read_file(Text *text, const char *path, size_t limit);

/* snprintf that tells whether the result fitted. */
bool format_into(char *buffer, size_t capacity, const char *format, ...) PRINTF_LIKE(3);
#define FORMAT(array, ...) format_into(array, sizeof(array), __VA_ARGS__)

/* Inline, since planning looks everything up by name, and the generator asks the second of every line. */
static inline bool same(const char *a, const char *b) { return *a == *b && strcmp(a, b) == 0; }
static inline bool starts_with(const char *string, const char *prefix) {
  return (!*prefix || *string == *prefix) && strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *string, const char *suffix);
bool parse_integer(const char *string, int64_t *value);

/* Letters, digits and underscores: safe in generated source and on a command line. */
bool is_word(const char *string);

/* The variable's value, or NULL if it is unset or empty. */
const char *environment(const char *name);
