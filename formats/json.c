#include "formats/json.h"

#include <assert.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Writing ---- */

enum { MAX_DEPTH = 8, DIGITS = 15, LONGEST_CHARACTER = 4 };

static json_t *open_values[MAX_DEPTH]; /* a reference to each, the outermost first */
static int depth;
static bool is_out_of_memory;

/* Takes the reference. */
static void add(const char *key, json_t *value) {
  json_t *container = open_values[depth - 1];
  is_out_of_memory |=
      (key ? json_object_set_new(container, key, value) : json_array_append_new(container, value)) != 0;
}

void json_open(const char *key, char bracket) {
  assert(depth < MAX_DEPTH);
  json_t *container = bracket == '{' ? json_object() : json_array();
  if (depth)
    add(key, json_incref(container));
  open_values[depth++] = container;
}

void json_close(char bracket) {
  json_t *container = open_values[--depth];
  is_out_of_memory |= bracket == '}' ? !json_is_object(container) : !json_is_array(container);
  if (!depth && !is_out_of_memory) {
    char *line = json_dumps(container, JSON_REAL_PRECISION(DIGITS));
    is_out_of_memory = !line;
    show_progress(NULL, 0, 0);
    if (line)
      puts(line);
    fflush(stdout);
    free(line);
  }
  json_decref(container);
}

/* The bytes of the character that `text` begins with, or 0 if Jansson does not take it for UTF-8. */
static size_t character_bytes(const char *text) {
  for (size_t bytes = 1; bytes <= strnlen(text, LONGEST_CHARACTER); bytes++) {
    json_t *character = json_stringn(text, bytes);
    if (character) {
      json_decref(character);
      return bytes;
    }
  }
  return 0;
}

static json_t *repaired_string(const char *text) {
  static const char REPLACEMENT[] = "\uFFFD";
  char *repaired = calloc(strlen(text) + 1, strlen(REPLACEMENT));
  for (char *end = repaired; end && *text;) {
    const size_t bytes = character_bytes(text);
    end = bytes ? mempcpy(end, text, bytes) : stpcpy(end, REPLACEMENT);
    text += bytes ? bytes : 1;
  }
  json_t *string = json_string(repaired);
  free(repaired);
  return string;
}

void json_text(const char *key, const char *value) {
  json_t *string = json_string(value);
  add(key, string ? string : repaired_string(value));
}

void json_int(const char *key, int64_t value) { add(key, json_integer(value)); }

void json_number(const char *key, double value) {
  char digits[32];
  snprintf(digits, sizeof digits, "%.5g", value);
  add(key, isfinite(value) ? json_real(value >= 1e4 ? round(value) : strtod(digits, NULL)) : json_null());
}

void json_bool(const char *key, bool value) { add(key, json_boolean(value)); }

void json_copy_of(const char *key, const json_t *value) { add(key, json_deep_copy(value)); }

bool json_was_printed(void) { return !is_out_of_memory || FAILED("out of memory for the report"); }

/* ---- Reading ---- */

bool json_parse(const File *file, json_t **root) {
  const size_t mark = file_mark_bytes(file);
  json_error_t error;
  *root = json_loadb((const char *)file->bytes + mark, file->length - mark,
                     JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error);
  if (!*root && file_is_utf16(file))
    return FAILED("%s is UTF-16, but JSON must be UTF-8; save it as that", file->name);
  return *root || FAILED("%s, line %d: %s", file->name, error.line, error.text);
}

bool json_to_numbers(const json_t *list, size_t count, double *numbers) {
  bool fine = json_array_size(list) == count;
  for (size_t i = 0; fine && i < count; i++) {
    const json_t *item = json_array_get(list, i);
    fine = json_is_real(item);
    numbers[i] = json_real_value(item);
  }
  return fine;
}

bool json_to_count(const json_t *value, int64_t *count) {
  const double number = json_real_value(value);
  const bool fine = json_is_real(value) && number >= 0 && number <= 0x1p53 && number == floor(number);
  *count = fine ? (int64_t)number : 0;
  return fine;
}

bool json_is_text(const json_t *value, const char *text) {
  return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}
