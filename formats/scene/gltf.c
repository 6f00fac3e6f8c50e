/* glTF with KHR_gaussian_splatting. Each primitive of each node is read as a part and moved to its place, and
 * the parts are joined. */
#include <math.h>
#include <stdlib.h>

#include "formats/json.h"
#include "formats/scene/gltf_document.h"
#include "formats/scene/readers.h"
#include "formats/scene/transform.h"

#define SPLATTING "KHR_gaussian_splatting"
#define SPZ_COMPRESSION SPLATTING "_compression_spz_2"

enum { MAX_PRIMITIVES = 4096, MAX_DEPTH = 256 };

typedef struct {
  Gltf *gltf;
  bool *was_visited; /* for each node */
  SceneFile *parts;
  int part_count, primitive_count;
  int64_t gaussians;
} Reader;

/* ---- One primitive ---- */

static const json_t *extension_of(const json_t *object, const char *name) {
  return json_object_get(json_object_get(object, "extensions"), name);
}

static bool count_gaussians(Reader *reader, int64_t count) {
  const Gltf *gltf = reader->gltf;
  reader->gaussians += count;
  return check_gaussian_count(gltf->file->name, reader->gaussians, gltf->file->length + gltf->longest_buffer);
}

static bool open_attribute(Gltf *gltf, const json_t *attributes, const char *name, int columns,
                           Accessor *accessor) {
  const json_t *index = json_object_get(attributes, name);
  return (index || FAILED("%s has no attribute %s, which a Gaussian needs", gltf->file->name, name)) &&
         gltf_accessor(gltf, index, name, columns, accessor);
}

/* Into the start of each of `rows` rows of `to`, which are `stride` floats apart. */
static bool read_attribute(Gltf *gltf, const json_t *attributes, const char *name, int columns, int64_t rows,
                           float *to, int stride) {
  Accessor accessor;
  if (!open_attribute(gltf, attributes, name, columns, &accessor))
    return false;
  if (accessor.rows != rows)
    return gltf_is_invalid(gltf, name, "has another count than POSITION");
  for (int64_t row = 0; row < rows; row++)
    for (int column = 0; column < columns; column++)
      to[row * stride + column] = (float)accessor_at(&accessor, row, column);
  return true;
}

/* A static buffer. */
static const char *harmonic_name(int degree, int coefficient) {
  static char name[80];
  snprintf(name, sizeof name, SPLATTING ":SH_DEGREE_%d_COEF_%d", degree, coefficient);
  return name;
}

/* Drafts of the extension had logarithms and logits, which must not pass for sizes and opacities. */
static bool check_ranges(const Gltf *gltf, const Scene *scene) {
  for (int64_t i = 0; i < 3 * scene->count; i++)
    if (scene->scales[i] < 0 || scene->opacities[i / 3] < 0 || scene->opacities[i / 3] > 1)
      return FAILED("%s has a negative scale or an opacity outside 0 to 1, as drafts of " SPLATTING
                    " did; export it again",
                    gltf->file->name);
  return true;
}

static bool read_attributes(Reader *reader, const json_t *attributes, SceneFile *part) {
  Gltf *gltf = reader->gltf;
  int degree = MAX_DEGREE;
  while (degree && !json_object_get(attributes, harmonic_name(degree, 0)))
    degree--;
  Accessor positions;
  if (!open_attribute(gltf, attributes, "POSITION", 3, &positions) ||
      !count_gaussians(reader, positions.rows) ||
      !scene_file_allocate(gltf->file, positions.rows, degree, part))
    return false;
  const Scene *scene = &part->scene;
  const int64_t rows = scene->count;
  bool fine = read_attribute(gltf, attributes, "POSITION", 3, rows, scene->means, 3) &&
              read_attribute(gltf, attributes, SPLATTING ":SCALE", 3, rows, scene->scales, 3) &&
              read_attribute(gltf, attributes, SPLATTING ":ROTATION", 4, rows, scene->quats, 4) &&
              read_attribute(gltf, attributes, SPLATTING ":OPACITY", 1, rows, scene->opacities, 1);
  for (int band = 0; band <= degree; band++)
    for (int k = band * band; fine && k < harmonics_up_to(band); k++)
      fine = read_attribute(gltf, attributes, harmonic_name(band, k - band * band), 3, rows,
                            scene_file_harmonic(part, 0, k), scene_sh_floats(scene));
  for (float *quat = scene->quats; quat < scene->quats + 4 * rows; quat += 4)
    memcpy(quat, (float[]){quat[3], quat[0], quat[1], quat[2]}, sizeof(float[4]));
  return fine && check_ranges(gltf, scene);
}

/* As Cesium writes it. The numbers are in the node's axes, whatever the .spz format says. */
static bool read_compressed(Reader *reader, const json_t *compression, SceneFile *part) {
  File bytes;
  return gltf_view_bytes(reader->gltf, json_object_get(compression, "bufferView"), &bytes) &&
         spz_parse(&bytes, part) && count_gaussians(reader, part->scene.count);
}

static bool read_colour_space(const Reader *reader, const json_t *splatting, SceneFile *part) {
  const char *name = reader->gltf->file->name;
  const json_t *space = json_object_get(splatting, "colorSpace");
  part->is_linear = json_is_text(space, "lin_rec709_display");
  if (space && !part->is_linear && !json_is_text(space, "srgb_rec709_display"))
    return FAILED("%s has a colorSpace other than srgb_rec709_display and lin_rec709_display", name);
  return part->is_linear == reader->parts[0].is_linear || FAILED("%s mixes two colour spaces", name);
}

static bool check_choice(const Reader *reader, const json_t *splatting, const char *key, const char *usual) {
  const json_t *choice = json_object_get(splatting, key);
  return !choice || json_is_text(choice, usual) ||
         FAILED("%s has a %s other than %s", reader->gltf->file->name, key, usual);
}

static bool read_primitive(Reader *reader, const json_t *primitive, const Affine *placement) {
  const char *name = reader->gltf->file->name;
  if (++reader->primitive_count > MAX_PRIMITIVES)
    return FAILED("%s expands too far: its nodes show more than %d primitives", name, MAX_PRIMITIVES);
  const json_t *splatting = extension_of(primitive, SPLATTING);
  if (!splatting)
    return true;
  const json_t *compression = extension_of(splatting, SPZ_COMPRESSION);
  SceneFile *part = &reader->parts[reader->part_count++];
  return check_choice(reader, splatting, "kernel", "ellipse") &&
         check_choice(reader, splatting, "projection", "perspective") &&
         read_colour_space(reader, splatting, part) &&
         (compression ? read_compressed(reader, compression, part)
                      : read_attributes(reader, json_object_get(primitive, "attributes"), part)) &&
         (scene_transform(part, placement) || FAILED("%s has a node whose transform flattens it", name));
}

/* ---- The nodes ---- */

/* If the node lacks it, `numbers` is left alone. */
static bool read_numbers(const Gltf *gltf, const json_t *node, const char *key, size_t count,
                         double *numbers) {
  const json_t *list = json_object_get(node, key);
  return !list || json_to_numbers(list, count, numbers) ||
         gltf_is_invalid(gltf, key, "of a node has the wrong count of numbers");
}

static bool read_placement(const Gltf *gltf, const json_t *node, Affine *placement) {
  double xyzw[4] = {0, 0, 0, 1}, scale[3] = {1, 1, 1}, by_columns[16] = {0};
  *placement = (Affine){0};
  if (!read_numbers(gltf, node, "translation", 3, placement->offset) ||
      !read_numbers(gltf, node, "rotation", 4, xyzw) || !read_numbers(gltf, node, "scale", 3, scale) ||
      !read_numbers(gltf, node, "matrix", 16, by_columns))
    return false;
  const bool has_matrix = json_object_get(node, "matrix");
  const Matrix rotation = matrix_of_quat((double[]){xyzw[3], xyzw[0], xyzw[1], xyzw[2]});
  for (int i = 0; i < 3; i++) {
    for (int j = 0; j < 3; j++)
      placement->linear.at[i][j] = has_matrix ? by_columns[4 * j + i] : rotation.at[i][j] * scale[j];
    placement->offset[i] = has_matrix ? by_columns[4 * 3 + i] : placement->offset[i];
  }
  return true;
}

static bool read_mesh(Reader *reader, const json_t *index, const Affine *placement) {
  const json_t *mesh;
  bool fine = gltf_find(reader->gltf, "meshes", index, &mesh);
  const json_t *primitives = json_object_get(mesh, "primitives");
  for (size_t i = 0; fine && i < json_array_size(primitives); i++)
    fine = read_primitive(reader, json_array_get(primitives, i), placement);
  return fine;
}

static bool read_nodes(Reader *reader, const json_t *indices, const Affine *parent, int depth) {
  const Gltf *gltf = reader->gltf;
  if (depth > MAX_DEPTH)
    return FAILED("%s has nodes more than %d deep", gltf->file->name, MAX_DEPTH);
  for (size_t i = 0; i < json_array_size(indices); i++) {
    const json_t *index = json_array_get(indices, i), *node;
    Affine local;
    if (!gltf_find(gltf, "nodes", index, &node) || !read_placement(gltf, node, &local))
      return false;
    bool *was_visited = &reader->was_visited[(size_t)json_real_value(index)];
    if (*was_visited)
      return gltf_is_invalid(gltf, "a node", "is in its scene twice");
    *was_visited = true;
    const Affine placement = affine_after(parent, &local);
    const json_t *mesh = json_object_get(node, "mesh");
    if ((mesh && !read_mesh(reader, mesh, &placement)) ||
        !read_nodes(reader, json_object_get(node, "children"), &placement, depth + 1))
      return false;
  }
  return true;
}

/* The one that the document names, or else its first. */
static bool read_scene(Reader *reader) {
  const Gltf *gltf = reader->gltf;
  const json_t *index = json_object_get(gltf->root, "scene");
  const json_t *scene = json_array_get(json_object_get(gltf->root, "scenes"), 0);
  return (!index || gltf_find(gltf, "scenes", index, &scene)) &&
         read_nodes(reader, json_object_get(scene, "nodes"), &AFFINE_IDENTITY, 0) &&
         (reader->part_count ||
          FAILED("%s has no Gaussians: nothing in its scene uses " SPLATTING, gltf->file->name));
}

/* ---- The whole ---- */

/* Materials and textures do not bear on Gaussians. */
static bool check_required_extensions(const Gltf *gltf) {
  const json_t *required = json_object_get(gltf->root, "extensionsRequired");
  for (size_t i = 0; i < json_array_size(required); i++) {
    const char *text = json_string_value(json_array_get(required, i));
    const Word name = word_of(text ? text : "");
    if (!word_is(name, SPLATTING) && !word_is(name, SPZ_COMPRESSION) &&
        !word_is(name, "KHR_mesh_quantization") && !word_starts_with(name, "KHR_materials_") &&
        !word_starts_with(name, "KHR_texture_"))
      return FAILED("%s requires the extension %.60s; save it without", gltf->file->name, name.start);
  }
  return true;
}

static void copy_part(const SceneFile *part, const SceneFile *whole, int64_t first, double *means) {
  const Scene *from = &part->scene, *to = &whole->scene;
  for (int64_t i = 0; i < 3 * from->count; i++)
    means[3 * first + i] = part->origin[i % 3] + from->means[i];
  memcpy(&to->scales[3 * first], from->scales, from->count * sizeof(float[3]));
  memcpy(&to->quats[4 * first], from->quats, from->count * sizeof(float[4]));
  memcpy(&to->opacities[first], from->opacities, from->count * sizeof(float));
  for (int64_t row = 0; row < from->count; row++)
    for (int k = 0; k < harmonics_up_to(part->scene.sh_degree); k++)
      memcpy(scene_file_harmonic(whole, first + row, k), scene_file_harmonic(part, row, k), sizeof(float[3]));
}

static bool join_parts(const Reader *reader, SceneFile *result) {
  const File *file = reader->gltf->file;
  const SceneFile *parts = reader->parts, *end = parts + reader->part_count;
  int64_t degree = 0, first = 0;
  for (const SceneFile *part = parts; part < end; part++) {
    degree = max_i64(degree, part->scene.sh_degree);
    result->antialiased |= part->antialiased;
  }
  result->is_linear = parts[0].is_linear;
  result->axes = (Axes){"LUF"};
  if (reader->primitive_count > reader->part_count)
    note_skipped(result, "meshes that are not Gaussians");
  double *means = calloc(reader->gaussians + 1, sizeof(double[3]));
  const bool fine = (means || FAILED("out of memory for %s", file->name)) &&
                    scene_file_allocate(file, reader->gaussians, (int)degree, result);
  for (const SceneFile *part = parts; fine && part < end; first += part++->scene.count)
    copy_part(part, result, first, means);
  if (fine)
    store_means(means, sizeof(double), result);
  free(means);
  return fine;
}

static bool read_document(Gltf *gltf, SceneFile *result) {
  Reader reader = {.gltf = gltf,
                   .was_visited =
                       calloc(json_array_size(json_object_get(gltf->root, "nodes")) + 1, sizeof(bool)),
                   .parts = calloc(MAX_PRIMITIVES, sizeof(SceneFile))};
  const bool fine =
      ((reader.was_visited && reader.parts) || FAILED("out of memory for %s", gltf->file->name)) &&
      check_required_extensions(gltf) && read_scene(&reader) && join_parts(&reader, result);
  for (int i = 0; i < reader.part_count; i++)
    scene_free(&reader.parts[i].scene);
  free(reader.parts);
  free(reader.was_visited);
  return fine;
}

bool glb_parse(const File *file, SceneFile *result) {
  Gltf gltf;
  const bool fine = gltf_open_binary(file, &gltf) && read_document(&gltf, result);
  gltf_close(&gltf);
  return fine;
}

bool gltf_parse(const File *file, SceneFile *result) {
  Gltf gltf;
  const bool fine = gltf_open_text(file, &gltf) && read_document(&gltf, result);
  gltf_close(&gltf);
  return fine;
}
