/* The extent of a submanifold kernel. */
#pragma once

#include <jit3d/spconv.h>

#include "base/params.h"

enum { MAX_TAPS = 4095 };

typedef struct {
  int dims, taps;
  int32_t size[J3D_MAX_DIMS]; /* 1 past `dims` */
} Window;

j3d_status window_make(int dims, const int32_t *size, Window *window);

/* As problems write it: "3x3x3". */
j3d_status window_parse(const char *text, Window *window);
const char *window_format(const Window *window, char text[WORD_BYTES]);
