/* The readers of .ply, .splat and .spz, and what holds for every format. */
#include "formats/ply.h"
#include "formats/scene/spz_layout.h"
#include "formats/scene/writers.h"
#include "tests/formats/packed_scenes.h"
#include "tests/formats/scene_checks.h"

static Scene shared_scene(const char *name) {
  return loaded_scene(shared_file(text_of("splat/data/%s", name))).scene;
}

/* ---- Real files ---- */

Test(scene_files, a_trained_spz_has_its_published_values) {
  const Scene scene = shared_scene("playbot_250k.spz");
  const double mean[] = {-1.015137, -0.025391, -1.017822}, quat[] = {0.775832, 0.035978, 0.629616, -0.019373};
  cr_assert(scene.count == 250000 && scene.sh_degree == 2);
  for (int i = 0; i < 3; i++)
    NEAR(scene.means[i], mean[i], 1e-6);
  for (int i = 0; i < 4; i++)
    NEAR(scene.quats[i], quat[i], 1e-6);
  NEAR(logf(scene.scales[0]), -6.5, 1e-6);
  NEAR(scene.sh[0], -1.058824, 1e-6);
  NEAR(scene.sh[3 + 1], -0.0625, 0);
  double opacities = 0;
  for (int64_t row = 0; row < scene.count; row++)
    opacities += scene.opacities[row];
  NEAR(opacities / 250000, 0.700175, 1e-6);
}

Test(scene_files, a_trained_ply_and_splat_agree) {
  const Scene ply = shared_scene("playbot_3k.ply"), splat = shared_scene("playbot_3k.splat");
  const double colour_bound = sqrt(M_PI); /* of what a byte can hold */
  cr_assert(ply.count == 3000 && ply.sh_degree == 2 && splat.sh_degree == 0);
  NEAR(ply.sh[3 + 1], -0.108197, 1e-6);
  for (int64_t row = 0; row < ply.count; row++)
    for (float *colour = &ply.sh[27 * row]; colour < &ply.sh[27 * row + 3]; colour++)
      *colour = (float)fmax(-colour_bound, fmin(*colour, colour_bound));
  expect_scene(&splat, &ply, (Steps){0, 1e-6, 1.0 / 128, 0.5001 / 255, 1.0001 * colour_bound / 255, 0});
}

/* ---- .ply ---- */

static const char *const FORMATS[] = {"ascii", "binary_little_endian", "binary_big_endian"};

Test(scene_files, every_style_of_ply_reads_the_same) {
  for (int degree = 0; degree <= 3; degree++)
    for (int i = 0; i < 8 * COUNT_OF(FORMATS); i++) {
      const Scene scene = random_scene(5, degree);
      const PlyStyle style = {
          .format = FORMATS[i / 8], .newline = i & 1 ? "\r\n" : "\n", .doubles = i & 2, .untidy = i & 4};
      const SceneFile file = parsed_scene("a.ply", ply_of(&scene, style));
      cr_assert(file.scene.sh_degree == degree && !file.antialiased);
      expect_scene(&file.scene, &scene, FLOATS);
    }
}

Test(scene_files, infinite_logits_and_zero_quaternions_give_no_nan) {
  const Scene scene = random_scene(2, 0);
  scene.opacities[0] = 0;
  scene.opacities[1] = 1;
  memset(scene.quats, 0, sizeof(float[4]));
  for (int i = 0; i < COUNT_OF(FORMATS); i++) {
    const Scene got = parsed_scene("a.ply", ply_of(&scene, (PlyStyle){.format = FORMATS[i]})).scene;
    cr_assert(got.opacities[0] == 0 && got.opacities[1] == 1);
    cr_assert_arr_eq(got.quats, scene.quats, sizeof(float[4]));
  }
}

Test(scene_files, an_edited_ascii_ply_loads) {
  const Scene scene = random_scene(3, 1);
  Text text = ply_of(&scene, (PlyStyle){.format = "ascii"});
  text = text_replaced(text_replaced(text_replaced(text, "ply", "\xef\xbb\xbfply"), " \n", "\t\n\n  "),
                       "float x", "\tfloat  x ");
  text.length -= strlen(" \n");
  const Scene got = parsed_scene("a.ply", text).scene;
  expect_scene(&got, &scene, FLOATS);
}

static void copy_vertex(void *user, int64_t row, const double *values) {
  memcpy((double *)user + 8 * row, values, sizeof(double[8]));
}

Test(scene_files, ply_integers_keep_their_signs) {
  for (int big_endian = 0; big_endian <= 1; big_endian++) {
    Text text = {0};
    text_printf(&text, "ply\nformat %s 1.0\nelement vertex 1\n", FORMATS[1 + big_endian]);
    for (int i = 0; i < 8; i++)
      text_printf(&text, "property %sint%d p%d\n", i % 2 ? "u" : "", 8 << i / 2, i);
    text_printf(&text, "end_header\n");
    for (int i = 0; i < 8; i++)
      for (int byte = 0, bytes = 1 << i / 2; byte < bytes; byte++)
        text_append(&text, byte == (big_endian ? bytes - 1 : 0) ? "\xfe" : "\xff", 1);
    keep(text.data);
    const File file = file_of("a.ply", text);
    Ply ply;
    double values[8];
    cr_assert(ply_open(&file, &ply) && ply_read_vertices(&ply, copy_vertex, values), "%s", failure_message());
    cr_assert_arr_eq(values, ((double[]){-2, 254, -2, 65534, -2, 0x1p32 - 2, -2, 0x1p64}), sizeof values);
  }
}

Test(scene_files, other_kinds_of_ply_are_named) {
  expect_refused_scene("a.ply",
                       as_text("ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\n"
                               "property float z\nproperty uchar red\nend_header\n1 2 3 4\n"),
                       "a.ply is a plain point cloud");
  expect_refused_scene("a.ply",
                       as_text("ply\nformat binary_little_endian 1.0\nelement chunk 1\nproperty float min_x\n"
                               "element vertex 1\nproperty uint packed_position\nend_header\n12345678"),
                       "no chunk property 'max_x'");
}

Test(scene_files, a_3d_filter_widens_and_dims) {
  const SceneFile file = parsed_scene(
      "a.ply",
      as_text("ply\nformat ascii 1.0\nelement vertex 1\n"
              "property float x\nproperty float y\nproperty float z\nproperty float opacity\n"
              "property float f_dc_0\nproperty float f_dc_1\nproperty float f_dc_2\n"
              "property float scale_0\nproperty float scale_1\nproperty float scale_2\n"
              "property float rot_0\nproperty float rot_1\nproperty float rot_2\nproperty float rot_3\n"
              "property float filter_3D\nend_header\n0 0 0 0 0 0 0 1.609437912 2.197224577 2.772588722 1 0 0 "
              "0 12\n"));
  const double scales[] = {13, 15, 20}; /* from 5, 9 and 16 */
  for (int i = 0; i < 3; i++)
    NEAR(file.scene.scales[i], scales[i], 1e-5);
  NEAR(file.scene.opacities[0], 0.5 * 5 / 13 * 9 / 15 * 16 / 20, 1e-7);
  cr_assert(file.antialiased && !*file.skipped);
}

Test(scene_files, nerfstudios_comment_tells_that_z_is_up) {
  const Scene scene = random_scene(1, 0);
  const Text plain = ply_of(&scene, (PlyStyle){.newline = "\n"});
  const SceneFile file =
      parsed_scene("a.ply", text_replaced(plain, "element", "comment Vertical Axis: z\nelement"));
  cr_assert_str_eq(file.axes.letters, "RFU");
  cr_assert(ply_write_scene(scratch("b.ply"), &file, 0));
  cr_assert_str_eq(loaded_scene(scratch("b.ply")).axes.letters, "RFU");
}

Test(scene_files, a_comment_tells_of_antialiasing) {
  static const char *const COMMENTS[] = {"SplatRenderMode: default", "SplatRenderMode: Mip", "antialiased 0",
                                         "antialiased 1"};
  const Scene scene = random_scene(1, 0);
  const Text plain = ply_of(&scene, (PlyStyle){.newline = "\r\n"});
  for (int i = 0; i < COUNT_OF(COMMENTS); i++)
    cr_assert_eq(
        parsed_scene("a.ply", text_replaced(plain, "element", text_of("comment %s\r\nelement", COMMENTS[i])))
            .antialiased,
        i % 2);
}

Test(scene_files, a_malformed_ply_says_where) {
  static const char *const CASES[][3] = {
      {"ply\n", "OFF\n", "a.ply is not a PLY file"},
      {"ascii", "text", "line 2: 'text' is not a PLY format"},
      {"format", "comment", "no 'format' line"},
      {"vertex 2", "vertex -2", "line 3: '-2' is not a possible count"},
      {"vertex 2", "vertex 99999999999999999999", "is not a possible count"},
      {"vertex 2", "vertex 1", "a.ply is too long"},
      {"vertex 2", "vertex 3", "it ends where a value of 'x' should be"},
      {"vertex", "point", "no 'element vertex'"},
      {"element", "comment", "line 4: the property 'x' comes before any element"},
      {"float y", "half y", "line 5: 'half' is not a PLY type"},
      {"property", "propriety", "line 4: 'propriety' does not belong"},
      {"scale_2", "nz", "no vertex property 'scale_2'"},
      {"float opacity", "list uchar float opacity", "no vertex property 'opacity'"},
      {"f_rest_8", "nz", "has 8 f_rest properties"},
      {"f_rest_4", "f_rest_9", "no vertex property 'f_rest_4'"},
      {"rot_3\n", "rot_3\nproperty float nz\n", "line 29: the row ends before 'nz'"},
      {" \n", " 7\n", "line 28: the row has more than the 23 properties"},
      {"end_header\n", "end_header\n1,5 ", "line 28: 'x' is '1,5', not a number"},
  };
  const Scene scene = random_scene(2, 1);
  const Text good = ply_of(&scene, (PlyStyle){.format = "ascii"});
  for (int i = 0; i < COUNT_OF(CASES); i++)
    expect_refused_scene("a.ply", text_replaced(good, CASES[i][0], CASES[i][1]), CASES[i][2]);
}

/* ---- .splat and .spz ---- */

Test(scene_files, splat) {
  const Scene scene = random_scene(50, 0), got = parsed_scene("a.SPLAT", splat_of(&scene)).scene;
  expect_scene(&got, &scene, (Steps){0, 0, 1.0 / 128, 0.5001 / 255, 1.0001 * sqrt(M_PI) / 255, 0});
  cr_assert_eq(parsed_scene("a.splat", as_text("")).scene.count, 0);
}

/* The first Gaussians omit each component in turn, with either sign. Version 2 omits w, and is only precise
 * where that is large. */
static Scene scene_for_spz(int64_t count, int degree, int version) {
  const Scene scene = random_scene(count, degree);
  const float parts[] = {0.86f, 0.1f, -0.3f, 0.40049969f};
  for (int64_t row = 0; row < count && (row < 8 || version <= 2); row++)
    for (int i = 0; i < 4; i++)
      scene.quats[4 * row + (i + (version <= 2 ? 0 : row)) % 4] = row & 4 ? -parts[i] : parts[i];
  return scene;
}

static void expect_spz_round_trip(int64_t count, int degree, SpzStyle style) {
  const Scene scene = scene_for_spz(count, degree, style.version);
  const SceneFile file = parsed_scene("a.spz", spz_of(&scene, style));
  cr_assert(file.scene.sh_degree == degree && file.antialiased == (style.flags & 1));
  expect_scene(&file.scene, &scene,
               (Steps){style.version == 1 ? 1.0 / 16 : ldexp(0.5, -SPZ_FRACTION_BITS), 0.5001 / 16,
                       style.version <= 2 ? 1.0 / 255 : 1.5 / 511 / M_SQRT2, 0.5001 / 255,
                       0.5001 / 255 / 0.15, 0.5001 / 128});
}

Test(scene_files, every_version_and_degree_of_spz) {
  for (int version = 1; version <= 4; version++) {
    for (int degree = 0; degree <= 3; degree++)
      expect_spz_round_trip(40, degree, (SpzStyle){.version = version, .flags = degree});
    expect_spz_round_trip(40, 4, (SpzStyle){.version = version});
    expect_spz_round_trip(0, 1, (SpzStyle){.version = version});
    expect_spz_round_trip(500, 2, (SpzStyle){.version = version, .extension = "unknown"});
    expect_spz_round_trip(40, 2, (SpzStyle){.version = version, .is_bare = true});
  }
}

Test(scene_files, each_file_has_its_axes) {
  const Scene scene = random_scene(9, 1);
  cr_assert_str_eq(parsed_scene("a.ply", ply_of(&scene, (PlyStyle){0})).axes.letters, "RDF");
  cr_assert_str_eq(parsed_scene("a.splat", splat_of(&scene)).axes.letters, "RDF");
  for (int version = 2; version <= 4; version++) {
    SpzStyle style = {.version = version};
    cr_assert_str_eq(parsed_scene("a.spz", spz_of(&scene, style)).axes.letters, "RUB");
    style.coordinate_system = 12;
    cr_assert_str_eq(parsed_scene("a.spz", spz_of(&scene, style)).axes.letters, "RFU");
    style.coordinate_system = 17;
    expect_refused_scene("a.spz", spz_of(&scene, style), "coordinate system 17");
    style.extension = "cut";
    expect_refused_scene("a.spz", spz_of(&scene, style), "an extension stops short");
  }
}

Test(scene_files, a_wrong_spz_is_named) {
  const Scene scene = random_scene(9, 1);
  expect_refused_scene("a.spz", spz_of(&scene, (SpzStyle){.version = 0}), "version 0 of the .spz format");
  expect_refused_scene("a.spz", spz_of(&scene, (SpzStyle){.version = 5}), "version 5 of the .spz format");
  expect_refused_scene("a.ply.gz", gzipped(ply_of(&scene, (PlyStyle){0})), "unpack it first");
  expect_refused_scene("a.spz", as_text("<!DOCTYPE html>"), "a.spz is not a .spz file");
  const Text gzip = spz_of(&scene, (SpzStyle){.version = 3});
  gzip.data[gzip.length - 8] ^= 1; /* the checksum */
  expect_refused_scene("a.spz", gzip, "a.spz is damaged");
  expect_refused_scene("a.spz", spz_of(&scene, (SpzStyle){.version = 4, .claimed = 8}),
                       "longer than its table says");
}

Test(scene_files, a_spz_that_expands_too_far_is_refused) {
  enum { COUNT = 600000, ROW_BYTES = 20 };
  const uint32_t header[] = {0x5053474e, 3, COUNT, 0};
  Text zeros = {.length = sizeof header + (size_t)COUNT * ROW_BYTES};
  zeros.data = memcpy(keep(calloc(zeros.length, 1)), header, sizeof header);
  expect_refused_scene("a.spz", gzipped(zeros), "or expands too far");
  memcpy(zeros.data + offsetof(SpzHeader, count), &(uint32_t){1}, sizeof(uint32_t));
  expect_refused_scene("a.spz", gzipped(zeros), "over 1 MiB follows its Gaussians");
}

/* ---- Any format ---- */

Test(scene_files, content_comes_before_the_name) {
  const Scene scene = random_scene(3, 1);
  cr_assert_eq(parsed_scene("a.splat", ply_of(&scene, (PlyStyle){0})).scene.sh_degree, 1);
  cr_assert_eq(parsed_scene("a.ply", spz_of(&scene, (SpzStyle){.version = 3})).scene.sh_degree, 1);
  cr_assert_eq(parsed_scene("stdin", spz_of(&scene, (SpzStyle){.version = 4})).scene.sh_degree, 1);
  cr_assert_eq(parsed_scene("a.zip", sog_of(&scene, (SogStyle){.version = 2})).scene.sh_degree, 1);
  cr_assert_eq(parsed_scene("a.gltf", glb_of(gltf_of(&scene, false))).scene.sh_degree, 1);
  expect_refused_scene("a.lcc", as_text("{}"), "a.lcc is not a .ply, .spz, .splat, .ksplat, .sog");
  expect_refused_scene("a.splat", as_text("version https://git-lfs.github.c"), "a Git LFS pointer");
}

typedef struct {
  const char *name;
  Text text;
} Sample;

enum { SAMPLES = 11 };

static Sample sample(int which) {
  const Scene scene = random_scene(4, 1);
  switch (which) {
  case 4:
  case 5:
  case 6:
    return (Sample){"a.spz", spz_of(&scene, (SpzStyle){.version = which - 2})};
  case 7:
    return (Sample){"a.ply", compressed_ply_of(&scene, true)};
  case 8:
    return (Sample){"a.ksplat", ksplat_of(&scene, 2)};
  case 9:
    return (Sample){"a.sog", sog_of(&scene, (SogStyle){.version = 1})};
  case 10:
    return (Sample){"a.glb", glb_of(gltf_of(&scene, true))};
  default:
    return (Sample){"a.ply", ply_of(&scene, (PlyStyle){.format = FORMATS[which % 3], .untidy = which < 3})};
  }
}

Test(scene_files, a_cut_at_any_byte_is_reported) {
  for (int which = 0; which < SAMPLES; which++) {
    Sample cut = sample(which);
    cr_assert(is_accepted_scene(cut.name, cut.text), "%s", failure_message());
    if (memmem(cut.text.data, cut.text.length, "ascii", 5)) /* a cut in the last number leaves a number */
      cut.text.length = (char *)memrchr(cut.text.data, ' ', cut.text.length - 2) - cut.text.data + 2;
    while (cut.text.length--)
      expect_refused_scene(cut.name, cut.text, text_of("%s is truncated", cut.name));
  }
  const Scene scene = random_scene(3, 0);
  for (Text cut = splat_of(&scene); cut.length--;)
    if (cut.length % 32)
      expect_refused_scene("a.splat", cut, "a.splat is truncated");
}

static int64_t peak_address_space(void) {
  const char *peak = strstr(read_whole("/proc/self/status").data, "VmPeak:");
  if (!peak)
    cr_skip_test("skipped: needs VmPeak in /proc/self/status");
  return peak ? 1024 * strtoll(peak + strlen("VmPeak:"), NULL, 10) : 0;
}

Test(scene_files, a_false_count_takes_no_memory) {
  const Scene scene = random_scene(100, 3);
  const int64_t before = peak_address_space();
  for (int i = 0; i < COUNT_OF(FORMATS); i++)
    expect_refused_scene(
        "a.ply",
        text_replaced(ply_of(&scene, (PlyStyle){.format = FORMATS[i]}), "vertex 100", "vertex 50000000"),
        "its header, with 50000000 vertices, needs at least");
  const uint32_t claims[] = {101, 50000000, UINT32_MAX};
  for (int version = 2; version <= 4; version++)
    for (int i = 0; i < COUNT_OF(claims); i++)
      expect_refused_scene("a.spz", spz_of(&scene, (SpzStyle){.version = version, .claimed = claims[i]}),
                           text_of("a.spz does not hold the %u Gaussians", claims[i]));
  cr_assert_lt(peak_address_space() - before, 100 << 20);
}

Test(scene_files, random_damage_never_crashes) {
  enum { ROUNDS = 400 };
  Random random = {1};
  int accepted = 0;
  for (int which = 0; which < SAMPLES; which++) {
    const Sample damaged = sample(which);
    for (int round = 0; round < ROUNDS; round++) {
      char *at = &damaged.text.data[random_below(&random, (int)damaged.text.length)];
      const char old = *at;
      *at = " \n\r-.0149e\0\1\4\x7f\x80\xff"[random_below(&random, 16)];
      accepted += is_accepted_scene(damaged.name, damaged.text);
      *at = old;
    }
  }
  cr_assert(accepted > 0 && accepted < SAMPLES * ROUNDS);
}
