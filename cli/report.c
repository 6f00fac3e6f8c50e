#include "cli/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/numbers.h"

static char message[8192];
static int failure_code = 1;
static bool progress_shown;

void record_failure(int exit_code, const char *format, ...) {
  char fresh[sizeof message]; /* an argument may be the old message */
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fresh, sizeof fresh, format, arguments);
  va_end(arguments);
  memcpy(message, fresh, strlen(fresh) + 1);
  failure_code = exit_code;
}

const char *failure_message(void) { return message; }

int failure_exit_code(void) { return failure_code; }

void note(const char *format, ...) {
  show_progress(NULL, 0, 0);
  fflush(stdout);
  va_list arguments;
  va_start(arguments, format);
  fputs("jit3d: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
}

/* A line that wraps cannot be rewritten. */
static int terminal_columns(void) {
  struct winsize size;
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

void show_progress(const char *what, int done, int total) {
  enum { WIDTH = 10 };
  if (progress_shown)
    fputs("\r\033[K", stderr);
  progress_shown = what && total && isatty(STDERR_FILENO);
  if (!progress_shown)
    return;
  char line[512];
  snprintf(line, sizeof line, "[%-*.*s] %d/%d %s", WIDTH, WIDTH * done / total, "##########", done, total,
           what);
  fprintf(stderr, "%.*s", terminal_columns() - 1, line);
}

void show_lasting_progress(const char *what, int done, int total) {
  static double next_line_us;
  if (isatty(STDERR_FILENO)) {
    show_progress(what, done, total);
  } else if (now_us() >= next_line_us) {
    next_line_us = now_us() + 30e6;
    note("%d/%d %s", done, total, what);
  }
}

static int json_depth;
static bool json_needs_comma;

static void print_quoted(const char *text) {
  putchar('"');
  for (const unsigned char *at = (const unsigned char *)text; *at; at++)
    if (*at == '"' || *at == '\\')
      printf("\\%c", *at);
    else
      printf(*at < ' ' ? "\\u%04x" : "%c", *at);
  putchar('"');
}

static void begin_value(const char *key) {
  if (json_needs_comma)
    fputs(", ", stdout);
  json_needs_comma = true;
  if (key)
    printf("\"%s\": ", key);
}

void json_open(const char *key, char bracket) {
  show_progress(NULL, 0, 0);
  begin_value(key);
  putchar(bracket);
  json_depth++;
  json_needs_comma = false;
}

void json_close(char bracket) {
  putchar(bracket);
  json_needs_comma = --json_depth > 0;
  if (json_depth == 0) {
    putchar('\n');
    fflush(stdout);
  }
}

void json_string(const char *key, const char *value) {
  begin_value(key);
  print_quoted(value);
}

void json_integer(const char *key, int64_t value) {
  begin_value(key);
  printf("%" PRId64, value);
}

void json_number(const char *key, double value) {
  begin_value(key);
  if (isfinite(value))
    printf(value >= 1e4 ? "%.0f" : "%.5g", value);
  else
    fputs("null", stdout);
}

void json_bool(const char *key, bool value) {
  begin_value(key);
  fputs(value ? "true" : "false", stdout);
}
