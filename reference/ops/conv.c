/* Judging a convolution and its gradients. Of a large layer, a spread of rows or channels stands for all. */
#include <math.h>
#include <stdlib.h>

#include <jit3d/ops/conv.h>
#include <jit3d/ops/conv_backward.h>
#include <jit3d/ops/conv_grouped.h>
#include <jit3d/ops/conv_grouped_backward.h>

#include "reference/ops/map.h"

enum { SMALL_LAYER = 4096, ROWS_CHECKED = 256, CHANNELS_CHECKED = 4 };

j3d_hook conv_sample, conv_backward_sample, conv_judge, conv_backward_judge, conv_grouped_judge,
    conv_grouped_backward_judge;

/* So that sums are about 1. */
static j3d_status scale_weight(const j3d_tensor *weight) {
  values_fill(&(Random){2}, weight->dtype, weight->data, weight->rows * weight->cols,
              1 / sqrt((double)weight->cols));
  return J3D_OK;
}

j3d_status conv_sample(const j3d_run *run) {
  return scale_weight(&((const j3d_conv_call *)run->call)->weight);
}

j3d_status conv_backward_sample(const j3d_run *run) {
  return scale_weight(&((const j3d_conv_backward_call *)run->call)->weight);
}

/* The gradient's fields are the first of the forward pass's. */
static ConvCase layer_of(const j3d_run *run, bool inverse, const j3d_tensor *input, const j3d_tensor *weight,
                         j3d_dtype dtype) {
  const j3d_conv_backward_problem *problem = run->problem;
  ConvCase layer = case_on_map(run);
  layer.inverse = inverse;
  layer.tf32 = problem->dtype == J3D_TF32;
  layer.dtype = dtype;
  layer.in_channels = (int)problem->in_channels;
  layer.out_channels = (int)problem->out_channels;
  layer.input = input->data;
  layer.weight = weight->data;
  return layer;
}

static int64_t rows_checked(const ConvCase *layer) {
  return layer->sites.count <= SMALL_LAYER ? INT64_MAX : ROWS_CHECKED;
}

/* The rows of a row_map have no coordinates. With one tap, any that differ will do. */
static bool invent_sites(Sites *sites) {
  sites->coords = calloc(sites->count + 1, sizeof(int32_t[2]));
  for (int64_t row = 0; sites->coords && row < sites->count; row++)
    site_at(sites, row)[1] = (int32_t)row;
  return sites->coords;
}

static j3d_status judge_output(const j3d_run *run, int64_t groups) {
  const j3d_conv_call *call = run->call;
  ConvCase layer = layer_of(run, call->inverse, &call->input, &call->weight, call->output.dtype);
  ConvVerdict verdict;
  layer.groups = (int)groups;
  layer.bias = call->bias.data;
  layer.scale = call->scale.data;
  layer.affine = call->affine.data;
  layer.residual = call->residual.data;
  layer.activation = call->activation;
  layer.slope = (float)call->slope;
  const bool has_sites = layer.sites.coords || !layer.sites.count;
  const bool has_memory = (has_sites || invent_sites(&layer.sites)) &&
                          conv_check(&layer, call->output.data, rows_checked(&layer), &verdict);
  if (!has_sites)
    free(layer.sites.coords);
  return report_verdict("output", has_memory, &verdict);
}

static j3d_status judge_gradients(const j3d_run *run, int64_t groups) {
  const j3d_conv_backward_call *call = run->call;
  const j3d_tensor *of_input = &call->grad_input, *of_weight = &call->grad_weight,
                   *of_bias = &call->grad_bias;
  ConvCase layer = layer_of(run, call->inverse, &call->input, &call->weight, call->grad_output.dtype);
  const int channels = layer.sites.count <= SMALL_LAYER ? INT32_MAX : CHANNELS_CHECKED;
  ConvVerdict verdict = {0};
  layer.groups = (int)groups;
  layer.grad_output = call->grad_output.data;
  if (of_input->data)
    TRY(report_verdict("grad_input",
                       conv_check_input_gradient(&layer, of_input->data, rows_checked(&layer), &verdict),
                       &verdict));
  if (of_weight->data)
    TRY(report_verdict(
        "grad_weight",
        conv_check_weight_gradient(&layer, of_weight->data, of_weight->dtype, channels, &verdict), &verdict));
  if (of_bias->data)
    conv_check_bias_gradient(&layer, of_bias->data, of_bias->dtype, &verdict);
  return report_verdict("grad_bias", true, &verdict);
}

j3d_status conv_judge(const j3d_run *run) { return judge_output(run, 1); }
j3d_status conv_backward_judge(const j3d_run *run) { return judge_gradients(run, 1); }

/* A grouped call is laid out as a plain one. */

j3d_status conv_grouped_judge(const j3d_run *run) {
  return judge_output(run, ((const j3d_conv_grouped_problem *)run->problem)->groups);
}

j3d_status conv_grouped_backward_judge(const j3d_run *run) {
  return judge_gradients(run, ((const j3d_conv_grouped_backward_problem *)run->problem)->groups);
}
