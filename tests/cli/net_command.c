/* jit3d net, and a network file as a manifest. */
#include "tests/net/files.h"

#define NETWORK "$ROOT/tests/fixtures/network-version-1.safetensors"
#define ON_HOST " --backend host"

static void write_scan(void) {
  const float points[][4] = {{1, 1, -1, 0.5f}, {3, 1, -1, 0.25f}, {9, -7, 0, 1}};
  write_bytes(scratch("scan.bin"), points, sizeof points);
}

static const char *output_of(const char *command) {
  const Run run = shell("%s", command);
  cr_assert_eq(run.exit_code, 0, "%s: %s", command, run.err);
  return run.out;
}

Test(net_command, shows_checks_runs_and_times) {
  write_scan();
  CONTAINS(output_of("jit3d net show " NETWORK ON_HOST), "11 nodes in 8 steps");
  CONTAINS(output_of("jit3d net check " NETWORK ON_HOST), "bev: f16 [1, 16, 20, 18]");
  const char *run = output_of("jit3d net run " NETWORK " points=scan.bin bev=bev.npy --json" ON_HOST);
  cr_assert_gt(json_field(run, "arena_bytes"), 0);
  cr_assert_eq(shell("test $(wc -c <bev.npy) -gt 11520").exit_code, 0);
  const char *timed = output_of("jit3d net time " NETWORK " scan.bin" ON_HOST);
  CONTAINS(timed, " 2  down ");
  CONTAINS(timed, "as one graph");
}

Test(net_command, refuses_wrong_calls_and_frames) {
  write_scan();
  const Run small = shell("jit3d net run " NETWORK " scan.bin bev=bev.npy --set down=1" ON_HOST);
  cr_assert_eq(small.exit_code, 1);
  CONTAINS(small.err, "node 'down.map' has 2 rows, but the capacity `down` is 1");
  cr_assert_neq(shell("test -e bev.npy").exit_code, 0);
  CONTAINS(shell("jit3d net run " NETWORK ON_HOST).err, "the input `points` needs a file");
  CONTAINS(shell("jit3d net run " NETWORK " --set down" ON_HOST).err, "must be NAME=INTEGER");
  CONTAINS(shell("head -c 3000 " NETWORK " >cut && jit3d warm cut" ON_HOST).err, "cut short");
}

Test(net_command, an_output_named_like_an_input_does_not_take_its_file) {
  Draft draft = draft_open_on_scan();
  draft_outputs(&draft, "points");
  const Text file = draft_close(&draft);
  write_bytes(scratch("net.safetensors"), file.data, file.length);
  write_scan();
  output_of("jit3d net run net.safetensors scan.bin points=in.npy" ON_HOST);
  output_of("jit3d net run net.safetensors points=in.npy points=out.npy" ON_HOST " && cmp in.npy out.npy");
  output_of("jit3d net check net.safetensors points=in.npy" ON_HOST);
}

Test(tune_command, tunes_a_network_on_a_frame) {
  Draft draft = draft_open_on_scan(), *d = &draft;
  draft_node_with(d, "map", "strided_map", "'coords': 'coords'", "'map': 'halving', 'out_coords': 'coarse'",
                  "'batch': 1, 'shape': [4, 40, 36], 'kernel': [2, 2, 2], 'stride': 2, 'capacity': 'down'");
  draft_conv(d, "plain", "halving", "means", 2, 4, 8, "'outputs': 'down'");
  draft_weight(d, "filters", J3D_F16, "4, 2, 2, 2, 1", -1, 1);
  draft_node(d, "depthwise", "conv_grouped", "'map': 'halving', 'input': 'means', 'weight': 'filters'",
             "'outputs': 'down', 'groups': 4");
  draft_outputs(d, "plain depthwise");
  const Text file = draft_close(d);
  write_bytes(scratch("net.safetensors"), file.data, file.length);
  write_scan();

  /* With fewer rows than the file expects, which winners are still stored for. */
  const char *printed = output_of("jit3d tune net.safetensors --input scan.bin --set down=50 --json "
                                  "--cache tuned.db --target gfx942" ON_HOST);
  json_t *report = json_loads(printed, 0, NULL), *problem;
  size_t index, layers = 0;
  json_array_foreach(json_object_get(report, "problems"), index, problem)
    layers += json_is_true(json_object_get(problem, "own_data"));
  json_decref(report);
  cr_assert_eq(layers, 2);
}
