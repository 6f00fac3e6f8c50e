#include "cli/png.h"

#include <arpa/inet.h>
#include <math.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/numbers.h"
#include "cli/file.h"

enum { CHANNELS = 3 };

typedef struct {
  int32_t width, height;
  const unsigned char *deflated;
  uLongf deflated_bytes;
} Picture;

static int level_of(float value) { return value > 0 ? (int)lrint(255 * fmin(value, 1)) : 0; }

/* Each byte less the one a pixel to its left, which deflates well where a picture is smooth. */
static void filter_rows(const float *planes, int64_t width, int64_t height, unsigned char *to) {
  enum { SUB_FILTER = 1 };
  for (int64_t y = 0; y < height; y++) {
    int left[CHANNELS] = {0};
    *to++ = SUB_FILTER;
    for (int64_t x = 0; x < width; x++)
      for (int channel = 0; channel < CHANNELS; channel++) {
        const int level = level_of(planes[(channel * height + y) * width + x]);
        *to++ = (unsigned char)(level - left[channel]);
        left[channel] = level;
      }
  }
}

static void print_word(FILE *to, uint32_t word) { fwrite(&(uint32_t){htonl(word)}, sizeof word, 1, to); }

static void print_chunk(FILE *to, const char *type, const void *data, uint32_t bytes) {
  print_word(to, bytes);
  fputs(type, to);
  fwrite(data, 1, bytes, to);
  print_word(to, crc32(crc32(0, (const Bytef *)type, 4), data, bytes));
}

static void print_png(FILE *to, const void *content) {
  enum { TRUE_COLOUR = 2, HEADER_BYTES = 13, CHUNK_BYTES = 1 << 20 };
  const Picture *picture = content;
  const struct {
    uint32_t width, height;
    uint8_t bits, colour_type, compression, filtering, interlacing;
  } header = {htonl(picture->width), htonl(picture->height), 8, TRUE_COLOUR, 0, 0, 0};
  fputs("\x89PNG\r\n\x1a\n", to);
  print_chunk(to, "IHDR", &header, HEADER_BYTES);
  for (int64_t at = 0, end = (int64_t)picture->deflated_bytes; at < end; at += CHUNK_BYTES)
    print_chunk(to, "IDAT", picture->deflated + at, min_i64(end - at, CHUNK_BYTES));
  print_chunk(to, "IEND", "", 0);
}

bool png_write(const char *path, const float *planes, int32_t width, int32_t height) {
  const size_t bytes = (1 + (size_t)CHANNELS * width) * height;
  unsigned char *rows = malloc(bytes), *deflated = malloc(compressBound(bytes));
  Picture picture = {width, height, deflated, compressBound(bytes)};
  bool fine = rows && deflated;
  if (fine) {
    filter_rows(planes, width, height, rows);
    fine = compress(deflated, &picture.deflated_bytes, rows, bytes) == Z_OK;
  }
  fine = (fine || FAILED("out of memory for %s", path)) && file_write(path, print_png, &picture);
  free(deflated);
  free(rows);
  return fine;
}
