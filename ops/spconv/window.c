#include "ops/spconv/window.h"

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

const char *axes_format(int dims, const int32_t *values, char text[WORD_BYTES]) {
  text[0] = '\0';
  for (int axis = 0; axis < dims; axis++)
    format_into(text + strlen(text), WORD_BYTES - strlen(text), "%s%d", axis ? "x" : "", values[axis]);
  return text;
}
