/* jit3d convert, as a user runs it. */
#include "base/numbers.h"
#include "tests/formats/packed_scenes.h"
#include "tests/formats/scene_checks.h"

static const Map IDENTITY = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
static const Map ABOUT_X = {{{1, 0, 0}, {0, -1, 0}, {0, 0, -1}}};

/* Half a step of a scale is 3%, so 6% of a variance. */
static const double SPZ_TOLERANCE = 0.02;

static void save(const char *name, Text text) { write_bytes(scratch(name), text.data, text.length); }

static const char *converted(const char *options) {
  const Run run = shell("jit3d convert %s", options);
  cr_assert_eq(run.exit_code, 0, "%s: %s", options, run.err);
  return run.out;
}

Test(convert, a_ply_keeps_everything) {
  for (int degree = 0; degree <= 4; degree += 2) {
    const Scene scene = random_scene(20, degree);
    save("in.ply", ply_of(&scene, (PlyStyle){.format = "ascii"}));
    cr_assert_str_eq(converted("in.ply -o out.ply"), text_of("out.ply: 20 Gaussians of degree %d\n", degree));
    const SceneFile out = loaded_scene(scratch("out.ply"));
    expect_mapped_scene(&out, 0, &scene, IDENTITY, IDENTITY, 1e-6);
  }
}

Test(convert, a_spz_is_turned_and_back_again) {
  const Scene scene = random_scene(60, 4);
  save("in.ply", ply_of(&scene, (PlyStyle){0}));
  for (int version = 3; version <= 4; version++) {
    CONTAINS(converted(text_of("in.ply --spz-version %d -o out.spz", version)),
             "turned from RDF axes to RUB\n  not kept: precision: positions are rounded to 1/4096,");
    CONTAINS(read_whole(scratch("out.spz")).data, version == 4 ? "NGSP\4" : "\x1f\x8b");
    const SceneFile spz = loaded_scene(scratch("out.spz"));
    expect_mapped_scene(&spz, 0, &scene, ABOUT_X, ABOUT_X, SPZ_TOLERANCE);
    converted("out.spz -o back.ply");
    const SceneFile back = loaded_scene(scratch("back.ply"));
    expect_mapped_scene(&back, 0, &scene, IDENTITY, IDENTITY, SPZ_TOLERANCE);
  }
}

Test(convert, a_spz_survives_its_own_version) {
  for (int version = 2; version <= 4; version++)
    for (int count = 0; count <= 30; count += 30) {
      const Scene scene = random_scene(count, version - 2);
      for (int64_t row = 0; row < count; row++)
        memcpy(&scene.quats[4 * row], (float[]){0.86f, 0.1f, -0.3f, 0.40049969f}, sizeof(float[4]));
      const Text spz = spz_of(&scene, (SpzStyle){.version = version, .flags = 1});
      save("in.spz", spz);
      converted(text_of("in.spz --spz-version %d -o out.spz", version));
      const SceneFile in = parsed_scene("in.spz", spz), out = loaded_scene(scratch("out.spz"));
      cr_assert(out.antialiased && out.scene.sh_degree == version - 2);
      expect_scene(&out.scene, &in.scene, (Steps){0});
    }
  converted("in.spz -o out.ply");
  cr_assert(loaded_scene(scratch("out.ply")).antialiased);
}

Test(convert, any_axes_become_those_of_the_output) {
  static const struct {
    const char *options;
    Map map;
  } CASES[] = {{"in.ply --up z", {{{1, 0, 0}, {0, 0, -1}, {0, 1, 0}}}},
               {"in.ply --up x", {{{0, 1, 0}, {-1, 0, 0}, {0, 0, 1}}}},
               {"left_handed.spz", {{{1, 0, 0}, {0, -1, 0}, {0, 0, 1}}}},
               {"left_handed.spz --keep-axes", {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}}};
  const Scene scene = random_scene(40, 4);
  save("in.ply", ply_of(&scene, (PlyStyle){0}));
  save("left_handed.spz", spz_of(&scene, (SpzStyle){.version = 4, .coordinate_system = 8}));
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    converted(text_of("%s -o out.ply", CASES[i].options));
    const SceneFile out = loaded_scene(scratch("out.ply"));
    expect_mapped_scene(&out, 0, &scene, CASES[i].map, CASES[i].map,
                        strstr(CASES[i].options, ".spz") ? SPZ_TOLERANCE : 1e-6);
  }
}

Test(convert, it_says_what_is_not_kept) {
  const Scene scene = random_scene(20, 2);
  scene.means[0] = NAN;
  scene.means[3] = 1e6f;
  scene.means[6] = 5000;
  scene.scales[9] = scene.scales[10] = scene.scales[12] = 1e-6f;
  scene.sh[27L * 5] = 9;
  scene.sh[27 * 6 + 3] = scene.sh[27 * 7 + 26] = -2;
  save("in.ply", ply_of(&scene, (PlyStyle){.untidy = true}));
  cr_assert_str_eq(
      converted("in.ply --degree 1 -o out.spz"),
      "out.spz: 18 Gaussians of degree 1, turned from RDF axes to RUB\n"
      "  not kept: the rest of the input: property 'red', property 'tags', element 'path', element 'face'\n"
      "  not kept: harmonics above degree 1\n"
      "  not kept: precision: positions are rounded to 1/1024, scales to steps of 6%, rotations to 10 bits, "
      "and the rest to 8\n"
      "  not kept: colours outside -0.44 to 1.44: they are clamped in 1 of 20 Gaussians\n"
      "  not kept: scales outside 4.5e-5 to 379: they are clamped in 2 of 20 Gaussians\n"
      "  not kept: harmonics outside -1 to 1: they are clamped in 1 of 20 Gaussians\n"
      "  not kept: Gaussians that are not finite, or are over 32767 from the origin: 2 of 20 are left out\n");
  cr_assert_eq(loaded_scene(scratch("out.spz")).scene.means[0], 5000);
  const char *json = converted("in.ply --json -o out.ply");
  cr_assert_eq(json_field(json, "gaussians"), 20);
  CONTAINS(json, "\"not_kept\": [\"the rest of the input: ");
}

Test(convert, a_tiny_scene_gets_finer_steps) {
  const Scene scene = random_scene(20, 0);
  for (int i = 0; i < 3 * scene.count; i++)
    scene.means[i] /= 20000;
  save("in.ply", ply_of(&scene, (PlyStyle){0}));
  CONTAINS(converted("in.ply -o out.spz"), "rounded to 1/262144,");
}

Test(convert, a_distant_scene_keeps_its_detail) {
  const Scene scene = random_scene(21, 1);
  save("in.ply", ply_of(&scene, (PlyStyle){.doubles = true, .origin = {5400000.2, 0, 0}}));
  converted("in.ply -o out.ply");
  Map moved = IDENTITY;
  moved.rows[0][3] = 5400000.2;
  const SceneFile ply = loaded_scene(scratch("out.ply"));
  expect_mapped_scene(&ply, 0, &scene, moved, IDENTITY, 1e-6);

  const char *place = strstr(converted("in.ply --keep-axes -o out.spz"), "distant place: add ");
  cr_assert(place);
  SceneFile spz = loaded_scene(scratch("out.spz"));
  spz.origin[0] = strtod(place + strlen("distant place: add "), NULL);
  expect_mapped_scene(&spz, 0, &scene, moved, IDENTITY, SPZ_TOLERANCE);
}

Test(convert, the_ends_of_a_range_stay_finite_in_a_ply) {
  const Scene scene = random_scene(2, 0);
  scene.opacities[0] = scene.scales[0] = 0;
  scene.opacities[1] = 1;
  save("in.splat", splat_of(&scene));
  converted("in.splat --format ply -o /dev/stdout >out.ply");
  const Text ply = read_whole(scratch("out.ply"));
  float values[2 * 17];
  memcpy(values, ply.data + ply.length - sizeof values, sizeof values);
  for (int i = 0; i < COUNT_OF(values); i++)
    cr_assert(isfinite(values[i]));
  const Scene out = parsed_scene("out.ply", ply).scene;
  cr_assert(out.opacities[0] < 1e-30 && out.opacities[1] == 1 && out.scales[0] < 1e-30);
}

Test(convert, linear_colours_become_srgb) {
  const Scene scene = random_scene(1, 1);
  scene.sh[0] = 0;
  GltfParts gltf = gltf_of(&scene, false);
  gltf.json = text_replaced(gltf.json, "srgb_", "lin_");
  save("in.glb", glb_of(gltf));
  CONTAINS(converted("in.glb --keep-axes -o out.ply"), "not kept: blending in linear light");
  CONTAINS(converted("in.glb --keep-axes -o out.ply"), "not kept: that the axes are LUF");
  const Scene out = loaded_scene(scratch("out.ply")).scene;
  NEAR(colour_of_harmonic(out.sh[0]), 0.7354, 1e-4);
  NEAR(out.sh[3], 0.659 * scene.sh[3], 2e-3); /* the curve's slope at 0.5 */
}

Test(convert, a_mistake_leaves_no_file) {
  static const struct {
    const char *options;
    int exit_code;
    const char *fragment;
  } CASES[] = {
      {"packed.sog", 2, "-o"},
      {"packed.sog -o out.sog", 2, "writes standard .ply and .spz"},
      {"packed.sog -o out.compressed.ply", 2, "writes standard .ply and .spz"},
      {"packed.sog --format glb -o out.glb", 2, "must be ply or spz"},
      {"packed.sog --spz-version 5 -o out.spz", 2, "must be 2, 3 or 4"},
      {"packed.sog --spz-version 4 -o out.ply", 2, "the output is PLY"},
      {"packed.sog --up y --keep-axes -o out.ply", 2, "both given"},
      {"packed.sog --up w -o out.ply", 2, "--up is 'w'"},
      {"absent.sog -o out.ply", 1, "No such file"},
      {"meta.json --format ply -o sh0.webp", 2, "the input"},
  };
  const Scene scene = random_scene(4, 0);
  sog_of(&scene, (SogStyle){.version = 2});
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const Run run = shell("jit3d convert %s", CASES[i].options);
    cr_assert_eq(run.exit_code, CASES[i].exit_code, "%s: %s", CASES[i].options, run.err);
    CONTAINS(run.err, CASES[i].fragment);
  }
  cr_assert_str_empty(shell("ls out.*").out);
}
