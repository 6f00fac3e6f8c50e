#include "tests/formats/packed_scenes.h"

#include <webp/encode.h>
#include <zip.h>

#include "base/numbers.h"
#include "tests/formats/scene_checks.h"

static double colour_of(const Scene *scene, int64_t row, int channel) {
  return 0.5 + scene->sh[row * scene_sh_floats(scene) + channel] / sqrt(4 * M_PI);
}

static double harmonic_of(const Scene *scene, int64_t row, int64_t k, int channel) {
  return scene->sh[row * scene_sh_floats(scene) + 3 * k + channel];
}

static uint32_t steps_of(double value, double low, double high, int bits) {
  return (uint32_t)lrint((value - low) / (high - low) * ((1 << bits) - 1));
}

/* Returns which component is the largest, and gives the others in steps. */
static uint32_t smallest_three(const float *quat, int bits, uint32_t steps[3]) {
  uint32_t largest = 0;
  for (uint32_t i = 1; i < 4; i++)
    largest = fabsf(quat[i]) > fabsf(quat[largest]) ? i : largest;
  for (uint32_t i = 0; i < 3; i++)
    steps[i] = steps_of(copysignf(1, quat[largest]) * quat[i + (i >= largest)], -M_SQRT1_2, M_SQRT1_2, bits);
  return largest;
}

/* ---- Compressed PLY ---- */

enum { CHUNK = 256, FIELDS = 9 };

/* A position, a log scale and a colour. */
static double field_of(const Scene *scene, int64_t row, int field) {
  return field < 3   ? scene->means[3 * row + field]
         : field < 6 ? logf(scene->scales[3 * row + field - 3])
                     : colour_of(scene, row, field - 6);
}

static void put_packed_vertex(Text *to, const Scene *scene, int64_t row, const float *low,
                              const float *high) {
  uint32_t words[3] = {0}, quat[3];
  for (int field = 0; field < FIELDS; field++) {
    const int bits = field >= 6 ? 8 : field % 3 == 1 ? 10 : 11;
    words[field / 3] =
        words[field / 3] << bits | steps_of(field_of(scene, row, field), low[field], high[field], bits);
  }
  const uint32_t largest = smallest_three(&scene->quats[4 * row], 10, quat);
  const uint32_t vertex[] = {words[0], largest << 30 | quat[0] << 20 | quat[1] << 10 | quat[2], words[1],
                             words[2] << 8 | steps_of(scene->opacities[row], 0, 1, 8)};
  text_append(to, vertex, sizeof vertex);
}

static void put_chunk(Text *chunks, Text *vertices, const Scene *scene, int64_t first, int ranges) {
  const int64_t end = min_i64(first + CHUNK, scene->count);
  float low[FIELDS] = {0}, high[FIELDS] = {[6] = 1, 1, 1};
  for (int field = 0; field < ranges; field++) {
    low[field] = INFINITY;
    high[field] = -INFINITY;
    for (int64_t row = first; row < end; row++) {
      low[field] = fminf(low[field], (float)field_of(scene, row, field));
      high[field] = fmaxf(high[field], (float)field_of(scene, row, field));
    }
    text_append(chunks, (float[]){low[field], high[field]}, sizeof(float[2]));
  }
  for (int64_t row = first; row < end; row++)
    put_packed_vertex(vertices, scene, row, low, high);
}

Text compressed_ply_of(const Scene *scene, bool has_colour_ranges) {
  static const char *const NAMES[FIELDS] = {"x", "y", "z", "scale_x", "scale_y", "scale_z", "r", "g", "b"};
  const int ranges = has_colour_ranges ? FIELDS : 6, per_channel = scene_sh_floats(scene) / 3 - 1;
  Text file = {0}, vertices = {0};
  text_printf(&file, "ply\nformat binary_little_endian 1.0\nelement chunk %ld\n",
              ceil_div(scene->count, CHUNK));
  for (int field = 0; field < ranges; field++)
    text_printf(&file, "property float min_%s\nproperty float max_%s\n", NAMES[field], NAMES[field]);
  text_printf(&file,
              "element vertex %ld\nproperty uint packed_position\nproperty uint packed_rotation\n"
              "property uint packed_scale\nproperty uint packed_color\n",
              scene->count);
  if (per_channel)
    text_printf(&file, "element sh %ld\n", scene->count);
  for (int i = 0; i < 3 * per_channel; i++)
    text_printf(&file, "property uchar f_rest_%d\n", i);
  text_printf(&file, "end_header\n");
  for (int64_t first = 0; first < scene->count; first += CHUNK)
    put_chunk(&file, &vertices, scene, first, ranges);
  text_append(&file, kept_text(vertices).data, vertices.length);
  for (int64_t row = 0; row < scene->count; row++)
    for (int i = 0; i < 3 * per_channel; i++)
      put_byte(&file, floor(32 * harmonic_of(scene, row, 1 + i % per_channel, i / per_channel) + 128));
  return kept_text(file);
}

/* ---- .ksplat ---- */

enum { BUCKET_WIDTH = 512, HALF_STEPS = 32767 };

static void put_ksplat_record(Text *to, const Scene *scene, int64_t row, int level, const float *centre) {
  const j3d_dtype real = level ? J3D_F16 : J3D_F32;
  for (int i = 0; i < 3; i++) {
    const double mean = scene->means[3 * row + i];
    if (level)
      text_append(to, &(long){lrint((mean - centre[i]) / BUCKET_WIDTH * 2 * HALF_STEPS) + HALF_STEPS}, 2);
    else
      put_real(to, real, mean);
  }
  for (int i = 0; i < 3 + 4; i++)
    put_real(to, real, i < 3 ? scene->scales[3 * row + i] : scene->quats[4 * row + i - 3]);
  for (int i = 0; i < 4; i++)
    put_byte(to, 255 * (i < 3 ? colour_of(scene, row, i) : scene->opacities[row]));
  for (int band = 1; band <= scene->sh_degree; band++)
    for (int i = 0, orders = 2 * band + 1; i < 3 * orders; i++) {
      const double value = harmonic_of(scene, row, band * band + i % orders, i / orders);
      if (level == 2)
        put_byte(to, steps_of(value, -1, 2, 8));
      else
        put_real(to, real, value);
    }
}

static uint32_t bits_of(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static void put_section(Text *headers, Text *body, const Scene *scene, int64_t first, uint32_t count,
                        int level) {
  const uint32_t full = level ? count / 3 : 0, partial = level ? count - 2 * full : 0;
  const uint32_t header[256] = {count,      count, 2,    full + partial, bits_of(BUCKET_WIDTH), 12,
                                HALF_STEPS, 0,     full, partial,        scene->sh_degree};
  text_append(headers, header, sizeof header);
  for (uint32_t i = 0; i < partial; i++)
    text_append(body, &(uint32_t){1}, sizeof(uint32_t));
  for (uint32_t i = 0; i < full + partial; i++)
    text_append(body, (float[]){(float)i, 1, -(float)i}, sizeof(float[3]));
  for (uint32_t i = 0; i < count; i++) {
    const uint32_t bucket = i < 2 * full ? i / 2 : i - full;
    put_ksplat_record(body, scene, first + i, level, (float[]){(float)bucket, 1, -(float)bucket});
  }
}

Text ksplat_of(const Scene *scene, int level) {
  const uint32_t count = scene->count, in_first = count / 4;
  const uint32_t header[1024] = {1 << 8, 2, 2, count, count, level, [9] = bits_of(-1), bits_of(2)};
  Text file = {0}, body = {0};
  text_append(&file, header, sizeof header);
  put_section(&file, &body, scene, 0, in_first, level);
  put_section(&file, &body, scene, in_first, count - in_first, level);
  text_append(&file, kept_text(body).data, body.length);
  return kept_text(file);
}

/* ---- SOG ---- */

enum { MEANS_L, MEANS_U, QUATS, SCALES, SH0, CENTROIDS, LABELS, IMAGES };
static const char *const IMAGE_NAMES[IMAGES] = {"means_l", "means_u",   "quats", "scales",
                                                "sh0",     "centroids", "labels"};

/* Codebooks are even steps downwards, unlike ranges. */
static uint8_t sog_byte(double value, double bound, int version) {
  return (uint8_t)steps_of(version == 1 ? value : -value, -bound, bound, 8);
}

static const char *sog_codes(int channels, double bound, int version) {
  Text text = {0};
  for (int sign = -1; version == 1 && sign <= 1; sign += 2) {
    text_printf(&text, "\"%s\": %s", sign < 0 ? "mins" : "maxs", channels > 1 ? "[" : "");
    for (int i = 0; i < channels; i++)
      text_printf(&text, "%s%g", i ? ", " : "", sign * (i == 3 ? 5 : bound));
    text_printf(&text, "%s, ", channels > 1 ? "]" : "");
  }
  for (int i = 0; version > 1 && i < 256; i++)
    text_printf(&text, "%s%.9g%s", i ? "" : "\"codebook\": [", bound * (1 - i / 127.5),
                i < 255 ? "," : "], ");
  return kept_text(text).data;
}

static Text sog_meta(const Scene *scene, int version) {
  Text meta = {0};
  text_printf(&meta,
              "{%s\"means\": {\"shape\": [%ld, 3], %s\"files\": [\"means_l.webp\", \"means_u.webp\"]}, "
              "\"quats\": {\"files\": [\"quats.webp\"]}, \"scales\": {%s\"files\": [\"scales.webp\"]}, "
              "\"sh0\": {%s\"files\": [\"sh0.webp\"]}",
              version == 1 ? "" : text_of("\"version\": %d, \"count\": %ld, ", version, scene->count),
              scene->count, sog_codes(3, 6, 1), sog_codes(3, 5, version), sog_codes(4, 1, version));
  if (scene->sh_degree)
    text_printf(&meta, ", \"shN\": {%s\"files\": [\"centroids.webp\", \"labels.webp\"]}",
                sog_codes(1, 2, version));
  text_printf(&meta, "}");
  return kept_text(meta);
}

/* Each Gaussian has an entry of the palette to itself, in the reverse order. */
static void fill_pixels(uint8_t (*pixels[IMAGES])[4], const Scene *scene, int64_t row,
                        const SogStyle *style) {
  const int64_t label = scene->count - 1 - row, coefficients = scene_sh_floats(scene) / 3 - 1;
  const double opacity = scene->opacities[row];
  uint32_t quat[3];
  pixels[QUATS][row][3] = 252 + smallest_three(&scene->quats[4 * row], 8, quat);
  pixels[SH0][row][3] =
      style->version == 1 ? steps_of(log(opacity / (1 - opacity)), -5, 5, 8) : steps_of(opacity, 0, 1, 8);
  pixels[LABELS][row][0] = label % 256;
  pixels[LABELS][row][1] = label / 256 + style->has_wrong_labels;
  for (int i = 0; i < 3; i++) {
    const double mean = scene->means[3 * row + i];
    const uint32_t steps = steps_of(copysign(log1p(fabs(mean)), mean), -6, 6, 16);
    pixels[MEANS_L][row][i] = steps % 256;
    pixels[MEANS_U][row][i] = steps / 256;
    pixels[QUATS][row][i] = quat[i];
    pixels[SCALES][row][i] = sog_byte(logf(scene->scales[3 * row + i]), 5, style->version);
    pixels[SH0][row][i] = sog_byte(harmonic_of(scene, row, 0, i), 1, style->version);
    for (int k = 0; k < coefficients; k++)
      pixels[CENTROIDS][label * coefficients + k][i] =
          sog_byte(harmonic_of(scene, row, 1 + k, i), 2, style->version);
  }
}

static void save_webp(const char *name, const void *pixels, int width, int height, bool is_lossy) {
  WebPConfig config;
  WebPPicture picture;
  WebPMemoryWriter memory;
  WebPMemoryWriterInit(&memory);
  cr_assert(WebPConfigInit(&config) && WebPConfigLosslessPreset(&config, 0) && WebPPictureInit(&picture));
  config.lossless = !is_lossy;
  config.exact = picture.use_argb = true;
  picture.width = width;
  picture.height = height;
  picture.writer = WebPMemoryWrite;
  picture.custom_ptr = &memory;
  cr_assert(WebPPictureImportRGBA(&picture, pixels, 4 * width) && WebPEncode(&config, &picture));
  write_bytes(scratch(name), memory.mem, memory.size);
  WebPPictureFree(&picture);
  WebPMemoryWriterClear(&memory);
}

static void add_to_zip(zip_t *archive, const char *name) {
  cr_assert_geq(
      zip_file_add(archive, text_of("scene/%s", name), zip_source_file(archive, scratch(name), 0, -1), 0), 0);
}

Text sog_of(const Scene *scene, SogStyle style) {
  const int side = style.side ? style.side : (int)ceil(sqrt((double)scene->count));
  const int palette_width = 64 * (scene_sh_floats(scene) / 3 - 1),
            palette_height = (int)ceil_div(scene->count, 64);
  const size_t room = max_i64((int64_t)side * side, (int64_t)palette_width * palette_height);
  uint8_t(*pixels[IMAGES])[4];
  for (int image = 0; image < IMAGES; image++)
    pixels[image] = keep(calloc(room, sizeof **pixels));
  for (int64_t row = 0; row < scene->count; row++)
    fill_pixels(pixels, scene, row, &style);

  zip_t *archive = zip_open(scratch("packed.sog"), ZIP_CREATE | ZIP_TRUNCATE, NULL);
  const Text meta = sog_meta(scene, style.version);
  write_scratch("meta.json", (style.old ? text_replaced(meta, style.old, style.fresh) : meta).data);
  add_to_zip(archive, "meta.json");
  for (int image = 0; image < (scene->sh_degree ? IMAGES : CENTROIDS); image++) {
    const char *name = text_of("%s.webp", IMAGE_NAMES[image]);
    save_webp(name, pixels[image], image == CENTROIDS ? palette_width : side,
              image == CENTROIDS ? palette_height : side, style.is_lossy);
    add_to_zip(archive, name);
  }
  cr_assert_eq(zip_close(archive), 0);
  return read_whole(scratch("packed.sog"));
}

/* ---- glTF ---- */

static void put_interleaved(Text *to, const Scene *scene, int64_t row, bool quantised) {
  text_append(to, &scene->means[3 * row], sizeof(float[3]));
  text_append(to, &scene->scales[3 * row], sizeof(float[3]));
  for (int i = 1; i <= 4; i++)
    if (quantised)
      text_append(to, &(long){lrintf(INT16_MAX * scene->quats[4 * row + i % 4])}, sizeof(int16_t));
    else
      put_real(to, J3D_F32, scene->quats[4 * row + i % 4]);
  if (quantised)
    text_append(to, &(uint32_t){steps_of(scene->opacities[row], 0, 1, 8)}, sizeof(uint32_t));
  else
    put_real(to, J3D_F32, scene->opacities[row]);
  text_append(to, &scene->sh[row * scene_sh_floats(scene)], scene_sh_floats(scene) * sizeof(float));
}

typedef struct {
  int64_t rows;
  int count, offset;
  Text attributes, accessors;
} Layout;

static void add_attribute(Layout *layout, const char *name, const char *type, int component_type, int bytes) {
  const char *comma = layout->count ? ", " : "";
  text_printf(&layout->attributes, "%s\"%s%s\": %d", comma, layout->count ? "KHR_gaussian_splatting:" : "",
              name, layout->count);
  text_printf(
      &layout->accessors,
      "%s{\"bufferView\": 0, \"byteOffset\": %d, \"count\": %ld, \"type\": \"%s\", \"componentType\": %d%s}",
      comma, layout->offset, layout->rows, type, component_type,
      component_type == 5126 ? "" : ", \"normalized\": true");
  layout->count++;
  layout->offset += bytes;
}

GltfParts gltf_of(const Scene *scene, bool quantised) {
  enum { UNSIGNED_BYTE = 5121, SHORT = 5122, FLOAT = 5126 };
  Layout layout = {.rows = scene->count};
  add_attribute(&layout, "POSITION", "VEC3", FLOAT, 12);
  add_attribute(&layout, "SCALE", "VEC3", FLOAT, 12);
  add_attribute(&layout, "ROTATION", "VEC4", quantised ? SHORT : FLOAT, quantised ? 8 : 16);
  add_attribute(&layout, "OPACITY", "SCALAR", quantised ? UNSIGNED_BYTE : FLOAT, 4);
  for (int degree = 0; degree <= scene->sh_degree; degree++)
    for (int i = 0; i <= 2 * degree; i++)
      add_attribute(&layout, text_of("SH_DEGREE_%d_COEF_%d", degree, i), "VEC3", FLOAT, 12);
  Text json = {0}, buffer = {0};
  for (int64_t row = 0; row < scene->count; row++)
    put_interleaved(&buffer, scene, row, quantised);
  text_printf(
      &json,
      "{\"asset\": {\"version\": \"2.0\"}, \"scenes\": [{\"nodes\": [0]}], \"nodes\": [{\"mesh\": 0}], "
      "\"meshes\": [{\"primitives\": [{\"mode\": 0, \"attributes\": {%s}, \"extensions\": "
      "{\"KHR_gaussian_splatting\": {\"kernel\": \"ellipse\", \"colorSpace\": \"srgb_rec709_display\"}}}]}], "
      "\"accessors\": [%s], \"buffers\": [{\"byteLength\": %zu}], "
      "\"bufferViews\": [{\"buffer\": 0, \"byteStride\": %d, \"byteLength\": %zu}]}",
      kept_text(layout.attributes).data, kept_text(layout.accessors).data, buffer.length, layout.offset,
      buffer.length);
  return (GltfParts){kept_text(json), kept_text(buffer)};
}

Text glb_of(GltfParts gltf) {
  const uint32_t json_bytes = round_up((int64_t)gltf.json.length, 4), buffer_bytes = gltf.buffer.length;
  Text file = {0};
  text_append(&file, (uint32_t[]){0x46546c67, 2, 28 + json_bytes + buffer_bytes, json_bytes},
              sizeof(uint32_t[4]));
  text_printf(&file, "JSON%-*s", (int)json_bytes, gltf.json.data);
  text_append(&file, (uint32_t[]){buffer_bytes, 0x004e4942}, sizeof(uint32_t[2]));
  text_append(&file, gltf.buffer.data, buffer_bytes);
  return kept_text(file);
}
