/* The PLY that trainers save, with their order of properties, since some viewers rely on it. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "formats/scene/writers.h"

typedef struct {
  const SceneFile *file;
  int harmonics;
  bool has_double_means;
} Content;

/* Few viewers read doubles, so they are only for a distant scene that f32 would visibly coarsen. */
static bool needs_double_means(const SceneFile *file) {
  for (int64_t i = 0; i < 3 * file->scene.count; i++) {
    const double offset = file->scene.means[i], mean = file->origin[i % 3] + offset;
    if (fabs((float)mean - mean) > fmax(1e-3, 2 * FLT_EPSILON * fabs(offset)))
      return true;
  }
  return false;
}

static void print_numbered(FILE *to, const char *stem, int count) {
  for (int i = 0; i < count; i++)
    fprintf(to, "property float %s_%d\n", stem, i);
}

static void print_header(FILE *to, const Content *content) {
  fprintf(to, "ply\nformat binary_little_endian 1.0\n%s%selement vertex %" PRId64 "\n",
          strcmp(content->file->axes.letters, Z_UP_AXES.letters) == 0 ? "comment Vertical Axis: z\n" : "",
          content->file->antialiased ? "comment SplatRenderMode: mip\n" : "", content->file->scene.count);
  for (int axis = 0; axis < 3; axis++)
    fprintf(to, "property %s %c\n", content->has_double_means ? "double" : "float", "xyz"[axis]);
  fputs("property float nx\nproperty float ny\nproperty float nz\n", to);
  print_numbered(to, "f_dc", 3);
  print_numbered(to, "f_rest", 3 * (content->harmonics - 1));
  fputs("property float opacity\n", to);
  print_numbered(to, "scale", 3);
  print_numbered(to, "rot", 4);
  fputs("end_header\n", to);
}

/* Not every viewer takes an infinity. */
static double finite_log(double value) { return log(value < FLT_MIN ? FLT_MIN : value); }

static void print_vertex(FILE *to, const Content *content, int64_t row) {
  enum { NORMAL = 3, MOST_FLOATS = 3 + NORMAL + 3 * MAX_HARMONICS + 1 + 3 + 4 };
  const SceneFile *file = content->file;
  const Scene *scene = &file->scene;
  float floats[MOST_FLOATS] = {0}, *end = floats;
  for (int axis = 0; axis < 3; axis++) {
    const double mean = file->origin[axis] + scene->means[3 * row + axis];
    if (content->has_double_means)
      fwrite(&mean, sizeof mean, 1, to);
    else
      *end++ = (float)mean;
  }
  end += NORMAL;
  for (int channel = 0; channel < 3; channel++)
    *end++ = scene_file_harmonic(file, row, 0)[channel];
  for (int channel = 0; channel < 3; channel++)
    for (int k = 1; k < content->harmonics; k++)
      *end++ = scene_file_harmonic(file, row, k)[channel];
  *end++ = (float)(finite_log(scene->opacities[row]) - finite_log(1.0 - scene->opacities[row]));
  for (int axis = 0; axis < 3; axis++)
    *end++ = (float)finite_log(fabsf(scene->scales[3 * row + axis]));
  for (int i = 0; i < 4; i++)
    *end++ = scene->quats[4 * row + i];
  fwrite(floats, sizeof *floats, end - floats, to);
}

static void print_ply(FILE *to, const void *content) {
  print_header(to, content);
  for (int64_t row = 0; row < ((const Content *)content)->file->scene.count; row++)
    print_vertex(to, content, row);
}

bool ply_write_scene(const char *path, const SceneFile *file, int degree) {
  return file_write(path, print_ply, &(Content){file, harmonics_up_to(degree), needs_double_means(file)});
}
