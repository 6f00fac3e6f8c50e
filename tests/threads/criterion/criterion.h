/* As much of Criterion as the suite `threads` uses. The real one cannot start under ThreadSanitizer, since it
 * maps memory at addresses that the sanitizer keeps. */
#pragma once

#include <string.h>

typedef struct TestCase {
  const char *category, *name;
  void (*run)(void);
  const struct TestCase *next;
} TestCase;

extern const TestCase *criterion_current_test;

void enlist_test(TestCase *test);
_Noreturn void fail_test(const char *file, int line, const char *format, ...);
_Noreturn void cr_skip_test(const char *format, ...);

#define Test(suite, name)                                                                                    \
  static void run_##name(void);                                                                              \
  __attribute__((constructor)) static void enlist_##name(void) {                                             \
    static TestCase test = {#suite, #name, run_##name, NULL};                                                \
    enlist_test(&test);                                                                                      \
  }                                                                                                          \
  static void run_##name(void)

#define cr_assert_fail(...) fail_test(__FILE__, __LINE__, "" __VA_ARGS__)
#define cr_assert(condition, ...) ((condition) ? (void)0 : cr_assert_fail(__VA_ARGS__))
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b), __VA_ARGS__)
#define cr_assert_arr_eq(a, b, bytes, ...) cr_assert(memcmp(a, b, bytes) == 0, __VA_ARGS__)
