/* f32 on split operands, held against f32 on plain arithmetic. Only a GPU truncates as the real instruction
 * does, so the host checks the method and the GPU its error. */
#include <float.h>
#include <math.h>

#include "tests/ops/spconv/jobs.h"

enum { WIDTH = 64, TAPS = 27 };
enum { OUTPUT, INPUT_GRADIENT, WEIGHT_GRADIENT, RESULTS };

typedef struct {
  const char *forward, *weight_gradient;
} Kernels;

static const Kernels PLAIN = {"portable GROUPS=3 TILE_ROWS=64 TILE_COLS=64 THREAD_ROWS=4 STAGES=2",
                              "portable BLOCKS=4 TILE_OUT=64 TILE_IN=64 SIDE=8 STAGES=2"},
                     SPLIT = {"split GROUPS=3 TILE_ROWS=128 TILE_COLS=64 STAGES=3",
                              "split_wgmma BLOCKS=4 TILE_OUT=64 TILE_IN=64 STAGES=2"},
                     OTHER_SPLIT = {"split GROUPS=3 TILE_ROWS=64 TILE_COLS=32 STAGES=2",
                                    "split BLOCKS=16 TILE_OUT=32 TILE_IN=32 WAVE_IN=32 STAGES=2"};

typedef struct {
  const float *at[RESULTS];
} Results;

static ConvCase f32_layer(Random *random) {
  const bool is_emulated = same(machine_info().backend, "host");
  if (!target_has("WGMMA"))
    cr_skip_test("skipped: needs Hopper's matrix units");
  ConvCase layer = random_layer(random, J3D_F32, WIDTH, WIDTH, "3x3x3", is_emulated ? 40 : 20000);
  layer.backward = true;
  randomise_layer(&layer, random);
  layer.bias = NULL;
  return layer;
}

static Results compute(const ConvCase *layer, Kernels kernels) {
  j3d_conv_desc desc = conv_desc(layer, kernels.forward);
  desc.input_gradient_variant = kernels.forward;
  desc.weight_gradient_variant = kernels.weight_gradient;
  const ConvRun run = conv_set_up_with(layer, &desc);
  const float *output = conv_execute(&run);
  OK(j3d_conv_backward(run.plan, &run.backward, NULL));
  return (Results){{output, fetched(&run.backward.grad_input), fetched(&run.backward.grad_weight)}};
}

/* Each value's error counts beside the size of its own terms, so that the largest few do not decide. */
static double typical_error(const ConvCase *layer, Results results, int which) {
  enum { ROWS = 512, CHANNELS = 16 };
  const float *values = results.at[which];
  ConvVerdict verdict;
  cr_assert(which == OUTPUT ? conv_check(layer, values, ROWS, &verdict)
            : which == INPUT_GRADIENT
                ? conv_check_input_gradient(layer, values, ROWS, &verdict)
                : conv_check_weight_gradient(layer, values, J3D_F32, CHANNELS, &verdict));
  cr_assert_leq(verdict.worst, 1, "result %d is %g, not %g", which, verdict.actual, verdict.expected);
  return verdict.typical;
}

/* ---- Inputs ---- */

typedef struct {
  const char *name;
  int input, weight, gradient; /* the power of two that scales each */
  int spread;                  /* and up to how many more or fewer scale each value */
  bool is_positive, cancels;
} Inputs;

static void scale(float *values, int64_t count, int power, const Inputs *inputs, Random *random) {
  for (int64_t i = 0; i < count; i++)
    values[i] = ldexpf(inputs->is_positive ? fabsf(values[i]) : values[i],
                       power + random_below(random, 2 * inputs->spread + 1) - inputs->spread);
}

/* Gives each 2 x 2 square of a matrix its first value, to 10 bits, with these signs across and down. */
static void repeat_in_squares(float *values, int64_t rows, int64_t columns, float across, float down,
                              Random *random) {
  for (int64_t i = 0; i < rows * columns; i++) {
    const int64_t right = i % 2, below = i / columns % 2;
    values[i] = values[i - right - below * columns] * (right ? across : 1) * (below ? down : 1) *
                (1 + ldexpf((float)random_below(random, 1 << 13), -23));
  }
}

static void shape_values(const ConvCase *layer, const Inputs *inputs, Random *random) {
  const int64_t rows = layer->sites.count, fan_in = (int64_t)TAPS * WIDTH;
  scale(layer->input, rows * WIDTH, inputs->input, inputs, random);
  scale(layer->weight, WIDTH * fan_in, inputs->weight, inputs, random);
  scale(layer->grad_output, rows * WIDTH, inputs->gradient, inputs, random);
  if (inputs->cancels) {
    repeat_in_squares(layer->input, rows, WIDTH, -1, 1, random);
    repeat_in_squares(layer->weight, WIDTH, fan_in, 1, 1, random);
    repeat_in_squares(layer->grad_output, rows, WIDTH, -1, -1, random);
  }
}

static void expect_errors_within_limit(Kernels kernels) {
  static const Inputs INPUTS[] = {{.name = "uniform"},
                                  {"positive", .is_positive = true},
                                  {"wide-ranging", .spread = 12},
                                  {"wider still", .spread = 36},
                                  {"cancelling", .cancels = true},
                                  {"subnormal operands", .input = -130, .weight = 60, .gradient = 30},
                                  {"subnormal results", .input = -65, .weight = -65, .gradient = -65},
                                  {"huge products", .input = 50, .weight = 50, .gradient = 50},
                                  {"huge operands", .input = 127, .weight = -40, .gradient = -40}};
  Random random = {1};
  for (int i = 0; i < COUNT_OF(INPUTS); i++) {
    const ConvCase layer = f32_layer(&random);
    shape_values(&layer, &INPUTS[i], &random);
    const Results plain = compute(&layer, PLAIN), split = compute(&layer, kernels);
    double ratios[RESULTS];
    for (int which = 0; which < RESULTS; which++) {
      ratios[which] = typical_error(&layer, split, which) / typical_error(&layer, plain, which);
      cr_expect_leq(ratios[which], 1.5, "%s, result %d: %g times the error", INPUTS[i].name, which,
                    ratios[which]);
    }
    cr_log_info("%s: output %.2f, input gradient %.2f, weight gradient %.2f", INPUTS[i].name, ratios[OUTPUT],
                ratios[INPUT_GRADIENT], ratios[WEIGHT_GRADIENT]);
  }
}

Test(split, errs_at_most_half_as_much_again_as_plain_arithmetic_gpu) {
  open_machine("gpu");
  expect_errors_within_limit(SPLIT);
  expect_errors_within_limit(OTHER_SPLIT);
}

Test(variants, of_split_operands_err_little_sm_90a) {
  open_machine("sm_90a");
  expect_errors_within_limit(SPLIT);
  expect_errors_within_limit(OTHER_SPLIT);
}

static void expect_plain_extremes(Kernels kernels) {
  static const float EXTREMES[] = {INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX};
  Random random = {2};
  const ConvCase layer = f32_layer(&random);
  const int count = (int)layer.sites.count * WIDTH;
  for (int i = 0; i < 2 * COUNT_OF(EXTREMES); i++)
    ((float *)(i % 2 ? layer.input : layer.grad_output))[random_below(&random, count)] = EXTREMES[i / 2];
  const Results plain = compute(&layer, PLAIN), split = compute(&layer, kernels);
  for (int which = 0; which < RESULTS; which++) {
    int infinities = 0, nans = 0;
    for (int i = 0; i < (which == WEIGHT_GRADIENT ? WIDTH * TAPS * WIDTH : count); i++) {
      const float expected = plain.at[which][i], actual = split.at[which][i];
      infinities += isinf(expected) != 0;
      nans += isnan(expected) != 0;
      if (isnan(expected)   ? !isnan(actual)
          : isinf(expected) ? actual != expected
                            : !(fabsf(actual - expected) <= 1e-3F + 1e-5F * fabsf(expected)))
        cr_assert_fail("result %d, value %d is %g, not %g", which, i, actual, expected);
    }
    cr_assert(infinities > 0 && nans > 0);
  }
}

ON_GPU_AND_HOST(split, gives_the_infinities_and_nans_of_plain_arithmetic) {
  expect_plain_extremes(SPLIT);
  expect_plain_extremes(OTHER_SPLIT);
}
