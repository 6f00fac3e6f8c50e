/* Niantic's .spz. Harmonics keep all eight of their bits, where Niantic's own writer keeps four or five. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "formats/scene/readers.h"
#include "formats/scene/spz_layout.h"
#include "formats/scene/writers.h"

/* A coordinate has 24 bits. An outlier may take some from the fraction, but is not worth more than four. */
enum { MAGNITUDE_BITS = 23, USUAL_FRACTION_BITS = 12, LEAST_FRACTION_BITS = 8 };
enum { FARTHEST = (1 << (MAGNITUDE_BITS - LEAST_FRACTION_BITS)) - 1, FARTHEST_ORIGIN = 1024 };

typedef struct {
  const SceneFile *file;
  double origin[3]; /* the part of the scene's that is kept */
  SpzHeader header;
  size_t starts[SPZ_ARRAYS + 1];
  int64_t clamped[SPZ_ARRAYS]; /* Gaussians with a value beyond what a byte stands for */
  unsigned char *plain;        /* the header and the arrays */
  unsigned char *packed;
  size_t packed_bytes;
} Writer;

/* ---- What fits ---- */

static double coordinate(const Writer *writer, int64_t row, int axis) {
  return writer->origin[axis] + writer->file->scene.means[3 * row + axis];
}

static bool fits(const Writer *writer, int64_t row) {
  const Scene *scene = &writer->file->scene;
  double sum = scene->opacities[row];
  for (int i = 0; i < 4; i++)
    sum += scene->quats[4 * row + i];
  for (int i = 0; i < 3; i++) {
    sum += fabs(coordinate(writer, row, i)) <= FARTHEST ? scene->scales[3 * row + i] : NAN;
    for (int k = 0; k < harmonics_up_to(writer->header.degree); k++)
      sum += scene_file_harmonic(writer->file, row, k)[i];
  }
  return isfinite(sum);
}

static void choose_origin(Writer *writer, Losses *losses) {
  const double *origin = writer->file->origin;
  if (fmax(fmax(fabs(origin[0]), fabs(origin[1])), fabs(origin[2])) <= FARTHEST_ORIGIN)
    memcpy(writer->origin, origin, sizeof writer->origin);
  else
    add_loss(losses, "the scene's distant place: add %.17g,%.17g,%.17g to each position to restore it",
             origin[0], origin[1], origin[2]);
}

/* The usual step, but a finer one for a scene within a unit, and a coarser one where that is needed. */
static void choose_count_and_step(Writer *writer) {
  double reach = 0;
  for (int64_t row = 0; row < writer->file->scene.count; row++)
    if (fits(writer, row)) {
      writer->header.count++;
      for (int axis = 0; axis < 3; axis++)
        reach = fmax(reach, fabs(coordinate(writer, row, axis)));
    }
  int bits = USUAL_FRACTION_BITS;
  while (bits < MAGNITUDE_BITS && ldexp(reach, bits + 1) <= 1 << USUAL_FRACTION_BITS)
    bits++;
  while (ldexp(reach, bits) > (1 << MAGNITUDE_BITS) - 1)
    bits--;
  writer->header.fraction_bits = (uint8_t)bits;
}

/* ---- From Gaussians to bytes ---- */

static unsigned char to_byte(double value, bool *is_clamped) {
  *is_clamped |= value < -1 || value > UINT8_MAX + 1;
  return (unsigned char)lrint(fmin(fmax(value, 0), UINT8_MAX));
}

/* Of x, y, z and w it leaves out the largest, or in version 2 the last, having made that positive. */
static void encode_rotation(const float *wxyz, uint32_t version, unsigned char *bytes) {
  const double xyzw[4] = {wxyz[1], wxyz[2], wxyz[3], wxyz[0]};
  int omitted = 3;
  for (int i = 0; version > 2 && i < 3; i++)
    omitted = fabs(xyzw[i]) > fabs(xyzw[omitted]) ? i : omitted;
  uint32_t word = omitted;
  for (int i = 0; i < 3; i++) {
    const double value = xyzw[i < omitted ? i : i + 1] * (xyzw[omitted] < 0 ? -1 : 1);
    const long magnitude = lrint(fmin(fabs(value) * M_SQRT2, 1) * (SPZ_QUAT_SIGN - 1));
    word = word << SPZ_QUAT_BITS | (value < 0 ? SPZ_QUAT_SIGN : 0) | magnitude;
    bytes[i] = to_byte(127.5 * (value + 1), &(bool){false});
  }
  if (version > 2)
    memcpy(bytes, &word, sizeof word);
}

static void encode(Writer *writer, int64_t row, int64_t place) {
  const SpzHeader *header = &writer->header;
  const Scene *scene = &writer->file->scene;
  unsigned char *of[SPZ_ARRAYS];
  bool is_clamped[SPZ_ARRAYS] = {0};
  for (int array = 0; array < SPZ_ARRAYS; array++)
    of[array] = writer->plain + sizeof *header + writer->starts[array] + spz_row_bytes(header, array) * place;
  for (int i = 0; i < 3; i++) {
    const long fixed = lrint(ldexp(coordinate(writer, row, i), header->fraction_bits));
    of[SPZ_POSITIONS] = mempcpy(of[SPZ_POSITIONS], &fixed, 3); /* the low bytes come first */
    of[SPZ_SCALES][i] = to_byte(16 * (logf(fabsf(scene->scales[3 * row + i])) + 10), &is_clamped[SPZ_SCALES]);
    of[SPZ_COLOURS][i] =
        to_byte(255 * (0.15 * scene_file_harmonic(writer->file, row, 0)[i] + 0.5), &is_clamped[SPZ_COLOURS]);
  }
  for (int k = 1; k < harmonics_up_to(header->degree); k++)
    for (int channel = 0; channel < 3; channel++)
      *of[SPZ_HARMONICS]++ = to_byte(128 * (scene_file_harmonic(writer->file, row, k)[channel] + 1.0),
                                     &is_clamped[SPZ_HARMONICS]);
  *of[SPZ_OPACITIES] = to_byte(255.0 * scene->opacities[row], &is_clamped[SPZ_OPACITIES]);
  encode_rotation(&scene->quats[4 * row], header->version, of[SPZ_ROTATIONS]);
  for (int array = 0; array < SPZ_ARRAYS; array++)
    writer->clamped[array] += is_clamped[array];
}

static void list_losses(const Writer *writer, Losses *losses) {
  static const char *const RANGES[SPZ_ARRAYS] = {[SPZ_COLOURS] = "colours outside -0.44 to 1.44",
                                                 [SPZ_SCALES] = "scales outside 4.5e-5 to 379",
                                                 [SPZ_HARMONICS] = "harmonics outside -1 to 1"};
  const int64_t count = writer->file->scene.count;
  add_loss(losses,
           "precision: positions are rounded to 1/%d, scales to steps of 6%%, rotations to %d bits, and the "
           "rest to 8",
           1 << writer->header.fraction_bits, writer->header.version > 2 ? SPZ_QUAT_BITS : 8);
  for (int array = 0; array < SPZ_ARRAYS; array++)
    if (RANGES[array] && writer->clamped[array])
      add_loss(losses, "%s: they are clamped in %" PRId64 " of %" PRId64 " Gaussians", RANGES[array],
               writer->clamped[array], count);
  if (writer->header.count < count)
    add_loss(losses,
             "Gaussians that are not finite, or are over %d from the origin: %" PRId64 " of %" PRId64
             " are left out",
             FARTHEST, count - writer->header.count, count);
}

/* ---- The containers ---- */

static bool pack_gzip(Writer *writer, size_t room) {
  enum { MEMORY_LEVEL = 8 };
  const size_t plain_bytes = sizeof writer->header + writer->starts[SPZ_ARRAYS];
  if (room > UINT_MAX)
    return FAILED("a scene of %zu bytes needs version 4 of the .spz format", plain_bytes);
  memcpy(writer->plain, &writer->header, sizeof writer->header);
  z_stream stream = {
      .next_in = writer->plain, .avail_in = plain_bytes, .next_out = writer->packed, .avail_out = room};
  const bool fine = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
                                 MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK &&
                    deflate(&stream, Z_FINISH) == Z_STREAM_END;
  writer->packed_bytes = stream.total_out;
  deflateEnd(&stream);
  return fine || FAILED("out of memory");
}

/* Empty arrays have no stream. */
static bool pack_zstd(Writer *writer, size_t room) {
  enum { LEVEL = 9 };
  SpzHeader *header = &writer->header;
  const uint32_t table = SPZ_LONG_HEADER_BYTES;
  header->streams = !header->count ? 0 : header->degree ? SPZ_ARRAYS : SPZ_HARMONICS;
  memcpy(mempcpy(writer->packed, header, sizeof *header), &table, sizeof table);
  writer->packed_bytes = table + header->streams * sizeof(SpzStreamSizes);
  for (int i = 0; i < header->streams; i++) {
    SpzStreamSizes sizes = {.unpacked = writer->starts[i + 1] - writer->starts[i]};
    sizes.packed = ZSTD_compress(writer->packed + writer->packed_bytes, room - writer->packed_bytes,
                                 writer->plain + sizeof *header + writer->starts[i], sizes.unpacked, LEVEL);
    if (ZSTD_isError(sizes.packed))
      return FAILED("cannot compress the scene: %s", ZSTD_getErrorName(sizes.packed));
    memcpy(writer->packed + table + i * sizeof sizes, &sizes, sizeof sizes);
    writer->packed_bytes += sizes.packed;
  }
  return true;
}

static void print_packed(FILE *to, const void *content) {
  const Writer *writer = content;
  fwrite(writer->packed, 1, writer->packed_bytes, to);
}

bool spz_write_scene(const char *path, const SceneFile *file, int degree, int version, int64_t *written,
                     Losses *losses) {
  enum { SPARE_BYTES = 1024 }; /* for headers; with these, zstd's bound holds for deflate too */
  Writer writer = {.file = file,
                   .header = {.magic = SPZ_MAGIC,
                              .version = version,
                              .degree = (uint8_t)degree,
                              .flags = file->antialiased ? SPZ_IS_ANTIALIASED : 0}};
  choose_origin(&writer, losses);
  choose_count_and_step(&writer);
  spz_lay_out(&writer.header, writer.starts);
  const size_t room = ZSTD_compressBound(writer.starts[SPZ_ARRAYS]) + SPARE_BYTES;
  writer.plain = malloc(sizeof writer.header + writer.starts[SPZ_ARRAYS]);
  writer.packed = calloc(room, 1);
  bool fine = (writer.plain && writer.packed) || FAILED("out of memory for %s", path);
  *written = 0;
  for (int64_t row = 0; fine && row < file->scene.count; row++)
    if (fits(&writer, row))
      encode(&writer, row, (*written)++);
  list_losses(&writer, losses);
  fine = fine && (version == 4 ? pack_zstd(&writer, room) : pack_gzip(&writer, room)) &&
         (*written <= most_gaussians_in(writer.packed_bytes) ||
          FAILED("%s would pack so tightly that reading would refuse it; write a .ply", path)) &&
         file_write(path, print_packed, &writer);
  free(writer.plain);
  free(writer.packed);
  return fine;
}
