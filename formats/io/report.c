#include "formats/io/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/numbers.h"

static _Thread_local char message[8192];
static _Thread_local int failure_code = 1;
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
