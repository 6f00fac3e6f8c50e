#include "formats/png.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>

#include "formats/io/outputs.h"

enum { CHANNELS = 3 };

typedef struct {
  void *bytes;
  png_alloc_size_t length;
} Encoded;

static png_byte level_of(float value) { return value > 0 ? (png_byte)lrint(255 * fmin(value, 1)) : 0; }

static void print_encoded(FILE *to, const void *content) {
  const Encoded *encoded = content;
  fwrite(encoded->bytes, 1, encoded->length, to);
}

static bool write_by(__typeof__(outputs_write) *deliver, const char *path, const float *planes, int32_t width,
                     int32_t height) {
  png_image image = {
      .version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = PNG_FORMAT_RGB};
  const size_t pixels = (size_t)width * height, most_bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
  png_byte *levels = malloc(CHANNELS * pixels);
  Encoded encoded = {malloc(most_bytes), most_bytes};
  for (size_t i = 0; levels && i < CHANNELS * pixels; i++)
    levels[i] = level_of(planes[i % CHANNELS * pixels + i / CHANNELS]);
  const bool fine =
      ((levels && encoded.bytes) || FAILED("out of memory for %s", path)) &&
      (png_image_write_to_memory(&image, encoded.bytes, &encoded.length, false, levels, 0, NULL) ||
       FAILED("cannot encode %s: %s", path, image.message)) &&
      deliver(path, print_encoded, &encoded);
  free(encoded.bytes);
  free(levels);
  return fine;
}

bool png_write(const char *path, const float *planes, int32_t width, int32_t height) {
  return write_by(outputs_write, path, planes, width, height);
}

bool png_write_at_once(const char *path, const float *planes, int32_t width, int32_t height) {
  return write_by(outputs_write_at_once, path, planes, width, height);
}
