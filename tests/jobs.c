#include "tests/jobs.h"

#include <inttypes.h>
#include <math.h>

#include "ops/spconv/window.h"
#include "reference/fps.h"
#include "reference/values.h"

static Text conv_plans, fps_plans; /* arrays of pointers */

__attribute__((destructor)) static void destroy_plans(void) {
  for (size_t i = 0; i < conv_plans.length / sizeof(void *); i++)
    j3d_conv_plan_destroy(((j3d_conv_plan **)conv_plans.data)[i]);
  for (size_t i = 0; i < fps_plans.length / sizeof(void *); i++)
    j3d_fps_plan_destroy(((j3d_fps_plan **)fps_plans.data)[i]);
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
}

ConvCase random_layer(Random *random, j3d_dtype dtype, int in_channels, int out_channels, const char *kernel,
                      int64_t sites) {
  Window window;
  OK(window_parse(kernel, &window));
  ConvCase layer = {.sites = crowded_sites(random, window.dims, sites),
                    .dtype = dtype,
                    .in_channels = in_channels,
                    .out_channels = out_channels};
  memcpy(layer.kernel, window.size, sizeof layer.kernel);
  randomise_layer(&layer, random);
  return layer;
}

j3d_conv_desc conv_desc(const ConvCase *layer, const char *variant) {
  j3d_conv_desc desc = {.size = sizeof desc,
                        .dtype = layer->dtype,
                        .in_channels = layer->in_channels,
                        .out_channels = layer->out_channels,
                        .dims = layer->sites.dims,
                        .sites = {.min = layer->sites.count, .max = layer->sites.count + 1},
                        .variant = variant};
  memcpy(desc.kernel, layer->kernel, sizeof desc.kernel);
  return desc;
}

ConvRun conv_set_up(const ConvCase *layer, const char *variant) {
  const Sites *sites = &layer->sites;
  const j3d_conv_desc desc = conv_desc(layer, variant);
  j3d_map_desc map_desc = {.size = sizeof map_desc, .dims = sites->dims};
  memcpy(map_desc.kernel, layer->kernel, sizeof map_desc.kernel);
  memcpy(map_desc.dilation, layer->dilation, sizeof map_desc.dilation);
  ConvRun run = {.map_args = {.size = sizeof run.map_args, .batch = sites->batch},
                 .args = {.size = sizeof run.args, .map = keep(calloc(1, sizeof(j3d_map)))}};
  OK(j3d_conv_plan_create(context, &desc, &run.plan));
  text_append(&conv_plans, &run.plan, sizeof(void *));
  OK(j3d_map_plan_create(context, &map_desc, &run.map_plan));
  keep(run.map_plan);

  memcpy(run.map_args.shape, sites->shape, sizeof sites->shape);
  OK(j3d_map_bytes(run.map_plan, sites->count, &run.map_args.buffer_bytes));
  run.map_args.buffer = on_device(NULL, run.map_args.buffer_bytes);
  run.map_args.coords = tensor_on_device(sites->coords, J3D_I32, sites->count, 1 + sites->dims);
  run.args.input = tensor_on_device(layer->input, layer->dtype, sites->count, layer->in_channels);
  run.args.weight = tensor_on_device(layer->weight, layer->dtype, layer->out_channels,
                                     (int64_t)conv_case_taps(layer) * layer->in_channels);
  if (layer->bias)
    run.args.bias = tensor_on_device(layer->bias, layer->dtype, 1, layer->out_channels);
  run.args.output = tensor_on_device(NULL, layer->dtype, sites->count, layer->out_channels);
  return run;
}

void *conv_execute(const ConvRun *run) {
  const j3d_tensor *output = &run->args.output;
  OK(j3d_map_build(run->map_plan, &run->map_args, NULL, run->args.map));
  OK(j3d_conv_forward(run->plan, &run->args, NULL));
  return on_host(output->data, output->rows * output->cols * j3d_dtype_bytes(output->dtype));
}

/* The bound on the whole catches a small bias that each element's tolerance would let through. */
void conv_expect_right(const ConvCase *layer, const void *output, const char *label) {
  enum { MOST_ROWS = 4096, ENOUGH_FOR_A_NORM = 64 };
  ConvVerdict verdict;
  cr_assert(conv_check(layer, output, MOST_ROWS, &verdict));
  label = text_of("%s, %s %d to %d, %d taps, %" PRId64 " sites", label ? label : "default",
                  j3d_dtype_name(layer->dtype), layer->in_channels, layer->out_channels,
                  conv_case_taps(layer), layer->sites.count);
  cr_assert_leq(verdict.worst, 1, "%s: [%" PRId64 "][%d] is %g, not %g", label, verdict.row, verdict.channel,
                verdict.actual, verdict.expected);
  if (layer->sites.count * layer->out_channels >= ENOUGH_FOR_A_NORM)
    cr_assert_leq(verdict.relative_l2, layer->dtype == J3D_F32 ? 2e-6 : value_rounding(layer->dtype),
                  "%s: %g", label, verdict.relative_l2);
}

void conv_verify(const ConvCase *layer, const char *variant) {
  const ConvRun run = conv_set_up(layer, variant);
  conv_expect_right(layer, conv_execute(&run), variant);
  OK(j3d_check(context, NULL));
}

FpsRun fps_set_up(const float *points, int64_t clouds, int64_t count, int64_t samples, const char *variant) {
  const j3d_fps_desc desc = {.size = sizeof desc,
                             .dtype = J3D_F32,
                             .points = {.min = count, .max = count ? count : 1},
                             .variant = variant};
  FpsRun run = {.args = {.size = sizeof run.args,
                         .points = tensor_on_device(points, J3D_F32, clouds * count, 3),
                         .indices = tensor_on_device(NULL, J3D_I32, clouds, samples)}};
  OK(j3d_fps_plan_create(context, &desc, &run.plan));
  text_append(&fps_plans, &run.plan, sizeof(void *));
  OK(j3d_fps_workspace_bytes(run.plan, clouds, count, &run.args.workspace_bytes));
  run.args.workspace = on_device(NULL, run.args.workspace_bytes);
  return run;
}

int32_t *fps_execute(const FpsRun *run) {
  OK(j3d_fps(run->plan, &run->args, NULL));
  return on_host(run->args.indices.data, run->args.indices.rows * run->args.indices.cols * sizeof(int32_t));
}

void expect_same_indices(const int32_t *actual, const int32_t *expected, int64_t count, const char *label) {
  int64_t i = 0;
  while (i < count && actual[i] == expected[i])
    i++;
  cr_assert_eq(i, count, "%s: element %" PRId64 " is %d, not %d", label ? label : "default", i, actual[i],
               expected[i]);
}

void fps_verify(const float *points, int64_t clouds, int64_t count, int64_t samples, const char *variant) {
  const FpsRun run = fps_set_up(points, clouds, count, samples, variant);
  int32_t *expected = keep(calloc(clouds * samples + 1, sizeof *expected));
  for (int64_t cloud = 0; cloud < clouds; cloud++)
    cr_assert(fps_reference(points + cloud * count * 3, count, 3, samples, expected + cloud * samples));
  expect_same_indices(fps_execute(&run), expected, clouds * samples, variant);
  OK(j3d_check(context, NULL));
}
