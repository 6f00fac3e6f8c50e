/* Decoding JPEG and PNG files. */
#pragma once

#include "formats/io/file.h"

enum { PICTURE_CHANNELS = 4 };

typedef struct {
  int32_t width, height;
  bool has_alpha;  /* the file has such a channel, or a transparent colour */
  uint8_t *pixels; /* [height][width][RGBA], with the colours multiplied by alpha */
} Picture;

/* The format is told by the content, and EXIF's rotation is ignored, as COLMAP ignores it. Threads may call
 * this at once. The caller frees the pixels, even after a failure. */
bool picture_parse(const File *file, Picture *picture);

/* With undefined pixels. */
bool picture_allocate(Picture *picture, int32_t width, int32_t height);

static inline uint8_t *picture_at(const Picture *picture, int64_t x, int64_t y) {
  return picture->pixels + PICTURE_CHANNELS * (y * picture->width + x);
}
