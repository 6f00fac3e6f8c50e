/* jit3d render and the rasterizer's benchmarks, as a user runs them. */
#include <math.h>
#include <png.h>

#include "formats/png.h"
#include "formats/scene/view.h"
#include "reference/splat.h"
#include "tests/formats/packed_scenes.h"
#include "tests/formats/scene_checks.h"

/* ---- Pictures ---- */

typedef struct {
  int64_t width, height;
  uint8_t *levels; /* [height][width][3] */
} Picture;

static Picture read_png(const char *path) {
  png_image image = {.version = PNG_IMAGE_VERSION};
  cr_assert(png_image_begin_read_from_file(&image, path), "%s", image.message);
  cr_assert_eq(image.format, PNG_FORMAT_RGB, "not plain 8-bit RGB");
  const Picture picture = {image.width, image.height, keep(malloc(3L * image.width * image.height))};
  cr_assert(png_image_finish_read(&image, NULL, picture.levels, 0, NULL), "%s", image.message);
  return picture;
}

static Picture picture_of(const float *planes, int64_t width, int64_t height) {
  const Picture picture = {width, height, keep(malloc(3 * width * height))};
  for (int64_t i = 0; i < 3 * width * height; i++)
    picture.levels[i] = (uint8_t)lrint(255 * fmin(fmax(planes[i % 3 * width * height + i / 3], 0), 1));
  return picture;
}

/* The share of values that are more than `levels` apart. */
static double share_apart(Picture a, Picture b, int levels) {
  cr_assert(a.width == b.width && a.height == b.height, "%ld x %ld, not %ld x %ld", a.width, a.height,
            b.width, b.height);
  int64_t apart = 0;
  for (int64_t i = 0; i < 3 * a.width * a.height; i++)
    apart += abs(a.levels[i] - b.levels[i]) > levels;
  return (double)apart / (double)(3 * a.width * a.height);
}

Test(render, a_png_holds_the_rounded_and_clamped_planes) {
  enum { WIDTH = 701, HEIGHT = 603, VALUES = 3 * WIDTH * HEIGHT }; /* noise, for more than one chunk */
  Random random = {1};
  float *planes = keep(malloc(VALUES * sizeof *planes));
  for (int i = 0; i < VALUES; i++)
    planes[i] = i < 3 ? (float[]){NAN, INFINITY, -INFINITY}[i] : (float)random_between(&random, -0.05, 1.05);
  cr_assert(png_write(scratch("a.png"), planes, WIDTH, HEIGHT), "%s", failure_message());
  cr_assert_eq(share_apart(read_png(scratch("a.png")), picture_of(planes, WIDTH, HEIGHT), 0), 0);
}

/* ---- The verb ---- */

static Run succeeds(const char *command) {
  const Run run = shell("%s --backend host", command);
  cr_assert_eq(run.exit_code, 0, "%s: %s", command, run.err);
  return run;
}

static Picture rendered(const char *options) {
  succeeds(text_of("jit3d render %s -o out.png", options));
  return read_png(scratch("out.png"));
}

static void save(const char *name, Text text) { write_bytes(scratch(name), text.data, text.length); }

/* Gaussians of about a pixel, which antialiasing dims, among some that cover many. */
static Scene save_scene(void) {
  const Scene scene = random_scene(300, 1);
  for (int i = 0; i < 3 * scene.count; i++) {
    scene.means[i] /= 200;
    scene.scales[i] /= i < 90 ? 10 : 60;
  }
  save("scene.ply", ply_of(&scene, (PlyStyle){0}));
  return scene;
}

static void save_cameras(const View *view) {
  float values[J3D_SPLAT_CAMERA_FLOATS];
  memcpy(values, &view->camera, sizeof values);
  const char *list = "";
  for (int i = 0; i < COUNT_OF(values); i++)
    list = text_of("%s%s%.9g", list, i ? ", " : "", values[i]);
  const char *entry = text_of("{\"name\": \"side\", \"width\": %d, \"height\": %d, \"camera\": [%s]}",
                              view->width, view->height, list);
  write_scratch("one.json", text_of("[%s]", entry));
  write_scratch("two.json", text_of("[{\"name\": \"top\"}, %s]", entry));
}

static const View SIDE = {{{0, 0, -1, 0, 1, 0, 1, 0, 0}, {0, 0, 3}, 70, 60, 35, 25, {-3, 0, 0}, 0}, 70, 50};

typedef struct {
  j3d_splat_convention convention;
  j3d_splat_camera_model camera_model;
  bool antialiasing;
  float background[3];
} Look;

static j3d_tensor floats(const void *values, int64_t rows, int64_t cols) {
  return (j3d_tensor){.data = (void *)values, .dtype = J3D_F32, .rows = rows, .cols = cols};
}

static Picture reference_picture(const Scene *scene, View view, Look look) {
  const j3d_splat_desc desc = {
      .size = sizeof desc, .convention = look.convention, .camera_model = look.camera_model, .sh_degree = 1};
  float *planes = keep(calloc((size_t)view.width * view.height, sizeof(float[3])));
  const j3d_splat_args args = {.size = sizeof args,
                               .means = floats(scene->means, scene->count, 3),
                               .scales = floats(scene->scales, scene->count, 3),
                               .quats = floats(scene->quats, scene->count, 4),
                               .opacities = floats(scene->opacities, scene->count, 1),
                               .sh = floats(scene->sh, scene->count, 12),
                               .cameras = floats(&view.camera, 1, J3D_SPLAT_CAMERA_FLOATS),
                               .background = floats(look.background, 1, 3),
                               .width = view.width,
                               .height = view.height,
                               .antialiasing = look.antialiasing,
                               .image = floats(planes, 3L * view.height, view.width)};
  cr_assert(splat_reference(&desc, &args, NULL, 1));
  return picture_of(planes, view.width, view.height);
}

/* Rounding to levels turns an error of 1e-5 into one level, in under 1% of the values. */
static void expect_picture(const char *options, Picture expected) {
  const Picture picture = rendered(options);
  cr_assert(share_apart(picture, expected, 1) == 0 && share_apart(picture, expected, 0) < 0.01, "%s",
            options);
}

Test(render, each_option_gives_the_reference_picture) {
  const Scene scene = save_scene();
  save_cameras(&SIDE);
  const Picture plain = reference_picture(&scene, SIDE, (Look){0});
  expect_picture("scene.ply --cameras one.json", plain);
  expect_picture("scene.ply --cameras two.json --view side --convention inria", plain);
  cr_assert_eq(share_apart(rendered("scene.ply --cameras one.json --fast"), plain, 1), 0);
  expect_picture("scene.ply --cameras one.json --antialiasing --background 1,.5,0",
                 reference_picture(&scene, SIDE, (Look){.antialiasing = true, .background = {1, 0.5f, 0}}));
  expect_picture("scene.ply --cameras one.json --size 90,40",
                 reference_picture(&scene, view_resized(&SIDE, 90, 40), (Look){0}));
  expect_picture("scene.ply --size 48",
                 reference_picture(&scene, (View){scene_frame(&scene, 48, 48), 48, 48}, (Look){0}));
  const Picture fisheye = reference_picture(
      &scene, SIDE, (Look){.convention = J3D_SPLAT_GSPLAT, .camera_model = J3D_SPLAT_FISHEYE});
  cr_assert_gt(share_apart(fisheye, plain, 1), 0.01);
  expect_picture("scene.ply --cameras one.json --camera-model fisheye", fisheye);

  View inside = SIDE; /* with the first Gaussian between the conventions' near planes */
  inside.camera.translation[0] = scene.means[2];
  inside.camera.translation[1] = -scene.means[1];
  inside.camera.translation[2] = 0.1f - scene.means[0];
  save_cameras(&inside);
  const Picture gsplat = reference_picture(&scene, inside, (Look){.convention = J3D_SPLAT_GSPLAT});
  cr_assert_gt(share_apart(gsplat, reference_picture(&scene, inside, (Look){0}), 1), 0.1);
  expect_picture("scene.ply --cameras one.json --convention gsplat", gsplat);
}

/* Where the brightest pixel of a channel is. */
static int64_t brightest(Picture picture, int channel, bool as_row) {
  int64_t best = 0;
  for (int64_t pixel = 0; pixel < picture.width * picture.height; pixel++)
    if (picture.levels[3 * pixel + channel] > picture.levels[3 * best + channel])
      best = pixel;
  return as_row ? best / picture.width : best % picture.width;
}

/* Red at the top, blue at the bottom and green to the right, given those two directions. */
static Scene signpost(const float up[3], const float right[3]) {
  const Scene scene = random_scene(3, 1);
  memset(scene.sh, 0, sizeof(float[3][12]));
  for (int i = 0; i < 9; i++) {
    scene.means[i] = i < 3 ? up[i] : i < 6 ? right[i % 3] : -up[i % 3];
    scene.scales[i] = 0.1f;
    scene.sh[i / 3 * 12 + i % 3] = i / 3 == i % 3 ? 2 : -2;
    scene.opacities[i / 3] = 0.9f;
  }
  return scene;
}

static void expect_upright(const char *options) {
  const Picture picture = rendered(text_of("%s --size 40", options));
  cr_assert_lt(brightest(picture, 0, true) + 10, brightest(picture, 2, true), "%s is not upright", options);
  cr_assert_gt(brightest(picture, 1, false), brightest(picture, 0, false) + 5, "%s is mirrored", options);
}

Test(render, a_scene_stands_as_its_format_or_the_user_says) {
  const Scene y_down = signpost((float[]){0, -1, 0}, (float[]){1, 0, 0}),
              y_up = signpost((float[]){0, 1, 0}, (float[]){1, 0, 0}),
              z_up = signpost((float[]){0, 0, 1}, (float[]){1, 0, 0}),
              x_up = signpost((float[]){1, 0, 0}, (float[]){0, 1, 0});
  save("down.ply", ply_of(&y_down, (PlyStyle){0}));
  save("z.ply", ply_of(&z_up, (PlyStyle){0}));
  save("x.ply", ply_of(&x_up, (PlyStyle){0}));
  save("up.spz", spz_of(&y_up, (SpzStyle){.version = 2}));
  save("down.spz", spz_of(&y_down, (SpzStyle){.version = 3}));
  save("z.spz", spz_of(&z_up, (SpzStyle){.version = 4, .coordinate_system = 12}));
  save_cameras(&(View){scene_frame(&y_down, 40, 40), 40, 40});
  static const char *const CASES[] = {"down.ply",
                                      "up.spz",
                                      "z.spz",
                                      "z.ply --up z",
                                      "x.ply --up +X",
                                      "down.spz --up -y",
                                      "down.spz --cameras one.json",
                                      "up.spz --cameras one.json --up y"};
  for (int i = 0; i < COUNT_OF(CASES); i++)
    expect_upright(CASES[i]);
}

/* Every format has the scene in its own axes. Quantising moves a few edges. */
Test(render, one_scene_looks_the_same_from_every_format) {
  const Scene scene = save_scene();
  save("a.compressed.ply", compressed_ply_of(&scene, true));
  save("a.ksplat", ksplat_of(&scene, 1));
  GltfParts gltf = gltf_of(&scene, false);
  gltf.json = text_replaced(gltf.json, "{\"mesh\"", "{\"rotation\": [0, 0, 1, 0], \"mesh\"");
  save("a.glb", glb_of(gltf));
  succeeds("jit3d convert a.glb -o a.spz");
  const Picture plain = rendered("scene.ply --size 48");
  static const char *const FILES[] = {"a.compressed.ply", "a.ksplat", "a.glb", "a.spz"};
  for (int i = 0; i < COUNT_OF(FILES); i++)
    cr_assert_lt(share_apart(rendered(text_of("%s --size 48", FILES[i])), plain, 8), 0.01, "%s", FILES[i]);
}

/* One Gaussian of linear grey covers half of a background. */
Test(render, linear_colours_blend_before_they_are_encoded) {
  const Scene scene = random_scene(1, 1);
  memset(scene.sh, 0, sizeof(float[12]));
  scene.scales[0] = scene.scales[1] = scene.scales[2] = 1000;
  scene.opacities[0] = 0.5f;
  GltfParts gltf = gltf_of(&scene, false);
  gltf.json = text_replaced(gltf.json, "srgb_", "lin_");
  save("a.glb", glb_of(gltf));
  /* Of 0.25, 0.357 and 0.75 in linear light. */
  cr_assert_arr_eq(rendered("a.glb --size 1 --background 0,.5,1").levels, ((uint8_t[]){137, 161, 225}), 3);
}

Test(render, a_distant_scene_looks_as_it_would_at_the_origin) {
  const Scene scene = save_scene();
  save("far.ply", ply_of(&scene, (PlyStyle){.doubles = true, .origin = {500000.1, 5400000.2, 300}}));
  write_scratch("far.json",
                "[{\"name\": \"side\", \"width\": 70, \"height\": 50, \"camera\": [0,0,-1, 0,1,0, 1,0,0, "
                "300,-5400000.2,-499997.1, 70,60,35,25, 499997.1,5400000.2,300, 0]}]");
  expect_picture("far.ply --cameras far.json", reference_picture(&scene, SIDE, (Look){0}));
  expect_picture("far.ply --size 48",
                 reference_picture(&scene, (View){scene_frame(&scene, 48, 48), 48, 48}, (Look){0}));
}

Test(render, harmonics_of_degree_4_count) {
  const Scene scene = save_scene();
  Scene full = scene;
  full.sh_degree = 4;
  full.sh = random_scene(scene.count, 4).sh;
  for (int64_t row = 0; row < scene.count; row++) {
    float *sh = &full.sh[75 * row], *mean = &scene.means[3 * row];
    memcpy(sh, &scene.sh[12 * row], sizeof(float[12]));
    memset(sh + 12, 0, sizeof(float[36]));
    const double distance = hypotf(hypotf(mean[0] + 3, mean[1]), mean[2]);
    const double direction[] = {(mean[0] + 3) / distance, mean[1] / distance, mean[2] / distance};
    for (int i = 0; i < 27; i++)
      scene.sh[12 * row + i % 3] +=
          (float)(sh[48 + i] * harmonic_at(4, i / 3 - 4, direction) * sqrt(4 * M_PI));
  }
  save("full.ply", ply_of(&full, (PlyStyle){0}));
  save_cameras(&SIDE);
  expect_picture("full.ply --cameras one.json", reference_picture(&scene, SIDE, (Look){0}));
}

Test(render, a_scene_trained_with_antialiasing_gets_it) {
  const Scene scene = save_scene();
  save("plain.spz", spz_of(&scene, (SpzStyle){.version = 3}));
  save("flagged.spz", spz_of(&scene, (SpzStyle){.version = 4, .flags = 1}));
  const Picture plain = rendered("plain.spz --size 40"), flagged = rendered("flagged.spz --size 40");
  cr_assert_gt(share_apart(plain, flagged, 1), 0.01);
  cr_assert_eq(share_apart(rendered("plain.spz --size 40 --antialiasing"), flagged, 0), 0);
  cr_assert_eq(share_apart(rendered("flagged.spz --size 40 --no-antialiasing"), plain, 0), 0);
}

Test(render, json_and_pipes) {
  save_scene();
  const char *json = succeeds("cat scene.ply | jit3d render /dev/stdin --size 40,30 --json -o out.png").out;
  cr_assert(json_field(json, "gaussians") == 300 && json_field(json, "visible") > 250 &&
                json_field(json, "pairs") > 250 && json_field(json, "width") == 40,
            "%s", json);
  CONTAINS(succeeds("jit3d render --generate 500 --size 40,30 -o out.png").out, "of 500 Gaussians in sight");
}

Test(render, nothing_in_sight_gives_the_background) {
  View away = SIDE;
  away.camera.translation[2] = -3;
  save_scene();
  save_cameras(&away);
  write_scratch("none.splat", "");
  const Picture blue = reference_picture(&(Scene){0}, SIDE, (Look){.background = {0, 0, 1}});
  cr_assert_arr_eq(blue.levels, "\0\0\xff", 3);
  expect_picture("none.splat --size 70,50 --background 0,0,1", blue);
  CONTAINS(succeeds("jit3d render scene.ply --cameras one.json --background 0,0,1 -o away.png").err,
           "no Gaussian is in sight");
  cr_assert_eq(share_apart(read_png(scratch("away.png")), blue, 0), 0);
}

Test(render, a_mistake_leaves_no_file) {
  static const struct {
    const char *options;
    int exit_code;
    const char *fragment;
  } CASES[] = {
      {"", 2, "either a scene's file or --generate"},
      {"scene.ply --generate 5", 2, "either a scene's file or --generate"},
      {"scene.ply --view side", 2, "--view needs --cameras"},
      {"scene.ply --cameras two.json", 2, "choose with --view from top, side"},
      {"scene.ply --size 640x480", 2, "--size is '640x480'"},
      {"scene.ply --size 40000,1", 2, "at most 32768"},
      {"scene.ply --background 255,255,255", 2, "white is 1,1,1"},
      {"scene.ply --up w", 2, "--up is 'w'"},
      {"scene.ply --camera-model wide", 2, "must be pinhole, ortho or fisheye"},
      {"scene.ply --camera-model ortho", 2, "needs --cameras"},
      {"scene.ply --cameras c.json --camera-model ortho --convention inria", 2, "needs gsplat's convention"},
      {"scene.ply --convention opengl", 2, "must be inria or gsplat"},
      {"scene.ply --antialiasing --no-antialiasing", 2, "both given"},
      {"scene.ply --variant nonesuch", 1, "nonesuch"},
      {"absent.ply", 1, "absent.ply: No such file"},
      {".", 1, "Is a directory"},
      {"cut.ply", 1, "cut.ply is truncated"},
  };
  save_scene();
  save_cameras(&SIDE);
  shell("head -c 2000 scene.ply >cut.ply");
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const Run run = shell("jit3d render %s -o out.png --backend host", CASES[i].options);
    cr_assert_eq(run.exit_code, CASES[i].exit_code, "%s: %s", CASES[i].options, run.err);
    CONTAINS(run.err, CASES[i].fragment);
  }
  cr_assert_str_empty(shell("ls out.png*").out);
}

Test(full_size, a_trained_scene_gives_the_recorded_picture_gpu) {
  open_machine("gpu");
  const char *data = shared_file("splat/data");
  const Run run = shell(
      "jit3d render '%s/playbot_250k.spz' --cameras '%s/cameras.json' --view front -o out.png", data, data);
  cr_assert_eq(run.exit_code, 0, "%s", run.err);
  const double apart =
      share_apart(read_png(scratch("out.png")), read_png(shared_file("splat/golden/playbot_front.png")), 1);
  cr_assert_leq(apart, 1e-4, "%g of the values are more than a level off", apart);
}

/* ---- The benchmarks ---- */

Test(render, bench_checks_every_measure) {
  const char *lines = succeeds("jit3d bench splat/objects2k/").out;
  CONTAINS(lines, "{\"workload\": \"splat/objects2k/fwd\", \"us\": ");
  CONTAINS(strstr(lines, "/fast"), "\"psnr_db\": ");
  CONTAINS(strstr(lines, "/fwd+bwd"), "\"means2d\": ");
  cr_assert(json_field(lines, "pairs") > 1000 && json_field(lines, "blend_backward") > 0, "%s", lines);
}

Test(render, a_sweep_goes_on_past_a_bad_variant) {
  const char *line = succeeds("jit3d bench 'objects2k/fwd$'").out;
  const char *variant = strstr(line, "\"variant\": ") + strlen("\"variant\": \"");
  const Run run = shell("jit3d bench 'objects2k/fwd$' --backend host --variant nonesuch --variant '%.*s'",
                        (int)strcspn(variant, "\""), variant);
  cr_assert_eq(run.exit_code, 1);
  CONTAINS(run.err, "splat/objects2k/fwd with nonesuch: ");
  CONTAINS(run.err, "1 of the runs failed");
  CONTAINS(run.out, "\"checked\": true");
}

Test(render, bench_catches_a_kernel_that_is_slightly_wrong) {
  const Run run = shell("mkdir -p prelude/host && sed 's/__builtin_exp2f(x)/0.999f * &/' "
                        "\"$ROOT/templates/prelude/host/core.cuh\" >prelude/host/core.cuh && "
                        "JIT3D_TEMPLATE_DIR=$PWD jit3d bench 'objects2k/fwd$' --backend host");
  cr_assert_eq(run.exit_code, 1, "%s", run.out);
  CONTAINS(run.out, "\"checked\": false");
  CONTAINS(run.err, "the image has an RMS error of");
}
