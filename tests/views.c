/* The JSON reader, and files of cameras. */
#include "cli/json_reader.h"
#include "cli/view.h"
#include "tests/scene_writers.h"

Test(views, json_values) {
  const File file =
      file_of("a.json", as_text("\xef\xbb\xbf{\"a\": [0, -1.5e+2, 2E-1, true, null, {}],\r\n"
                                "\"\\u0062\": \"\\\"\\\\\\/\\n\\u00e9\\u20AC\\ud83d\\ude00é\"}\r\n"));
  Json root;
  cr_assert(json_parse(&file, &root), "%s", failure_message());
  const Json *list = json_member(&root, "a"), *string = json_member(&root, "b");
  cr_assert(list->kind == JSON_LIST && list->count == 6 && list->line == 1);
  cr_assert(list->items[0].kind == JSON_NUMBER && list->items[1].number == -150 &&
            list->items[2].number == 0.2);
  cr_assert(list->items[4].kind == JSON_LITERAL && list->items[5].kind == JSON_OBJECT);
  cr_assert(string->kind == JSON_STRING && string->line == 2);
  cr_assert_str_eq(string->string, "\"\\/\né€😀é");
  cr_assert(!json_member(&root, "c") && !json_member(list, "a"));
  json_free(&root);
}

static void expect_bad_json(Text text, const char *fragment) {
  const File file = file_of("a.json", text);
  Json root;
  cr_assert(!json_parse(&file, &root), "%.*s", (int)text.length, text.data);
  CONTAINS(failure_message(), fragment);
  json_free(&root);
}

Test(views, bad_json_names_its_line) {
  static const char *const CASES[][2] = {
      {"", "a.json, line 1: the file ends where a value should be"},
      {"[1,\r\n2,\r\n]", "line 3: expected a value, not ']'"},
      {"[1\n2]", "line 2: expected ',' or ']', not '2]'"},
      {"{'a': 1}", "expected a key in double quotes"},
      {"{\"a\" 1}", "expected ':'"},
      {"{\"a\": 1,\n\"a\": 2}", "line 2: \"a\" is given twice"},
      {"[\"a\n\"]", "line 1: expected a closing quote"},
      {"[\"C:\\data\"]", "expected an escape"},
      {"[\"\\u12\"]", "expected an escape"},
      {"[] []", "expected the end of the file"},
      {"\xff\xfe[", "not the byte 0xff"},
      {"[NaN]", "not 'NaN]'"},
      {"[01]", "not '01]'"},
      {"[1.]", "not '1.]'"},
      {"[.5]", "not '.5]'"},
      {"[1e]", "not '1e]'"},
      {"[0x1]", "not 'x1]'"},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++)
    expect_bad_json(as_text(CASES[i][0]), CASES[i][1]);
  expect_bad_json(as_text(memset(keep(calloc(100001, 1)), '[', 100000)), "nested more than");
  for (Text cut = as_text("[{\"a\\u00e9\\ud83d\\ude00\\n\": [-1.5e+3, false]}]"); cut.length--;)
    expect_bad_json(cut, "a.json, line 1: ");
}

#define CAMERA "\"camera\": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 120, 130, 44, 15, 16, 17, 18, 19]"
#define VIEW(name) "{\"name\": \"" name "\", \"width\": 80, \"height\": 40.0, " CAMERA "}"

static bool parse_view(const char *json, const char *name, View *view) {
  const File file = file_of("c.json", as_text(json));
  return view_parse(&file, name, view);
}

Test(views, a_view_is_chosen_by_name_or_alone) {
  View view, same_view;
  cr_assert(parse_view("[" VIEW("a") "]", NULL, &view), "%s", failure_message());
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

Test(views, the_published_cameras_load) {
  View view;
  cr_assert(view_read(shared_file("splat/data/cameras.json"), "inside", &view), "%s", failure_message());
  cr_assert(view.width == 1920 && view.height == 1080 && view.camera.fx == 1400 &&
            view.camera.position[2] == -3);
}

Test(views, a_wrong_view_is_refused) {
  static const char *const CASES[][3] = {
      {"[" VIEW("a") ", " VIEW("b") "]", NULL, "c.json has 2 views; choose with --view from a, b"},
      {"[" VIEW("a") ", " VIEW("b") "]", "c", "c.json has no view 'c'; it has a, b"},
      {"[" VIEW("a") ",\n" VIEW("a") "]", "a", "line 2: a second view is named 'a'"},
      {"[]", NULL, "must hold a list of views"},
      {VIEW("a"), NULL, "must hold a list of views"},
      {"[\n{\"id\": 0}]", NULL, "line 2: the view has no \"name\""},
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

Test(views, resizing_keeps_the_whole_view_in_shape) {
  const View view = {{.fx = 120, .fy = 130, .cx = 44, .cy = 15}, 80, 40};
  const j3d_splat_camera doubled = view_resized(&view, 160, 80).camera,
                         square = view_resized(&view, 40, 40).camera;
  cr_assert(doubled.fx == 240 && doubled.fy == 260 && doubled.cx == 88 && doubled.cy == 30);
  cr_assert(square.fx == 60 && square.fy == 65 && square.cx == 22 && square.cy == 17.5);
}
