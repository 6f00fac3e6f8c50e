/* Scale, bias, residual and activation, in every kernel and with every grouping of the taps. */
#include "ops/spconv/map.h"
#include "reference/values.h"
#include "tests/ops/spconv/layers.h"

static const char RESIDENT[] = "resident TILE_ROWS=16 WAVES=16 BATCH=4",
                  MMA[] = "mma TILE_ROWS=64 TILE_COLS=32 WAVE_ROWS=32 STAGES=2";

static const struct {
  bool scale, bias, residual, is_in_place;
  j3d_activation activation;
} EPILOGUES[] = {
    {.scale = true, .bias = true, .residual = true, .activation = J3D_RELU},
    {.scale = true, .bias = true, .residual = true, .is_in_place = true, .activation = J3D_LEAKY_RELU},
    {.bias = true, .activation = J3D_SIGMOID},
    {.residual = true, .is_in_place = true},
    {.scale = true},
};

static int most_groups(const char *variant) { return variant == RESIDENT ? 1 : MAX_TAP_GROUPS; }

/* Gives how many launches had work. */
static int verify_epilogues(const ConvCase *plain, const char *variant, int groups) {
  Random random = {groups};
  ConvCase full = *plain;
  full.backward = false;
  full.slope = 0.2f;
  full.scale = keep(values_random(&random, J3D_F16, 16, 2));
  full.residual = keep(values_random(&random, J3D_F16, conv_case_outputs(plain)->count * 16, 1));
  variant = text_of("%s GROUPS=%d", variant, groups);
  const ConvRun run = conv_set_up(&full, variant);
  const size_t bytes = run.args.output.rows * 16 * 2;
  OK(j3d_map_build(run.map_plan, &run.map_args, NULL, run.args.map));

  for (int i = 0; i < COUNT_OF(EPILOGUES); i++) {
    ConvCase layer = full;
    j3d_conv_args args = run.args;
    args.activation = layer.activation = EPILOGUES[i].activation;
    if (!EPILOGUES[i].scale)
      layer.scale = NULL, args.scale = (j3d_tensor){0};
    if (!EPILOGUES[i].bias)
      layer.bias = NULL, args.bias = (j3d_tensor){0};
    if (!EPILOGUES[i].residual)
      layer.residual = NULL, args.residual = (j3d_tensor){0};
    OK(j3d_fill(context, args.output.data, 0xff, bytes, NULL));
    if (EPILOGUES[i].is_in_place) {
      OK(j3d_copy(context, args.output.data, args.residual.data, bytes, NULL));
      args.residual = args.output;
    }
    OK(j3d_conv_forward(run.plan, &args, NULL));
    conv_expect_right(&layer, fetched(&args.output), text_of("%s, epilogue %d", variant, i));
  }
  OK(j3d_check(context, NULL));
  const MapState *state = on_host(((const Map *)run.args.map)->state, sizeof *state);
  return state->tables[plain->inverse ? REVERSE : FORWARD].launches[groups];
}

/* Without padding, no window covers the last cell of an even axis. */
static ConvCase inverse_with_unreached_rows(Random *random) {
  ConvCase layer = usual_layer(random, J3D_REGULAR, 150);
  layer.inverse = true;
  memset(layer.padding, 0, sizeof layer.padding);
  randomise_layer(&layer, random);
  int unreached = 0;
  for (int64_t row = 0; row < layer.sites.count; row++)
    unreached += site_at(&layer.sites, row)[1] > 2 * layer.out_sites.shape[0];
  cr_assert_gt(unreached, 0);
  return layer;
}

/* No site has a neighbour, but for a few pairs that use the first and last taps. */
static ConvCase lonely_layer(Random *random) {
  ConvCase layer = usual_layer(random, J3D_SUBMANIFOLD, 140);
  for (int axis = 0; axis < 3; axis++) {
    layer.sites.shape[axis] *= 4;
    for (int64_t row = 0; row < layer.sites.count; row++)
      site_at(&layer.sites, row)[1 + axis] *= 4;
  }
  for (int64_t row = 1; row < layer.sites.count; row += 40)
    for (int column = 0; column < 4; column++)
      site_at(&layer.sites, row)[column] = site_at(&layer.sites, row - 1)[column] + (column > 0);
  return layer;
}

/* A cube's outer planes give its centre sums that cancel. Those of channel 0 are beyond f16, and those of
 * channel 1 swamp the 1 that the middle plane gives. */
static void verify_one_rounding(const char *variant, bool has_workspace) {
  enum { SITES = 27, CENTRE = 13, BELOW = 4, ABOVE = 22, WIDTH = 16 };
  ConvCase layer = usual_layer(&(Random){4}, J3D_SUBMANIFOLD, SITES);
  memset(layer.weight, 0, sizeof(uint16_t[WIDTH][SITES][WIDTH]));
  layer.bias = NULL;
  for (int row = 0; row < SITES; row++)
    memcpy(site_at(&layer.sites, row), (int32_t[]){0, row / 9, row / 3 % 3, row % 3}, sizeof(int32_t[4]));
  for (int i = 0; i < SITES * WIDTH; i++) {
    value_store(J3D_F16, layer.input, i, 1024);
    value_store(J3D_F16, layer.grad_output, i, 1024);
  }
  for (int channel = 0; channel < 2; channel++) {
    const int64_t first = channel * SITES * WIDTH + channel;
    value_store(J3D_F16, layer.weight, first + (int64_t)BELOW * WIDTH, channel ? 8 : 128);
    value_store(J3D_F16, layer.weight, first + (int64_t)ABOVE * WIDTH, channel ? -8 : -128);
    value_store(J3D_F16, layer.weight, first + (int64_t)CENTRE * WIDTH, 1.0 / 1024);
  }
  j3d_conv_desc desc = conv_desc(&layer, text_of("%s GROUPS=%d", variant, most_groups(variant)));
  desc.input_gradient_variant = desc.variant;
  desc.forward_workspace = has_workspace;
  const ConvRun run = conv_set_up_with(&layer, &desc);
  cr_assert_eq(run.args.workspace_bytes > 0, has_workspace && most_groups(variant) > 1);
  const void *output = conv_execute(&run);
  if (run.args.workspace_bytes) {
    REFUSED_WITH(run.args, bad.workspace_bytes--, j3d_conv_forward(run.plan, &bad, NULL),
                 "j3d_conv_forward_workspace_bytes gives");
    REFUSED_WITH(run.args, bad.workspace = bad.weight.data, j3d_conv_forward(run.plan, &bad, NULL),
                 "`workspace` overlaps");
  }
  OK(j3d_conv_backward(run.plan, &run.backward, NULL));
  for (int i = CENTRE * WIDTH; i < CENTRE * WIDTH + 2; i++) {
    cr_assert_eq(value_load(J3D_F16, output, i), 1);
    cr_assert_eq(value_load(J3D_F16, fetched(&run.backward.grad_input), i), 1);
  }
}

static void verify_variant(const char *variant) {
  verify_one_rounding(variant, true);
  verify_one_rounding(variant, false);
  Random random = {1};
  const ConvCase crowded = usual_layer(&random, J3D_SUBMANIFOLD, 140),
                 inverse = inverse_with_unreached_rows(&random), lonely = lonely_layer(&random);
  for (int groups = 0; groups <= most_groups(variant); groups++) {
    cr_assert_eq(verify_epilogues(&crowded, variant, groups), groups ? groups : 1);
    cr_assert_eq(verify_epilogues(&inverse, variant, groups), groups ? groups : 1);
  }
  cr_assert_eq(verify_epilogues(&lonely, variant, most_groups(variant)), 1);
}

static void verify_on_hopper(const char *variant) {
  if (!same(machine_info().target, "sm_90a"))
    cr_skip_test("skipped: needs a Hopper GPU");
  verify_variant(variant);
}

ON_GPU_AND_HOST(epilogue, resident) { verify_variant(RESIDENT); }
ON_GPU_AND_HOST(epilogue, wgmma) {
  verify_on_hopper("wgmma TILE_ROWS=64 TILE_COLS=32 STAGES=3 OVERLAP=0 SPLIT=1");
}
ON_GPU_AND_HOST(epilogue, wgmma_split) {
  verify_on_hopper("wgmma TILE_ROWS=64 TILE_COLS=32 STAGES=3 OVERLAP=0 SPLIT=2");
}
ON_GPU_AND_HOST(epilogue, wgmma_split_in_four) {
  verify_on_hopper("wgmma TILE_ROWS=64 TILE_COLS=32 STAGES=3 OVERLAP=0 SPLIT=4");
}
ON_GPU_AND_HOST(epilogue, persistent) {
  verify_on_hopper("persistent TILE_ROWS=64 TILE_COLS=64 STAGES=4 TEAMS=2");
}
ON_GPU_AND_HOST(epilogue, mma) { verify_variant(MMA); }
ON_GPU_AND_HOST(epilogue, portable) {
  verify_variant("portable TILE_ROWS=64 TILE_COLS=16 THREAD_ROWS=2 STAGES=2");
}

ON_GPU_AND_HOST(epilogue, of_a_strided_or_unaligned_residual_and_scale) {
  static const struct {
    int scale_shift, residual_shift, residual_stride;
  } CASES[] = {{0, 8, 40}, {0, 1, 40}, {0, 0, 19}, {1, 0, 16}};
  Random random = {2};
  ConvCase layer = random_layer(&random, J3D_F16, 16, 16, "3x3x3", 100);
  layer.scale = keep(values_random(&random, J3D_F16, 16, 2));
  layer.residual = keep(values_random(&random, J3D_F16, 100L * 16, 1));
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    ConvRun run = conv_set_up(&layer, NULL);
    move_rows(&run.args.scale, (uint16_t *)on_device(NULL, 17L * 2) + CASES[i].scale_shift, 0);
    move_rows(&run.args.residual, (uint16_t *)on_device(NULL, 100L * 40 * 2) + CASES[i].residual_shift,
              CASES[i].residual_stride);
    conv_verify_run(&layer, &run, text_of("case %d", i));
  }
}

/* Turing has a narrower matrix instruction, and no asynchronous copies. */
static void epilogue_and_gradients_on_turing(void) {
  static const char *const VARIANTS[] = {RESIDENT, MMA};
  Random random = {3};
  const ConvCase layer = usual_layer(&random, J3D_SUBMANIFOLD, 140);
  for (int i = 0; i < COUNT_OF(VARIANTS); i++) {
    verify_epilogues(&layer, VARIANTS[i], most_groups(VARIANTS[i]));
    j3d_conv_desc desc = conv_desc(&layer, text_of("%s GROUPS=1", VARIANTS[i]));
    desc.input_gradient_variant = desc.variant;
    desc.weight_gradient_variant = "mma BLOCKS=8 TILE_OUT=16 TILE_IN=16 STAGES=2";
    const ConvRun run = conv_set_up_with(&layer, &desc);
    conv_verify_run(&layer, &run, desc.variant);
  }
}

ON_MACHINE(epilogue, and_gradients_on_turing, sm_75)
