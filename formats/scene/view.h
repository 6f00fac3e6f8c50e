/* A camera with the size of its image, and files of them. */
#pragma once

#include <jit3d/splat.h>

#include "formats/io/file.h"
#include "formats/scene/axes.h"
#include "reference/scene.h"

enum { MAX_IMAGE_SIDE = 32768 };

typedef struct {
  j3d_splat_camera camera;
  int32_t width, height;
} View;

/* How a scene in memory lies in the cameras' world: it was turned into `axes`, and then lost `origin`. */
typedef struct {
  Axes axes;
  double origin[3];
} Placement;

/* For a scene in the cameras' own axes. */
Placement placement_at(const double origin[3]);

/* From a JSON list of views, in either form of docs/command.md. A NULL `name` is the only view. */
bool view_parse(const File *file, const char *name, View *view);

/* The same, for a scene that has moved. The camera follows before it is rounded to f32. */
bool view_parse_placed(const File *file, const char *name, Placement placement, View *view);
bool view_read(const char *path, const char *name, Placement placement, View *view);

/* Of the bulk of a scene without its far outliers: upright, from the front and above. */
bool view_of_scene(const Scene *scene, Axes axes, int32_t width, int32_t height, View *view);

/* The largest picture of the same view that fits, centred. Where the shapes differ, more comes into sight. */
View view_resized(const View *view, int32_t width, int32_t height);
