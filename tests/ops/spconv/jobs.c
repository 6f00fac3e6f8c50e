#include "tests/ops/spconv/jobs.h"

#include <inttypes.h>
#include <math.h>

#include "ops/spconv/window.h"
#include "reference/values.h"

static Text conv_plans; /* an array of pointers */

__attribute__((destructor)) static void destroy_plans(void) {
  for (size_t i = 0; i < conv_plans.length / sizeof(void *); i++)
    j3d_conv_plan_destroy(((j3d_conv_plan **)conv_plans.data)[i]);
}

Sites crowded_sites(Random *random, int dims, int64_t count) {
  Sites sites = {.dims = dims,
                 .batch = 2,
                 .count = count,
                 .coords = keep(calloc(count + 1, (1 + dims) * sizeof(int32_t)))};
  int cells = sites.batch;
  for (int axis = 0; axis < dims; axis++)
    cells *= sites.shape[axis] = (int32_t)ceil(pow(1.5 * (double)count, 1.0 / dims)) + 1 + axis % 2;
  bool *taken = keep(calloc(cells, 1));
  for (int64_t row = 0; row < count;) {
    int cell = random_below(random, cells);
    if (taken[cell])
      continue;
    taken[cell] = true;
    int32_t *coords = sites.coords + row++ * (1 + dims);
    for (int axis = dims - 1; axis >= 0; cell /= sites.shape[axis--])
      coords[1 + axis] = cell % sites.shape[axis];
    coords[0] = cell;
  }
  return sites;
}

void randomise_layer(ConvCase *layer, Random *random) {
  cr_assert(conv_case_randomise(layer, random));
  keep(layer->input);
  keep(layer->weight);
  keep(layer->bias);
  if (layer->backward)
    keep(layer->grad_output);
  if (layer->kind != J3D_SUBMANIFOLD)
    keep(layer->out_sites.coords);
}

void repeat_sites(Sites *sites, Random *random) {
  for (int64_t i = 0; i < sites->count / 5; i++) {
    const int32_t *original = site_at(sites, random_below(random, (int)sites->count));
    memmove(site_at(sites, 5 * i + random_below(random, 5)), original, (1 + sites->dims) * sizeof *original);
  }
}

ConvCase random_layer(Random *random, j3d_dtype dtype, int in_channels, int out_channels, const char *kernel,
                      int64_t sites) {
  Window window = {.size = {1, 1, 1, 1}};
  window.dims =
      sscanf(kernel, "%dx%dx%dx%d", &window.size[0], &window.size[1], &window.size[2], &window.size[3]);
  ConvCase layer = {.sites = crowded_sites(random, window.dims, sites),
                    .dtype = dtype,
                    .in_channels = in_channels,
                    .out_channels = out_channels};
  memcpy(layer.kernel, window.size, sizeof layer.kernel);
  randomise_layer(&layer, random);
  return layer;
}

j3d_map_plan *map_set_up(const ConvCase *layer, j3d_map_args *args) {
  enum { SPARE_OUTPUTS = 3 };
  const Sites *sites = &layer->sites;
  const j3d_map_desc desc = conv_case_map_desc(layer);
  j3d_map_plan *plan;
  OK(j3d_map_plan_create(context, &desc, &plan));
  *args = (j3d_map_args){.size = sizeof *args,
                         .coords = tensor_on_device(sites->coords, J3D_I32, sites->count, 1 + sites->dims),
                         .batch = sites->batch};
  memcpy(args->shape, sites->shape, sizeof sites->shape);
  if (layer->kind != J3D_SUBMANIFOLD) {
    args->out_coords =
        tensor_on_device(NULL, J3D_I32, layer->out_sites.count + SPARE_OUTPUTS, 1 + sites->dims);
    args->out_rows = on_device(NULL, sizeof *args->out_rows);
  }
  OK(j3d_map_bytes(plan, sites->count, args->out_coords.rows, &args->buffer_bytes));
  args->buffer = on_device(NULL, args->buffer_bytes);
  return keep_plan(plan);
}

j3d_conv_desc conv_desc(const ConvCase *layer, const char *variant) {
  j3d_conv_desc desc = conv_case_desc(layer);
  desc.variant = variant;
  return desc;
}

/* Rows past the sites' count hold all ones. */
static j3d_tensor features_on_device(const ConvCase *layer, const ConvRun *run, const Sites *sites,
                                     const void *host, int channels) {
  const int64_t rows = sites == &layer->sites ? sites->count : run->map_args.out_coords.rows;
  const j3d_tensor tensor = tensor_on_device(NULL, layer->dtype, rows, channels);
  if (host)
    OK(j3d_upload(context, tensor.data, host, sites->count * channels * j3d_dtype_bytes(layer->dtype), NULL));
  return tensor;
}

static void set_up_gradients(const ConvCase *layer, ConvRun *run) {
  const j3d_conv_args *args = &run->args;
  run->backward = (j3d_conv_backward_args){
      .size = sizeof run->backward,
      .map = args->map,
      .grad_output =
          features_on_device(layer, run, conv_case_outputs(layer), layer->grad_output, layer->out_channels),
      .input = args->input,
      .weight = args->weight,
      .grad_input = tensor_on_device(NULL, layer->dtype, args->input.rows, args->input.cols),
      .grad_weight = tensor_on_device(NULL, layer->dtype, args->weight.rows, args->weight.cols),
      .grad_bias = tensor_on_device(NULL, layer->dtype, 1, layer->out_channels)};
  OK(j3d_conv_workspace_bytes(run->plan, args->output.rows, &run->backward.workspace_bytes));
  run->backward.workspace = on_device(NULL, run->backward.workspace_bytes);
}

ConvRun conv_set_up_with(const ConvCase *layer, const j3d_conv_desc *desc) {
  const Sites *outputs = conv_case_outputs(layer);
  ConvRun run = {.args = {.size = sizeof run.args,
                          .map = keep(calloc(1, sizeof(j3d_map))),
                          .activation = layer->activation,
                          .slope = layer->slope}};
  OK(j3d_conv_plan_create(context, desc, &run.plan));
  text_append(&conv_plans, &run.plan, sizeof(void *));
  run.map_plan = map_set_up(layer, &run.map_args);

  run.args.input = features_on_device(layer, &run, conv_case_inputs(layer), layer->input, layer->in_channels);
  run.args.output = features_on_device(layer, &run, outputs, NULL, layer->out_channels);
  run.args.weight = tensor_on_device(layer->weight, layer->dtype, layer->out_channels,
                                     (int64_t)conv_case_taps(layer) * conv_case_group_inputs(layer));
  if (layer->bias)
    run.args.bias = tensor_on_device(layer->bias, layer->dtype, 1, layer->out_channels);
  if (layer->scale)
    run.args.scale = tensor_on_device(layer->scale, layer->dtype, 1, layer->out_channels);
  if (layer->residual)
    run.args.residual = features_on_device(layer, &run, outputs, layer->residual, layer->out_channels);
  OK(j3d_conv_forward_workspace_bytes(run.plan, run.args.output.rows, &run.args.workspace_bytes));
  run.args.workspace = on_device(NULL, run.args.workspace_bytes);
  if (layer->backward)
    set_up_gradients(layer, &run);
  return run;
}

ConvRun conv_set_up(const ConvCase *layer, const char *variant) {
  const j3d_conv_desc desc = conv_desc(layer, variant);
  return conv_set_up_with(layer, &desc);
}

void *fetched(const j3d_tensor *tensor) {
  return on_host(tensor->data, tensor->rows * tensor->cols * j3d_dtype_bytes(tensor->dtype));
}

void *conv_execute(const ConvRun *run) {
  OK(j3d_map_build(run->map_plan, &run->map_args, NULL, run->args.map));
  OK(j3d_conv_forward(run->plan, &run->args, NULL));
  return fetched(&run->args.output);
}

enum { MOST_ROWS = 4096, MOST_CHANNELS = 300 };

/* The bound on the whole catches a small bias that each element's tolerance would let through. In f32 it
 * grows with very long sums, since matrix instructions truncate each addition. */
static void expect_verdict(const ConvCase *layer, const ConvVerdict *verdict, const char *result,
                           j3d_dtype dtype, int64_t values, int64_t rows_summed, const char *label) {
  enum { ENOUGH_FOR_A_NORM = 64 };
  label = text_of("%s, %s of %s %d to %d, %d taps, kind %d, %" PRId64 " sites", label ? label : "default",
                  result, j3d_dtype_name(layer->dtype), layer->in_channels, layer->out_channels,
                  conv_case_taps(layer), layer->kind, layer->sites.count);
  cr_assert_leq(verdict->worst, 1, "%s: [%" PRId64 "][%d] is %g, not %g", label, verdict->row,
                verdict->channel, verdict->actual, verdict->expected);
  if (values >= ENOUGH_FOR_A_NORM)
    cr_assert_leq(verdict->relative_l2,
                  layer->tf32        ? 1e-3
                  : dtype == J3D_F32 ? fmax(2e-6, 0x1p-25 * sqrt((double)rows_summed))
                                     : value_rounding(dtype),
                  "%s: %g", label, verdict->relative_l2);
}

void conv_expect_right(const ConvCase *layer, const void *output, const char *label) {
  ConvVerdict verdict;
  cr_assert(conv_check(layer, output, MOST_ROWS, &verdict));
  expect_verdict(layer, &verdict, "output", layer->dtype,
                 conv_case_outputs(layer)->count * layer->out_channels, 1, label);
}

void conv_expect_right_gradients(const ConvCase *layer, const ConvRun *run, const char *label) {
  const j3d_tensor *input = &run->backward.grad_input, *weight = &run->backward.grad_weight,
                   *bias = &run->backward.grad_bias;
  const int most_channels = layer->sites.count > MOST_ROWS ? 8 : MOST_CHANNELS;
  ConvVerdict verdict;
  OK(j3d_conv_backward(run->plan, &run->backward, NULL));
  if (input->cols) {
    cr_assert(conv_check_input_gradient(layer, fetched(input), MOST_ROWS, &verdict));
    expect_verdict(layer, &verdict, "input gradient", input->dtype,
                   conv_case_inputs(layer)->count * input->cols, 1, label);
  }
  if (weight->cols) {
    cr_assert(conv_check_weight_gradient(layer, fetched(weight), weight->dtype, most_channels, &verdict));
    expect_verdict(layer, &verdict, "weight gradient", weight->dtype,
                   weight->rows * conv_case_group_inputs(layer), conv_case_outputs(layer)->count, label);
  }
  if (bias->cols) {
    conv_check_bias_gradient(layer, fetched(bias), bias->dtype, &verdict);
    expect_verdict(layer, &verdict, "bias gradient", bias->dtype, bias->cols, 1, label);
  }
}

void conv_verify_run(const ConvCase *layer, const ConvRun *run, const char *label) {
  const void *output = conv_execute(run);
  if (layer->kind != J3D_SUBMANIFOLD) {
    const Sites *reached = &layer->out_sites;
    cr_assert_eq(*(int32_t *)on_host(run->map_args.out_rows, 4), reached->count);
    expect_same_indices(fetched(&run->map_args.out_coords), reached->coords,
                        reached->count * (1 + reached->dims), "the output sites");
  }
  conv_expect_right(layer, output, label);
  if (layer->backward)
    conv_expect_right_gradients(layer, run, label);
  OK(j3d_check(context, NULL));
}

void conv_verify(const ConvCase *layer, const char *variant) {
  const ConvRun run = conv_set_up(layer, variant);
  conv_verify_run(layer, &run, variant);
}

void expect_same_indices(const int32_t *actual, const int32_t *expected, int64_t count, const char *label) {
  int64_t i = 0;
  while (i < count && actual[i] == expected[i])
    i++;
  cr_assert_eq(i, count, "%s: element %" PRId64 " is %d, not %d", label ? label : "default", i, actual[i],
               expected[i]);
}
