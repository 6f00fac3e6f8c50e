/* A camera with the size of its image, and files of them. */
#pragma once

#include <jit3d/splat.h>

#include "cli/file.h"

enum { MAX_IMAGE_SIDE = 32768 };

typedef struct {
  j3d_splat_camera camera;
  int32_t width, height;
} View;

/* From a JSON list of views, in either form of docs/command.md. A NULL `name` is the only view. */
bool view_parse(const File *file, const char *name, View *view);
bool view_read(const char *path, const char *name, View *view);

/* The largest picture of the same view that fits, centred. Where the shapes differ, more comes into sight. */
View view_resized(const View *view, int32_t width, int32_t height);
