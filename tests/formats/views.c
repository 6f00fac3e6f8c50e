/* Files of cameras. */
#include <math.h>

#include "formats/scene/view.h"
#include "tests/formats/scene_writers.h"

Test(views, bad_json_names_its_line) {
  static const char *const CASES[][2] = {
      {"", "a.json, line 1: "},
      {"[1,\r\n2,\r\n]", "a.json, line 3: "},
      {"[{\"a\": 1,\n\"a\": 2}]", "line 2: duplicate object key"},
      {"[NaN]", "near 'NaN'"},
      {"[\"caf\xe9\"]", "byte 0xe9"},
      {"\xff\xfe[", "a.json is UTF-16"},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const File file = file_of("a.json", as_text(CASES[i][0]));
    cr_assert(!view_parse(&file, NULL, &(View){0}), "%s", CASES[i][0]);
    CONTAINS(failure_message(), CASES[i][1]);
  }
}

#define CAMERA "\"camera\": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 120, 130, 44, 15, 16, 17, 18, 19]"
#define VIEW(name) "{\"name\": \"" name "\", \"width\": 80, \"height\": 40.0, " CAMERA "}"

static bool parse_view(const char *json, const char *name, View *view) {
  const File file = file_of("c.json", as_text(json));
  return view_parse(&file, name, view);
}

Test(views, a_view_is_chosen_by_name_or_alone) {
  View view, same_view;
  cr_assert(parse_view("\xef\xbb\xbf[" VIEW("a") "]\r\n", NULL, &view), "%s", failure_message());
  cr_assert(view.width == 80 && view.height == 40 && view.camera.rotation[5] == 5 && view.camera.fy == 130 &&
            view.camera.position[2] == 18);
  cr_assert(parse_view("[{\"name\": \"a\"}, " VIEW("b") "]", "b", &same_view), "%s", failure_message());
  cr_assert_arr_eq(&view, &same_view, sizeof view);
}

/* At (1, 2, 3), looking along the world's x. */
Test(views, a_trainers_view_is_inverted_and_centred) {
  const View expected = {
      {{0, 0, -1, 0, 1, 0, 1, 0, 0}, {3, -2, -1}, 120, 130, 40.5f, 20, {1, 2, 3}, 0}, 81, 40};
  const char *start = "[{\"id\": 0, \"img_name\": \"00001\", \"width\": 81, \"height\": 40, \"fy\": 130, "
                      "\"fx\": 120, \"position\": [1, 2, 3], \"rotation\": ";
  View view;
  cr_assert(parse_view(text_of("%s[[0, 0, 1], [0, 1, 0], [-1, 0, 0]]}]", start), "00001", &view), "%s",
            failure_message());
  cr_assert_arr_eq(&view, &expected, sizeof view);
  cr_assert(!parse_view(text_of("%s[[0, 0, 1], [0, 1, 0], [-1, 0]]}]", start), NULL, &view));
  CONTAINS(failure_message(), "\"rotation\" needs a list of 3, and has 2");
}

/* Turned 45 degrees about y, with a rotation of six digits, and 3 from a point of a survey. */
Test(views, a_distant_camera_follows_the_origin) {
  const double origin[] = {500000.25, 5400000.125, 300}, half = M_SQRT1_2;
  const double x = origin[0] - 3 * half, y = origin[1], z = origin[2] - 3 * half;
  const char *const entries[] = {
      text_of("\"name\": \"a\", \"camera\": [0.707107,0,-0.707107, 0,1,0, 0.707107,0,0.707107, %f,%f,%f, "
              "9,9,4,4, %f,%f,%f, 0]",
              half * (z - x), -y, -half * (x + z), x, y, z),
      text_of(
          "\"name\": \"a\", \"camera\": [%.17g,0,%.17g, 0,1,0, %.17g,0,%.17g, %f,%f,%f, 9,9,4,4, 0,0,0, 0]",
          half, -half, half, half, half * (z - x), -y, -half * (x + z)),
      text_of("\"img_name\": \"a\", \"fx\": 9, \"fy\": 9, \"position\": [%f, %f, %f], "
              "\"rotation\": [[0.707107, 0, 0.707107], [0, 1, 0], [-0.707107, 0, 0.707107]]",
              x, y, z)};
  for (int i = 0; i < COUNT_OF(entries); i++) {
    const File file = file_of("c.json", as_text(text_of("[{\"width\": 8, \"height\": 8, %s}]", entries[i])));
    View view;
    cr_assert(view_parse_placed(&file, NULL, placement_at(origin), &view), "%s", failure_message());
    const float *got = view.camera.translation;
    cr_assert_lt(hypotf(hypotf(got[0], got[1]), got[2] - 3), 1e-5, "%d: %g %g %g", i, got[0], got[1], got[2]);
  }
}

Test(views, the_published_cameras_load) {
  View view;
  cr_assert(
      view_read(shared_file("splat/data/cameras.json"), "inside", (Placement){.axes = CAMERA_AXES}, &view),
      "%s", failure_message());
  cr_assert(view.width == 1920 && view.height == 1080 && view.camera.fx == 1400 &&
            view.camera.position[2] == -3);
}

Test(views, a_wrong_view_is_refused) {
  static const char *const CASES[][3] = {
      {"[" VIEW("a") ", " VIEW("b") "]", NULL, "c.json has 2 views; choose with --view from a, b"},
      {"[" VIEW("a") ", " VIEW("b") "]", "c", "c.json has no view 'c'; it has a, b"},
      {"[" VIEW("a") ",\n" VIEW("a") "]", "a", "views 1 and 2 are both named 'a'"},
      {"[]", NULL, "must hold a list of views"},
      {VIEW("a"), NULL, "must hold a list of views"},
      {"[\n{\"id\": 0}]", NULL, "c.json, view 1: it has no \"name\""},
      {"[{\"name\": 1}]", NULL, "\"name\" must be a string"},
      {"[{\"name\": \"a\", \"width\": 8.5}]", NULL, "\"width\" must be a whole number"},
      {"[{\"name\": \"a\", \"width\": 8, \"height\": 1e9}]", NULL, "\"height\" must be a whole number"},
      {"[{\"name\": \"a\", \"width\": 8, \"height\": 8}]", NULL, "has no \"camera\""},
      {"[{\"name\": \"a\", \"width\": 8, \"height\": 8, \"camera\": [1, 2]}]", NULL,
       "a list of 20, and has 2"},
  };
  View view;
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    cr_assert(!parse_view(CASES[i][0], CASES[i][1], &view), "%s", CASES[i][0]);
    CONTAINS(failure_message(), CASES[i][2]);
  }
  static const char *const FOCAL_LENGTHS[][2] = {
      {"0", "must be positive"}, {"1e39", "fits in f32"}, {"\"1\"", "other than a number"}};
  for (int i = 0; i < COUNT_OF(FOCAL_LENGTHS); i++) {
    cr_assert(!parse_view(text_of("[{\"name\": \"a\", \"width\": 8, \"height\": 8, "
                                  "\"camera\": [1,0,0, 0,1,0, 0,0,1, 0,0,0, %s,9,4,4, 0,0,0, 0]}]",
                                  FOCAL_LENGTHS[i][0]),
                          NULL, &view));
    CONTAINS(failure_message(), FOCAL_LENGTHS[i][1]);
  }
}

/* A subject within a unit, under a sky of a third of the Gaussians. */
Test(views, the_default_view_leaves_far_outliers_out) {
  const Scene scene = random_scene(3000, 0);
  for (int i = 0; i < 3 * scene.count; i++)
    scene.means[i] /= i / 3 % 3 ? 200 : 1;
  scene.means[0] = NAN;
  scene.means[9] = INFINITY;
  View view;
  cr_assert(view_of_scene(&scene, CAMERA_AXES, 100, 100, &view));
  const float distance = view.camera.translation[2], unit_in_pixels = view.camera.fx / distance;
  cr_assert(distance > 2 && distance < 6 && unit_in_pixels > 20 && unit_in_pixels < 50, "%g, %g", distance,
            unit_in_pixels);
}

Test(views, resizing_keeps_the_whole_view_in_shape) {
  const View view = {{.fx = 120, .fy = 130, .cx = 44, .cy = 15}, 80, 40};
  const j3d_splat_camera doubled = view_resized(&view, 160, 80).camera,
                         square = view_resized(&view, 40, 40).camera;
  cr_assert(doubled.fx == 240 && doubled.fy == 260 && doubled.cx == 88 && doubled.cy == 30);
  cr_assert(square.fx == 60 && square.fy == 65 && square.cx == 22 && square.cy == 17.5);
}
