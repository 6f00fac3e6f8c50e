#include "ops/spconv/window.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

j3d_status window_make(int dims, const int32_t *size, Window *window) {
  REQUIRE(dims >= 1 && dims <= J3D_MAX_DIMS, "dims is %d, but must be 1 to %d", dims, J3D_MAX_DIMS);
  *window = (Window){.dims = dims, .taps = 1, .size = {1, 1, 1, 1}};
  for (int axis = 0; axis < dims; axis++) {
    REQUIRE(size[axis] > 0, "kernel[%d] is %d, but must be positive", axis, size[axis]);
    REQUIRE(size[axis] <= MAX_TAPS / window->taps, "kernel[%d] is %d, which makes more than %d taps", axis,
            size[axis], MAX_TAPS);
    window->size[axis] = size[axis];
    window->taps *= size[axis];
  }
  return J3D_OK;
}

int window_centre(const Window *window) {
  int tap = 0;
  for (int axis = 0; axis < window->dims; axis++)
    tap = tap * window->size[axis] + window->size[axis] / 2;
  return tap;
}

int axes_parse(const char *text, int32_t values[J3D_MAX_DIMS]) {
  char *end = NULL;
  for (int axis = 0; axis < J3D_MAX_DIMS; axis++) {
    const char *start = end ? end + 1 : text;
    const long value = strtol(start, &end, 10);
    if (!isdigit((unsigned char)*start) || *start == '0' || value > MAX_TAPS || (*end && *end != 'x'))
      break;
    values[axis] = (int32_t)value;
    if (!*end)
      return axis + 1;
  }
  return 0;
}

const char *axes_format(int dims, const int32_t *values, char text[WORD_BYTES]) {
  text[0] = '\0';
  for (int axis = 0; axis < dims; axis++)
    format_into(text + strlen(text), WORD_BYTES - strlen(text), "%s%d", axis ? "x" : "", values[axis]);
  return text;
}

j3d_status window_parse(const char *text, Window *window) {
  int32_t size[J3D_MAX_DIMS];
  const int dims = axes_parse(text, size);
  REQUIRE(dims, "'%s' is not a kernel size such as 3x3x3", text);
  return window_make(dims, size, window);
}

bool is_window(const char *value) { return window_parse(value, &(Window){0}) == J3D_OK; }
