/* Failing with a message. */
#pragma once

#include <jit3d/core.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#include "base/numbers.h"

enum { MESSAGE_BYTES = 4096 };

void set_message(const char *format, ...) PRINTF_LIKE(1);
void prefix_message(const char *format, ...) PRINTF_LIKE(1);
void clear_message(void);
void set_cause(j3d_cause cause); /* of the present message */

/* Macros, so that the compiler and the analyser see which status comes back. */
#define FAIL(status, ...) (set_message(__VA_ARGS__), (status))
#define FAIL_FOR(cause, status, ...) (set_message(__VA_ARGS__), set_cause(cause), (status))
#define FAIL_IN(status, ...) (prefix_message(__VA_ARGS__), (status))
#define OUT_OF_MEMORY() FAIL(J3D_ERROR_MEMORY, "out of host memory in %s", __func__)

/* For a failure that would otherwise be taken as an answer, such as "it does not apply". */
static inline j3d_status only_lack_of_memory(j3d_status status) {
  return status == J3D_ERROR_MEMORY ? status : J3D_OK;
}

#define TRY(call)                                                                                            \
  do {                                                                                                       \
    const j3d_status tried = (call);                                                                         \
    if (tried != J3D_OK)                                                                                     \
      return tried;                                                                                          \
  } while (0)

#define REQUIRE(condition, ...)                                                                              \
  do {                                                                                                       \
    if (!(condition))                                                                                        \
      return FAIL(J3D_ERROR_ARGUMENT, __VA_ARGS__);                                                          \
  } while (0)

#define REQUIRE_POINTER(pointer) REQUIRE(pointer, "%s: `%s` is NULL", __func__, #pointer)

/* J3D_ERROR_MEMORY or J3D_ERROR_IO, for an errno. */
j3d_status status_of_errno(int error);

/* Copies a caller's struct that begins with its size, zeroing the fields that its release lacked. */
j3d_status read_sized(void *known, size_t known_size, const void *given, const char *type);
#define READ_SIZED(type, known, given) read_sized(known, sizeof(type), given, #type)

/* The reverse, for a struct that a query fills in. The caller's `size` stays. */
j3d_status write_sized(void *given, const void *known, size_t known_size, const char *type);
#define WRITE_SIZED(type, given, known) write_sized(given, known, sizeof(type), #type)
