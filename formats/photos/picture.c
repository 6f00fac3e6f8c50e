#include "formats/photos/picture.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdlib.h>

#include <jpeglib.h>
#include <png.h>

#include <jerror.h>

#include "formats/scene/view.h"

enum { MOST_PIXELS = 1 << 28, FREE_PIXELS = 1 << 22, MOST_PIXELS_A_BYTE = 2048, MOST_SCANS = 256 };

bool picture_allocate(Picture *picture, int32_t width, int32_t height) {
  picture->width = width;
  picture->height = height;
  picture->pixels = malloc((size_t)width * height * PICTURE_CHANNELS);
  return picture->pixels || FAILED("out of memory for a picture of %d x %d", width, height);
}

static bool allocate_as_claimed(const File *file, int64_t width, int64_t height, Picture *picture) {
  if (width > MAX_IMAGE_SIDE || height > MAX_IMAGE_SIDE || width * height > MOST_PIXELS)
    return FAILED("%s is %" PRId64 " x %" PRId64
                  ", but a picture has at most %d pixels a side, and %d in all",
                  file->name, width, height, MAX_IMAGE_SIDE, MOST_PIXELS);
  if (width * height > FREE_PIXELS + MOST_PIXELS_A_BYTE * (int64_t)file->length)
    return FAILED("%s is damaged: %zu bytes are too few for %" PRId64 " x %" PRId64 " pixels", file->name,
                  file->length, width, height);
  return picture_allocate(picture, (int32_t)width, (int32_t)height);
}

/* ---- PNG ---- */

static void multiply_by_alpha(const Picture *picture) {
  const uint8_t *end = picture_at(picture, 0, picture->height);
  for (uint8_t *pixel = picture->pixels; pixel < end; pixel += PICTURE_CHANNELS)
    for (int channel = 0; channel < 3; channel++)
      pixel[channel] = (uint8_t)((pixel[channel] * pixel[3] + 127) / 255);
}

static bool parse_png(const File *file, Picture *picture) {
  png_image image = {.version = PNG_IMAGE_VERSION};
  if (!png_image_begin_read_from_memory(&image, file->bytes, file->length))
    return FAILED("%s is damaged: %s", file->name, image.message);
  picture->has_alpha = image.format & PNG_FORMAT_FLAG_ALPHA;
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  const bool fine = allocate_as_claimed(file, image.width, image.height, picture) &&
                    (png_image_finish_read(&image, NULL, picture->pixels, 0, NULL) ||
                     FAILED("%s is damaged: %s", file->name, image.message));
  png_image_free(&image);
  if (fine && picture->has_alpha)
    multiply_by_alpha(picture);
  return fine;
}

/* ---- JPEG ---- */

typedef struct {
  struct jpeg_decompress_struct jpeg;
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  char message[JMSG_LENGTH_MAX];
} Decoder;

static void give_up(j_common_ptr jpeg) {
  Decoder *decoder = (Decoder *)jpeg;
  jpeg->err->format_message(jpeg, decoder->message);
  longjmp(decoder->escape, 1);
}

/* Whether the library would notice that pixels are missing from here on. */
static bool is_in_last_huffman_scan(const struct jpeg_decompress_struct *jpeg) {
  if (jpeg->arith_code || !jpeg->output_height)
    return false;
  for (int i = 0; jpeg->coef_bits && i < jpeg->num_components * DCTSIZE2; i++)
    if (jpeg->coef_bits[i / DCTSIZE2][i % DCTSIZE2])
      return false;
  return jpeg->progressive_mode || jpeg->comps_in_scan == jpeg->num_components;
}

/* The library only warns of lost pixels, and makes them grey. Its other warnings are common and harmless, and
 * some cameras leave out the mark at the end. */
static void judge_warning(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  if (level < 0 && ((code == JWRN_JPEG_EOF && !is_in_last_huffman_scan(&((Decoder *)jpeg)->jpeg)) ||
                    code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
    give_up(jpeg);
}

/* Each scan of a progressive file takes a few bytes, and a pass over the whole picture. */
static void limit_scans(j_common_ptr jpeg) {
  Decoder *decoder = (Decoder *)jpeg;
  if (decoder->jpeg.input_scan_number <= MOST_SCANS)
    return;
  snprintf(decoder->message, sizeof decoder->message, "it has more than %d scans", MOST_SCANS);
  longjmp(decoder->escape, 1);
}

static bool decode_jpeg(Decoder *decoder, const File *file, Picture *picture) {
  struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
  if (setjmp(decoder->escape))
    return FAILED("cannot decode %s: %s", file->name, decoder->message);
  jpeg_create_decompress(jpeg);
  jpeg->progress = &decoder->progress;
  jpeg_mem_src(jpeg, (unsigned char *)file->bytes, file->length);
  jpeg_read_header(jpeg, TRUE);
  jpeg->out_color_space = JCS_EXT_RGBA;
  if (!allocate_as_claimed(file, jpeg->image_width, jpeg->image_height, picture))
    return false;
  jpeg_start_decompress(jpeg);
  while (jpeg->output_scanline < jpeg->output_height)
    jpeg_read_scanlines(jpeg, &(JSAMPROW){picture_at(picture, 0, jpeg->output_scanline)}, 1);
  return true;
}

static bool parse_jpeg(const File *file, Picture *picture) {
  Decoder decoder = {.progress.progress_monitor = limit_scans};
  decoder.jpeg.err = jpeg_std_error(&decoder.errors);
  decoder.errors.error_exit = give_up;
  decoder.errors.emit_message = judge_warning;
  const bool fine = decode_jpeg(&decoder, file, picture);
  jpeg_destroy_decompress(&decoder.jpeg);
  return fine;
}

bool picture_parse(const File *file, Picture *picture) {
  *picture = (Picture){0};
  if (file_starts_with(file, "\x89PNG"))
    return parse_png(file, picture);
  if (file_starts_with(file, "\xff\xd8"))
    return parse_jpeg(file, picture);
  return FAILED("%s is neither a JPEG nor a PNG file", file->name);
}
