/* The gradients of every kind of convolution against the float64 reference. */
#include "tests/ops/spconv/layers.h"

static ConvCase trained(ConvCase layer, Random *random) {
  layer.backward = true;
  randomise_layer(&layer, random);
  return layer;
}

static ConvCase halving(ConvCase layer, j3d_map_kind kind) {
  layer.kind = kind;
  for (int axis = 0; axis < layer.sites.dims; axis++) {
    layer.stride[axis] = 2;
    layer.padding[axis] = 1;
  }
  return layer;
}

ON_EVERY_MACHINE(gradients, of_every_kind_with_and_without_repeats) {
  Random random = {1};
  for (int i = 0; i < 8; i++) {
    ConvCase layer = random_layer(&random, J3D_F16, 16, 16, "3x3x3", 100 + random_below(&random, 100));
    if (i % 4)
      layer = halving(layer, i % 4 == 2 ? J3D_TRANSPOSED : J3D_REGULAR);
    layer.inverse = i % 4 == 3;
    if (i >= 4)
      repeat_sites(&layer.sites, &random);
    layer = trained(layer, &random);
    conv_verify(&layer, NULL);
  }
}

ON_EVERY_MACHINE(gradients, of_any_channel_counts) {
  static const struct {
    j3d_dtype dtype;
    bool tf32;
    int in, out;
  } CASES[] = {
      {J3D_F16, false, 3, 17}, {J3D_BF16, false, 65, 70}, {J3D_F32, false, 5, 34}, {J3D_F32, true, 36, 6}};
  Random random = {2};
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    ConvCase layer = random_layer(&random, CASES[i].dtype, CASES[i].in, CASES[i].out, "3x3x3",
                                  70 + random_below(&random, 60));
    layer.tf32 = CASES[i].tf32;
    repeat_sites(&layer.sites, &random);
    layer = trained(layer, &random);
    conv_verify(&layer, NULL);
  }
}

ON_EVERY_MACHINE(gradients, of_narrow_layers_take_matrix_instructions) {
  static const int WIDTHS[] = {4, 5, 6, 20, 96};
  enum { COUNT = COUNT_OF(WIDTHS) };
  const bool has_bf16 = !target_has("MMA_SYNC") || target_has("MMA_DEEP");
  for (int i = 0; i < 2 * COUNT * COUNT; i++) {
    const j3d_problem problem = {i % 2 ? "conv_backward" : "conv",
                                 text_of("dtype=%s in_channels=%d out_channels=%d",
                                         has_bf16 && i / 2 % 2 ? "bf16" : "f16", WIDTHS[i / 2 % COUNT],
                                         WIDTHS[i / 2 / COUNT]),
                                 0};
    cr_expect(!starts_with(list_variants(&problem, J3D_VARIANTS_DEFAULT)->items[0], "portable"), "%s %s",
              problem.operation, problem.parameters);
  }
}

/* From none to enough for several jobs a tap and several tiles of pairs. */
ON_GPU_AND_HOST(gradients, of_any_row_count) {
  static const int ROWS[] = {0, 1, 64, 65, 1024, 2500};
  Random random = {3};
  for (int i = 0; i < COUNT_OF(ROWS); i++) {
    const ConvCase layer = usual_layer(&random, J3D_SUBMANIFOLD, ROWS[i]);
    conv_verify(&layer, NULL);
  }
}

ON_GPU_AND_HOST(gradients, of_more_taps_than_a_block_has_threads) {
  Random random = {4};
  ConvCase layer = random_layer(&random, J3D_F16, 8, 8, "7x7x7", 80);
  repeat_sites(&layer.sites, &random);
  layer = trained(layer, &random);
  conv_verify(&layer, NULL);
}

ON_GPU_AND_HOST(gradients, with_repeats_in_any_grouping) {
  Random random = {5};
  ConvCase layer = random_layer(&random, J3D_F16, 16, 16, "3x3x3", 200);
  repeat_sites(&layer.sites, &random);
  for (int row = 0; row < 200; row += 7) /* one site many times over */
    memcpy(site_at(&layer.sites, row), site_at(&layer.sites, 100), 16);
  layer = trained(layer, &random);
  for (int groups = 0; groups <= 3; groups++) {
    j3d_conv_desc desc = conv_desc(&layer, NULL);
    desc.input_gradient_variant =
        text_of("portable GROUPS=%d TILE_ROWS=64 TILE_COLS=16 THREAD_ROWS=2 STAGES=2", groups);
    const ConvRun run = conv_set_up_with(&layer, &desc);
    conv_verify_run(&layer, &run, desc.input_gradient_variant);
  }
}

ON_GPU_AND_HOST(gradients, each_can_be_had_alone_and_in_f32) {
  Random random = {6};
  const ConvCase layer = usual_layer(&random, J3D_SUBMANIFOLD, 150);
  for (int wanted = 0; wanted < 3; wanted++) {
    ConvRun run = conv_set_up(&layer, NULL);
    j3d_conv_backward_args *args = &run.backward;
    const j3d_tensor none = {0};
    args->grad_input = wanted == 0 ? args->grad_input : none;
    args->weight = wanted == 0 ? args->weight : none;
    args->grad_weight = wanted == 1 ? tensor_on_device(NULL, J3D_F32, 16, 27L * 16) : none;
    args->input = wanted == 1 ? args->input : none;
    args->grad_bias = wanted == 2 ? tensor_on_device(NULL, J3D_F32, 1, 16) : none;
    conv_verify_run(&layer, &run, NULL);
  }
}

/* Moves a dense tensor of 2-byte values to odd addresses and an odd stride. */
static void misalign(j3d_tensor *tensor) {
  const int64_t stride = tensor->cols + 3;
  move_rows(tensor, (uint16_t *)on_device(NULL, tensor->rows * stride * 2) + 1, stride);
}

ON_GPU_AND_HOST(gradients, of_strided_and_unaligned_tensors) {
  Random random = {7};
  ConvCase layer = random_layer(&random, J3D_F16, 16, 16, "3x3x3", 100);
  repeat_sites(&layer.sites, &random);
  layer = trained(layer, &random);
  for (int i = 0; i < 2; i++) {
    ConvRun run = conv_set_up(&layer, NULL);
    misalign(i ? &run.backward.input : &run.backward.grad_output);
    conv_verify_run(&layer, &run, "unaligned");
  }
}

static void expect_same_bits_each_time(int64_t sites, int channels, j3d_map_kind kind) {
  Random random = {8};
  ConvCase layer = halving(random_layer(&random, J3D_F16, channels, channels, "3x3x3", sites), kind);
  repeat_sites(&layer.sites, &random);
  layer = trained(layer, &random);
  ConvRun run = conv_set_up(&layer, NULL);
  run.backward.grad_weight = tensor_on_device(NULL, J3D_F32, channels, 27L * channels);
  run.backward.grad_bias = tensor_on_device(NULL, J3D_F32, 1, channels);
  const j3d_tensor results[] = {run.args.output, run.backward.grad_input, run.backward.grad_weight,
                                run.backward.grad_bias};
  const void *first[COUNT_OF(results)];
  conv_verify_run(&layer, &run, NULL);
  for (int i = 0; i < COUNT_OF(results); i++)
    first[i] = fetched(&results[i]);
  for (int repeat = 0; repeat < 2; repeat++) {
    conv_execute(&run);
    OK(j3d_conv_backward(run.plan, &run.backward, NULL));
    for (int i = 0; i < COUNT_OF(results); i++)
      cr_assert(memcmp(fetched(&results[i]), first[i],
                       results[i].rows * results[i].cols * j3d_dtype_bytes(results[i].dtype)) == 0,
                "result %d changed", i);
  }
}

ON_GPU_AND_HOST(gradients, have_the_same_bits_each_time) {
  expect_same_bits_each_time(400, 16, J3D_SUBMANIFOLD);
  expect_same_bits_each_time(400, 16, J3D_REGULAR);
}

Test(full_size, gradients_have_the_same_bits_each_time_gpu) {
  open_machine("gpu");
  expect_same_bits_each_time(100000, 8, J3D_SUBMANIFOLD);
  expect_same_bits_each_time(100000, 64, J3D_REGULAR);
  expect_same_bits_each_time(60000, 128, J3D_SUBMANIFOLD);
}

ON_GPU_AND_HOST(gradients, a_graph_notices_a_map_rebuilt_behind_it) {
  Random random = {9};
  for (int i = 0; i < 4; i++) {
    const ConvCase layer = trained(
        halving(random_layer(&random, J3D_F16, 16, 16, "3x3x3", 100), i % 2 ? J3D_REGULAR : J3D_SUBMANIFOLD),
        &random);
    ConvRun run = conv_set_up(&layer, NULL);
    *(i < 2 ? &run.backward.grad_weight : &run.backward.grad_input) = (j3d_tensor){0};
    j3d_stream stream;
    j3d_graph graph;
    conv_verify_run(&layer, &run, NULL);
    OK(j3d_stream_create(context, &stream));
    OK(j3d_capture_begin(context, stream));
    OK(j3d_conv_backward(run.plan, &run.backward, stream));
    OK(j3d_capture_end(context, stream, &graph));

    conv_execute(&run);
    OK(j3d_graph_launch(context, graph, stream));
    FAILS(j3d_check(context, stream), J3D_ERROR_DATA, "rebuilt since it was prepared");
    OK(j3d_conv_prepare(run.plan, run.args.map, stream));
    OK(j3d_graph_launch(context, graph, stream));
    OK(j3d_check(context, stream));
    j3d_graph_destroy(context, graph);
    j3d_stream_destroy(context, stream);
  }
}
