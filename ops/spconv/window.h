/* The extent of a kernel, and other numbers that have a value per axis. */
#pragma once

#include <jit3d/spconv.h>

#include "base/params.h"

enum { MAX_TAPS = 4095 };

typedef struct {
  int dims, taps;
  int32_t size[J3D_MAX_DIMS]; /* 1 past `dims` */
} Window;

j3d_status window_make(int dims, const int32_t *size, Window *window);

/* The tap through which a submanifold site reads itself. */
int window_centre(const Window *window);

/* As problems write them: "3x3x3". */
const char *axes_format(int dims, const int32_t *values, char text[WORD_BYTES]);
#define WINDOW_TEXT(window) axes_format((window)->dims, (window)->size, (char[WORD_BYTES]){0})
