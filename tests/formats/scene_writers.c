#include "tests/formats/scene_writers.h"

#include <math.h>
#include <zlib.h>
#include <zstd.h>

#include "reference/values.h"

static float *random_floats(Random *random, int64_t count, double low, double high) {
  float *values = keep(calloc(count + 1, sizeof *values));
  for (int64_t i = 0; i < count; i++)
    values[i] = (float)random_between(random, low, high);
  return values;
}

static int coefficients_of(int degree) { return (degree + 1) * (degree + 1); }

Scene random_scene(int64_t count, int sh_degree) {
  Random random = {5};
  Scene scene = {.count = count, .sh_degree = sh_degree};
  scene.means = random_floats(&random, 3 * count, -200, 200);
  scene.scales = random_floats(&random, 3 * count, 0.01, 2);
  scene.quats = random_floats(&random, 4 * count, -1, 1);
  scene.opacities = random_floats(&random, count, 0.01, 0.99);
  scene.sh = random_floats(&random, 3 * count * coefficients_of(sh_degree), -0.95, 0.95);
  for (float *q = scene.quats; q < scene.quats + 4 * count; q += 4) {
    const float length = hypotf(hypotf(q[0], q[1]), hypotf(q[2], q[3]));
    for (int i = 0; i < 4; i++)
      q[i] /= length;
  }
  return scene;
}

Text kept_text(Text text) {
  keep(text.data);
  return text;
}

void put_byte(Text *to, double value) { text_append(to, &(uint8_t){(uint8_t)lrint(value)}, 1); }

void put_real(Text *to, j3d_dtype dtype, double value) {
  double stored;
  value_store(dtype, &stored, 0, value);
  text_append(to, &stored, j3d_dtype_bytes(dtype));
}

/* ---- .ply ---- */

typedef struct {
  const char *name;
  double value;
} Field;

enum { MOST_FIELDS = 96 };

static int fields_of(const Scene *scene, int64_t row, Field *fields) {
  const int coefficients = coefficients_of(scene->sh_degree);
  const float *sh = &scene->sh[3 * row * coefficients];
  const double opacity = scene->opacities[row];
  int count = 0;
  for (int i = 0; i < 3; i++)
    fields[count++] = (Field){text_of("%c", "xyz"[i]), scene->means[3 * row + i]};
  for (int i = 0; i < 3; i++)
    fields[count++] = (Field){text_of("f_dc_%d", i), sh[i]};
  for (int channel = 0, i = 0; channel < 3; channel++)
    for (int k = 1; k < coefficients; k++)
      fields[count++] = (Field){text_of("f_rest_%d", i++), sh[3 * k + channel]};
  fields[count++] = (Field){"opacity", log(opacity) - log(1 - opacity)};
  for (int i = 0; i < 3; i++)
    fields[count++] = (Field){text_of("scale_%d", i), logf(scene->scales[3 * row + i])};
  for (int i = 0; i < 4; i++) /* trainers do not keep them normalised */
    fields[count++] = (Field){text_of("rot_%d", i), 3 * scene->quats[4 * row + i]};
  return count;
}

/* `bytes` is 1 or 2 for an integer, and 4 or 8 for a float. */
static void put_value(Text *to, const PlyStyle *style, int bytes, double value) {
  const void *little = bytes == 8   ? (void *)&value
                       : bytes == 4 ? (void *)&(float){(float)value}
                                    : (void *)&(int16_t){(int16_t)value};
  if (same(style->format, "ascii"))
    text_printf(to, "%.9g ", value);
  else
    for (int i = 0; i < bytes; i++)
      text_append(to, (const char *)little + (same(style->format, "binary_big_endian") ? bytes - 1 - i : i),
                  1);
}

static void end_row(Text *to, const PlyStyle *style) {
  text_printf(to, "%s", same(style->format, "ascii") ? style->newline : "");
}

static void put_list(Text *to, const PlyStyle *style, int length) {
  put_value(to, style, 1, length);
  for (int i = 0; i < length; i++)
    put_value(to, style, 2, -i);
}

static void put_header(Text *to, const Scene *scene, const PlyStyle *style) {
  Field fields[MOST_FIELDS];
  const int count = fields_of(scene, 0, fields);
  Text header = {0};
  text_printf(&header, "ply\nformat %s 1.0\n%selement vertex %ld\n", style->format,
              style->untidy
                  ? "comment no end_header here\nobj_info a\nelement path 2\nproperty list uchar short x\n"
                  : "",
              scene->count);
  for (int i = 0; i < count; i++)
    text_printf(&header, "property %s %s\n%s", style->doubles ? "float64" : "float",
                fields[style->untidy ? count - 1 - i : i].name,
                style->untidy && i == 1 ? "comment\nproperty uchar red\nproperty list uint8 int16 tags\n"
                                        : "");
  text_printf(&header, "%send_header\n",
              style->untidy ? "element face 1\nproperty list uchar short corners\n" : "");
  for (const char *at = kept_text(header).data; *at; at++)
    text_append(to, *at == '\n' ? style->newline : at, *at == '\n' ? strlen(style->newline) : 1);
}

Text ply_of(const Scene *scene, PlyStyle style) {
  style.format = style.format ? style.format : "binary_little_endian";
  style.newline = style.newline ? style.newline : "\n";
  Text file = {0};
  put_header(&file, scene, &style);
  for (int row = 0; style.untidy && row < 2; row++) {
    put_list(&file, &style, 2 * row);
    end_row(&file, &style);
  }
  for (int64_t row = 0; row < scene->count; row++) {
    Field fields[MOST_FIELDS];
    const int count = fields_of(scene, row, fields);
    for (int axis = 0; axis < 3; axis++)
      fields[axis].value += style.origin[axis];
    for (int i = 0; i < count; i++) {
      put_value(&file, &style, style.doubles ? 8 : 4, fields[style.untidy ? count - 1 - i : i].value);
      if (style.untidy && i == 1) {
        put_value(&file, &style, 1, 200);
        put_list(&file, &style, (int)(row % 3));
      }
    }
    end_row(&file, &style);
  }
  if (style.untidy) {
    put_list(&file, &style, 3);
    end_row(&file, &style);
  }
  return kept_text(file);
}

/* ---- .splat ---- */

Text splat_of(const Scene *scene) {
  Text file = {0};
  for (int64_t row = 0; row < scene->count; row++) {
    text_append(&file, &scene->means[3 * row], sizeof(float[3]));
    text_append(&file, &scene->scales[3 * row], sizeof(float[3]));
    for (int i = 0; i < 3; i++)
      put_byte(&file, 255 * (0.5 + scene->sh[3 * row + i] / sqrt(4 * M_PI)));
    put_byte(&file, 255 * scene->opacities[row]);
    for (int i = 0; i < 4; i++)
      put_byte(&file, fmin(128 * scene->quats[4 * row + i] + 128, 255));
  }
  return kept_text(file);
}

/* ---- .spz ---- */

static void put_rotation(Text *to, const float *wxyz, int version) {
  const double xyzw[] = {wxyz[1], wxyz[2], wxyz[3], wxyz[0]};
  uint32_t omitted = 3;
  for (int i = 0; version > 2 && i < 3; i++)
    omitted = fabs(xyzw[i]) > fabs(xyzw[omitted]) ? (uint32_t)i : omitted;
  uint32_t word = omitted;
  for (uint32_t i = 0; i < 4; i++) {
    const double value = xyzw[omitted] < 0 ? -xyzw[i] : xyzw[i];
    if (i != omitted && version <= 2)
      put_byte(to, 127.5 * (value + 1));
    else if (i != omitted)
      word = word << 10 | (value < 0) << 9 | lrint(fabs(value) * 511 * M_SQRT2);
  }
  if (version > 2)
    text_append(to, &word, sizeof word);
}

enum { SPZ_ARRAYS = 6 };

static void put_gaussian(Text *arrays, const Scene *scene, int64_t row, const SpzStyle *style) {
  const int values = 3 * coefficients_of(scene->sh_degree);
  const float *sh = &scene->sh[row * values];
  for (int i = 0; i < 3; i++) {
    if (style->version == 1)
      put_real(&arrays[0], J3D_F16, scene->means[3 * row + i]);
    else
      text_append(&arrays[0], &(long){lrint(ldexp(scene->means[3 * row + i], SPZ_FRACTION_BITS))}, 3);
    put_byte(&arrays[2], 255 * (0.15 * sh[i] + 0.5));
    put_byte(&arrays[3], 16 * (logf(scene->scales[3 * row + i]) + 10));
  }
  put_byte(&arrays[1], 255 * scene->opacities[row]);
  put_rotation(&arrays[4], &scene->quats[4 * row], style->version);
  for (int i = 3; i < values; i++)
    put_byte(&arrays[5], 128 * sh[i] + 128);
}

Text gzipped(Text plain) {
  const size_t capacity = compressBound(plain.length) + 32;
  Bytef *packed = keep(malloc(capacity));
  z_stream stream = {
      .next_in = (Bytef *)plain.data, .avail_in = plain.length, .next_out = packed, .avail_out = capacity};
  cr_assert(deflateInit2(&stream, 6, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK &&
            deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
  return (Text){.data = (char *)packed, .length = stream.total_out};
}

static Text extensions_of(const SpzStyle *style) {
  const uint32_t records[] = {0x12340001, 8, 0, 0, 0xadbe0003, 4, style->coordinate_system};
  Text text = {0};
  text_append(&text, records, style->coordinate_system ? sizeof records : 0);
  text_printf(&text, "%s", style->extension);
  return kept_text(text);
}

static void put_zstd_streams(Text *to, const Text *arrays, int count, const Scene *scene,
                             const SpzStyle *style) {
  Text streams = {0};
  const Text extensions = extensions_of(style);
  text_append(to, (uint32_t[4]){32 + extensions.length}, sizeof(uint32_t[4]));
  text_append(to, extensions.data, extensions.length);
  for (int i = 0; i < count; i++) {
    const size_t capacity = ZSTD_compressBound(arrays[i].length);
    void *packed = keep(malloc(capacity));
    const uint64_t sizes[] = {ZSTD_compress(packed, capacity, arrays[i].data, arrays[i].length, 3),
                              arrays[i].length / scene->count * style->claimed};
    text_append(to, sizes, sizeof sizes);
    text_append(&streams, packed, sizes[0]);
  }
  if (count)
    text_append(to, kept_text(streams).data, streams.length);
}

Text spz_of(const Scene *scene, SpzStyle style) {
  Text arrays[SPZ_ARRAYS] = {0}, file = {0};
  for (int64_t row = 0; row < scene->count; row++)
    put_gaussian(arrays, scene, row, &style);
  int count = 0;
  while (count < SPZ_ARRAYS && arrays[count].length)
    keep(arrays[count++].data);
  style.claimed = style.claimed ? style.claimed : scene->count;
  style.extension = style.extension ? style.extension : "";
  text_append(&file, (uint32_t[]){0x5053474e, style.version, style.claimed}, sizeof(uint32_t[3]));
  put_byte(&file, scene->sh_degree);
  put_byte(&file, SPZ_FRACTION_BITS);
  put_byte(&file, style.flags | (style.coordinate_system ? 2 : 0));
  put_byte(&file, style.version == 4 ? count : 0);
  if (style.version == 4) {
    put_zstd_streams(&file, arrays, count, scene, &style);
    return kept_text(file);
  }
  for (int i = 0; i < count; i++)
    text_append(&file, arrays[i].data, arrays[i].length);
  const Text extensions = extensions_of(&style);
  text_append(&file, extensions.data, extensions.length);
  return style.is_bare ? kept_text(file) : gzipped(kept_text(file));
}

File file_of(const char *name, Text text) {
  unsigned char *exact = keep(malloc(text.length + !text.length));
  return (File){.name = name, .bytes = memcpy(exact, text.data, text.length), .length = text.length};
}

Text as_text(const char *string) { return (Text){.data = (char *)string, .length = strlen(string)}; }
