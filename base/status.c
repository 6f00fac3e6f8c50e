#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[MESSAGE_BYTES];
static _Thread_local j3d_cause last_cause;

const char *j3d_version(void) { return J3D_VERSION; }

const char *j3d_last_error(void) { return message; }

j3d_cause j3d_last_cause(void) { return last_cause; }

void set_cause(j3d_cause cause) { last_cause = cause; }

void clear_message(void) { message[0] = '\0'; }

void set_message(const char *format, ...) {
  char fresh[MESSAGE_BYTES]; /* an argument may point into the old message */
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fresh, sizeof fresh, format, arguments);
  va_end(arguments);
  memcpy(message, fresh, strlen(fresh) + 1);
  last_cause = J3D_CAUSE_OTHER;
}

void prefix_message(const char *format, ...) {
  char prefix[MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(prefix, sizeof prefix, format, arguments);
  va_end(arguments);
  const j3d_cause cause = last_cause;
  set_message("%s: %s", prefix, message);
  last_cause = cause;
}

j3d_status status_of_errno(int error) { return error == ENOMEM ? J3D_ERROR_MEMORY : J3D_ERROR_IO; }

j3d_status read_sized(void *known, size_t known_size, const void *given, const char *type) {
  enum { LARGEST_PLAUSIBLE = 4096 };
  if (given && *(const size_t *)given == known_size) {
    memcpy(known, given, known_size);
    return J3D_OK;
  }
  memset(known, 0, known_size);
  REQUIRE(given, "the %s is NULL", type);
  const size_t size = *(const size_t *)given;
  REQUIRE(size >= sizeof(size_t) && size <= LARGEST_PLAUSIBLE && size % sizeof(size_t) == 0,
          "%s.size is %zu; set it to sizeof(%s)", type, size, type);
  for (size_t i = known_size; i < size; i++)
    REQUIRE(((const char *)given)[i] == 0,
            "the %s sets a field that jit3d " J3D_VERSION " does not have; upgrade the library", type);
  memcpy(known, given, size < known_size ? size : known_size);
  return J3D_OK;
}

j3d_status write_sized(void *given, const void *known, size_t known_size, const char *type) {
  REQUIRE(given, "the %s is NULL", type);
  const size_t size = *(const size_t *)given;
  REQUIRE(size >= sizeof size, "%s.size is %zu; set it to sizeof(%s)", type, size, type);
  memcpy((size_t *)given + 1, (const size_t *)known + 1,
         (size < known_size ? size : known_size) - sizeof size);
  return J3D_OK;
}
