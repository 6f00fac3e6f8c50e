#include "ops/spconv/window.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

j3d_status window_make(int dims, const int32_t *size, Window *window) {
  REQUIRE(dims >= 1 && dims <= J3D_MAX_DIMS, "dims is %d, but must be 1 to %d", dims, J3D_MAX_DIMS);
  *window = (Window){.dims = dims, .taps = 1, .size = {1, 1, 1, 1}};
  for (int axis = 0; axis < dims; axis++) {
    REQUIRE(size[axis] > 0 && size[axis] % 2 == 1,
            "kernel[%d] is %d, but a submanifold kernel's sizes must be odd and positive", axis, size[axis]);
    REQUIRE(size[axis] <= MAX_TAPS / window->taps, "kernel[%d] is %d, which makes more than %d taps", axis,
            size[axis], MAX_TAPS);
    window->size[axis] = size[axis];
    window->taps *= size[axis];
  }
  return J3D_OK;
}

j3d_status window_parse(const char *text, Window *window) {
  int32_t size[J3D_MAX_DIMS];
  char *end = NULL;
  for (int dims = 0; dims < J3D_MAX_DIMS; dims++) {
    const char *start = end ? end + 1 : text;
    const long extent = strtol(start, &end, 10);
    if (!isdigit((unsigned char)*start) || *start == '0' || extent > MAX_TAPS || (*end && *end != 'x'))
      break;
    size[dims] = (int32_t)extent;
    if (!*end)
      return window_make(dims + 1, size, window);
  }
  return FAIL(J3D_ERROR_ARGUMENT, "'%s' is not a kernel size such as 3x3x3", text);
}

const char *window_format(const Window *window, char text[WORD_BYTES]) {
  text[0] = '\0';
  for (int axis = 0; axis < window->dims; axis++)
    format_into(text + strlen(text), WORD_BYTES - strlen(text), "%s%d", axis ? "x" : "", window->size[axis]);
  return text;
}
