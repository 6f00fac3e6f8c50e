/* The PLY that trainers save: a vertex for each Gaussian, with its values before activation. */
#include <math.h>
#include <stdlib.h>

#include "formats/scene/readers.h"

/* Which columns of a vertex hold what. */
typedef struct {
  SceneFile *result;
  double *means; /* as the file has them */
  int mean[3], log_scale[3], quat[4], logit, sh[MAX_HARMONICS][3];
  int filter; /* or -1 */
} Columns;

static bool find_numbered(const Ply *ply, const char *stem, int count, int *columns) {
  char name[32];
  for (int i = 0; i < count; i++) {
    snprintf(name, sizeof name, "%s_%d", stem, i);
    if (!find_ply_column(ply, ply->vertices, name, &columns[i]))
      return false;
  }
  return true;
}

static bool find_columns(const Ply *ply, Columns *columns, int *degree) {
  if (ply_column(ply, "scale_0") < 0 && ply_column(ply, "rot_0") < 0 && ply_column(ply, "f_dc_0") < 0)
    return FAILED("%s is a plain point cloud or mesh, not Gaussians: it has no scale_0, rot_0 or f_dc_0",
                  ply->name);
  const PlyElement *vertices = ply->vertices;
  columns->filter = ply_column(ply, "filter_3D");
  return find_ply_column(ply, vertices, "x", &columns->mean[0]) &&
         find_ply_column(ply, vertices, "y", &columns->mean[1]) &&
         find_ply_column(ply, vertices, "z", &columns->mean[2]) &&
         find_numbered(ply, "scale", 3, columns->log_scale) && find_numbered(ply, "rot", 4, columns->quat) &&
         find_ply_column(ply, vertices, "opacity", &columns->logit) &&
         find_ply_harmonics(ply, vertices, columns->sh, degree) &&
         find_numbered(ply, "f_dc", 3, columns->sh[0]);
}

/* Trainers write normals, and leave them zero. */
static bool is_gaussian_property(Word name) {
  static const char *const NAMES[] = {"x", "y", "z", "nx", "ny", "nz", "opacity", "filter_3D"};
  static const char *const STEMS[] = {"scale_", "rot_", "f_dc_", "f_rest_"};
  bool found = false;
  for (int i = 0; i < COUNT_OF(NAMES); i++)
    found |= word_is(name, NAMES[i]);
  for (int i = 0; i < COUNT_OF(STEMS); i++)
    found |= word_starts_with(name, STEMS[i]);
  return found;
}

static void note_the_rest(const Ply *ply, SceneFile *result) {
  for (int i = 0; i < ply->vertices->columns; i++)
    if (!is_gaussian_property(ply->vertices->properties[i].name))
      note_skipped(result, "property '%.*s'", WORD(ply->vertices->properties[i].name));
  for (const PlyElement *element = ply->elements; element < ply->elements + ply->element_count; element++)
    if (element != ply->vertices && element->rows)
      note_skipped(result, "element '%.*s'", WORD(element->name));
}

/* Mip-Splatting's filter is a round Gaussian that each is blurred with, which keeps its integral. */
static void store_vertex(void *user, int64_t row, const double *values) {
  const Columns *columns = user;
  const Scene *scene = &columns->result->scene;
  const double filter = columns->filter < 0 ? 0 : values[columns->filter];
  double opacity = 1 / (1 + exp(-values[columns->logit]));
  for (int axis = 0; axis < 3; axis++) {
    const double scale = exp(values[columns->log_scale[axis]]),
                 blurred = filter ? hypot(scale, filter) : scale;
    columns->means[3 * row + axis] = values[columns->mean[axis]];
    scene->scales[3 * row + axis] = (float)blurred;
    opacity *= filter ? scale / blurred : 1;
  }
  for (int i = 0; i < 4; i++)
    scene->quats[4 * row + i] = (float)values[columns->quat[i]];
  scene->opacities[row] = (float)opacity;
  for (int k = 0; k < harmonics_up_to(columns->result->scene.sh_degree); k++)
    for (int channel = 0; channel < 3; channel++)
      scene_file_harmonic(columns->result, row, k)[channel] = (float)values[columns->sh[k][channel]];
}

bool standard_ply_parse(const File *file, SceneFile *result) {
  Ply ply;
  if (!ply_open(file, &ply))
    return false;
  /* As Mip-Splatting, Brush and Postshot show it. */
  result->antialiased = ply_column(&ply, "filter_3D") >= 0 || ply_has_comment(&ply, "SplatRenderMode: mip") ||
                        ply_has_comment(&ply, "antialiased 1");
  if (ply_has_comment(&ply, "Vertical Axis: z")) /* as nerfstudio exports it */
    result->axes = Z_UP_AXES;
  if (is_compressed_ply(&ply))
    return compressed_ply_parse(file, &ply, result);
  note_the_rest(&ply, result);
  Columns columns = {.result = result};
  int degree;
  const bool fine = find_columns(&ply, &columns, &degree) &&
                    scene_file_allocate(file, ply.vertices->rows, degree, result) &&
                    ((columns.means = calloc(ply.vertices->rows + 1, sizeof(double[3]))) ||
                     FAILED("out of memory for %s", file->name)) &&
                    ply_read_vertices(&ply, store_vertex, &columns);
  if (fine)
    store_means(columns.means, sizeof(double), result);
  free(columns.means);
  return fine;
}
