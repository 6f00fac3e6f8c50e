#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(Text *text, size_t extra) {
  const size_t needed = text->length + extra + 1;
  if (!text->failed && (!text->data || needed > text->capacity)) {
    char *grown = realloc(text->data, 2 * needed);
    text->failed = !grown;
    if (grown) {
      text->data = grown;
      text->capacity = 2 * needed;
    }
  }
  return !text->failed;
}

void text_append(Text *text, const void *bytes, size_t length) {
  if (!reserve(text, length))
    return;
  if (length)
    memcpy(text->data + text->length, bytes, length);
  text->length += length;
  text->data[text->length] = '\0';
}

void text_printf(Text *text, const char *format, ...) {
  char line[256]; /* which spares most a second pass */
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  if (length >= 0 && (size_t)length < sizeof line) {
    text_append(text, line, length);
  } else if (length >= 0 && reserve(text, (size_t)length)) {
    va_start(arguments, format);
    vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->length += (size_t)length;
  }
}

j3d_status text_status(const Text *text) { return text->failed ? OUT_OF_MEMORY() : J3D_OK; }

const char *text_string(const Text *text) { return text->data ? text->data : ""; }

void text_free(Text *text) {
  free(text->data);
  *text = (Text){0};
}

static j3d_status unreadable(const char *path, int error) {
  return FAIL(status_of_errno(error), "cannot read %s: %s", path, strerror(error));
}

j3d_status text_read_file(Text *text, const char *path, size_t limit) {
  FILE *file = fopen(path, "rbe");
  if (!file)
    return unreadable(path, errno);
  char block[16384];
  size_t total = 0;
  for (size_t got; total <= limit && (got = fread(block, 1, sizeof block, file)) > 0; total += got)
    text_append(text, block, got);
  const int error = ferror(file) ? errno : 0;
  fclose(file);
  if (error)
    return unreadable(path, error);
  if (total > limit)
    return FAIL(J3D_ERROR_IO, "%s is longer than the limit of %zu bytes", path, limit);
  return text_status(text);
}

static int copy_into(char *buffer, size_t capacity, const char *text) {
  const size_t length = strnlen(text, capacity);
  if (capacity) {
    const size_t kept = length < capacity ? length : capacity - 1;
    ((char *)memmove(buffer, text, kept))[kept] = '\0';
  }
  return (int)length;
}

bool format_into(char *buffer, size_t capacity, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = same(format, "%s") /* as most are, and planning makes thousands */
                         ? copy_into(buffer, capacity, va_arg(arguments, const char *))
                         : vsnprintf(buffer, capacity, format, arguments);
  va_end(arguments);
  return length >= 0 && (size_t)length < capacity;
}

bool ends_with(const char *string, const char *suffix) {
  const size_t length = strlen(string), suffix_length = strlen(suffix);
  return length >= suffix_length && same(string + length - suffix_length, suffix);
}

bool parse_integer(const char *string, int64_t *value) {
  char *end;
  errno = 0;
  *value = strtoll(string, &end, 10);
  return end != string && *end == '\0' && errno == 0;
}

bool is_word(const char *string) {
  const char *at = string;
  while (isascii(*at) && (isalnum(*at) || *at == '_'))
    at++;
  return at != string && *at == '\0';
}

const char *environment(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}
