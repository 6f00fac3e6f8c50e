/* The readers of compressed PLY, .ksplat and SOG. Tolerances are half a step. */
#include <unistd.h>

#include "base/numbers.h"
#include "tests/formats/packed_scenes.h"
#include "tests/formats/scene_checks.h"

#define BYTE (0.5001 / 255)
#define COLOUR_BYTE (BYTE * sqrt(4 * M_PI))

/* ---- Compressed PLY ---- */

Test(scene_files, every_degree_of_compressed_ply) {
  for (int degree = 0; degree <= 3; degree++) {
    const Scene scene = random_scene(300, degree);
    const bool has_colour_ranges = degree % 2;
    const Scene got = parsed_scene("a.ply", compressed_ply_of(&scene, has_colour_ranges)).scene;
    cr_assert_eq(got.sh_degree, degree);
    expect_scene(&got, &scene,
                 (Steps){200.0 / 1023, 2.65 / 1023, 3 * M_SQRT1_2 / 1023, BYTE,
                         has_colour_ranges ? 1.9 * BYTE : COLOUR_BYTE, 0.5001 / 32});
  }
}

Test(scene_files, a_malformed_compressed_ply_is_named) {
  static const char *const CASES[][3] = {
      {"element chunk", "element block", "needs 'element chunk 1' before"},
      {"chunk 1", "chunk 0", "needs 'element chunk 1' before"},
      {"max_g", "other", "no chunk property 'max_g'"},
      {"packed_scale", "other", "no vertex property 'packed_scale'"},
      {"uint packed_color", "float packed_color", "has 'packed_color' as float"},
      {"uchar f_rest_3", "char f_rest_3", "has 'f_rest_3' as char"},
      {"sh 9", "sh 8", "harmonics for 8 of its 9 Gaussians"},
      {"f_rest_8", "other", "has 8 f_rest properties"},
  };
  const Scene scene = random_scene(9, 1);
  for (int i = 0; i < COUNT_OF(CASES); i++)
    expect_refused_scene("a.ply", text_replaced(compressed_ply_of(&scene, true), CASES[i][0], CASES[i][1]),
                         CASES[i][2]);
}

/* ---- .ksplat ---- */

Test(scene_files, every_level_and_degree_of_ksplat) {
  const double half = 0x1.01p-11, position = 128.2 / 32767;
  const Steps steps[] = {{0, 0, 1e-6, BYTE, COLOUR_BYTE, 0},
                         {position, half, half, BYTE, COLOUR_BYTE, half},
                         {position, half, half, BYTE, COLOUR_BYTE, 3 * BYTE}};
  for (int level = 0; level < COUNT_OF(steps); level++)
    for (int degree = 0; degree <= 3; degree++) {
      const Scene scene = random_scene(30, degree),
                  got = parsed_scene("a.ksplat", ksplat_of(&scene, level)).scene;
      cr_assert_eq(got.sh_degree, degree);
      expect_scene(&got, &scene, steps[level]);
    }
}

Test(scene_files, a_malformed_ksplat_is_named) {
  enum { SECTION = 1024 }; /* in words */
  static const struct {
    size_t word;
    uint32_t value;
    const char *fragment;
  } CASES[] = {{0, 1, "it says 1.0 and 1"},           {5, 3, "it says 0.1 and 3"},
               {1, UINT32_MAX, "is truncated"},       {4, 50000000, "do not add up"},
               {SECTION, 4, "impossible header"},     {SECTION + 1, UINT32_MAX, "is truncated"},
               {SECTION + 2, 1, "is in no bucket"},   {SECTION + 5, 4, "impossible header"},
               {SECTION + 10, 4, "impossible header"}};
  const Scene scene = random_scene(12, 1);
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const Text file = ksplat_of(&scene, 1);
    memcpy(file.data + sizeof(uint32_t) * CASES[i].word, &CASES[i].value, sizeof(uint32_t));
    expect_refused_scene("a.ksplat", file, CASES[i].fragment);
  }
}

/* ---- SOG ---- */

Test(scene_files, every_version_and_degree_of_sog) {
  for (int version = 1; version <= 2; version++)
    for (int degree = 0; degree <= 3; degree++) {
      const Scene scene = random_scene(300, degree);
      const SceneFile packed = parsed_scene("a.sog", sog_of(&scene, (SogStyle){.version = version}));
      cr_assert(packed.scene.sh_degree == degree && !packed.antialiased);
      expect_scene(&packed.scene, &scene,
                   (Steps){201 * 6.0 / 65535, 10 * BYTE, 3 * M_SQRT2 * BYTE, version == 1 ? 2.5 * BYTE : BYTE,
                           2 * BYTE, 4 * BYTE});
      const Scene loose = loaded_scene(scratch("meta.json")).scene;
      expect_scene(&loose, &packed.scene, (Steps){0});
    }
}

Test(scene_files, a_sog_may_be_antialiased_or_lack_its_first_code) {
  const Scene scene = random_scene(2, 0);
  scene.scales[0] = expf(5);
  cr_assert(parsed_scene("a.sog", sog_of(&scene, (SogStyle){.version = 2,
                                                            .old = "{",
                                                            .fresh = "{\"model\": \"antialiased\", "}))
                .antialiased);
  const Scene got =
      parsed_scene("a.sog", sog_of(&scene, (SogStyle){.version = 2, .old = "[5,", .fresh = "[null,"})).scene;
  NEAR(logf(got.scales[0]), 5, 1e-3);
}

Test(scene_files, a_malformed_sog_is_named) {
  static const struct {
    SogStyle style;
    const char *fragment;
  } CASES[] = {
      {{.version = 3}, "version 3 of the SOG format"},
      {{2, .old = ": 2", .fresh = ": \"2\""}, "\"version\" needs a number"},
      {{2, .old = "\"means\"", .fresh = "\"other\""}, "it has no \"means\""},
      {{2, .old = "{", .fresh = "{\"lodLevels\": 2, "}, "parts of a streamed scene"},
      {{2, .old = "\"count\": 9", .fresh = "\"count\": -9"}, "\"count\" needs a whole number"},
      {{2, .old = "\"count\": 9", .fresh = "\"count\": 9e9"}, "'means_l.webp' has fewer pixels"},
      {{2, .old = "[5,", .fresh = "["}, "\"scales\" needs a \"codebook\" of 256"},
      {{1, .old = "[-5, ", .fresh = "["}, "\"scales\" needs \"mins\" and \"maxs\""},
      {{2, .old = "\"sh0.webp\"", .fresh = ""}, "\"sh0\" needs the names"},
      {{2, .old = "sh0.webp", .fresh = "other.webp"}, "archive with no other.webp"},
      {{1, .old = "sh0.webp", .fresh = "meta.json"}, "'meta.json' is not lossless WebP"},
      {{2, .old = "quats.webp", .fresh = "scales.webp"}, "does not hold packed rotations"},
      {{2, .old = "centroids.webp", .fresh = "sh0.webp"}, "is not a palette"},
      {{2, .is_lossy = true}, "is not lossless WebP"},
      {{2, .has_wrong_labels = true}, "a label beyond the palette"},
  };
  const Scene scene = random_scene(9, 1);
  for (int i = 0; i < COUNT_OF(CASES); i++)
    expect_refused_scene("a.sog", sog_of(&scene, CASES[i].style), CASES[i].fragment);
}

Test(scene_files, a_sog_that_expands_too_far_is_refused) {
  const Scene scene = random_scene(1, 0);
  expect_refused_scene("a.sog", sog_of(&scene, (SogStyle){2, .side = 260}), "many pixels for each Gaussian");
  expect_refused_scene(
      "a.sog",
      sog_of(&scene, (SogStyle){2, .old = "\"count\": 1", .fresh = "\"count\": 510000", .side = 720}),
      "510000 Gaussians that it claims, or expands too far");
  expect_refused_scene("a.sog",
                       sog_of(&scene, (SogStyle){2, .old = "{", .fresh = text_of("{%*s", 1 << 20, "")}),
                       "expands too far: 'scene/meta.json'");
}

Test(scene_files, a_loose_sog_reads_only_files_beside_it) {
  static const char *const CASES[][2] = {{"../sh0.webp", "outside its folder"},
                                         {"a/../../sh0.webp", "outside its folder"},
                                         {"/sh0.webp", "outside its folder"},
                                         {"other.webp", "needs the file 'other.webp' beside it"},
                                         {".", "needs the file '.' beside it"}};
  const Scene scene = random_scene(30, 0);
  sog_of(&scene, (SogStyle){.version = 2});
  const Text meta = read_whole(scratch("meta.json"));
  for (int i = 0; i < COUNT_OF(CASES); i++)
    expect_refused_scene(scratch("meta.json"), text_replaced(meta, "sh0.webp", CASES[i][0]), CASES[i][1]);
  cr_assert_eq(truncate(scratch("sh0.webp"), 60), 0);
  expect_refused_scene(scratch("meta.json"), meta, "'sh0.webp' is truncated or damaged");
}
