/* Niantic's .spz: quantised arrays, in one gzip stream or bare up to version 3, and in a zstd stream each
 * from 4. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "formats/scalar.h"
#include "formats/scene/readers.h"
#include "formats/scene/spz_layout.h"

enum { MAX_EXTENSION_BYTES = 1 << 20 };

typedef struct {
  const File *file;
  SpzHeader header;
  size_t starts[SPZ_ARRAYS + 1]; /* of each array, and their end, in... */
  const unsigned char *arrays;   /* ...the file or `unpacked` */
  unsigned char *unpacked;
  const unsigned char *extensions, *extensions_end;
} Spz;

static bool truncated(const Spz *spz) {
  return FAILED("%s is truncated; copy or save it again", spz->file->name);
}

static bool holds_too_little(const Spz *spz) {
  return FAILED("%s does not hold the %" PRIu32 " Gaussians that its header claims; save it again",
                spz->file->name, spz->header.count);
}

static bool damaged(const Spz *spz, const char *reason) {
  return FAILED("%s is damaged (%s); copy or save it again", spz->file->name, reason);
}

/* Checks the header, and lays the arrays out. */
static bool accept_header(Spz *spz) {
  const SpzHeader *header = &spz->header;
  const char *name = spz->file->name;
  if (memcmp(header->magic, SPZ_MAGIC, sizeof header->magic) != 0)
    return FAILED("%s is gzipped, but is not a .spz file; unpack it first", name);
  if (header->version < 1 || header->version > 4)
    return FAILED("%s is in version %" PRIu32 " of the .spz format; save it in one from 1 to 4", name,
                  header->version);
  if (header->degree > MAX_DEGREE || header->fraction_bits > 24)
    return FAILED("%s has an impossible header: degree %d, and %d fraction bits", name, header->degree,
                  header->fraction_bits);
  spz_lay_out(header, spz->starts);
  return check_gaussian_count(name, header->count, spz->file->length);
}

static bool make_room(Spz *spz, size_t bytes) {
  spz->arrays = spz->unpacked = malloc(bytes + 1);
  return spz->unpacked || FAILED("out of memory for %s", spz->file->name);
}

/* ---- Versions 1 to 3 ---- */

/* Extensions follow the arrays. */
static bool accept_body(Spz *spz, size_t length) {
  if (length < spz->starts[SPZ_ARRAYS])
    return holds_too_little(spz);
  spz->extensions = spz->arrays + spz->starts[SPZ_ARRAYS];
  spz->extensions_end = spz->arrays + length;
  return true;
}

typedef struct {
  z_stream stream;
  bool ended;
} Gzip;

/* Adds what it unpacks, up to `room` bytes, to `length`. */
static bool inflate_some(const Spz *spz, Gzip *gzip, void *to, size_t room, size_t *length) {
  z_stream *stream = &gzip->stream;
  stream->avail_in = (uInt)min_i64(spz->file->bytes + spz->file->length - stream->next_in, UINT_MAX);
  stream->next_out = to;
  stream->avail_out = (uInt)min_i64((int64_t)room, UINT_MAX);
  const int status = inflate(stream, Z_NO_FLUSH);
  *length += stream->next_out - (unsigned char *)to;
  gzip->ended = status == Z_STREAM_END;
  return status == Z_OK || gzip->ended ||
         (status == Z_BUF_ERROR ? truncated(spz) : damaged(spz, stream->msg ? stream->msg : zError(status)));
}

static bool inflate_all(Spz *spz, Gzip *gzip) {
  size_t length = 0;
  if (!inflate_some(spz, gzip, &spz->header, sizeof spz->header, &length))
    return false;
  if (length < sizeof spz->header)
    return truncated(spz);
  if (!accept_header(spz))
    return false;
  const size_t room = spz->starts[SPZ_ARRAYS] + MAX_EXTENSION_BYTES;
  bool fine = make_room(spz, room);
  for (length = 0; fine && !gzip->ended && length < room;)
    fine = inflate_some(spz, gzip, spz->unpacked + length, room - length, &length);
  return fine &&
         (gzip->ended || FAILED("%s expands too far: over 1 MiB follows its Gaussians", spz->file->name)) &&
         accept_body(spz, length);
}

static bool unpack_gzip(Spz *spz) {
  Gzip gzip = {.stream.next_in = spz->file->bytes};
  const bool fine =
      (inflateInit2(&gzip.stream, MAX_WBITS + GZIP_WRAPPER) == Z_OK || FAILED("out of memory")) &&
      inflate_all(spz, &gzip);
  inflateEnd(&gzip.stream);
  return fine;
}

/* ---- Version 4 ---- */

typedef struct {
  const void *bytes;
  size_t length;
} Stream;

static bool unpack_stream(const Spz *spz, Stream stream, int array) {
  const size_t wanted = spz->starts[array + 1] - spz->starts[array];
  const size_t got = ZSTD_decompress(spz->unpacked + spz->starts[array], wanted, stream.bytes, stream.length);
  if (ZSTD_isError(got))
    return damaged(spz, ZSTD_getErrorCode(got) == ZSTD_error_dstSize_tooSmall
                            ? "a stream is longer than its table says"
                            : ZSTD_getErrorName(got));
  return got == wanted || holds_too_little(spz);
}

/* Where each array's stream is. An empty array at the end may have none. */
static bool read_table(Spz *spz, Stream *streams) {
  const File *file = spz->file;
  const int count = spz->header.streams;
  if (count > SPZ_ARRAYS || spz->starts[count] != spz->starts[SPZ_ARRAYS])
    return damaged(spz, "it has the wrong number of streams");
  uint32_t table;
  memcpy(&table, file->bytes + sizeof(SpzHeader), sizeof table);
  size_t at = table + count * sizeof(SpzStreamSizes);
  if (at > file->length)
    return truncated(spz);
  spz->extensions = file->bytes + SPZ_LONG_HEADER_BYTES;
  spz->extensions_end = file->bytes + table;
  for (int i = 0; i < count; i++) {
    SpzStreamSizes sizes;
    memcpy(&sizes, file->bytes + table + i * sizeof sizes, sizeof sizes);
    if (sizes.unpacked != spz->starts[i + 1] - spz->starts[i])
      return holds_too_little(spz);
    if (sizes.packed > file->length - at)
      return truncated(spz);
    streams[i] = (Stream){file->bytes + at, sizes.packed};
    at += sizes.packed;
  }
  return true;
}

static bool unpack_zstd(Spz *spz) {
  Stream streams[SPZ_ARRAYS] = {0};
  bool fine = (spz->file->length >= SPZ_LONG_HEADER_BYTES || truncated(spz)) && read_table(spz, streams) &&
              make_room(spz, spz->starts[SPZ_ARRAYS]);
  for (int i = 0; fine && i < SPZ_ARRAYS; i++)
    fine = spz->starts[i] == spz->starts[i + 1] || unpack_stream(spz, streams[i], i);
  return fine;
}

static bool unpack(Spz *spz) {
  const File *file = spz->file;
  if (file_starts_with(file, GZIP_MAGIC))
    return unpack_gzip(spz);
  if (file->length >= strlen(SPZ_MAGIC) && !file_starts_with(file, SPZ_MAGIC))
    return FAILED("%s is not a .spz file", file->name);
  if (file->length < sizeof spz->header)
    return truncated(spz);
  memcpy(&spz->header, file->bytes, sizeof spz->header);
  spz->arrays = file->bytes + sizeof spz->header;
  return accept_header(spz) &&
         (spz->header.version == 4 ? unpack_zstd(spz) : accept_body(spz, file->length - sizeof spz->header));
}

/* ---- Extensions ---- */

/* Right, up and back, unless an extension says otherwise. */
static bool read_extensions(const Spz *spz, SceneFile *result) {
  static const uint32_t COORDINATE_SYSTEM = 0xadbe0003;
  static const Axes SYSTEMS[] = {{"RUB"}, {"LDB"}, {"RDB"}, {"LUB"}, {"RUB"}, {"LDF"},
                                 {"RDF"}, {"LUF"}, {"RUF"}, {"LFD"}, {"RFD"}, {"LFU"},
                                 {"RFU"}, {"LBD"}, {"RBD"}, {"LBU"}, {"RBU"}};
  struct {
    uint32_t type, bytes;
  } record;
  uint32_t system = 0;
  const unsigned char *at = spz->extensions, *end = spz->extensions_end;
  for (; spz->header.flags & SPZ_HAS_EXTENSIONS && at < end; at += record.bytes) {
    if ((size_t)(end - at) < sizeof record)
      return damaged(spz, "an extension stops short");
    memcpy(&record, at, sizeof record);
    at += sizeof record;
    if (record.bytes > (size_t)(end - at))
      return damaged(spz, "an extension stops short");
    if (record.type == COORDINATE_SYSTEM && record.bytes >= sizeof system)
      memcpy(&system, at, sizeof system);
    else
      note_skipped(result, "extension %#" PRIx32, record.type);
  }
  if (system >= COUNT_OF(SYSTEMS))
    return FAILED("%s is in coordinate system %" PRIu32 ", but only 1 to 16 are known", spz->file->name,
                  system);
  result->axes = SYSTEMS[system];
  return true;
}

/* ---- From bytes to Gaussians ---- */

/* Both encodings hold x, y, z, w, less one that is positive and follows from the unit length. */
static void decode_rotation(const unsigned char *bytes, uint32_t version, float *wxyz) {
  uint32_t word = 0;
  if (version > 2)
    memcpy(&word, bytes, sizeof word);
  double others[3];
  for (int i = 2; i >= 0; i--, word >>= SPZ_QUAT_BITS)
    others[i] = version > 2 ? (word & SPZ_QUAT_SIGN ? -M_SQRT1_2 : M_SQRT1_2) * (word % SPZ_QUAT_SIGN) /
                                  (SPZ_QUAT_SIGN - 1)
                            : bytes[i] / 127.5 - 1;
  float xyzw[4];
  complete_quat(others, version > 2 ? (int)word : 3, xyzw);
  for (int i = 0; i < 4; i++)
    wxyz[(i + 1) % 4] = xyzw[i];
}

static float decode_position(const SpzHeader *header, const unsigned char *bytes, int64_t axis) {
  if (header->version == 1)
    return (float)scalar_load((Scalar){'f', 2}, bytes + 2 * axis, false);
  return (float)scalar_load((Scalar){'i', 3}, bytes + 3 * axis, false) / (float)(1 << header->fraction_bits);
}

static void decode(const Spz *spz, const SceneFile *result, int64_t row) {
  const Scene *scene = &result->scene;
  const unsigned char *of[SPZ_ARRAYS];
  for (int array = 0; array < SPZ_ARRAYS; array++)
    of[array] = spz->arrays + spz->starts[array] + spz_row_bytes(&spz->header, array) * row;
  for (int i = 0; i < 3; i++) {
    scene->means[3 * row + i] = decode_position(&spz->header, of[SPZ_POSITIONS], i);
    scene->scales[3 * row + i] = (float)exp(of[SPZ_SCALES][i] / 16.0 - 10);
    scene_file_harmonic(result, row, 0)[i] = (float)((of[SPZ_COLOURS][i] / 255.0 - 0.5) / 0.15);
  }
  for (int k = 1; k < harmonics_up_to(spz->header.degree); k++)
    for (int channel = 0; channel < 3; channel++)
      scene_file_harmonic(result, row, k)[channel] = (float)(*of[SPZ_HARMONICS]++ / 128.0 - 1);
  scene->opacities[row] = (float)(*of[SPZ_OPACITIES] / 255.0);
  decode_rotation(of[SPZ_ROTATIONS], spz->header.version, &scene->quats[4 * row]);
}

bool spz_parse(const File *file, SceneFile *result) {
  Spz spz = {.file = file};
  const bool fine = unpack(&spz) && read_extensions(&spz, result) &&
                    scene_file_allocate(file, spz.header.count, spz.header.degree, result);
  for (int64_t row = 0; fine && row < spz.header.count; row++)
    decode(&spz, result, row);
  result->antialiased = spz.header.flags & SPZ_IS_ANTIALIASED;
  free(spz.unpacked);
  return fine;
}
