/* The jit3d command, as a user runs it: on the GPU if there is one. */
#include "formats/array.h"
#include "reference/fps.h"
#include "reference/values.h"
#include "tests/ops/spconv/jobs.h"

static void save(const char *name, Array array) {
  array.count = 1;
  for (int axis = 0; axis < array.rank; axis++)
    array.count *= array.shape[axis];
  cr_assert(array_write_npy(scratch(name), &array), "%s", failure_message());
}

static Array load(const char *name) {
  Array array;
  cr_assert(array_read_npy(scratch(name), &array), "%s", failure_message());
  keep(array.data);
  return array;
}

static const char *succeeds(Run run) {
  cr_assert_eq(run.exit_code, 0, "%s", run.err);
  return run.out;
}

static void expect_failure(const char *command, int exit_code, const char *fragment) {
  const Run run = shell("%s", command);
  cr_assert_eq(run.exit_code, exit_code, "%s: exit %d: %s", command, run.exit_code, run.err);
  CONTAINS(run.err, fragment);
  cr_assert_str_empty(shell("ls out.npy*").out, "%s left a file", command);
}

#define CONV "jit3d conv coords.npy --features f.npy --weight w.npy -o out.npy"

static ConvCase save_layer(j3d_dtype dtype, int64_t sites) {
  const ConvCase layer = random_layer(&(Random){1}, dtype, 16, 16, "3x3x3", sites);
  Array array = {.kind = 'f', .item_bytes = 4};
  const struct {
    const char *name;
    const void *values;
    int rank;
    int64_t shape[5], count;
  } tensors[] = {{"f.npy", layer.input, 2, {sites, 16}, sites * 16},
                 {"w.npy", layer.weight, 5, {16, 3, 3, 3, 16}, 16L * 27 * 16},
                 {"b.npy", layer.bias, 1, {16}, 16}};
  for (int i = 0; i < COUNT_OF(tensors); i++) {
    float *values = array.data = keep(calloc(tensors[i].count + 1, 4));
    for (int64_t j = 0; j < tensors[i].count; j++)
      values[j] = (float)value_load(dtype, tensors[i].values, j);
    array.rank = tensors[i].rank;
    memcpy(array.shape, tensors[i].shape, sizeof tensors[i].shape);
    save(tensors[i].name, array);
  }
  save("coords.npy",
       (Array){.kind = 'i', .item_bytes = 4, .rank = 2, .shape = {sites, 4}, .data = layer.sites.coords});
  return layer;
}

Test(command, conv) {
  for (j3d_dtype dtype = J3D_F32; dtype <= J3D_BF16; dtype++) {
    ConvCase layer = save_layer(dtype, 150);
    layer.dilation[1] = 2;
    const char *command =
        text_of(CONV " --bias b.npy --dilation 1,2,1 --dtype=%s --json", j3d_dtype_name(dtype));
    cr_assert_eq(json_field(succeeds(shell("%s", command)), "sites"), 150);
    const Array output = load("out.npy");
    void *values;
    cr_assert_eq(output.item_bytes, dtype == J3D_F16 ? 2 : 4);
    cr_assert(array_convert(&output, dtype, &values));
    conv_expect_right(&layer, keep(values), "the command");
    const char *again = succeeds(shell("%s", command));
    cr_assert(json_field(again, "compiled") == 0 && json_field(again, "tuned") == 0 &&
                  json_field(again, "cache_hits") > 0,
              "%s", again);
  }
}

Test(command, an_empty_input_gives_an_empty_result) {
  save_layer(J3D_F32, 0);
  CONTAINS(succeeds(shell(CONV)), "out.npy: [0, 16]");
  cr_assert_eq(load("out.npy").shape[1], 16);
}

Test(command, bad_input_leaves_no_file) {
  const ConvCase layer = save_layer(J3D_F32, 150);
  save("even.npy",
       (Array){.kind = 'f', .item_bytes = 4, .rank = 5, .shape = {16, 2, 3, 3, 16}, .data = layer.weight});
  expect_failure(
      "head -c 300 f.npy >cut.npy; jit3d conv coords.npy --features cut.npy --weight w.npy -o out.npy", 1,
      "cut.npy is truncated");
  expect_failure("jit3d conv coords.npy --features coords.npy --weight w.npy -o out.npy", 1,
                 "need [150, 16]");
  expect_failure("jit3d conv coords.npy --features f.npy --weight f.npy -o out.npy", 1,
                 "a weight is [out channels");
  expect_failure("jit3d conv coords.npy --features f.npy --weight even.npy -o out.npy", 1, "kernel[0] is 2");
  expect_failure("jit3d conv f.npy --features f.npy --weight w.npy -o out.npy", 1,
                 "a 3-D kernel needs [sites, 4]");
  expect_failure(CONV " --bias w.npy", 1, "must be [16]");
  for (j3d_dtype dtype = J3D_I32; dtype <= J3D_I64; dtype++)
    expect_failure(text_of(CONV " --dtype %s", j3d_dtype_name(dtype)), 2, "must be f16, bf16 or f32");
  expect_failure(CONV " --shape 2", 1, "outside 0 to 1");
  expect_failure("JIT3D_CXX=absent jit3d fps f.npy -m 1 -o out.npy --backend host --cache own.db", 1,
                 "install g++");
  expect_failure("JIT3D_CUDA_DRIVER=absent jit3d fps f.npy -m 1 -o out.npy --backend cuda", 1,
                 "no CUDA driver");
}

Test(command, a_result_that_overflows_is_an_error) {
  save_layer(J3D_F16, 150);
  const Array features = load("f.npy"), weight = load("w.npy");
  for (int64_t i = 0; i < weight.count; i++)
    ((float *)weight.data)[i] = ((float *)features.data)[i % features.count] = 100;
  save("f.npy", features);
  save("w.npy", weight);
  expect_failure(CONV " --bias b.npy --dtype f16", 1, "of the result does not fit in f16; use --dtype f32");
}

Test(command, a_failed_write_keeps_the_old_file) {
  save_layer(J3D_F32, 16500);
  write_scratch("out.npy", "precious");
  succeeds(shell("jit3d conv coords.npy --features f.npy --weight w.npy -o other.npy"));
  const Run run = shell("ulimit -f 2048; " CONV); /* blocks of 512 bytes: room for a kernel, not the output */
  cr_assert_eq(run.exit_code, 1);
  CONTAINS(run.err, "cannot write out.npy: File too large");
  cr_assert_str_eq(shell("cat out.npy*").out, "precious");
}

Test(command, wrong_calls_exit_2) {
  expect_failure("jit3d", 2, "Usage:");
  expect_failure("jit3d convolve", 2, "unknown verb 'convolve'");
  expect_failure("jit3d fps a.npy -m ten -o out.npy", 2, "-m is 'ten'");
  expect_failure("jit3d fps a.npy -m", 2, "-m needs a value");
  expect_failure("jit3d fps a.npy -m 1 -m 2", 2, "-m is given twice");
  expect_failure("jit3d fps a.npy b.npy", 2, "unexpected argument 'b.npy'");
  expect_failure("jit3d info --jsn", 2, "unknown option --jsn");
  expect_failure("jit3d info --target sm_9", 2, "unknown target 'sm_9'");
  expect_failure("jit3d emit fps/block THREADS=3 --target sm_80", 2, "THREADS is 3");
  expect_failure("jit3d cache clear", 2, "unknown cache action");
  expect_failure("jit3d bench nothing", 2, "no workload matches");
  CONTAINS(succeeds(shell("jit3d tune --help")), "--budget");
}

Test(command, falls_back_to_the_host_and_says_so) {
  const Run run = shell("JIT3D_CUDA_DRIVER=absent jit3d info --json");
  CONTAINS(succeeds(run), "\"backend\": \"host\"");
  CONTAINS(run.out, "\"spconv/conv_wgmma\"");
  CONTAINS(run.err, "using the host backend");
  CONTAINS(succeeds(shell("jit3d emit fps/block POINTS=2 --target gfx1100")), "constexpr int POINTS = 2;");
}

Test(command, warm_shows_progress_on_a_terminal_only) {
  write_scratch("m.yaml", "problems: [{operation: voxelize, dims: [1, 2, 3]}]\n");
  const Run piped = shell(
      "jit3d warm m.yaml --backend host --target sm_80 --target gfx942 --jobs 2 --cache cache.db --json");
  cr_assert_eq(json_field(succeeds(piped), "compiled"), 6);
  cr_assert_str_empty(piped.err);
  const char *shown = succeeds(shell("script -qec 'jit3d warm m.yaml --backend host --target sm_80 --jobs 1 "
                                     "--cache cache.db' /dev/null </dev/null"));
  CONTAINS(shown, "] 1/3 sm_80");
  CONTAINS(shown, "0 compiled, 3 from the cache");
}

Test(command, bench) {
  const char *line = succeeds(shell("jit3d bench c32/f16 --backend host"));
  CONTAINS(line, "{\"workload\": \"conv/sweep1k/c32/f16/fwd\", \"us\": ");
  CONTAINS(line, "\"checked\": true");
  expect_failure("jit3d bench c32/f16 --data .", 1, "there is no lidar125k.npy");
}

Test(command, bench_checks_the_loss) {
  CONTAINS(succeeds(shell("jit3d bench train/loss --backend host")), "train/loss/1k/fwd+bwd");
}

Test(command, bench_checks_segments) {
  const char *lines = succeeds(shell("jit3d bench segment/sweep1k/ --backend host"));
  CONTAINS(lines, "points/segment/sweep1k/map");
  CONTAINS(lines, "points/segment/sweep1k/max/fwd+bwd");
  CONTAINS(lines, "points/segment/sweep1k/mean/fwd+bwd");
}

Test(command, bench_checks_neighbours) {
  const char *lines = succeeds(shell("jit3d bench cars468/64/bwd voxel-query/cars468/query --backend host"));
  CONTAINS(lines, "points/group/cars468/64/bwd");
  CONTAINS(lines, "points/interp/cars468/64/bwd");
  CONTAINS(lines, "points/voxel-query/cars468/query");
}

Test(command, bench_checks_boxes) {
  const char *lines = succeeds(shell("jit3d bench boxes/iou boxes/nms boxes/in-boxes --backend host"));
  CONTAINS(lines, "boxes/iou/256x256");
  CONTAINS(lines, "boxes/nms/562");
  CONTAINS(lines, "boxes/in-boxes/cars/8");
}

Test(command, demo) {
  write_bytes(scratch("scan.bin"), keep(cloud_uniform(1, 400)), 300 * sizeof(float[4]));
  const char *json = succeeds(shell("jit3d demo scan.bin --json"));
  cr_assert_gt(json_field(json, "sites"), 200);
  cr_assert(json_field(json, "compiled") == 0 && json_field(json, "cache_hits") == 5, "%s", json);
  write_scratch("utm.xyz", "500000 5400000 300\n500000 5400000.15 300\n500200 5400000 350\n");
  const char *text = succeeds(shell("jit3d demo utm.xyz --backend host"));
  CONTAINS(text, "on 3 voxels of utm.xyz");
  CONTAINS(text, "emulation");
  expect_failure("jit3d demo scan.bin --columns 7", 1, "not whole rows of 7 float32");
}
