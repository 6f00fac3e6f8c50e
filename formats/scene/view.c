#include "formats/scene/view.h"

#include <float.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/json.h"

/* ---- Poses ---- */

typedef struct {
  double rotation[3][3], translation[3]; /* from the world to the camera */
  double position[3];
} Pose;

static double dot(const double *a, const double *b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

static void derive_translation(Pose *pose) {
  for (int row = 0; row < 3; row++)
    pose->translation[row] = 0 - dot(pose->rotation[row], pose->position);
}

static bool has_true_position(const Pose *pose) {
  const double tolerance = 1e-5 * sqrt(dot(pose->position, pose->position));
  for (int row = 0; row < 3; row++)
    if (fabs(dot(pose->rotation[row], pose->position) + pose->translation[row]) > tolerance)
      return false;
  return true;
}

/* A distant origin magnifies the rounding of a saved rotation in the translation, but not in the position. */
static void move_origin(Pose *pose, const double origin[3]) {
  const bool follows_position = dot(origin, origin) > 0 && has_true_position(pose);
  for (int axis = 0; axis < 3; axis++) {
    pose->position[axis] -= origin[axis];
    pose->translation[axis] += dot(pose->rotation[axis], origin);
  }
  if (follows_position)
    derive_translation(pose);
}

static Pose pose_of(const j3d_splat_camera *camera) {
  Pose pose;
  for (int row = 0; row < 3; row++) {
    for (int column = 0; column < 3; column++)
      pose.rotation[row][column] = camera->rotation[3 * row + column];
    pose.translation[row] = camera->translation[row];
    pose.position[row] = camera->position[row];
  }
  return pose;
}

static void place_camera(Pose pose, Placement placement, j3d_splat_camera *camera) {
  for (int row = 0; row < 3; row++)
    axes_from_camera(placement.axes, pose.rotation[row]);
  axes_from_camera(placement.axes, pose.position);
  move_origin(&pose, placement.origin);
  for (int row = 0; row < 3; row++) {
    for (int column = 0; column < 3; column++)
      camera->rotation[3 * row + column] = (float)pose.rotation[row][column];
    camera->translation[row] = (float)pose.translation[row];
    camera->position[row] = (float)pose.position[row];
  }
}

Placement placement_at(const double origin[3]) {
  return (Placement){CAMERA_AXES, {origin[0], origin[1], origin[2]}};
}

/* ---- One entry of a file. The caller adds its place to a message. ---- */

static bool find_member(const json_t *entry, const char *key, const json_t **member) {
  *member = json_object_get(entry, key);
  return *member || FAILED("it has no \"%s\"", key);
}

/* As a trainer saves it, beside its scene. */
static bool is_from_training(const json_t *entry) { return json_object_get(entry, "img_name"); }

static const char *name_key(const json_t *entry) { return is_from_training(entry) ? "img_name" : "name"; }

static bool read_name(const json_t *entry, const char **name) {
  const json_t *member;
  return find_member(entry, name_key(entry), &member) &&
         ((*name = json_string_value(member)) || FAILED("\"%s\" must be a string", name_key(entry)));
}

static bool read_side(const json_t *entry, const char *key, int32_t *pixels) {
  const json_t *member;
  if (!find_member(entry, key, &member))
    return false;
  const double side = json_real_value(member);
  if (side < 1 || side > MAX_IMAGE_SIDE || side != floor(side))
    return FAILED("\"%s\" must be a whole number from 1 to %d", key, MAX_IMAGE_SIDE);
  *pixels = (int32_t)side;
  return true;
}

static bool read_number(const json_t *value, const char *key, double *number) {
  *number = json_real_value(value);
  return (json_is_real(value) && fabs(*number) <= FLT_MAX) ||
         FAILED("\"%s\" holds something other than a number that fits in f32", key);
}

static bool is_list(const json_t *value, const char *key, size_t count) {
  return json_array_size(value) == count ||
         FAILED("\"%s\" needs a list of %zu, and has %zu", key, count, json_array_size(value));
}

static bool read_numbers(const json_t *list, const char *key, size_t count, double *numbers) {
  bool fine = is_list(list, key, count);
  for (size_t i = 0; fine && i < count; i++)
    fine = read_number(json_array_get(list, i), key, &numbers[i]);
  return fine;
}

static bool read_packed_camera(const json_t *entry, j3d_splat_camera *camera, Pose *pose) {
  const json_t *list;
  double values[J3D_SPLAT_CAMERA_FLOATS];
  float rounded[J3D_SPLAT_CAMERA_FLOATS];
  if (!find_member(entry, "camera", &list) || !read_numbers(list, "camera", COUNT_OF(values), values))
    return false;
  for (int i = 0; i < COUNT_OF(values); i++)
    rounded[i] = (float)values[i];
  memcpy(camera, rounded, sizeof *camera);
  memcpy(pose->rotation, values, sizeof pose->rotation);
  memcpy(pose->translation, &values[offsetof(j3d_splat_camera, translation) / sizeof(float)],
         sizeof pose->translation);
  memcpy(pose->position, &values[offsetof(j3d_splat_camera, position) / sizeof(float)],
         sizeof pose->position);
  return true;
}

/* Its rotation is from the camera to the world, and its principal point is the centre. */
static bool read_training_camera(const json_t *entry, View *view, Pose *pose) {
  const json_t *member;
  double fx, fy, to_world[3];
  if (!find_member(entry, "fx", &member) || !read_number(member, "fx", &fx) ||
      !find_member(entry, "fy", &member) || !read_number(member, "fy", &fy) ||
      !find_member(entry, "position", &member) || !read_numbers(member, "position", 3, pose->position) ||
      !find_member(entry, "rotation", &member) || !is_list(member, "rotation", 3))
    return false;
  for (int row = 0; row < 3; row++) {
    if (!read_numbers(json_array_get(member, row), "rotation", 3, to_world))
      return false;
    for (int column = 0; column < 3; column++)
      pose->rotation[column][row] = to_world[column];
  }
  derive_translation(pose);
  view->camera = (j3d_splat_camera){
      .fx = (float)fx, .fy = (float)fy, .cx = (float)view->width / 2, .cy = (float)view->height / 2};
  return true;
}

static bool read_view(const json_t *entry, Placement placement, View *view) {
  j3d_splat_camera *camera = &view->camera;
  Pose pose;
  if (!read_side(entry, "width", &view->width) || !read_side(entry, "height", &view->height) ||
      !(is_from_training(entry) ? read_training_camera(entry, view, &pose)
                                : read_packed_camera(entry, camera, &pose)))
    return false;
  place_camera(pose, placement, camera);
  return (camera->fx > 0 && camera->fy > 0) ||
         FAILED("fx and fy are %g and %g, but must be positive", camera->fx, camera->fy);
}

/* ---- Files ---- */

static bool blame_view(const File *file, size_t index) {
  return FAILED("%s, view %zu: %s", file->name, index + 1, failure_message());
}

/* The first few. A static buffer. */
static const char *list_names(const json_t *views) {
  enum { LISTED = 20, NAME_BYTES = 60 };
  static char text[(LISTED + 1) * (NAME_BYTES + 2)];
  const size_t count = json_array_size(views);
  const char *name;
  int length = 0;
  for (size_t i = 0; i < count && i < LISTED && read_name(json_array_get(views, i), &name); i++)
    length += snprintf(text + length, sizeof text - length, "%s%.*s", i ? ", " : "", NAME_BYTES, name);
  if (count > LISTED)
    snprintf(text + length, sizeof text - length, " and %zu more", count - LISTED);
  return text;
}

static bool choose(const File *file, const json_t *views, const char *wanted, size_t *chosen) {
  const size_t count = *chosen = json_array_size(views);
  if (!count)
    return FAILED("%s must hold a list of views, [{...}], with at least one", file->name);
  for (size_t i = 0; i < count; i++) {
    const char *name;
    if (!read_name(json_array_get(views, i), &name))
      return blame_view(file, i);
    if (wanted ? strcmp(name, wanted) != 0 : count > 1)
      continue;
    if (*chosen < count)
      return FAILED("%s: views %zu and %zu are both named '%s'", file->name, *chosen + 1, i + 1, name);
    *chosen = i;
  }
  return *chosen < count ||
         (wanted ? FAILED("%s has no view '%s'; it has %s", file->name, wanted, list_names(views))
                 : MISUSED("%s has %zu views; choose with --view from %s", file->name, count,
                           list_names(views)));
}

bool view_parse_placed(const File *file, const char *name, Placement placement, View *view) {
  json_t *views;
  size_t chosen;
  const bool fine = json_parse(file, &views) && choose(file, views, name, &chosen) &&
                    (read_view(json_array_get(views, chosen), placement, view) || blame_view(file, chosen));
  json_decref(views);
  return fine;
}

bool view_parse(const File *file, const char *name, View *view) {
  return view_parse_placed(file, name, (Placement){.axes = CAMERA_AXES}, view);
}

bool view_read(const char *path, const char *name, Placement placement, View *view) {
  File file;
  const bool fine = file_open(path, &file) && view_parse_placed(&file, name, placement, view);
  file_close(&file);
  return fine;
}

/* ---- Framing ---- */

static double squared_distance(const float *mean, const double *from) {
  const double offset[3] = {mean[0] - from[0], mean[1] - from[1], mean[2] - from[2]};
  return dot(offset, offset);
}

enum { MOST_SAMPLES = 511 };

/* Steps of the golden ratio fall in with no pattern that a file's order may have. */
static int sample_means(const Scene *scene, const float *samples[MOST_SAMPLES]) {
  const double golden_ratio = 1.618033988749895;
  int count = 0;
  for (int i = 0; i < min_i64(scene->count, MOST_SAMPLES); i++) {
    const int64_t row =
        scene->count <= MOST_SAMPLES ? i : (int64_t)(fmod(i * golden_ratio, 1) * (double)scene->count);
    samples[count] = &scene->means[3 * row];
    if (isfinite(squared_distance(samples[count], (double[3]){0})))
      count++;
  }
  return count;
}

/* A sky or a distant backdrop may be a large share of a capture, so the measure is the median distance from
 * the middle. Returns the square of the distance beyond which a Gaussian is an outlier. */
static double find_subject(const Scene *scene, double middle[3]) {
  enum { MEDIAN_DISTANCES = 8 };
  const float *samples[MOST_SAMPLES];
  double values[MOST_SAMPLES] = {0};
  const int count = sample_means(scene, samples);
  for (int axis = 0; axis < 3; axis++) {
    for (int i = 0; i < count; i++)
      values[i] = samples[i][axis];
    middle[axis] = count ? median(values, count) : 0;
  }
  int apart = 0;
  for (int i = 0; i < count; i++) {
    values[apart] = squared_distance(samples[i], middle);
    apart += values[apart] > 0;
  }
  return apart ? MEDIAN_DISTANCES * MEDIAN_DISTANCES * median(values, apart) : INFINITY;
}

bool view_of_scene(const Scene *scene, Axes axes, int32_t width, int32_t height, View *view) {
  Scene upright = {.means = calloc(scene->count + 1, sizeof(float[3]))};
  if (!upright.means)
    return FAILED("out of memory");
  double middle[3];
  const double squared_reach = find_subject(scene, middle);
  for (const float *stored = scene->means; stored < scene->means + 3 * scene->count; stored += 3) {
    double mean[3] = {stored[0], stored[1], stored[2]};
    axes_to_camera(axes, mean);
    for (int axis = 0; axis < 3; axis++)
      upright.means[3 * upright.count + axis] = (float)mean[axis];
    upright.count += squared_distance(stored, middle) <= squared_reach;
  }
  *view = (View){scene_frame(&upright, width, height), width, height};
  place_camera(pose_of(&view->camera), (Placement){.axes = axes}, &view->camera);
  free(upright.means);
  return true;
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
