#include "tests/ops/spconv/layers.h"

#include <inttypes.h>

#include "reference/pool.h"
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
  keep_plan(run.plan);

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

void pool_verify_run(const ConvCase *layer, const PoolRun *run) {
  ConvVerdict verdicts[2];
  pool_execute(run);
  cr_assert(pool_check(layer, run->mode, gathered(&run->args.output), gathered(&run->args.grad_input),
                       &verdicts[0], &verdicts[1]));
  for (int i = 0; i < 2; i++)
    cr_assert_leq(verdicts[i].worst, 1, "mode %d, kind %d, %d channels: %s[%" PRId64 "][%d] is %g, not %g",
                  run->mode, layer->kind, layer->in_channels, i ? "grad_input" : "output", verdicts[i].row,
                  verdicts[i].channel, verdicts[i].actual, verdicts[i].expected);
}
