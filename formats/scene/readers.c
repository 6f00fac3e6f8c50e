#include "formats/scene/readers.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "formats/cloud/origin.h"

int64_t most_gaussians_in(size_t bytes) {
  enum { IN_ANY_FILE = 500000, MOST = 1 << 28 };
  return min_i64(IN_ANY_FILE + (int64_t)bytes, MOST);
}

bool check_gaussian_count(const char *name, int64_t count, size_t bytes) {
  return count <= most_gaussians_in(bytes) ||
         FAILED("%s does not hold the %" PRId64
                " Gaussians that it claims, or expands too far: %zu bytes may "
                "hold %" PRId64,
                name, count, bytes, most_gaussians_in(bytes));
}

bool scene_file_allocate(const File *file, int64_t count, int sh_degree, SceneFile *result) {
  return scene_allocate(&result->scene, count, sh_degree) || FAILED("out of memory for %s", file->name);
}

void store_means(void *values, int item_bytes, SceneFile *result) {
  enum { FAR = 256 };
  const Scene *scene = &result->scene;
  const Array means = {NULL, 'f', item_bytes, 2, {scene->count, 3}, 3 * scene->count, values};
  for (int axis = 0; axis < 3; axis++) {
    const double middle = column_middle(&means, axis, 0, scene->count);
    result->origin[axis] = fabs(middle) > FAR ? middle : 0;
  }
  for (int64_t i = 0; i < means.count; i++)
    scene->means[i] = (float)(array_at(&means, i) - result->origin[i % 3]);
}

void complete_quat(const double others[3], int omitted, float quat[4]) {
  double squares = 0;
  for (int i = 0; i < 3; i++) {
    quat[i < omitted ? i : i + 1] = (float)others[i];
    squares += others[i] * others[i];
  }
  quat[omitted] = (float)sqrt(fmax(0, 1 - squares));
}

void normalise_quats(const Scene *scene) {
  for (int64_t row = 0; row < scene->count; row++) {
    float *quat = &scene->quats[4 * row];
    double squares = 0;
    for (int i = 0; i < 4; i++)
      squares += (double)quat[i] * quat[i];
    for (int i = 0; squares > 0 && i < 4; i++)
      quat[i] = (float)(quat[i] / sqrt(squares));
  }
}

void note_skipped(SceneFile *result, const char *format, ...) {
  static const char MORE[] = " and more";
  char item[64], *list = result->skipped;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(item, sizeof item, format, arguments);
  va_end(arguments);
  if (strstr(list, MORE))
    return;
  const size_t length = strlen(list), room = sizeof result->skipped - length;
  if (strlen(", ") + strlen(item) + sizeof MORE > room)
    snprintf(list + length, room, "%s", MORE);
  else
    snprintf(list + length, room, "%s%s", length ? ", " : "", item);
}

bool find_ply_column(const Ply *ply, const PlyElement *element, const char *name, int *column) {
  *column = ply_element_column(element, name);
  return *column >= 0 ||
         FAILED("%s has no %.*s property '%s', which a Gaussian needs", ply->name, WORD(element->name), name);
}

bool find_ply_harmonics(const Ply *ply, const PlyElement *element, int columns[MAX_HARMONICS][3],
                        int *degree) {
  int count = 0;
  for (int i = 0; i < element->columns; i++)
    count += word_starts_with(element->properties[i].name, "f_rest_");
  const int per_channel = count / 3;
  *degree = (int)lround(sqrt(per_channel + 1)) - 1;
  if (count != 3 * (harmonics_up_to(*degree) - 1) || *degree > MAX_DEGREE)
    return FAILED("%s has %d f_rest properties, but degrees 0 to 4 have 0, 9, 24, 45 or 72", ply->name,
                  count);
  for (int channel = 0; channel < 3; channel++)
    for (int k = 0; k < per_channel; k++) {
      char name[32];
      snprintf(name, sizeof name, "f_rest_%d", channel * per_channel + k);
      if (!find_ply_column(ply, element, name, &columns[1 + k][channel]))
        return false;
    }
  return true;
}
