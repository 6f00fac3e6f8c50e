/* What the reader and the writer of Niantic's .spz share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SPZ_MAGIC "NGSP"
#define GZIP_MAGIC "\x1f\x8b\x08"

/* Added to zlib's window bits. */
enum { GZIP_WRAPPER = 16 };

/* In version 4 the table's offset follows as a u32, then padding, extensions, the table and the streams. */
typedef struct {
  char magic[4];
  uint32_t version, count;
  uint8_t degree, fraction_bits, flags, streams;
} SpzHeader;

typedef struct {
  uint64_t packed, unpacked;
} SpzStreamSizes;

enum { SPZ_IS_ANTIALIASED = 1, SPZ_HAS_EXTENSIONS = 2, SPZ_LONG_HEADER_BYTES = 32 };

/* Of a quaternion's component, from version 3 on. */
enum { SPZ_QUAT_BITS = 10, SPZ_QUAT_SIGN = 1 << (SPZ_QUAT_BITS - 1) };

/* In the file's order. */
enum { SPZ_POSITIONS, SPZ_OPACITIES, SPZ_COLOURS, SPZ_SCALES, SPZ_ROTATIONS, SPZ_HARMONICS, SPZ_ARRAYS };

static inline size_t spz_row_bytes(const SpzHeader *header, int array) {
  const int bytes[SPZ_ARRAYS] = {[SPZ_POSITIONS] = header->version == 1 ? 6 : 9,
                                 [SPZ_OPACITIES] = 1,
                                 [SPZ_COLOURS] = 3,
                                 [SPZ_SCALES] = 3,
                                 [SPZ_ROTATIONS] = header->version <= 2 ? 3 : 4,
                                 [SPZ_HARMONICS] = 3 * header->degree * (header->degree + 2)};
  return bytes[array];
}

/* Where each array starts once they are unpacked, and where the last ends. */
static inline void spz_lay_out(const SpzHeader *header, size_t starts[SPZ_ARRAYS + 1]) {
  starts[0] = 0;
  for (int array = 0; array < SPZ_ARRAYS; array++)
    starts[array + 1] = starts[array] + header->count * spz_row_bytes(header, array);
}
