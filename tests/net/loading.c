/* What loading makes of a file, and what it refuses. None of this needs a device. */
#include "tests/net/files.h"

static j3d_status load(Text file) {
  j3d_net *net;
  const j3d_status status = j3d_net_load_memory(NULL, file.data, file.length, &net);
  j3d_net_destroy(net);
  return status;
}

static j3d_status list_step(void *list, const j3d_net_step *step) {
  text_printf(list, "%s %s [%s]\n", step->op, step->name, step->folded);
  return J3D_OK;
}

Test(net_files, nodes_are_folded_merged_and_dropped) {
  const Text file = unet_file(J3D_F16);
  j3d_net *net;
  Text steps = {0};
  OK(j3d_net_load_memory(NULL, file.data, file.length, &net));
  OK(j3d_net_steps(net, list_step, &steps));
  cr_assert_str_eq(keep(steps.data),
                   "fit_rows features []\n"
                   "fit_rows coords []\n"
                   "submanifold_map map []\n"
                   "conv_prepare stem []\n"
                   "conv stem [affine relu]\n"
                   "strided_map down.map []\n"
                   "conv down [relu]\n"
                   "submanifold_map inner.map []\n"
                   "conv inner [affine add relu]\n"
                   "conv_prepare up []\n"
                   "conv up []\n"
                   "take reduced [sum_columns]\n"
                   "conv merge []\n"
                   "row_map shortcut []\n"
                   "conv shortcut [linear affine]\n"
                   "conv last [affine add]\n"
                   "rowwise normed [layer_norm tanh]\n"
                   "to_dense dense []\n"
                   "permute turned []\n"
                   "take coords []\n"
                   "tally_rows row counts []\n",
                   "%s", steps.data);
  j3d_net_instance *instance;
  REFUSED(j3d_net_instance_create(net, NULL, &instance), "loaded without a device");
  j3d_net_destroy(net);
}

Test(net_files, kernels_are_chosen_for_the_expected_rows) {
  const Text file = detector_file();
  j3d_net *net;
  const j3d_problem *problems;
  size_t count, convolutions = 0;
  OK(j3d_net_load_memory(NULL, file.data, file.length, &net));
  OK(j3d_net_problems(net, &problems, &count));
  for (size_t i = 0; i < count; i++)
    convolutions += same(problems[i].operation, "conv") && problems[i].size == 200;
  cr_assert_eq(convolutions, 2);
  j3d_net_destroy(net);
}

Test(net_files, a_damaged_file_is_refused) {
  const Text whole = detector_file();
  for (Text cut = whole; cut.length;) {
    cut.length -= cut.length > 100 ? 37 : 1;
    cr_assert_eq(load(cut), J3D_ERROR_CONFIG);
  }
  FAILS(load((Text){.data = whole.data, .length = whole.length - 1}), J3D_ERROR_CONFIG, "cut short");
  FAILS(load((Text){.data = whole.data, .length = whole.length + 1}), J3D_ERROR_CONFIG, "follow its header");
  FAILS(load((Text){.data = "\2\0\0\0\0\0\0\0{}", .length = 10}), J3D_ERROR_CONFIG, "no network");
  FAILS(load((Text){.data = "\0\0\0\0\1\0\0\0{}", .length = 10}), J3D_ERROR_CONFIG, "may have at most");
  j3d_net *net;
  FAILS(j3d_net_load(NULL, "README.md", &net), J3D_ERROR_CONFIG, "README.md: it is not a safetensors file");
  FAILS(j3d_net_load(NULL, "docs", &net), J3D_ERROR_IO, "not a regular file");
}

static Draft small_draft(void) {
  Draft draft = draft_open(J3D_F16,
                           "'n': {'expected': 5, 'capacity': 9}, 'm': {'expected': 5, 'capacity': 9}, 'k': "
                           "{'expected': 5, 'capacity': 9}",
                           "{'name': 'x', 'dtype': 'f16', 'shape': ['n', 8]}, {'name': 'c', 'dtype': 'i32', "
                           "'shape': ['n', 4]}, {'name': 'z', 'dtype': 'f16', 'shape': ['m', 8]}");
  draft_weight(&draft, "w", J3D_F16, "8, 3, 3, 3, 8", 0, 1);
  draft_node_with(&draft, "map", "submanifold_map", "'coords': 'c'", "'map': 'map'",
                  "'batch': 1, 'shape': [4, 4, 4]");
  return draft;
}

Test(net_files, a_wrong_description_is_refused) {
  static const char *const CASES[][3] = {
      {"version", "2", "it has version 2, but jit3d " J3D_VERSION " reads only up to version 1"},
      {"layout", "1", "unknown key `layout`"},
      {"sizes", "{'n': {'expected': 1, 'capacity': 268435457}}", "a capacity must be from 1 to 268435456"},
      {"inputs", "[{'name': 'x', 'dtype': 'f32', 'shape': ['n', 1000000, 1000000]}]", "too large"},
      {"outputs", "[{'name': 'y', 'value': 'map'}]", "the output 'y' is no tensor"}};
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    Draft draft = small_draft();
    draft_outputs(&draft, "x");
    json_object_set_new(draft.description, CASES[i][0], json_of("%s", CASES[i][1]));
    FAILS(load(draft_close(&draft)), J3D_ERROR_CONFIG, CASES[i][2]);
  }
}

Test(net_files, a_wrong_node_is_named) {
  static const char CONV[] = "'map': 'map', 'input': 'x', 'weight': 'w'";
  static const char *const CASES[][4] = {
      {"convolve", CONV, "", "unknown operator 'convolve'"},
      {"conv", CONV, "'outputs': 'n', 'groups': 2", "there is no argument `groups`"},
      {"conv", CONV, "'outputs': 'm'", "but its map has the row count n"},
      {"conv", CONV, "'outputs': 'n + 1'", "the row count `n` cannot stand here"},
      {"conv", CONV, "'outputs': 'n', 'inverse': 1", "needs a strided map"},
      {"conv", "'map': 'x', 'input': 'x', 'weight': 'w'", "'outputs': 'n'", "`map` must be a handle"},
      {"add", "'input': 'x', 'other': 'z'", "", "`input` is f16 [n, 8], but `other` is f16 [m, 8]"},
      {"add", "'input': 'x', 'other': 'y'", "", "'y' is no input, weight or result of an earlier node"},
      {"affine", "'input': 'c'", "", "must be floating-point"},
      {"affine", "'input': 'x', 'scale': 'w'", "", "with 1 or 8 elements"},
      {"activation", "'input': 'x'", "'function': 'swish'", "`function`: it must be"},
      {"columns", "'input': 'x'", "'indices': [8]", "entry 0 of `indices` is no column"},
      {"reshape", "'input': 'x'", "'shape': [-1, 4]", "must stay the first axis"},
      {"permute", "'input': 'w'", "'axes': [0, 1, 2, 3, 3]", "must name each axis"},
      {"row_samples", "'ends': 'x'", "'rows': 'k'", "must be a vector of integers"}};
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    Draft draft = small_draft();
    draft_outputs(&draft, draft_node(&draft, "y", CASES[i][0], CASES[i][1], CASES[i][2]));
    FAILS(load(draft_close(&draft)), J3D_ERROR_CONFIG, CASES[i][3]);
    CONTAINS(j3d_last_error(), "node 'y'");
  }
}
