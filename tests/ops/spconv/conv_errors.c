/* What maps, convolution and pooling refuse, and what they say. */
#include "tests/ops/spconv/layers.h"

static const j3d_map_desc HALVING = {
    .size = sizeof HALVING, .dims = 3, .kernel = {3, 3, 3}, .kind = J3D_REGULAR, .stride = {2, 2, 2}};

static void start(void) { open_machine("sm_90a"); }

TestSuite(conv_errors, .init = start);

static ConvCase small_layer(j3d_map_kind kind) { return usual_layer(&(Random){1}, kind, 10); }

static j3d_map *built_map(const ConvCase *layer) {
  j3d_map *map = keep(calloc(1, sizeof *map));
  j3d_map_args args;
  const j3d_map_plan *plan = map_set_up(layer, &args);
  OK(j3d_map_build(plan, &args, NULL, map));
  return map;
}

static j3d_map *map_without_backward(ConvCase layer) {
  layer.backward = false;
  return built_map(&layer);
}

static j3d_map *map_of_another_kernel(void) {
  return map_without_backward(random_layer(&(Random){1}, J3D_F16, 16, 16, "3x1x1", 10));
}

static const char *wrong_shape(const char *name, j3d_tensor right, int extra_rows, int extra_cols) {
  return text_of("`%s` has shape [%d, %d], but must be [%d, %d]", name, (int)right.rows + extra_rows,
                 (int)right.cols + extra_cols, (int)right.rows, (int)right.cols);
}

/* A tensor of `good` is refused with a row fewer, a column fewer, or another dtype. */
#define REFUSED_MISSHAPEN(good, tensor, call)                                                                \
  do {                                                                                                       \
    REFUSED_WITH(good, bad.tensor.rows--, call, wrong_shape(#tensor, (good).tensor, -1, 0));                 \
    REFUSED_WITH(good, bad.tensor.cols--, call, wrong_shape(#tensor, (good).tensor, 0, -1));                 \
    REFUSED_WITH(good, bad.tensor.dtype = J3D_BF16, call, "`" #tensor "` has dtype bf16, but must be f16");  \
  } while (0)

/* ---- Maps ---- */

Test(conv_errors, map_plans) {
  j3d_map_plan *plan;
#define PLAN_MAP j3d_map_plan_create(context, &bad, &plan)
  REFUSED(j3d_map_plan_create(context, NULL, &plan), "j3d_map_desc is NULL");
  REFUSED(j3d_map_plan_create(context, &HALVING, NULL), "`plan` is NULL");
  j3d_map_desc desc = HALVING;
  REFUSED_WITH(desc, bad.kind = 3, PLAN_MAP, "3 is not a j3d_map_kind");
  REFUSED_WITH(desc, bad.dims = 0, PLAN_MAP, "dims is 0, but must be 1 to 4");
  REFUSED_WITH(desc, bad.kernel[2] = -3, PLAN_MAP, "kernel[2] is -3, but must be positive");
  REFUSED_WITH(desc, bad.kernel[2] = 456, PLAN_MAP, "kernel[2] is 456, which makes more than 4095 taps");
  REFUSED_WITH(desc, bad.stride[1] = -1, PLAN_MAP, "stride[1] is -1, but must be from 0 to 4095");
  REFUSED_WITH(desc, bad.stride[1] = 4096, PLAN_MAP, "stride[1] is 4096");
  REFUSED_WITH(desc, bad.dilation[0] = 4096, PLAN_MAP, "dilation[0] is 4096, but must be from 0 to 4095");
  REFUSED_WITH(desc, bad.padding[2] = -1, PLAN_MAP, "padding[2] is -1");
  REFUSED_WITH(desc, bad.output_padding[1] = 1, PLAN_MAP,
               "output_padding[1] is 1, but only a transposed map");
  desc.kind = J3D_TRANSPOSED;
  REFUSED_WITH(desc, bad.output_padding[1] = -2, PLAN_MAP, "output_padding[1] is -2, but must be from 0");
  desc.kind = J3D_SUBMANIFOLD;
  REFUSED_WITH(desc, bad.kernel[1] = 4, PLAN_MAP,
               "kernel[1] is 4, but a submanifold kernel's sizes must be odd");
  REFUSED_WITH(desc, bad.dilation[2] = -1, PLAN_MAP, "dilation[2] is -1");
  cr_assert_null(plan);
}

static j3d_status output_shape(j3d_map_kind kind, int32_t padding, int32_t cells) {
  j3d_map_desc desc = HALVING;
  j3d_map_plan *plan;
  desc.kind = kind;
  desc.padding[1] = padding;
  OK(j3d_map_plan_create(context, &desc, &plan));
  return j3d_map_output_shape(keep_plan(plan), (int32_t[]){9, cells, 9}, (int32_t[3]){0});
}

Test(conv_errors, output_shapes) {
  OK(output_shape(J3D_REGULAR, 0, 3));
  REFUSED(
      output_shape(J3D_REGULAR, 0, 2),
      "axis 1 has 2 cells, so with kernel 3, stride 2, padding 0 and dilation 1 the output would have 0;");
  REFUSED(output_shape(J3D_REGULAR, 1, 0), "shape[1] is 0, but must be at least 1");
  REFUSED(output_shape(J3D_REGULAR, INT32_MAX, 3), "would have 2147483648;");
  REFUSED(output_shape(J3D_TRANSPOSED, 3, 2), "padding 3 and dilation 1 the output would have -1;");
  OK(output_shape(J3D_TRANSPOSED, 1, 1 << 30));
  REFUSED(output_shape(J3D_TRANSPOSED, 0, 1 << 30), "would have 2147483649;");
}

Test(conv_errors, map_queries) {
  enum { MOST = 1 << 28 };
  const ConvCase layer = small_layer(J3D_TRANSPOSED);
  const j3d_map_plan *plan = map_set_up(&layer, &(j3d_map_args){0});
  int32_t shape[] = {4, 4, 4};
  int64_t outputs;
  size_t bytes;
  REFUSED(j3d_map_output_shape(NULL, shape, shape), "`plan` is NULL");
  REFUSED(j3d_map_output_shape(plan, NULL, shape), "`shape` is NULL");
  REFUSED(j3d_map_output_shape(plan, shape, NULL), "`out_shape` is NULL");
  REFUSED(j3d_map_most_outputs(NULL, 1, &outputs), "`plan` is NULL");
  REFUSED(j3d_map_most_outputs(plan, 1, NULL), "`outputs` is NULL");
  REFUSED(j3d_map_most_outputs(plan, -1, &outputs), "`coords` may have 0 to 2^28 sites, not -1");
  REFUSED(j3d_map_bytes(plan, 1, 1, NULL), "`bytes` is NULL");
  REFUSED(j3d_map_bytes(plan, MOST + 1, 1, &bytes), "`coords` may have 0 to 2^28 sites, not 268435457");
  REFUSED(j3d_map_bytes(plan, 1, MOST + 1, &bytes), "`out_coords` may have 0 to 2^28 sites, not 268435457");
  REFUSED(j3d_map_bytes(plan, MOST, 1, &bytes), "268435456 sites that each reach up to 27 outputs");
  REFUSED(j3d_map_count_outputs(NULL, NULL, &outputs), "the map is NULL");
  REFUSED(j3d_map_count_outputs(&(j3d_map){0}, NULL, &outputs), "the map is not built");
  REFUSED(j3d_map_count_outputs(built_map(&layer), NULL, NULL), "`outputs` is NULL");
}

#define BUILD j3d_map_build(plan, &bad, NULL, &map)

Test(conv_errors, building_a_submanifold_map) {
  const ConvCase layer = small_layer(J3D_SUBMANIFOLD);
  j3d_map_args args;
  j3d_map map;
  const j3d_map_plan *plan = map_set_up(&layer, &args);
  OK(j3d_map_build(plan, &args, NULL, &map));
  REFUSED(j3d_map_build(plan, NULL, NULL, &map), "j3d_map_args is NULL");
  REFUSED(j3d_map_build(plan, &args, NULL, NULL), "`map` is NULL");
  REFUSED_WITH(args, bad.coords.dtype = J3D_F32, BUILD, "`coords` has dtype f32, but must be i32");
  REFUSED_WITH(args, bad.coords.cols = 3, BUILD, "[10, 3], but must be [10, 4]");
  REFUSED_WITH(args, bad.coords.rows = -1, BUILD, "`coords` has shape [-1, 4]");
  REFUSED_WITH(args, bad.coords.rows = 1 << 29, BUILD,
               "`coords` has shape [536870912, 4]: `sites` is 536870912, but must be from 0 to 268435456");
  REFUSED_WITH(args, bad.batch = 0, BUILD, "`batch` is 0");
  REFUSED_WITH(args, bad.shape[2] = 0, BUILD, "`shape` is 4x5x0");
  REFUSED_WITH(args, bad.shape[0] = bad.shape[1] = INT32_MAX, BUILD, "2^63 cells");
  REFUSED_WITH(args, bad.buffer_bytes--, BUILD,
               text_of("holds %zu bytes, but needs the %zu that j3d_map_bytes gives", bad.buffer_bytes,
                       args.buffer_bytes));
  REFUSED_WITH(args, bad.buffer = NULL, BUILD, "`buffer` is NULL");
  REFUSED_WITH(args, bad.buffer = (char *)bad.buffer + 8, BUILD, "must be aligned to 16 bytes");
  REFUSED_WITH(args, bad.out_coords = bad.coords, BUILD, "a submanifold map writes no `out_coords`");
  REFUSED_WITH(args, bad.out_rows = bad.buffer, BUILD,
               "a submanifold map writes no `out_coords` or `out_rows`");
  REFUSED(j3d_map_count_outputs(&map, NULL, &(int64_t){0}), "the map is not built");
}

Test(conv_errors, building_a_map_with_outputs) {
  ConvCase layer = small_layer(J3D_TRANSPOSED);
  layer.padding[2] = 2;
  j3d_map_args args;
  j3d_map map;
  const j3d_map_plan *plan = map_set_up(&layer, &args);
  REFUSED_WITH(args, bad.shape[2] = 1, BUILD, "axis 2 has 1 cells");
  REFUSED_WITH(args, bad.shape[0] = bad.shape[1] = bad.shape[2] = 1 << 20, BUILD, "in the output");
  CONTAINS(j3d_last_error(), "shape[2] is 2097149, which gives the batch 2^63 cells or more");
  REFUSED_WITH(args, bad.out_coords = (j3d_tensor){0}, BUILD, "`out_coords` is missing");
  REFUSED_WITH(args, bad.out_coords.cols--, BUILD, wrong_shape("out_coords", args.out_coords, 0, -1));
  REFUSED_WITH(args, bad.coords.data = bad.out_coords.data, BUILD, "`out_coords` overlaps `coords`");
  REFUSED_WITH(args, bad.out_rows = NULL, BUILD, "`out_rows` is missing");
  REFUSED_WITH(args, bad.coords.device_rows = bad.out_rows, BUILD,
               "`out_rows` overlaps `coords.device_rows`");
}

Test(conv_errors, problems_as_manifests_name_them) {
  static const struct {
    j3d_problem problem;
    const char *fragment;
  } CASES[] = {
      {{"map", "kind=dense", 0}, "kind is dense, but must be submanifold, regular or transposed"},
      {{"map", "kind=regular kernel=3x3x3 stride=2x2", 0}, "stride is 2x2, but the kernel has 3 axes"},
      {{"map", "kind=regular dilation=0", 0},
       "dilation is 0, but must be one number an axis, as in 3x3x3, each from 1 to 4095"},
      {{"map", "kernel=2x2", 0}, "kernel[0] is 2, but a submanifold kernel's sizes must be odd"},
      {{"pool", "dtype=f16 channels=16 kernel=3by3", 0}, "kernel is 3by3"},
      {{"pool", "dtype=f16 channels=16 mode=sum", 0},
       "mode is sum, but must be max, max_from_zero or average"},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++)
    REFUSED(j3d_compile(context, &CASES[i].problem, "fixed"), CASES[i].fragment);
}

/* ---- Convolution ---- */

Test(conv_errors, conv_plans) {
  const ConvCase layer = small_layer(J3D_SUBMANIFOLD);
  j3d_conv_desc desc = conv_desc(&layer, NULL);
  j3d_conv_plan *plan;
#define PLAN_CONV j3d_conv_plan_create(context, &bad, &plan)
  REFUSED(j3d_conv_plan_create(context, &desc, NULL), "`plan` is NULL");
  REFUSED_WITH(desc, bad.kernel[1] = 0, PLAN_CONV, "kernel[1] is 0");
  REFUSED_WITH(desc, bad.kernel[2] = 999, PLAN_CONV, "more than 4095 taps");
  REFUSED_WITH(desc, bad.dims = 5, PLAN_CONV, "dims is 5");
  REFUSED_WITH(desc, bad.dtype = J3D_I32, PLAN_CONV, "dtype is i32");
  REFUSED_WITH(desc, bad.in_channels = -4, PLAN_CONV, "in_channels is -4");
  REFUSED_WITH(desc, bad.out_channels = 65537, PLAN_CONV,
               "out_channels is 65537, but must be from 1 to 65536");
  REFUSED_WITH(desc, bad.sites.expected = 99, PLAN_CONV, "expected 99");
  REFUSED_WITH(desc, bad.variant = "wgmma GROUPS=1", PLAN_CONV, "lacks TILE_ROWS");
  REFUSED_WITH(desc, bad.variant = "resident GROUPS=2 TILE_ROWS=16 WAVES=16 BATCH=4", PLAN_CONV,
               "GROUPS is 2, but must be from 0 to 1");
  REFUSED_WITH(desc,
               bad.input_gradient_variant = "mma GROUPS=4 TILE_ROWS=64 TILE_COLS=32 WAVE_ROWS=32 STAGES=2",
               PLAN_CONV, "GROUPS is 4, but must be from 0 to 3");
  REFUSED_WITH(desc, bad.weight_gradient_variant = "mma BLOCKS=33 TILE_OUT=16 TILE_IN=16 STAGES=2", PLAN_CONV,
               "BLOCKS is 33, but must be from 1 to 32");
  cr_assert_null(plan);

  desc.dims = 1;
  desc.kernel[0] = 2;
  desc.variant = "mma GROUPS=3 TILE_ROWS=64 TILE_COLS=32 WAVE_ROWS=32 STAGES=2";
  FAILS(j3d_conv_plan_create(context, &desc, &plan), J3D_ERROR_UNSUPPORTED, "2 taps do not make 3 groups");
}

Test(conv_errors, conv_queries) {
  const ConvCase layer = small_layer(J3D_SUBMANIFOLD);
  const ConvRun run = conv_set_up(&layer, NULL);
  j3d_choice choice;
  size_t bytes;
  REFUSED(j3d_conv_plan_choice(NULL, J3D_FORWARD, 1, &choice), "`plan` is NULL");
  REFUSED(j3d_conv_plan_choice(run.plan, 3, 1, &choice), "3 is not a j3d_conv_pass");
  REFUSED(j3d_conv_plan_choice(run.plan, J3D_FORWARD, 1, NULL), "`choice` is NULL");
  REFUSED(j3d_conv_workspace_bytes(NULL, 1, &bytes), "`plan` is NULL");
  REFUSED(j3d_conv_workspace_bytes(run.plan, 1, NULL), "`bytes` is NULL");
  REFUSED(j3d_conv_workspace_bytes(run.plan, -1, &bytes), "`outputs` is -1, but must be from 0 to 268435456");
  REFUSED(j3d_conv_prepare(NULL, run.args.map, NULL), "`plan` is NULL");
  REFUSED(j3d_conv_prepare(run.plan, run.args.map, NULL), "the map is not built");
}

#define FORWARD j3d_conv_forward(run.plan, &bad, NULL)
#define BACKWARD j3d_conv_backward(run.plan, &bad, NULL)

Test(conv_errors, maps_that_do_not_suit_the_layer) {
  ConvCase layer = small_layer(J3D_REGULAR);
  ConvRun run = conv_set_up(&layer, NULL);
  j3d_map *const forward_only = map_without_backward(layer);
  REFUSED(j3d_conv_forward(run.plan, &run.args, NULL), "the map is not built");
  REFUSED_WITH(run.args, bad.map = NULL, FORWARD, "the map is NULL");
  REFUSED_WITH(run.args, bad.map = map_of_another_kernel(), FORWARD,
               "a 3x1x1 kernel, but the plan's is 3x3x3");
  REFUSED_WITH(run.backward, bad.map = forward_only, BACKWARD, "j3d_map_desc has `backward` set");

  const ConvCase submanifold = small_layer(J3D_SUBMANIFOLD);
  layer.inverse = true;
  randomise_layer(&layer, &(Random){2});
  run = conv_set_up(&layer, NULL);
  REFUSED_WITH(run.args, bad.map = forward_only, FORWARD, "j3d_map_desc has `inverse` set");
  REFUSED_WITH(run.args, bad.map = built_map(&submanifold), FORWARD, "needs a regular or transposed map");
  conv_execute(&run);
  REFUSED_MISSHAPEN(run.args, input, FORWARD);
  REFUSED_MISSHAPEN(run.args, output, FORWARD);
}

Test(conv_errors, a_map_of_another_context) {
  const ConvCase layer = small_layer(J3D_SUBMANIFOLD);
  const j3d_context_options options = {
      .size = sizeof options, .backend = "host", .target = "sm_90a", .tune = J3D_TUNE_OFF};
  const j3d_conv_desc desc = conv_desc(&layer, NULL);
  j3d_context *other;
  j3d_conv_plan *plan;
  OK(j3d_context_open(&options, &other));
  OK(j3d_conv_plan_create(other, &desc, &plan));
  REFUSED(j3d_conv_prepare(plan, built_map(&layer), NULL), "built in another context");
  j3d_conv_plan_destroy(plan);
  j3d_context_close(other);
}

Test(conv_errors, convolving) {
  const ConvCase layer = small_layer(J3D_REGULAR);
  ConvRun run = conv_set_up(&layer, NULL);
  run.args.scale = run.args.bias;
  run.args.residual = run.backward.grad_output;
  conv_execute(&run);
  REFUSED(j3d_conv_forward(run.plan, NULL, NULL), "j3d_conv_args is NULL");
  REFUSED_MISSHAPEN(run.args, input, FORWARD);
  REFUSED_MISSHAPEN(run.args, output, FORWARD);
  REFUSED_MISSHAPEN(run.args, weight, FORWARD);
  REFUSED_MISSHAPEN(run.args, bias, FORWARD);
  REFUSED_MISSHAPEN(run.args, scale, FORWARD);
  REFUSED_MISSHAPEN(run.args, residual, FORWARD);
  REFUSED_WITH(run.args, bad.input.data = NULL, FORWARD, "`input` has 10 rows, but its data is NULL");
  REFUSED_WITH(run.args, bad.input.data = (char *)bad.input.data + 1, FORWARD, "not aligned for f16");
  REFUSED_WITH(run.args, bad.input.row_stride = 15, FORWARD, "row stride of 15");
  REFUSED_WITH(run.args, bad.weight.row_stride = 440, FORWARD, "row stride of 440, but must be dense");
  REFUSED_WITH(run.args, bad.bias.data = NULL, FORWARD, "`bias`");
  REFUSED_WITH(run.args, bad.activation = 4, FORWARD, "`activation` is 4");
  REFUSED_WITH(run.args, bad.output.data = (char *)bad.input.data + 64, FORWARD, "cannot run in place");
  REFUSED_WITH(run.args, bad.output.data = bad.weight.data, FORWARD, "`output` overlaps `weight`");
  REFUSED_WITH(run.args, bad.bias.data = bad.output.data, FORWARD, "`output` overlaps `bias`");
  REFUSED_WITH(run.args, bad.residual.data = (char *)bad.output.data + 32, FORWARD, "overlaps `residual`");
  REFUSED_WITH(run.args, (bad.residual = bad.output, bad.residual.row_stride = 32), FORWARD,
               "overlaps `residual`");
}

Test(conv_errors, gradients) {
  ConvCase layer = small_layer(J3D_REGULAR);
  const ConvRun run = conv_set_up(&layer, NULL);
  const j3d_conv_backward_args args = run.backward;
  conv_execute(&run);
  REFUSED(j3d_conv_backward(NULL, &args, NULL), "`plan` is NULL");
  REFUSED(j3d_conv_backward(run.plan, NULL, NULL), "j3d_conv_backward_args is NULL");
  REFUSED_MISSHAPEN(run.backward, grad_output, BACKWARD);
  REFUSED_MISSHAPEN(run.backward, input, BACKWARD);
  REFUSED_MISSHAPEN(run.backward, weight, BACKWARD);
  REFUSED_MISSHAPEN(run.backward, grad_input, BACKWARD);
  REFUSED_MISSHAPEN(run.backward, grad_weight, BACKWARD);
  REFUSED_MISSHAPEN(run.backward, grad_bias, BACKWARD);
  REFUSED_WITH(args, bad.grad_weight.row_stride = 440, BACKWARD, "`grad_weight` has a row stride of 440");
  REFUSED_WITH(args, bad.grad_input.data = bad.grad_output.data, BACKWARD,
               "`grad_input` overlaps `grad_output`");
  REFUSED_WITH(args, bad.grad_weight = bad.weight, BACKWARD, "`grad_weight` overlaps `weight`");
  REFUSED_WITH(args, bad.grad_bias.data = bad.workspace, BACKWARD, "`grad_bias` overlaps `workspace`");
  REFUSED_WITH(args, bad.grad_input = bad.input, BACKWARD, "`grad_input` overlaps `input`");
  REFUSED_WITH(args, bad.workspace = NULL, BACKWARD, "`workspace` is NULL");
  REFUSED_WITH(
      args, bad.workspace_bytes = 8, BACKWARD,
      text_of("holds 8 bytes, but needs the %zu that j3d_conv_workspace_bytes gives", args.workspace_bytes));

  static const char MISSING[] = "j3d_conv_desc has `backward` set";
  layer.backward = false;
  const j3d_conv_plan *forward_only = conv_set_up(&layer, NULL).plan;
  REFUSED(j3d_conv_backward(forward_only, &args, NULL), MISSING);
  REFUSED(j3d_conv_workspace_bytes(forward_only, 1, &(size_t){0}), MISSING);
  REFUSED(j3d_conv_plan_choice(forward_only, J3D_WEIGHT_GRADIENT, 1, &(j3d_choice){0}), MISSING);
}

/* ---- Pooling ---- */

Test(conv_errors, pool_plans) {
  const j3d_pool_desc desc = {
      .size = sizeof desc, .dtype = J3D_F16, .channels = 16, .dims = 2, .kernel = {2, 2}};
  j3d_pool_plan *plan;
#define PLAN_POOL j3d_pool_plan_create(context, &bad, &plan)
  REFUSED(j3d_pool_plan_create(NULL, &desc, &plan), "context is NULL");
  REFUSED(j3d_pool_plan_create(context, NULL, &plan), "j3d_pool_desc is NULL");
  REFUSED(j3d_pool_plan_create(context, &desc, NULL), "`plan` is NULL");
  REFUSED_WITH(desc, bad.mode = 3, PLAN_POOL, "3 is not a j3d_pool_mode");
  REFUSED_WITH(desc, bad.dtype = J3D_I32, PLAN_POOL, "dtype is i32");
  REFUSED_WITH(desc, bad.channels = 0, PLAN_POOL, "channels is 0");
  REFUSED_WITH(desc, bad.dims = 3, PLAN_POOL, "kernel[2] is 0");
  cr_assert_null(plan);
}

Test(conv_errors, pooling) {
  const ConvCase layer = small_layer(J3D_REGULAR);
  const PoolRun run = pool_set_up(&layer, J3D_POOL_MAX);
#define POOL j3d_pool_forward(run.plan, &bad, NULL)
#define UNPOOL j3d_pool_backward(run.plan, &bad, NULL)
  REFUSED(j3d_pool_prepare(NULL, run.args.map, NULL), "`plan` is NULL");
  REFUSED(j3d_pool_prepare(run.plan, NULL, NULL), "`map` is NULL");
  REFUSED(j3d_pool_forward(NULL, &run.args, NULL), "`plan` is NULL");
  REFUSED(j3d_pool_forward(run.plan, NULL, NULL), "j3d_pool_args is NULL");
  REFUSED_WITH(run.args, bad.map = map_of_another_kernel(), POOL, "a 3x1x1 kernel, but the plan's is 3x3x3");
  REFUSED_MISSHAPEN(run.args, input, POOL);
  REFUSED_MISSHAPEN(run.args, output, POOL);
  REFUSED_WITH(run.args, bad.output.data = bad.input.data, POOL, "`output` overlaps `input`");

  REFUSED(j3d_pool_backward(NULL, &run.args, NULL), "`plan` is NULL");
  REFUSED(j3d_pool_backward(run.plan, NULL, NULL), "j3d_pool_args is NULL");
  REFUSED_WITH(run.args, bad.map = map_without_backward(layer), UNPOOL, "j3d_map_desc has `backward` set");
  REFUSED_MISSHAPEN(run.args, input, UNPOOL);
  REFUSED_MISSHAPEN(run.args, output, UNPOOL);
  REFUSED_MISSHAPEN(run.args, grad_input, UNPOOL);
  REFUSED_MISSHAPEN(run.args, grad_output, UNPOOL);
  REFUSED_WITH(run.args, bad.grad_input.data = bad.grad_output.data, UNPOOL,
               "`grad_input` overlaps `grad_output`");
  REFUSED_WITH(run.args, bad.output.data = bad.grad_input.data, UNPOOL, "`grad_input` overlaps `output`");
}
