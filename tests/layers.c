#include "tests/layers.h"

#include <inttypes.h>
#include <math.h>

#include "reference/links.h"
#include "reference/values.h"

ConvCase usual_layer(Random *random, j3d_map_kind kind, int64_t sites) {
  ConvCase layer = random_layer(random, J3D_F16, 16, 16, "3x3x3", sites);
  layer.kind = kind;
  layer.backward = true;
  for (int axis = 0; kind != J3D_SUBMANIFOLD && axis < 3; axis++) {
    layer.stride[axis] = 2;
    layer.padding[axis] = 1;
  }
  randomise_layer(&layer, random);
  return layer;
}

static char *row_of(const j3d_tensor *tensor, int64_t row) {
  const int64_t stride = tensor->row_stride ? tensor->row_stride : tensor->cols;
  return (char *)tensor->data + row * stride * j3d_dtype_bytes(tensor->dtype);
}

void move_rows(j3d_tensor *tensor, void *data, int64_t stride) {
  const j3d_tensor old = *tensor;
  tensor->data = data;
  tensor->row_stride = stride;
  for (int64_t row = 0; row < old.rows; row++)
    OK(j3d_copy(context, row_of(tensor, row), row_of(&old, row), old.cols * j3d_dtype_bytes(old.dtype),
                NULL));
}

void *gathered(const j3d_tensor *tensor) {
  j3d_tensor dense = *tensor;
  if (tensor->row_stride)
    move_rows(&dense, tensor_on_device(NULL, dense.dtype, dense.rows, dense.cols).data, 0);
  return fetched(&dense);
}

PoolRun pool_set_up(const ConvCase *layer, j3d_pool_mode mode) {
  const int channels = layer->in_channels;
  j3d_pool_desc desc = {.size = sizeof desc,
                        .dtype = layer->dtype,
                        .channels = channels,
                        .dims = layer->sites.dims,
                        .mode = mode};
  memcpy(desc.kernel, layer->kernel, sizeof desc.kernel);
  PoolRun run = {.mode = mode, .args = {.size = sizeof run.args, .map = keep(calloc(1, sizeof(j3d_map)))}};
  OK(j3d_pool_plan_create(context, &desc, &run.plan));
  keep(run.plan);

  run.map_plan = map_set_up(layer, &run.map_args);
  int64_t outputs;
  OK(j3d_map_build(run.map_plan, &run.map_args, NULL, run.args.map));
  OK(j3d_map_count_outputs(run.args.map, NULL, &outputs));
  cr_assert_eq(outputs, conv_case_outputs(layer)->count);
  run.args.input = tensor_on_device(layer->input, layer->dtype, layer->sites.count, channels);
  run.args.output = tensor_on_device(NULL, layer->dtype, outputs, channels);
  run.args.grad_output = tensor_on_device(layer->grad_output, layer->dtype, outputs, channels);
  run.args.grad_input = tensor_on_device(NULL, layer->dtype, layer->sites.count, channels);
  return run;
}

void pool_execute(const PoolRun *run) {
  OK(j3d_pool_forward(run->plan, &run->args, NULL));
  OK(j3d_pool_backward(run->plan, &run->args, NULL));
  OK(j3d_check(context, NULL));
}

typedef struct {
  double value, magnitude; /* of its terms together; 0 if it must be exact */
  int terms;
} Pooled;

static void add_term(Pooled *sum, double term) {
  *sum = (Pooled){sum->value + term, sum->magnitude + fabs(term), sum->terms + 1};
}

static void expect_pooled(const j3d_tensor *tensor, const Pooled *expected, const char *name) {
  const void *values = gathered(tensor);
  for (int64_t i = 0; i < tensor->rows * tensor->cols; i++) {
    const Pooled exact = expected[i];
    const double actual = value_load(tensor->dtype, values, i);
    const double rounding = fmax(value_rounding(tensor->dtype) * fabs(exact.value), 0x1p-25);
    const double tolerance = exact.magnitude ? rounding + 0x1p-24 * (exact.terms + 1) * exact.magnitude : 0;
    if (isnan(exact.value) ? !isnan(actual) : !(fabs(actual - exact.value) <= tolerance))
      cr_assert_fail("%s[%" PRId64 "][%" PRId64 "] is %g, not %g", name, i / tensor->cols, i % tensor->cols,
                     actual, exact.value);
  }
}

void pool_verify_run(const ConvCase *layer, const PoolRun *run) {
  const int64_t channels = layer->in_channels, outputs = conv_case_outputs(layer)->count;
  Pooled *output = keep(calloc(outputs * channels + 1, sizeof *output)),
         *grad_input = keep(calloc(layer->sites.count * channels + 1, sizeof *grad_input));
  int *inputs_read = keep(calloc(outputs + 1, sizeof *inputs_read));
  Links links;
  cr_assert(links_list(layer, &links));
  for (int64_t i = 0; i < links.count; i++)
    inputs_read[links.items[i].output]++;

  for (int64_t i = 0; run->mode == J3D_POOL_MAX && i < outputs * channels; i++)
    output[i].value = -INFINITY;

  for (int backward = 0; backward < 2; backward++)
    for (int64_t i = 0; i < links.count * channels; i++) {
      const Link link = links.items[i / channels];
      const int64_t from = link.input * channels + i % channels, to = link.output * channels + i % channels;
      const double input = value_load(layer->dtype, layer->input, from),
                   gradient = value_load(layer->dtype, layer->grad_output, to);
      if (run->mode == J3D_POOL_AVERAGE)
        add_term(backward ? &grad_input[from] : &output[to],
                 (backward ? gradient : input) / inputs_read[link.output]);
      else if (!backward && (isnan(input) || input > output[to].value))
        output[to].value = input;
      else if (backward && input == output[to].value)
        add_term(&grad_input[from], gradient);
    }
  free(links.items);

  pool_execute(run);
  const char *label = text_of("mode %d, kind %d, %" PRId64 " channels", run->mode, layer->kind, channels);
  expect_pooled(&run->args.output, output, text_of("%s: output", label));
  expect_pooled(&run->args.grad_input, grad_input, text_of("%s: grad_input", label));
}
