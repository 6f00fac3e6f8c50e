/* Networks against the oracle, and what net.h promises of frames. */
#include <math.h>
#include <pthread.h>

#include "reference/values.h"
#include "tests/net/oracle.h"
#include "tests/support/heap.h"

enum { MOST_PORTS = 4 };

typedef struct {
  Text file;
  j3d_net *net;
  j3d_net_instance *instance;
  j3d_net_info info;
  j3d_tensor inputs[MOST_PORTS];
  j3d_buffer outputs[MOST_PORTS];
  Exact wanted[MOST_PORTS];
} Rig;

static j3d_net_port port_of(const Rig *rig, __typeof__(j3d_net_input) *query, int index) {
  j3d_net_port port = {.size = sizeof port};
  OK(query(rig->instance, index, &port));
  return port;
}

static void renew_outputs(Rig *rig) {
  for (int i = 0; i < rig->info.outputs; i++) {
    const size_t bytes = port_of(rig, j3d_net_output, i).bytes;
    rig->outputs[i] = (j3d_buffer){on_device(NULL, bytes), bytes};
  }
}

static void add_instance(Rig *rig, j3d_net_options options) {
  options.size = sizeof options;
  OK(j3d_net_instance_create(rig->net, &options, &rig->instance));
  renew_outputs(rig);
}

static Rig open_rig(Text file, j3d_net_options options) {
  Rig rig = {.file = file, .info.size = sizeof rig.info};
  OK(j3d_net_load_memory(context, file.data, file.length, &rig.net));
  OK(j3d_net_query(rig.net, &rig.info));
  add_instance(&rig, options);
  return rig;
}

static void close_rig(Rig *rig) {
  j3d_net_instance_destroy(rig->instance);
  j3d_net_destroy(rig->net);
}

/* Rounds the inputs to their dtypes, uploads them, and asks the oracle. */
static void set_frame(Rig *rig, const Exact *inputs) {
  for (int i = 0; i < rig->info.inputs; i++) {
    const j3d_dtype dtype = port_of(rig, j3d_net_input, i).dtype;
    void *values = keep(calloc(inputs[i].rows * inputs[i].columns + 1, j3d_dtype_bytes(dtype)));
    for (int64_t j = 0; j < inputs[i].rows * inputs[i].columns; j++) {
      value_store(dtype, values, j, inputs[i].at[j]);
      inputs[i].at[j] = value_load(dtype, values, j);
    }
    rig->inputs[i] = tensor_on_device(values, dtype, inputs[i].rows, inputs[i].columns);
  }
  oracle_run(rig->file, inputs, rig->wanted);
}

static Exact random_matrix(int64_t rows, int64_t columns) {
  Random random = {rows};
  const Exact matrix = exact_matrix(rows, columns);
  for (int64_t i = 0; i < rows * columns; i++)
    matrix.at[i] = 2 * random_unit(&random) - 1;
  return matrix;
}

/* Distinct sites of the U-Net's grid, `step` cells apart. */
static void set_sites(Rig *rig, int64_t rows, int64_t step) {
  const Exact coords = exact_matrix(rows, 4);
  for (int64_t row = 0; row < rows; row++) {
    const int64_t cell = (300 + row * step) % 768,
                  site[] = {cell / 384, cell / 64 % 6, cell / 8 % 8, cell % 8};
    for (int axis = 0; axis < 4; axis++)
      coords.at[4 * row + axis] = (double)site[axis];
  }
  set_frame(rig, (Exact[]){random_matrix(rows, 8), coords});
}

/* Each of up to eight layers in a row may round once, and f32 sums also differ by their order. */
static void expect_outputs(const Rig *rig) {
  for (int i = 0; i < rig->info.outputs; i++) {
    const j3d_net_port port = port_of(rig, j3d_net_output, i);
    const Exact *wanted = &rig->wanted[i];
    const void *got = on_host(rig->outputs[i].data, port.bytes);
    double largest = 1;
    cr_assert_eq(port.rows * (int64_t)(port.bytes / j3d_dtype_bytes(port.dtype)) / port.shape[0],
                 wanted->rows * wanted->columns, "%s", port.name);
    for (int64_t j = 0; j < wanted->rows * wanted->columns; j++)
      largest = fmax(largest, fabs(wanted->at[j]));
    const double bound = port.dtype == J3D_I32 ? 0 : largest * (8 * value_rounding(port.dtype) + 2e-6);
    for (int64_t j = 0; j < wanted->rows * wanted->columns; j++)
      if (!(fabs(value_load(port.dtype, got, j) - wanted->at[j]) <= bound))
        cr_assert_fail("%s[%d] is %g, not %g", port.name, (int)j, value_load(port.dtype, got, j),
                       wanted->at[j]);
  }
}

static j3d_status run_frame(const Rig *rig, j3d_stream stream) {
  TRY(j3d_net_run(rig->instance, rig->inputs, rig->outputs, stream));
  return j3d_net_wait(rig->instance, stream);
}

static void expect_frame(const Rig *rig) {
  OK(run_frame(rig, NULL));
  expect_outputs(rig);
}

static void expect_unet(j3d_dtype dtype, j3d_net_options options) {
  static const int ROWS[] = {50, 90, 0, 1, 70};
  Rig rig = open_rig(unet_file(dtype), options);
  for (int i = 0; i < COUNT_OF(ROWS); i++) {
    set_sites(&rig, ROWS[i], i % 2 ? 1 : 5);
    expect_frame(&rig);
  }
  close_rig(&rig);
}

static void expect_unet_on(const char *machine, j3d_dtype dtype) {
  open_machine(machine);
  expect_unet(dtype, (j3d_net_options){0});
}

Test(net, a_unet_is_right_in_f16_sm_90a) { expect_unet_on("sm_90a", J3D_F16); }
Test(net, a_unet_is_right_in_bf16_sm_80) { expect_unet_on("sm_80", J3D_BF16); }
Test(net, a_unet_is_right_in_f32_gfx942) { expect_unet_on("gfx942", J3D_F32); }

Test(net, a_unet_is_right_in_every_dtype_gpu) {
  expect_unet_on("gpu", J3D_F16);
  expect_unet(J3D_BF16, (j3d_net_options){0});
  expect_unet(J3D_F32, (j3d_net_options){0});
}

ON_GPU_AND_HOST(net, runs_without_a_graph) { expect_unet(J3D_F16, (j3d_net_options){.no_graph = 1}); }

/* Those are built only a little ahead of the layers. */
ON_GPU_AND_HOST(net, runs_with_large_maps) {
  const j3d_net_setting settings[] = {{"coarse", 1 << 16, 0}};
  Rig rig = open_rig(unet_file(J3D_F16), (j3d_net_options){.settings = settings, .setting_count = 1});
  set_sites(&rig, 80, 5);
  expect_frame(&rig);
  close_rig(&rig);
}

ON_GPU_AND_HOST(net, nodes_on_rows_are_right) {
  Draft draft = draft_open(J3D_F32, "'rows': {'expected': 20, 'capacity': 40}",
                           "{'name': 'grid', 'dtype': 'i32', 'shape': ['rows', 3]}, {'name': 'ends', "
                           "'dtype': 'i32', 'shape': [2]}");
  Draft *d = &draft;
  draft_node(d, "samples", "row_samples", "'ends': 'ends'", "'rows': 'rows'");
  draft_node(d, "coords", "concat", "'inputs': ['samples', 'grid']", "");
  draft_node(d, "xyz", "columns", "'input': 'coords'", "'indices': [3, 2, 1, 3]");
  const char *centres =
      draft_norm(d, draft_norm(d, draft_node(d, "real", "cast", "'input': 'xyz'", "'dtype': 'f32'"), 1), 4);
  draft_node_with(d, "pool", "global_pool", text_of("'coords': 'coords', 'features': '%s'", centres),
                  "'pooled': 'means'", "'average': 1, 'batch': 2, 'shape': [9, 9, 9]");
  draft_node(d, "spread", "gather_rows", "'input': 'means', 'indices': 'samples'", "");
  draft_node(d, "offsets", "subtract",
             text_of("'input': '%s', 'other': '%s'", centres, draft_relu(d, "spread")), "");
  draft_node(d, "gate", "sum_columns", "'input': 'offsets'", "'group': 4");
  draft_node(d, "gated", "multiply", "'input': 'offsets', 'other': 'gate'", "");
  draft_node(d, "twice", "concat", "'inputs': ['gated', 'gated']", "");
  draft_outputs(d, "twice means means coords");
  Rig rig = open_rig(draft_close(d), (j3d_net_options){0});
  const Exact grid = random_matrix(31, 3), ends = {.rows = 2, .columns = 1, .at = (double[]){12, 31}};
  for (int i = 0; i < 31 * 3; i++)
    grid.at[i] = floor(4 * grid.at[i] + 4);
  set_frame(&rig, (Exact[]){grid, ends});
  expect_frame(&rig);
  close_rig(&rig);
}

ON_GPU_AND_HOST(net, a_linear_layer_takes_rows_that_have_several_axes) {
  Draft draft = draft_open(J3D_F32, "'rows': {'expected': 5, 'capacity': 12}",
                           "{'name': 'points', 'dtype': 'f32', 'shape': ['rows', 3, 8]}");
  draft_linear(&draft, "layer", "points", 8, 8);
  draft_node(&draft, "sum", "add", "'input': 'layer', 'other': 'points'", "");
  draft_outputs(&draft, "sum");
  Rig rig = open_rig(draft_close(&draft), (j3d_net_options){0});
  const Exact points = random_matrix(30, 8);
  set_frame(&rig, &points);
  expect_frame(&rig);
  close_rig(&rig);
}

ON_GPU_AND_HOST(net, weights_of_several_chunks_arrive_whole) {
  for (int converts = 0; converts < 2; converts++) {
    Draft draft = draft_open(converts ? J3D_F16 : J3D_F32, "'rows': {'expected': 2, 'capacity': 2}",
                             "{'name': 'points', 'dtype': 'f32', 'shape': ['rows', 8]}");
    draft_linear(&draft, "wide", "points", 8, 1000);
    draft_outputs(&draft, draft_linear(&draft, "large", "wide", 1000, 1104));
    Rig rig = open_rig(draft_close(&draft), (j3d_net_options){0});
    const Exact points = random_matrix(2, 8);
    set_frame(&rig, &points);
    expect_frame(&rig);
    close_rig(&rig);
  }
}

ON_GPU_AND_HOST(net, the_version_1_file_runs) {
  Rig rig = open_rig(read_whole("tests/fixtures/network-version-1.safetensors"), (j3d_net_options){0});
  const Exact points = random_matrix(300, 4);
  for (double *point = points.at; point < points.at + points.rows * 4; point += 4)
    point[0] = 8 + 7 * point[0], point[1] *= 6, point[2] -= 1;
  set_frame(&rig, &points);
  expect_frame(&rig);
  close_rig(&rig);
}

static j3d_net_size size_at(const Rig *rig, int index) {
  j3d_net_size size = {.size = sizeof size};
  OK(j3d_net_size_query(rig->instance, index, &size));
  return size;
}

ON_GPU_AND_HOST(net, an_overflow_names_the_node_and_the_size) {
  enum { SITES = 1, COARSE };
  j3d_net_setting setting = {"coarse", 30, 0};
  Rig rig = open_rig(unet_file(J3D_F16), (j3d_net_options){.settings = &setting, .setting_count = 1});
  set_sites(&rig, 80, 5);
  const int needed = (int)rig.wanted[2].rows;
  const char *message = text_of("node 'down.map' has %d rows, but the capacity `coarse` is 30", needed);
  FAILS(run_frame(&rig, NULL), J3D_ERROR_DATA, message);
  cr_assert_eq(j3d_last_cause(), J3D_CAUSE_OVERFLOW);
  cr_assert_eq(size_at(&rig, COARSE).needed, needed);
  OK(j3d_check(context, NULL)); /* other users of the context never hear of it */

  OK(j3d_net_run(rig.instance, rig.inputs, rig.outputs, NULL));
  OK(j3d_stream_wait(context, NULL));
  set_sites(&rig, 20, 1);
  FAILS(run_frame(&rig, NULL), J3D_ERROR_DATA, text_of("in an earlier frame: %s", message));
  expect_frame(&rig);

  set_sites(&rig, 91, 1);
  FAILS(run_frame(&rig, NULL), J3D_ERROR_DATA, "input 'features' has 91 rows");
  cr_assert_eq(size_at(&rig, SITES).needed, 91);
  rig.inputs[0].device_rows = rig.inputs[1].device_rows = on_device(&(int32_t){91}, sizeof(int32_t));
  FAILS(run_frame(&rig, NULL), J3D_ERROR_DATA, "input 'features' has 91 rows");
  rig.inputs[0].rows = rig.inputs[1].rows = 10;
  OK(j3d_upload(context, (void *)rig.inputs[0].device_rows, &(int32_t){11}, sizeof(int32_t), NULL));
  FAILS(run_frame(&rig, NULL), J3D_ERROR_DATA, "more than its `rows`");

  j3d_net_instance_destroy(rig.instance);
  setting.value = needed;
  add_instance(&rig, (j3d_net_options){.settings = &setting, .setting_count = 1});
  set_sites(&rig, 80, 5);
  expect_frame(&rig);
  close_rig(&rig);
}

ON_GPU_AND_HOST(net, outputs_may_move_and_frames_may_be_captured) {
  Rig rig = open_rig(unet_file(J3D_F16), (j3d_net_options){0});
  set_sites(&rig, 9, 1);
  for (int i = 0; i < 10; i++) {
    renew_outputs(&rig);
    expect_frame(&rig);
  }
  j3d_stream stream;
  j3d_graph graph;
  renew_outputs(&rig);
  OK(j3d_stream_create(context, &stream));
  OK(j3d_capture_begin(context, stream));
  OK(j3d_net_run(rig.instance, rig.inputs, rig.outputs, stream));
  OK(j3d_capture_end(context, stream, &graph));
  OK(j3d_graph_launch(context, graph, stream));
  OK(j3d_net_wait(rig.instance, stream));
  expect_outputs(&rig);
  j3d_graph_destroy(context, graph);
  j3d_stream_destroy(context, stream);
  close_rig(&rig);
}

static void *run_frames(void *rig) {
  j3d_stream stream = NULL;
  j3d_status status = j3d_stream_create(context, &stream);
  for (int i = 0; status == J3D_OK && i < 3; i++)
    status = run_frame(rig, stream);
  j3d_stream_destroy(context, stream);
  return status == J3D_OK ? rig : NULL;
}

ON_GPU_AND_HOST(net, instances_share_weights_among_threads) {
  Rig rigs[3] = {open_rig(unet_file(J3D_F16), (j3d_net_options){0})};
  pthread_t threads[COUNT_OF(rigs)];
  for (int i = 0; i < COUNT_OF(rigs); i++) {
    rigs[i] = rigs[0];
    if (i)
      add_instance(&rigs[i], (j3d_net_options){.capacity_scale = 1 + i});
    set_sites(&rigs[i], 20 + 15 * i, 5);
  }
  for (int i = 0; i < COUNT_OF(rigs); i++)
    cr_assert_eq(pthread_create(&threads[i], NULL, run_frames, &rigs[i]), 0);
  for (int i = 0; i < COUNT_OF(rigs); i++) {
    void *result;
    cr_assert(pthread_join(threads[i], &result) == 0 && result);
    expect_outputs(&rigs[i]);
    j3d_net_instance_destroy(rigs[i].instance);
  }
  j3d_net_destroy(rigs->net);
}

static void *lend(void *calls, size_t bytes) {
  ++*(int *)calls;
  return on_device(NULL, bytes);
}

static void take_back(void *calls, void *memory) {
  (void)memory;
  ++*(int *)calls;
}

/* The emulator allocates for each launch, and frees it all. */
static void expect_flat_memory(const char *machine, int frames) {
  int calls = 0;
  heap_start((HeapFault){0});
  open_machine(machine);
  Rig rig = open_rig(unet_file(J3D_F16), (j3d_net_options){.allocator = {lend, take_back, &calls}});
  set_sites(&rig, 40, 5);
  j3d_status status = run_frame(&rig, NULL);
  heap_start((HeapFault){0});
  for (int frame = frames; status == J3D_OK && frame >= 0; frame--) {
    rig.inputs[0].rows = rig.inputs[1].rows = 40 - frame * 7 % 41;
    status = run_frame(&rig, NULL);
  }
  heap_stop();
  OK(status);
  cr_assert_eq(same(machine, "gpu") ? heap.requests[BY_JIT3D] : heap.blocks, 0);
  expect_outputs(&rig);
  cr_assert_eq(calls, 1);
  close_rig(&rig);
  cr_assert_eq(calls, 2);
}

Test(net, frames_of_changing_size_leave_memory_flat_sm_90a) { expect_flat_memory("sm_90a", 30); }
Test(net, frames_of_changing_size_leave_memory_flat_gpu) { expect_flat_memory("gpu", 10000); }

Test(net, wrong_calls_are_refused_sm_90a) {
  open_machine("sm_90a");
  Rig rig = open_rig(unet_file(J3D_F16), (j3d_net_options){0});
  set_sites(&rig, 10, 1);
  REFUSED_WITH(rig, bad.inputs[0].dtype = J3D_F32, run_frame(&bad, NULL),
               "input 'features': it has dtype f32, but must be f16 [sites, 8]");
  REFUSED_WITH(rig, bad.inputs[1].cols = 3, run_frame(&bad, NULL),
               "input 'coords': it has 10 rows of 3 columns");
  REFUSED_WITH(rig, bad.inputs[1].rows = 9, run_frame(&bad, NULL), "must have the same rows");
  REFUSED_WITH(rig, bad.inputs[1].data = NULL, run_frame(&bad, NULL), "NULL");
  REFUSED_WITH(rig, bad.outputs[1].bytes--, run_frame(&bad, NULL), "output 'bev' holds");
  REFUSED_WITH(rig, bad.outputs[3].data = bad.outputs[1].data, run_frame(&bad, NULL), "overlap");
  j3d_net_instance *other;
  const j3d_net_options options = {
      .size = sizeof options, .settings = &(j3d_net_setting){"voxels", 1, 0}, .setting_count = 1};
  REFUSED(j3d_net_instance_create(rig.net, &options, &other), "the network has no size `voxels`");
  expect_frame(&rig);
  const j3d_tensor outside = tensor_on_device((int32_t[]){2, 0, 0, 0}, J3D_I32, 1, 4);
  rig.inputs[0].rows = 1;
  rig.inputs[1] = outside;
  FAILS(run_frame(&rig, NULL), J3D_ERROR_DATA, "check the batch size");
  close_rig(&rig);
}
