#include "cli/view.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "cli/json_reader.h"

#define FAILED_AT(file, value, format, ...)                                                                  \
  FAILED("%s, line %d: " format, (file)->name, (value)->line, __VA_ARGS__)

static bool find_member(const File *file, const Json *entry, const char *key, const Json **member) {
  *member = json_member(entry, key);
  return *member || FAILED_AT(file, entry, "the view has no \"%s\"", key);
}

/* As a trainer saves it, beside its scene. */
static bool is_from_training(const Json *entry) { return json_member(entry, "img_name"); }

static const char *name_key(const Json *entry) { return is_from_training(entry) ? "img_name" : "name"; }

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

static bool read_float(const File *file, const Json *value, const char *key, float *number) {
  if (value->kind != JSON_NUMBER || fabs(value->number) > FLT_MAX)
    return FAILED_AT(file, value, "\"%s\" holds something other than a number that fits in f32", key);
  *number = (float)value->number;
  return true;
}

static bool is_list(const File *file, const Json *value, const char *key, int count) {
  const int items = value->kind == JSON_LIST ? value->count : 0;
  return items == count || FAILED_AT(file, value, "\"%s\" needs a list of %d, and has %d", key, count, items);
}

static bool read_floats(const File *file, const Json *list, const char *key, int count, float *numbers) {
  bool fine = is_list(file, list, key, count);
  for (int i = 0; fine && i < count; i++)
    fine = read_float(file, &list->items[i], key, &numbers[i]);
  return fine;
}

static bool read_packed_camera(const File *file, const Json *entry, j3d_splat_camera *camera) {
  const Json *list;
  float values[J3D_SPLAT_CAMERA_FLOATS];
  if (!find_member(file, entry, "camera", &list) ||
      !read_floats(file, list, "camera", COUNT_OF(values), values))
    return false;
  memcpy(camera, values, sizeof *camera);
  return true;
}

/* Its rotation is from the camera to the world, and its principal point is the centre. */
static bool read_training_camera(const File *file, const Json *entry, View *view) {
  j3d_splat_camera *camera = &view->camera;
  const Json *member;
  float to_world[3][3];
  *camera = (j3d_splat_camera){.cx = (float)view->width / 2, .cy = (float)view->height / 2};
  bool fine = find_member(file, entry, "fx", &member) && read_float(file, member, "fx", &camera->fx) &&
              find_member(file, entry, "fy", &member) && read_float(file, member, "fy", &camera->fy) &&
              find_member(file, entry, "position", &member) &&
              read_floats(file, member, "position", 3, camera->position) &&
              find_member(file, entry, "rotation", &member) && is_list(file, member, "rotation", 3);
  for (int row = 0; fine && row < 3; row++)
    fine = read_floats(file, &member->items[row], "rotation", 3, to_world[row]);
  for (int row = 0; fine && row < 3; row++)
    for (int column = 0; column < 3; column++) {
      camera->rotation[3 * row + column] = to_world[column][row];
      camera->translation[row] -= to_world[column][row] * camera->position[column];
    }
  return fine;
}

static bool read_view(const File *file, const Json *entry, View *view) {
  const j3d_splat_camera *camera = &view->camera;
  return read_side(file, entry, "width", &view->width) && read_side(file, entry, "height", &view->height) &&
         (is_from_training(entry) ? read_training_camera(file, entry, view)
                                  : read_packed_camera(file, entry, &view->camera)) &&
         ((camera->fx > 0 && camera->fy > 0) ||
          FAILED_AT(file, entry, "fx and fy are %g and %g, but must be positive", camera->fx, camera->fy));
}

/* The first few. A static buffer. */
static const char *list_names(const Json *views) {
  enum { LISTED = 20, NAME_BYTES = 60 };
  static char text[(LISTED + 1) * (NAME_BYTES + 2)];
  int length = 0;
  for (int i = 0; i < views->count && i < LISTED; i++)
    length += snprintf(text + length, sizeof text - length, "%s%.*s", i ? ", " : "", NAME_BYTES,
                       json_member(&views->items[i], name_key(&views->items[i]))->string);
  if (views->count > LISTED)
    snprintf(text + length, sizeof text - length, " and %d more", views->count - LISTED);
  return text;
}

static bool choose(const File *file, const Json *views, const char *wanted, const Json **chosen) {
  *chosen = NULL;
  if (views->kind != JSON_LIST || !views->count)
    return FAILED("%s must hold a list of views, [{...}], with at least one", file->name);
  for (const Json *entry = views->items, *name; entry < views->items + views->count; entry++) {
    if (!find_member(file, entry, name_key(entry), &name))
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
  const bool fine =
      json_parse(file, &views) && choose(file, &views, name, &entry) && read_view(file, entry, view);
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
