/* PlayCanvas's SOG: a meta.json, and WebP images with a pixel for each Gaussian. They lie in one folder or in
 * a zip archive. A byte stands for a step of a range in version 1, and for an entry of a codebook in
 * version 2. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <webp/decode.h>

#include "formats/archive.h"
#include "formats/json.h"
#include "formats/scene/readers.h"

enum { MAX_META_BYTES = 1 << 20, BYTE_VALUES = 256, RED_TO_ALPHA = 4, ALPHA = 3 };
enum { PALETTE_COLUMNS = 64, MAX_PALETTE_ROWS = 1024 };
enum { MEANS_LOW, MEANS_HIGH, QUATS, SCALES, COLOURS, PALETTE, LABELS, IMAGES };

/* Where meta.json names each image. */
static const struct {
  const char *key;
  size_t index;
} IMAGE_NAMES[IMAGES] = {{"means", 0}, {"means", 1}, {"quats", 0}, {"scales", 0},
                         {"sh0", 0},   {"shN", 0},   {"shN", 1}};

typedef struct {
  const char *name;
  File file;
  int width, height;
  uint8_t (*pixels)[RED_TO_ALPHA];
} Image;

/* What each byte of each channel stands for. */
typedef double Codes[RED_TO_ALPHA][BYTE_VALUES];

typedef struct {
  const File *file;
  const Archive *archive; /* or NULL */
  json_t *meta;
  int version, degree, image_count;
  int64_t count;
  Image images[IMAGES];
} Sog;

/* ---- meta.json ---- */

static const json_t *member(const Sog *sog, const char *object, const char *key) {
  return json_object_get(json_object_get(sog->meta, object), key);
}

static bool lacks(const Sog *sog, const char *object, const char *what) {
  return FAILED("%s is not a whole SOG scene: \"%s\" needs %s", sog->file->name, object, what);
}

static bool read_meta(Sog *sog, const File *meta) {
  const char *name = sog->file->name;
  if (meta->length > MAX_META_BYTES)
    return FAILED("%s is too long for a SOG scene's meta.json, which may have 1 MiB", name);
  if (!json_parse(meta, &sog->meta))
    return false;
  if (json_object_get(sog->meta, "lodLevels"))
    return FAILED("%s lists the parts of a streamed scene; give the meta.json of one of them", name);
  if (!json_object_get(sog->meta, "means"))
    return FAILED("%s is not a SOG scene's meta.json: it has no \"means\"", name);
  const json_t *version = json_object_get(sog->meta, "version");
  const double number = version ? json_real_value(version) : 1;
  if (version && !json_is_real(version))
    return lacks(sog, "version", "a number");
  if (number != 1 && number != 2)
    return FAILED("%s is in version %g of the SOG format, but only 1 and 2 are known", name, number);
  sog->version = (int)number;
  sog->image_count = json_object_get(sog->meta, "shN") ? IMAGES : PALETTE;
  return sog->version == 1 ? json_to_count(json_array_get(member(sog, "means", "shape"), 0), &sog->count) ||
                                 lacks(sog, "means", "a \"shape\"")
                           : json_to_count(json_object_get(sog->meta, "count"), &sog->count) ||
                                 lacks(sog, "count", "a whole number");
}

/* A list with a number for each channel, or one number for them all. */
static bool read_bounds(const Sog *sog, const char *object, const char *key, int channels, double *bounds) {
  const json_t *value = member(sog, object, key);
  for (int channel = 0; channel < channels; channel++)
    bounds[channel] = json_real_value(value);
  return json_is_real(value) || json_to_numbers(value, channels, bounds) ||
         lacks(sog, object, "\"mins\" and \"maxs\" for each channel");
}

static bool read_steps(const Sog *sog, const char *object, int channels, Codes codes) {
  double low[RED_TO_ALPHA], high[RED_TO_ALPHA];
  if (!read_bounds(sog, object, "mins", channels, low) || !read_bounds(sog, object, "maxs", channels, high))
    return false;
  for (int channel = 0; channel < channels; channel++)
    for (int byte = 0; byte < BYTE_VALUES; byte++)
      codes[channel][byte] = low[channel] + (high[channel] - low[channel]) * byte / 255;
  return true;
}

/* Some writers leave the first entry null. PlayCanvas's viewer puts it an average step below the second. */
static bool read_codebook(const Sog *sog, const char *object, Codes codes) {
  const json_t *codebook = member(sog, object, "codebook");
  for (int byte = BYTE_VALUES - 1; byte >= 0; byte--) {
    const json_t *entry = json_array_get(codebook, byte);
    if (!json_is_real(entry) && !(byte == 0 && json_is_null(entry)))
      return lacks(sog, object, "a \"codebook\" of 256 numbers");
    codes[0][byte] = codes[1][byte] = codes[2][byte] =
        json_is_real(entry) ? json_real_value(entry) : codes[0][1] - (codes[0][255] - codes[0][1]) / 255;
  }
  return true;
}

static bool read_codes(const Sog *sog, const char *object, int channels, Codes codes) {
  return sog->version == 1 ? read_steps(sog, object, channels, codes) : read_codebook(sog, object, codes);
}

/* ---- The images ---- */

static bool blame_image(const Sog *sog, int which, const char *fault) {
  return FAILED("%s: its image '%.100s' %s", sog->file->name, sog->images[which].name, fault);
}

static bool open_image(Sog *sog, int which) {
  enum { MOST_EXPANSION = 4 }; /* WebP leaves little for deflate */
  Image *image = &sog->images[which];
  const char *key = IMAGE_NAMES[which].key;
  image->name = json_string_value(json_array_get(member(sog, key, "files"), IMAGE_NAMES[which].index));
  if (!image->name)
    return lacks(sog, key, "the names of its \"files\"");
  int64_t entry;
  if (!(sog->archive
            ? archive_find(sog->archive, image->name, &entry) &&
                  archive_extract(sog->archive, entry, MOST_EXPANSION * sog->file->length, &image->file)
            : file_open_beside(sog->file, image->name, &image->file)))
    return false;
  enum { LOSSLESS = 2 };
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(image->file.bytes, image->file.length, &features) != VP8_STATUS_OK ||
      features.format != LOSSLESS)
    return blame_image(sog, which, "is not lossless WebP");
  image->width = features.width;
  image->height = features.height;
  return true;
}

/* The palette's width tells the degree. */
static bool check_palette(Sog *sog) {
  const Image *palette = &sog->images[PALETTE];
  for (int degree = 1; degree <= MAX_DEGREE; degree++)
    if (palette->width == PALETTE_COLUMNS * (harmonics_up_to(degree) - 1))
      sog->degree = degree;
  return (sog->degree && palette->height <= MAX_PALETTE_ROWS) ||
         blame_image(sog, PALETTE, "is not a palette of harmonics, with 64 to a row and at most 1,024 rows");
}

static bool check_pixels(const Sog *sog, int which) {
  enum { SPARE_PIXELS = 1 << 16 };
  const int64_t pixels = (int64_t)sog->images[which].width * sog->images[which].height;
  return pixels < sog->count
             ? blame_image(sog, which, "has fewer pixels than there are Gaussians")
             : pixels <= 4 * sog->count + SPARE_PIXELS ||
                   blame_image(sog, which, "expands too far: it has many pixels for each Gaussian");
}

/* Every size is checked before any image is decoded. */
static bool load_images(Sog *sog) {
  size_t bytes = sog->file->length;
  for (int which = 0; which < sog->image_count; which++) {
    if (!open_image(sog, which) || !(which == PALETTE ? check_palette(sog) : check_pixels(sog, which)))
      return false;
    bytes += sog->archive ? 0 : sog->images[which].file.length;
  }
  if (!check_gaussian_count(sog->file->name, sog->count, bytes))
    return false;
  for (int which = 0; which < sog->image_count; which++) {
    Image *image = &sog->images[which];
    image->pixels = (void *)WebPDecodeRGBA(image->file.bytes, image->file.length, NULL, NULL);
    if (!image->pixels)
      return blame_image(sog, which, "is truncated or damaged; copy or save it again");
  }
  return true;
}

/* ---- From pixels to Gaussians ---- */

/* Sixteen bits of a range of sign(x) log(1 + |x|). */
static bool decode_means(const Sog *sog, SceneFile *result) {
  double low[3], high[3];
  if (!read_bounds(sog, "means", "mins", 3, low) || !read_bounds(sog, "means", "maxs", 3, high))
    return false;
  for (int64_t row = 0; row < sog->count; row++)
    for (int axis = 0; axis < 3; axis++) {
      const int steps =
          sog->images[MEANS_HIGH].pixels[row][axis] << 8 | sog->images[MEANS_LOW].pixels[row][axis];
      const double logarithm = low[axis] + (high[axis] - low[axis]) * steps / UINT16_MAX;
      result->scene.means[3 * row + axis] = (float)copysign(expm1(fabs(logarithm)), logarithm);
    }
  store_means(result->scene.means, sizeof(float), result);
  return true;
}

/* Alpha says which of w, x, y and z is left out. */
static bool decode_quats(const Sog *sog, const Scene *scene) {
  enum { W_IS_OMITTED = 252 };
  for (int64_t row = 0; row < sog->count; row++) {
    const uint8_t *pixel = sog->images[QUATS].pixels[row];
    if (pixel[ALPHA] < W_IS_OMITTED)
      return blame_image(sog, QUATS, "does not hold packed rotations, whose alpha is 252 or more");
    double others[3];
    for (int i = 0; i < 3; i++)
      others[i] = (pixel[i] / 127.5 - 1) * M_SQRT1_2;
    complete_quat(others, pixel[ALPHA] - W_IS_OMITTED, &scene->quats[4 * row]);
  }
  return true;
}

static bool decode_scales(const Sog *sog, const Scene *scene) {
  Codes codes;
  if (!read_codes(sog, "scales", 3, codes))
    return false;
  for (int64_t row = 0; row < sog->count; row++)
    for (int axis = 0; axis < 3; axis++)
      scene->scales[3 * row + axis] = (float)exp(codes[axis][sog->images[SCALES].pixels[row][axis]]);
  return true;
}

/* Alpha is a step of the opacity's logit in version 1, and the opacity itself in version 2. */
static bool decode_colours(const Sog *sog, const SceneFile *result) {
  Codes codes;
  if (!read_codes(sog, "sh0", RED_TO_ALPHA, codes))
    return false;
  for (int64_t row = 0; row < sog->count; row++) {
    const uint8_t *pixel = sog->images[COLOURS].pixels[row];
    for (int channel = 0; channel < 3; channel++)
      scene_file_harmonic(result, row, 0)[channel] = (float)codes[channel][pixel[channel]];
    result->scene.opacities[row] =
        (float)(sog->version == 1 ? 1 / (1 + exp(-codes[ALPHA][pixel[ALPHA]])) : pixel[ALPHA] / 255.0);
  }
  return true;
}

/* A label picks a run of the palette, which has a pixel for each coefficient. */
static bool decode_harmonics(const Sog *sog, const SceneFile *result) {
  const Image *palette = &sog->images[PALETTE];
  const int64_t coefficients = harmonics_up_to(sog->degree) - 1;
  Codes codes;
  if (!read_codes(sog, "shN", 3, codes))
    return false;
  for (int64_t row = 0; row < sog->count; row++) {
    const uint8_t *pixel = sog->images[LABELS].pixels[row];
    const int label = pixel[1] << 8 | pixel[0];
    if (label >= PALETTE_COLUMNS * palette->height)
      return blame_image(sog, LABELS, "has a label beyond the palette");
    for (int k = 0; k < coefficients; k++)
      for (int channel = 0; channel < 3; channel++)
        scene_file_harmonic(result, row, 1 + k)[channel] =
            (float)codes[channel][palette->pixels[label * coefficients + k][channel]];
  }
  return true;
}

static bool parse(const File *file, const Archive *archive, const File *meta, SceneFile *result) {
  Sog sog = {.file = file, .archive = archive};
  const bool fine = read_meta(&sog, meta) && load_images(&sog) &&
                    scene_file_allocate(file, sog.count, sog.degree, result) && decode_means(&sog, result) &&
                    decode_quats(&sog, &result->scene) && decode_scales(&sog, &result->scene) &&
                    decode_colours(&sog, result) && (!sog.degree || decode_harmonics(&sog, result));
  result->antialiased = json_is_text(json_object_get(sog.meta, "model"), "antialiased");
  for (int which = 0; which < IMAGES; which++) {
    WebPFree(sog.images[which].pixels);
    file_close(&sog.images[which].file);
  }
  json_decref(sog.meta);
  return fine;
}

bool sog_parse_meta(const File *file, SceneFile *result) { return parse(file, NULL, file, result); }

bool sog_parse_archive(const File *file, SceneFile *result) {
  Archive archive;
  File meta = {0};
  int64_t entry;
  const bool fine = archive_open(file, "unpack it, and give its meta.json", &archive) &&
                    archive_find(&archive, "meta.json", &entry) &&
                    archive_extract(&archive, entry, MAX_META_BYTES, &meta) &&
                    parse(file, &archive, &meta, result);
  file_close(&meta);
  archive_close(&archive);
  return fine;
}
