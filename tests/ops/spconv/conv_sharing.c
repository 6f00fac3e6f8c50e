/* One map under several streams and graphs, and the kernel whose blocks share its tiles out. */
#include <pthread.h>

#include "ops/spconv/map.h"
#include "tests/ops/spconv/layers.h"

static const char WIDE_TILES[] = "persistent GROUPS=3 TILE_ROWS=128 TILE_COLS=256 STAGES=4 TEAMS=1";

static const char *persistent(int groups, int teams) {
  if (!same(machine_info().target, "sm_90a"))
    cr_skip_test("skipped: needs a Hopper GPU");
  return text_of("persistent GROUPS=%d TILE_ROWS=128 TILE_COLS=64 STAGES=4 TEAMS=%d", groups, teams);
}

static MapState state_of(const j3d_map *map) {
  return *(MapState *)on_host(((const Map *)map)->state, sizeof(MapState));
}

/* On the stream of the build, blocks draw tiles; on another they are dealt them. */
static void expect_same_bits_on_another_stream(const ConvCase *layer, const char *variant) {
  ConvRun run = conv_set_up(layer, variant);
  const size_t bytes = run.args.output.rows * run.args.output.cols * 2;
  j3d_stream other;
  conv_verify_run(layer, &run, variant);
  const void *drawn = fetched(&run.args.output);
  cr_assert_arr_eq(state_of(run.args.map).counters, (TileCounters[MAX_TAP_GROUPS]){0},
                   sizeof state_of(NULL).counters);

  OK(j3d_stream_create(context, &other));
  OK(j3d_fill(context, run.args.output.data, 0xff, bytes, other));
  OK(j3d_conv_forward(run.plan, &run.args, other));
  OK(j3d_check(context, other));
  cr_assert(memcmp(fetched(&run.args.output), drawn, bytes) == 0, "%s", variant);
  j3d_stream_destroy(context, other);
}

/* With 40 channels a tile has up to 17 steps, so scouts wait for some tiles and not for others. */
static void verify_many_tiles(int64_t sites) {
  Random random = {1};
  const ConvCase crowded = random_layer(&random, J3D_F16, 40, 8, "3x3x3", sites);
  ConvCase unreached = crowded; /* most of its rows have no taps, and sort among the gaps */
  unreached.kind = J3D_REGULAR;
  unreached.inverse = true;
  for (int axis = 0; axis < 3; axis++)
    unreached.stride[axis] = 4;
  randomise_layer(&unreached, &random);
  for (int i = 0; i < 4; i++) {
    expect_same_bits_on_another_stream(&crowded, persistent(i, 1 + i % 2));
    expect_same_bits_on_another_stream(&unreached, persistent(i, 2 - i % 2));
  }
}

ON_GPU_AND_HOST(sharing, persistent_blocks_take_many_tiles) { verify_many_tiles(1500); }

Test(full_size, persistent_blocks_take_many_tiles_gpu) {
  open_machine("gpu");
  verify_many_tiles(150000);
}

/* The partial sums take several steps, and the last tile of columns ends within a chunk. */
ON_GPU_AND_HOST(sharing, wide_partial_sums_pass_through_the_stages) {
  Random random = {2};
  const ConvCase layer = random_layer(&random, J3D_BF16, 8, 300, "3x3x3", 200);
  if (!same(machine_info().target, "sm_90a"))
    cr_skip_test("skipped: needs a Hopper GPU");
  expect_same_bits_on_another_stream(&layer, WIDE_TILES);
  conv_verify(&layer, "wgmma GROUPS=3 TILE_ROWS=128 TILE_COLS=256 STAGES=4 OVERLAP=1 SPLIT=1");
}

ON_GPU_AND_HOST(sharing, persistent_blocks_take_an_odd_width) {
  const ConvCase layer = random_layer(&(Random){6}, J3D_F16, 37, 8, "3x3x3", 600);
  expect_same_bits_on_another_stream(&layer, persistent(2, 2));
}

/* Dilated past the grid, a site reads only itself, and the order has work for only one of three launches. */
ON_GPU_AND_HOST(sharing, joined_launches_may_have_nothing_to_do) {
  ConvCase layer = random_layer(&(Random){8}, J3D_F16, 40, 8, "3x3x3", 700);
  for (int axis = 0; axis < 3; axis++)
    layer.dilation[axis] = layer.sites.shape[axis];
  expect_same_bits_on_another_stream(&layer, persistent(3, 2));
  layer.sites.count = 1;
  expect_same_bits_on_another_stream(&layer, persistent(3, 1));
}

ON_GPU_AND_HOST(sharing, persistent_blocks_take_one_group_without_a_workspace) {
  const ConvCase layer = random_layer(&(Random){10}, J3D_F16, 40, 8, "3x3x3", 1500);
  j3d_conv_desc desc = conv_desc(&layer, persistent(3, 1));
  desc.forward_workspace = false;
  const ConvRun run = conv_set_up_with(&layer, &desc);
  cr_assert_eq(run.args.workspace_bytes, 0);
  for (int call = 0; call < 2; call++)
    conv_verify_run(&layer, &run, desc.variant);
}

/* A block fills a multiprocessor, so neither layer has all of its blocks alive at once. */
Test(full_size, joined_launches_share_the_device_gpu) {
  enum { STREAMS = 2, SITES = 40000, CHANNELS = 300 };
  open_machine("gpu");
  if (!same(machine_info().target, "sm_90a"))
    cr_skip_test("skipped: needs a Hopper GPU");
  const ConvCase layer = random_layer(&(Random){9}, J3D_BF16, 8, CHANNELS, "3x3x3", SITES);
  const ConvRun alone = conv_set_up(&layer, WIDE_TILES);
  const void *expected = conv_execute(&alone);
  ConvRun runs[STREAMS];
  j3d_stream streams[STREAMS];
  for (int i = 0; i < STREAMS; i++)
    runs[i] = conv_set_up(&layer, WIDE_TILES);
  OK(j3d_check(context, NULL));
  for (int i = 0; i < STREAMS; i++) {
    OK(j3d_stream_create(context, &streams[i]));
    OK(j3d_map_build(runs[i].map_plan, &runs[i].map_args, streams[i], runs[i].args.map));
  }
  for (int call = 0; call < 200; call++)
    OK(j3d_conv_forward(runs[call % STREAMS].plan, &runs[call % STREAMS].args, streams[call % STREAMS]));
  for (int i = 0; i < STREAMS; i++) {
    OK(j3d_check(context, streams[i]));
    cr_assert(memcmp(fetched(&runs[i].args.output), expected, (size_t)SITES * CHANNELS * 2) == 0);
    j3d_stream_destroy(context, streams[i]);
  }
}

static void *convolve_often(void *run) {
  for (int i = 0; i < 300; i++)
    if (j3d_conv_forward(((ConvRun *)run)->plan, &((ConvRun *)run)->args, NULL) != J3D_OK)
      return NULL;
  return run;
}

/* Each adds to its own residual, so that a tile lost in any launch shows at the end. */
Test(full_size, threads_share_a_stream_and_its_counters_gpu) {
  open_machine("gpu");
  const ConvCase layer = random_layer(&(Random){7}, J3D_F16, 40, 8, "3x3x3", 50000);
  const size_t bytes = 50000L * 8 * 2;
  ConvRun runs[3] = {conv_set_up(&layer, persistent(3, 2))};
  pthread_t threads[2];
  conv_execute(&runs[0]);
  for (int i = 0; i < 3; i++) {
    runs[i] = runs[0];
    runs[i].args.residual = runs[i].args.output = tensor_on_device(keep(calloc(bytes, 1)), J3D_F16, 50000, 8);
  }
  cr_assert(convolve_often(&runs[2]));
  for (int i = 0; i < 2; i++)
    cr_assert_eq(pthread_create(&threads[i], NULL, convolve_often, &runs[i]), 0);
  for (int i = 0; i < 2; i++) {
    void *result;
    pthread_join(threads[i], &result);
    cr_assert(result && memcmp(fetched(&runs[i].args.output), fetched(&runs[2].args.output), bytes) == 0);
  }
}

ON_GPU_AND_HOST(sharing, an_unsorted_layer_makes_no_order) {
  ConvCase layer = usual_layer(&(Random){2}, J3D_REGULAR, 200);
  layer.unsorted = true;
  const ConvRun run = conv_set_up(&layer, NULL);
  conv_verify_run(&layer, &run, NULL);
  const MapState state = state_of(run.args.map);
  for (int groups = 1; groups <= MAX_TAP_GROUPS; groups++)
    cr_assert(!state.tables[FORWARD].launches[groups] && !state.tables[REVERSE].launches[groups]);
}

static void expect_untouched(const j3d_tensor *tensor) {
  const unsigned char *bytes = fetched(tensor);
  for (int64_t i = 0; i < tensor->rows * tensor->cols * 2; i++)
    cr_assert_eq(bytes[i], 0xff);
}

/* The graph's tensors and offsets are for the old sizes. */
ON_GPU_AND_HOST(sharing, a_graph_notices_a_map_rebuilt_with_other_sizes) {
  enum { SITES = 200, FEWER = 60 };
  const ConvCase layer = usual_layer(&(Random){3}, J3D_REGULAR, SITES);
  j3d_stream stream;
  OK(j3d_stream_create(context, &stream));
  for (int i = 0; i < 6; i++) {
    const bool changes_capacity = i % 2;
    ConvRun run = conv_set_up(&layer, NULL);
    PoolRun pool = pool_set_up(&layer, J3D_POOL_MAX);
    int32_t *count = on_device(&(int32_t){FEWER}, sizeof *count);
    int64_t outputs = run.args.output.rows;
    run.map_args.coords.device_rows = count;
    OK(j3d_map_build(run.map_plan, &run.map_args, stream, run.args.map));
    if (!changes_capacity)
      OK(j3d_map_count_outputs(run.args.map, stream, &outputs));
    OK(j3d_conv_prepare(run.plan, run.args.map, stream));
    const j3d_tensor output = run.args.output;
    run.args.output.rows = run.backward.grad_output.rows = outputs;
    pool.args.map = run.args.map;
    pool.args.output = run.args.output;

    j3d_graph graph;
    OK(j3d_capture_begin(context, stream));
    OK(i / 2 == 0   ? j3d_conv_forward(run.plan, &run.args, stream)
       : i / 2 == 1 ? j3d_conv_backward(run.plan, &run.backward, stream)
                    : j3d_pool_forward(pool.plan, &pool.args, stream));
    OK(j3d_capture_end(context, stream, &graph));

    if (changes_capacity)
      run.map_args.coords.rows = FEWER;
    else
      OK(j3d_upload(context, count, &(int32_t){SITES}, sizeof *count, stream));
    OK(j3d_map_build(run.map_plan, &run.map_args, stream, run.args.map));
    OK(j3d_conv_prepare(run.plan, run.args.map, stream));
    OK(j3d_graph_launch(context, graph, stream));
    FAILS(j3d_check(context, stream), J3D_ERROR_DATA, "keep the map's sizes");
    expect_untouched(&output);
    expect_untouched(&run.backward.grad_input);
    j3d_graph_destroy(context, graph);
  }
  j3d_stream_destroy(context, stream);
}

ON_GPU_AND_HOST(sharing, a_map_is_prepared_where_it_was_built) {
  const ConvCase layer = usual_layer(&(Random){4}, J3D_SUBMANIFOLD, 50);
  const ConvRun run = conv_set_up(&layer, NULL);
  const PoolRun pool = pool_set_up(&layer, J3D_POOL_MAX);
  j3d_stream stream;
  j3d_graph graph;
  OK(j3d_stream_create(context, &stream));
  OK(j3d_capture_begin(context, stream));
  REFUSED(j3d_pool_prepare(pool.plan, pool.args.map, stream), "prepared where it was built");
  OK(j3d_map_build(run.map_plan, &run.map_args, stream, run.args.map));
  OK(j3d_conv_prepare(run.plan, run.args.map, stream));
  OK(j3d_capture_end(context, stream, &graph));
  REFUSED(j3d_conv_prepare(run.plan, run.args.map, stream), "prepared where it was built");
  j3d_graph_destroy(context, graph);
  j3d_stream_destroy(context, stream);
}

ON_GPU_AND_HOST(sharing, counting_gives_the_capacity_to_try_next) {
  const ConvCase layer = usual_layer(&(Random){5}, J3D_REGULAR, 200);
  ConvRun run = conv_set_up(&layer, NULL);
  int64_t outputs;
  run.map_args.out_coords.rows = 10;
  OK(j3d_map_build(run.map_plan, &run.map_args, NULL, run.args.map));
  FAILS(j3d_map_count_outputs(run.args.map, NULL, &outputs), J3D_ERROR_DATA, "the capacity given is 10");
  FAILS(j3d_check(context, NULL), J3D_ERROR_DATA, "the capacity given is 10");
  cr_assert_eq(outputs, layer.out_sites.count);
  run.map_args.out_coords.rows = outputs;
  OK(j3d_map_build(run.map_plan, &run.map_args, NULL, run.args.map));
  OK(j3d_map_count_outputs(run.args.map, NULL, &outputs));
}

/* Kernels start before those that they follow have ended: a layer reads its map, and a weight gradient its
 * jobs, which lie where the other layer's did. Each must give what it gives with the device to itself. */
static void verify_overlap(int channels) {
  enum { LAYERS = 2, RESULTS = 3 };
  ConvRun runs[LAYERS];
  const void *alone[LAYERS][RESULTS];
  for (int i = 0; i < LAYERS; i++) {
    ConvCase layer = random_layer(&(Random){i}, J3D_F16, channels, channels, "3x3x3", i ? 900 : 40000);
    layer.backward = true;
    randomise_layer(&layer, &(Random){i});
    runs[i] = conv_set_up(&layer, NULL);
    runs[i].backward.workspace = runs[0].backward.workspace;
    runs[i].backward.workspace_bytes = runs[0].backward.workspace_bytes;
    conv_verify_run(&layer, &runs[i], "alone");
  }
  for (int round = 0; round < 20; round++) {
    for (int call = 0; round && call < 4 * LAYERS; call++) {
      const ConvRun *run = &runs[call % LAYERS];
      if (call == round % 4)
        OK(j3d_map_build(run->map_plan, &run->map_args, NULL, run->args.map));
      OK(j3d_conv_forward(run->plan, &run->args, NULL));
      OK(j3d_conv_backward(run->plan, &run->backward, NULL));
    }
    for (int i = 0; i < LAYERS * RESULTS; i++) {
      const ConvRun *run = &runs[i / RESULTS];
      const j3d_tensor *result = (const j3d_tensor *[]){&run->args.output, &run->backward.grad_input,
                                                        &run->backward.grad_weight}[i % RESULTS];
      const void *values = fetched(result), **expected = &alone[i / RESULTS][i % RESULTS];
      *expected = round ? *expected : values;
      cr_assert(memcmp(values, *expected, result->rows * result->cols * 2) == 0, "result %d", i);
    }
  }
}

Test(full_size, overlapping_launches_change_no_bit_gpu) {
  open_machine("gpu");
  for (int channels = 32; channels <= 128; channels *= 2)
    verify_overlap(channels);
}

/* A tile runs every tap that any of its rows has. */
static int64_t taps_run(const int *links, const int *order, int64_t rows) {
  enum { TILE_ROWS = 64, TAPS = 27, TABLE_WIDTH = 28 };
  int64_t total = 0;
  for (int64_t first = 0; first < rows; first += TILE_ROWS)
    for (int tap = 0; tap < TAPS; tap++) {
      bool is_run = false;
      for (int64_t i = first; i < min_i64(first + TILE_ROWS, rows); i++)
        is_run |= links[(order ? order[i] : i) * TABLE_WIDTH + tap] >= 0;
      total += is_run;
    }
  return total;
}

ON_GPU_AND_HOST(sharing, the_order_spares_a_scan_many_products) {
  enum { SITES = 8000 };
  ConvCase layer = usual_layer(&(Random){11}, J3D_SUBMANIFOLD, 1);
  cr_assert(sites_generate(&(Random){11}, 3, SITES, &layer.sites));
  keep(layer.sites.coords);
  randomise_layer(&layer, &(Random){11});
  const ConvRun run = conv_set_up(&layer, NULL);
  OK(j3d_map_build(run.map_plan, &run.map_args, NULL, run.args.map));
  OK(j3d_conv_prepare(run.plan, run.args.map, NULL));
  const Table *table = &((const Map *)run.args.map)->tables[FORWARD];
  const int *links = on_host(table->links, sizeof(int[SITES][28]));
  const int64_t sorted = taps_run(links, on_host(table->orders[1], sizeof(int[SITES])), SITES);
  cr_assert_lt(100 * sorted, 55 * taps_run(links, NULL, SITES));
}
