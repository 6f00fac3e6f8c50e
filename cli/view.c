#include "cli/view.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "cli/json_reader.h"

#define FAILED_AT(file, value, format, ...)                                                                  \
  FAILED("%s, line %d: " format, (file)->name, (value)->line, __VA_ARGS__)

static bool find_member(const File *file, const Json *entry, const char *key, const Json **member) {
  *member = json_member(entry, key);
  return *member || FAILED_AT(file, entry,
                              "a view needs \"name\", \"width\", \"height\" and \"camera\", and this one has "
                              "no \"%s\"",
                              key);
}

static bool read_side(const File *file, const Json *entry, const char *key, int32_t *pixels) {
  const Json *side;
  if (!find_member(file, entry, key, &side))
    return false;
  if (side->kind != JSON_NUMBER || side->number < 1 || side->number > MAX_IMAGE_SIDE ||
      side->number != floor(side->number))
    return FAILED_AT(file, side, "\"%s\" must be a whole number from 1 to %d", key, MAX_IMAGE_SIDE);
  *pixels = (int32_t)side->number;
  return true;
}

static bool read_camera(const File *file, const Json *entry, j3d_splat_camera *camera) {
  const Json *list;
  float values[J3D_SPLAT_CAMERA_FLOATS];
  if (!find_member(file, entry, "camera", &list))
    return false;
  if (list->kind != JSON_LIST || list->count != COUNT_OF(values))
    return FAILED_AT(file, list, "\"camera\" must be a list of %d numbers, and has %d", COUNT_OF(values),
                     list->kind == JSON_LIST ? list->count : 0);
  for (int i = 0; i < list->count; i++) {
    const Json *item = &list->items[i];
    if (item->kind != JSON_NUMBER || fabs(item->number) > FLT_MAX)
      return FAILED_AT(file, item, "item %d of \"camera\" is not a number that fits in f32", i);
    values[i] = (float)item->number;
  }
  memcpy(camera, values, sizeof *camera);
  return (camera->fx > 0 && camera->fy > 0) ||
         FAILED_AT(file, list,
                   "fx and fy, items 12 and 13 of \"camera\", are %g and %g, but must be positive",
                   camera->fx, camera->fy);
}

/* The first few. A static buffer. */
static const char *list_names(const Json *views) {
  enum { LISTED = 20, NAME_BYTES = 60 };
  static char text[(LISTED + 1) * (NAME_BYTES + 2)];
  int length = 0;
  for (int i = 0; i < views->count && i < LISTED; i++)
    length += snprintf(text + length, sizeof text - length, "%s%.*s", i ? ", " : "", NAME_BYTES,
                       json_member(&views->items[i], "name")->string);
  if (views->count > LISTED)
    snprintf(text + length, sizeof text - length, " and %d more", views->count - LISTED);
  return text;
}

static bool choose(const File *file, const Json *views, const char *wanted, const Json **chosen) {
  *chosen = NULL;
  if (views->kind != JSON_LIST || !views->count)
    return FAILED("%s must hold a list of views, [{...}], with at least one", file->name);
  for (const Json *entry = views->items, *name; entry < views->items + views->count; entry++) {
    if (!find_member(file, entry, "name", &name))
      return false;
    if (name->kind != JSON_STRING)
      return FAILED_AT(file, name, "\"%s\" must be a string", name->key);
    if (wanted ? strcmp(name->string, wanted) != 0 : views->count > 1)
      continue;
    if (*chosen)
      return FAILED_AT(file, name, "a second view is named '%s'", name->string);
    *chosen = entry;
  }
  return *chosen || (wanted ? FAILED("%s has no view '%s'; it has %s", file->name, wanted, list_names(views))
                            : MISUSED("%s has %d views; choose with --view from %s", file->name, views->count,
                                      list_names(views)));
}

bool view_parse(const File *file, const char *name, View *view) {
  Json views;
  const Json *entry;
  const bool fine = json_parse(file, &views) && choose(file, &views, name, &entry) &&
                    read_side(file, entry, "width", &view->width) &&
                    read_side(file, entry, "height", &view->height) &&
                    read_camera(file, entry, &view->camera);
  json_free(&views);
  return fine;
}

bool view_read(const char *path, const char *name, View *view) {
  File file;
  const bool fine = file_open(path, &file) && view_parse(&file, name, view);
  file_close(&file);
  return fine;
}

View view_resized(const View *view, int32_t width, int32_t height) {
  const double zoom = fmin((double)width / view->width, (double)height / view->height);
  View resized = {view->camera, width, height};
  j3d_splat_camera *camera = &resized.camera;
  camera->fx = (float)(camera->fx * zoom);
  camera->fy = (float)(camera->fy * zoom);
  camera->cx = (float)((camera->cx - view->width / 2.0) * zoom + width / 2.0);
  camera->cy = (float)((camera->cy - view->height / 2.0) * zoom + height / 2.0);
  return resized;
}
