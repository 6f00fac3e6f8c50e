/* PlayCanvas's compressed PLY. A vertex is four words of fractions, of ranges that a chunk of 256 shares. */
#include <math.h>
#include <stdlib.h>

#include "formats/scene/readers.h"

enum { CHUNK_GAUSSIANS = 256 };
enum { POSITION, SCALE, COLOUR, RANGED_WORDS, ROTATION = RANGED_WORDS, WORDS };

typedef struct {
  double low, high;
} Range;

typedef struct {
  SceneFile *result;
  const PlyElement *chunks, *vertices, *harmonics; /* the last may be NULL */
  int low[RANGED_WORDS][3], high[RANGED_WORDS][3], word[WORDS], sh[MAX_HARMONICS][3]; /* columns */
  bool has_colour_ranges; /* early files have colours from 0 to 1 */
  Range (*ranges)[RANGED_WORDS][3];
} Reader;

static bool find_ranges(const Ply *ply, Reader *reader) {
  static const char *const NAMES[RANGED_WORDS][3] = {
      {"x", "y", "z"}, {"scale_x", "scale_y", "scale_z"}, {"r", "g", "b"}};
  reader->has_colour_ranges = ply_element_column(reader->chunks, "min_r") >= 0;
  for (int word = 0; word < (reader->has_colour_ranges ? RANGED_WORDS : COLOUR); word++)
    for (int i = 0; i < 3; i++) {
      char low[16], high[16];
      snprintf(low, sizeof low, "min_%s", NAMES[word][i]);
      snprintf(high, sizeof high, "max_%s", NAMES[word][i]);
      if (!find_ply_column(ply, reader->chunks, low, &reader->low[word][i]) ||
          !find_ply_column(ply, reader->chunks, high, &reader->high[word][i]))
        return false;
    }
  return true;
}

static bool has_type(const Ply *ply, const PlyElement *element, int column, Scalar wanted) {
  const PlyProperty *property = &element->properties[column];
  return (property->type.kind == wanted.kind && property->type.bytes == wanted.bytes) ||
         FAILED("%s has '%.*s' as %s, but a compressed PLY needs %s", ply->name, WORD(property->name),
                ply_type_name(property->type), ply_type_name(wanted));
}

static bool find_words(const Ply *ply, Reader *reader) {
  static const char *const NAMES[WORDS] = {"packed_position", "packed_scale", "packed_color",
                                           "packed_rotation"};
  bool fine = true;
  for (int word = 0; fine && word < WORDS; word++)
    fine = find_ply_column(ply, ply->vertices, NAMES[word], &reader->word[word]) &&
           has_type(ply, ply->vertices, reader->word[word], (Scalar){'u', 4});
  return fine;
}

static bool find_harmonics(const Ply *ply, Reader *reader, int *degree) {
  const PlyElement *harmonics = reader->harmonics;
  *degree = 0;
  if (!harmonics)
    return true;
  if (harmonics->rows != ply->vertices->rows)
    return FAILED("%s has harmonics for %" PRId64 " of its %" PRId64 " Gaussians", ply->name, harmonics->rows,
                  ply->vertices->rows);
  bool fine = find_ply_harmonics(ply, harmonics, reader->sh, degree);
  for (int i = 3; fine && i < 3 * harmonics_up_to(*degree); i++)
    fine = has_type(ply, harmonics, reader->sh[i / 3][i % 3], (Scalar){'u', 1});
  return fine;
}

static void store_chunk(const Reader *reader, int64_t row, const double *values) {
  for (int word = 0; word < RANGED_WORDS; word++)
    for (int i = 0; i < 3; i++)
      reader->ranges[row][word][i] =
          word == COLOUR && !reader->has_colour_ranges
              ? (Range){0, 1}
              : (Range){values[reader->low[word][i]], values[reader->high[word][i]]};
}

/* Removes the low bits of a word, and returns them as a fraction of the range. */
static double take_bits(uint32_t *word, int bits, Range range) {
  const uint32_t most = (1u << bits) - 1;
  const double fraction = (double)(*word & most) / most;
  *word >>= bits;
  return range.low * (1 - fraction) + range.high * fraction;
}

static void store_vertex(const Reader *reader, int64_t row, const double *values) {
  const Scene *scene = &reader->result->scene;
  Range(*ranges)[3] = reader->ranges[row / CHUNK_GAUSSIANS];
  uint32_t words[WORDS];
  for (int word = 0; word < WORDS; word++) /* a file of text may hold any number */
    words[word] = (uint32_t)fmin(fmax(values[reader->word[word]], 0), UINT32_MAX);
  scene->opacities[row] = (float)take_bits(&words[COLOUR], 8, (Range){0, 1});
  double others[3];
  for (int i = 2; i >= 0; i--) {
    const int bits = i == 1 ? 10 : 11;
    scene->means[3 * row + i] = (float)take_bits(&words[POSITION], bits, ranges[POSITION][i]);
    scene->scales[3 * row + i] = (float)exp(take_bits(&words[SCALE], bits, ranges[SCALE][i]));
    scene_file_harmonic(reader->result, row, 0)[i] =
        harmonic_of_colour(take_bits(&words[COLOUR], 8, ranges[COLOUR][i]));
    others[i] = take_bits(&words[ROTATION], 10, (Range){-M_SQRT1_2, M_SQRT1_2});
  }
  complete_quat(others, (int)words[ROTATION], &scene->quats[4 * row]);
}

/* A byte is one of 256 steps from -4 to 4, and stands for its middle. */
static void store_harmonics(const Reader *reader, int64_t row, const double *values) {
  for (int k = 1; k < harmonics_up_to(reader->result->scene.sh_degree); k++)
    for (int channel = 0; channel < 3; channel++)
      scene_file_harmonic(reader->result, row, k)[channel] =
          (float)((values[reader->sh[k][channel]] + 0.5) / 32 - 4);
}

static void store_row(void *user, const PlyElement *element, int64_t row, const double *values) {
  const Reader *reader = user;
  if (element == reader->chunks)
    store_chunk(reader, row, values);
  else if (element == reader->vertices)
    store_vertex(reader, row, values);
  else if (element == reader->harmonics)
    store_harmonics(reader, row, values);
}

bool compressed_ply_parse(const File *file, Ply *ply, SceneFile *result) {
  Reader reader = {.result = result,
                   .chunks = ply_element(ply, "chunk"),
                   .vertices = ply->vertices,
                   .harmonics = ply_element(ply, "sh")};
  const int64_t count = ply->vertices->rows, chunks = ceil_div(count, CHUNK_GAUSSIANS);
  if (!reader.chunks || reader.chunks > reader.vertices || reader.chunks->rows != chunks)
    return FAILED("%s is a compressed PLY, so it needs 'element chunk %" PRId64 "' before its vertices",
                  file->name, chunks);
  int degree;
  const bool fine = find_ranges(ply, &reader) && find_words(ply, &reader) &&
                    find_harmonics(ply, &reader, &degree) &&
                    scene_file_allocate(file, count, degree, result) &&
                    ((reader.ranges = calloc(chunks + 1, sizeof *reader.ranges)) ||
                     FAILED("out of memory for %s", file->name)) &&
                    ply_read_rows(ply, store_row, &reader);
  if (fine)
    store_means(result->scene.means, sizeof(float), result);
  free(reader.ranges);
  return fine;
}
