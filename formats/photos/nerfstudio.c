/* nerfstudio's transforms.json, and the older form of it that Blender's scenes have. */
#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "formats/cloud/cloud_file.h"
#include "formats/json.h"
#include "formats/photos/dataset.h"

/* ---- One frame. The caller adds its place to a message. ---- */

typedef struct {
  const json_t *own, *shared;
} Frame;

static const json_t *member_of(Frame frame, const char *key) {
  const json_t *own = json_object_get(frame.own, key);
  return own ? own : json_object_get(frame.shared, key);
}

/* What is no number becomes NaN, which makes the lens unsound. */
static double number_or(Frame frame, const char *key, double fallback) {
  const json_t *member = member_of(frame, key);
  return !member ? fallback : json_is_real(member) ? json_real_value(member) : NAN;
}

static bool is_perspective(const json_t *model) {
  static const char *const MODELS[] = {"OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL"};
  for (int i = 0; i < COUNT_OF(MODELS); i++)
    if (json_is_text(model, MODELS[i]))
      return true;
  return !model;
}

static bool read_distortion(Frame frame, Lens *lens) {
  static const char *const KEYS[] = {"k1", "k2", "k3", "k4", "p1", "p2"};
  const json_t *model = member_of(frame, "camera_model");
  lens->is_fisheye = json_is_text(model, "OPENCV_FISHEYE") || json_is_true(member_of(frame, "is_fisheye"));
  if (!lens->is_fisheye && !is_perspective(model))
    return FAILED("\"camera_model\" must be OPENCV, OPENCV_FISHEYE or PINHOLE");
  const json_t *list = member_of(frame, "distortion_params");
  double values[COUNT_OF(KEYS)];
  for (int i = 0; i < COUNT_OF(KEYS); i++)
    values[i] = number_or(frame, KEYS[i], 0);
  if (list && !json_to_numbers(list, COUNT_OF(KEYS), values))
    return FAILED("\"distortion_params\" must be the six numbers k1, k2, k3, k4, p1 and p2");
  memcpy(lens->radial, values, sizeof(double[4]));
  if (lens->is_fisheye)
    return true;
  memcpy(lens->tangential, &values[4], sizeof lens->tangential);
  return lens->radial[3] == 0 || FAILED("only a fisheye may have a \"k4\"");
}

static bool read_lens(Frame frame, Shot *shot) {
  Lens *lens = &shot->lens;
  const double angle = number_or(frame, "camera_angle_x", 0);
  if (!member_of(frame, "fl_x") && !(angle > 1e-6 && angle < 3.14))
    return FAILED("it needs \"fl_x\", or a \"camera_angle_x\" between 0 and pi");
  const bool counts_pixels = member_of(frame, "fl_x") || member_of(frame, "cx") || member_of(frame, "cy");
  shot->has_no_size = !counts_pixels;
  lens->width = counts_pixels ? number_or(frame, "w", 0) : 1;
  lens->height = counts_pixels ? number_or(frame, "h", 0) : 1;
  lens->fx = number_or(frame, "fl_x", lens->width / 2 / tan(angle / 2));
  lens->fy = number_or(frame, "fl_y", lens->fx);
  lens->cx = number_or(frame, "cx", lens->width / 2);
  lens->cy = number_or(frame, "cy", lens->height / 2);
  return read_distortion(frame, lens) &&
         (lens_is_sound(lens) ||
          FAILED("\"w\", \"h\" and the focal lengths must be positive, and the lens's numbers finite"));
}

static bool is_rotation(const Matrix *matrix) {
  const double(*m)[3] = matrix->at;
  for (int i = 0; i < 3; i++) {
    const double *a = m[i], *b = m[(i + 1) % 3], *c = m[(i + 2) % 3];
    if (!(fabs(hypot(hypot(a[0], a[1]), a[2]) - 1) < 1e-2))
      return false;
    for (int j = 0; j < 3; j++)
      if (fabs(a[(j + 1) % 3] * b[(j + 2) % 3] - a[(j + 2) % 3] * b[(j + 1) % 3] - c[j]) > 1e-2)
        return false;
  }
  return true;
}

/* The matrix takes the camera to the world, with y up and z back. */
static bool read_pose(const json_t *matrix, Shot *shot) {
  for (int axis = 0; axis < 3; axis++) {
    double row[4];
    if (!json_to_numbers(json_array_get(matrix, axis), 4, row))
      return FAILED("\"transform_matrix\" must have rows of four numbers");
    shot->rotation.at[0][axis] = row[0];
    shot->rotation.at[1][axis] = -row[1];
    shot->rotation.at[2][axis] = -row[2];
    shot->position[axis] = row[3];
  }
  return (is_rotation(&shot->rotation) && is_a_position(shot->position)) ||
         FAILED("\"transform_matrix\" is not a rotation and a finite translation");
}

static bool read_frame(Frame frame, Dataset *dataset) {
  const char *name = json_string_value(json_object_get(frame.own, "file_path"));
  if (!name || !*name)
    return FAILED("it has no \"file_path\"");
  Shot *shot = dataset_add_shot(dataset);
  return shot && ((shot->name = strdup(name)) || FAILED("out of memory")) && read_lens(frame, shot) &&
         read_pose(json_object_get(frame.own, "transform_matrix"), shot);
}

/* ---- The cloud ---- */

/* Sets the channels' columns, or -1, and gives the value of white. Files use 1, 255 or 65,535 in any type
 * that holds it. */
static double find_colours(const Cloud *cloud, int columns[3]) {
  static const char *const CHANNELS[] = {"red", "green", "blue"};
  double largest = 0;
  for (int channel = 0; channel < 3; channel++) {
    columns[channel] = -1;
    for (int i = 0; i < cloud->named_count; i++)
      if (strcmp(cloud->named[i].name, CHANNELS[channel]) == 0)
        columns[channel] = i;
    if (columns[channel] >= 0 && cloud->named[columns[channel]].type.kind != 'f')
      largest = fmax(largest, 255);
    for (int64_t row = 0; columns[channel] >= 0 && row < cloud_points(cloud); row++)
      largest = fmax(largest, array_at(&cloud->values, row * cloud_columns(cloud) + columns[channel]));
  }
  return largest < 2 ? 1 : largest < 512 ? 255 : 65535;
}

static bool add_points(const Cloud *cloud, Dataset *dataset) {
  int columns[3];
  const double white = find_colours(cloud, columns);
  for (int64_t row = 0; row < cloud_points(cloud); row++) {
    SparsePoint *point = dataset_add_point(dataset);
    if (!point)
      return false;
    for (int i = 0; i < 3; i++) {
      point->position[i] = array_at(&cloud->values, row * cloud_columns(cloud) + i);
      const double colour =
          columns[i] < 0 ? 0.5 : array_at(&cloud->values, row * cloud_columns(cloud) + columns[i]) / white;
      point->colour[i] = (float)fmin(fmax(colour, 0), 1);
    }
    if (!is_a_position(point->position))
      return FAILED("%s: point %" PRId64 " is not finite", cloud->values.name, row);
  }
  return true;
}

static bool read_cloud(const File *referrer, const char *path, Dataset *dataset) {
  char name[PATH_MAX];
  snprintf(name, sizeof name, "%s", path);
  use_forward_slashes(name);
  File file;
  Cloud cloud = {0};
  bool fine = file_open_beside(referrer, name, &file);
  file.name = name;
  fine = fine && cloud_file_parse(&file, 0, &cloud) && cloud_check_shape(&cloud, AXES, false) &&
         add_points(&cloud, dataset);
  cloud_free(&cloud);
  file_close(&file);
  return fine;
}

bool nerfstudio_parse(const File *file, Dataset *dataset) {
  json_t *root;
  if (!json_parse(file, &root))
    return false;
  const json_t *frames = json_object_get(root, "frames");
  const char *cloud = json_string_value(json_object_get(root, "ply_file_path"));
  bool fine = json_is_array(frames) || FAILED("%s has no list of \"frames\"", file->name);
  for (size_t i = 0; fine && i < json_array_size(frames); i++)
    fine = read_frame((Frame){json_array_get(frames, i), root}, dataset) ||
           FAILED("%s, frame %zu: %s", file->name, i, failure_message());
  fine = fine && (!cloud || read_cloud(file, cloud, dataset));
  dataset->is_z_up = true;
  json_decref(root);
  return fine;
}
