/* Runs each test in a process of its own, but for those on the GPU, whose driver no sanitizer can follow. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/threads/criterion/criterion.h"

const TestCase *criterion_current_test;

void enlist_test(TestCase *test) {
  test->next = criterion_current_test;
  criterion_current_test = test;
}

void fail_test(const char *file, int line, const char *format, ...) {
  va_list values;
  va_start(values, format);
  fprintf(stderr, "%s:%d: an assertion failed. ", file, line);
  vfprintf(stderr, format, values);
  va_end(values);
  fputc('\n', stderr);
  _exit(1);
}

void cr_skip_test(const char *format, ...) { cr_assert_fail("Nothing may skip here: %s", format); }

static bool passes(const TestCase *test) {
  const pid_t child = fork();
  if (child == 0) {
    test->run();
    exit(0);
  }
  int status;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(void) {
  int passed = 0, failed = 0;
  for (const TestCase *test; (test = criterion_current_test); criterion_current_test = test->next) {
    if (ends_with(test->name, "_gpu"))
      continue;
    if (passes(test)) {
      passed++;
    } else {
      fprintf(stderr, "FAILED: %s/%s\n", test->category, test->name);
      failed++;
    }
  }
  printf("%d passed, %d failed\n", passed, failed);
  return failed || !passed;
}
