/* Batch normalisation, by the definitions and in doubles. */
#include <math.h>

#include <jit3d/operation.h>
#include <jit3d/ops/batch_norm.h>

#include "reference/values.h"

j3d_hook batch_norm_reference, batch_norm_tracked_reference, batch_norm_backward_reference;

typedef struct {
  double mean, variance;
} Moments;

static double load_or(const j3d_tensor *tensor, int64_t row, int64_t channel, double absent) {
  return tensor->data ? element_load(tensor, row, channel) : absent;
}

static void store_if_given(const j3d_tensor *tensor, int64_t row, int64_t channel, double value) {
  if (tensor->data)
    element_store(tensor, row, channel, value);
}

static double slope_below_zero(int64_t activation, double slope) {
  return activation == J3D_BATCH_NORM_ACTIVATION_IDENTITY ? 1
         : activation == J3D_BATCH_NORM_ACTIVATION_RELU   ? 0
                                                          : slope;
}

static Moments moments_of(const j3d_tensor *input, int64_t channel) {
  Moments moments = {0, 0};
  for (int64_t row = 0; row < input->rows; row++)
    moments.mean += element_load(input, row, channel) / (double)input->rows;
  for (int64_t row = 0; row < input->rows; row++)
    moments.variance += pow(element_load(input, row, channel) - moments.mean, 2) / (double)input->rows;
  return moments;
}

static void normalise(const j3d_batch_norm_call *call, int64_t channel, Moments moments) {
  const double deviation = sqrt(moments.variance + call->epsilon);
  element_store(&call->statistics, 0, channel, moments.mean);
  element_store(&call->statistics, 1, channel, 1 / deviation);
  element_store(&call->statistics, 2, channel, load_or(&call->bias, 0, channel, 0));
  for (int64_t row = 0; row < call->rows; row++) {
    const double normalised = (element_load(&call->input, row, channel) - moments.mean) / deviation;
    const double y = normalised * load_or(&call->weight, 0, channel, 1) +
                     load_or(&call->bias, 0, channel, 0) + load_or(&call->residual, row, channel, 0);
    element_store(&call->output, row, channel,
                  y < 0 ? slope_below_zero(call->activation, call->slope) * y : y);
  }
}

j3d_status batch_norm_reference(const j3d_run *run) {
  const j3d_batch_norm_call *call = run->call;
  for (int64_t channel = 0; channel < call->channels; channel++)
    normalise(call, channel,
              call->fixed ? (Moments){element_load(&call->mean, 0, channel),
                                      element_load(&call->variance, 0, channel)}
                          : moments_of(&call->input, channel));
  return J3D_OK;
}

static void move_towards(const j3d_tensor *running, int64_t channel, double value, double momentum) {
  element_store(running, 0, channel, (1 - momentum) * element_load(running, 0, channel) + momentum * value);
}

j3d_status batch_norm_tracked_reference(const j3d_run *run) {
  const j3d_batch_norm_tracked_call *call = run->call;
  const double rows = (double)call->rows;
  for (int64_t channel = 0; channel < call->channels; channel++) {
    const Moments moments = moments_of(&call->input, channel);
    normalise(run->call, channel, moments);
    move_towards(&call->running_mean, channel, moments.mean, call->momentum);
    move_towards(&call->running_variance, channel, moments.variance * rows / (rows - 1), call->momentum);
  }
  store_if_given(&call->batches, 0, 0, load_or(&call->batches, 0, 0, 0) + 1);
  return J3D_OK;
}

static double normalised_at(const j3d_batch_norm_backward_call *call, int64_t row, int64_t channel) {
  return (element_load(&call->input, row, channel) - element_load(&call->statistics, 0, channel)) *
         element_load(&call->statistics, 1, channel);
}

static double gradient_before_activation(const j3d_batch_norm_backward_call *call, int64_t row,
                                         int64_t channel) {
  const double y = load_or(&call->output, row, channel,
                           normalised_at(call, row, channel) * load_or(&call->weight, 0, channel, 1) +
                               element_load(&call->statistics, 2, channel));
  return element_load(&call->grad_output, row, channel) *
         (y > 0 ? 1 : slope_below_zero(call->activation, call->slope));
}

j3d_status batch_norm_backward_reference(const j3d_run *run) {
  const j3d_batch_norm_backward_call *call = run->call;
  for (int64_t channel = 0; channel < call->channels; channel++) {
    const double scale = element_load(&call->statistics, 1, channel) * load_or(&call->weight, 0, channel, 1);
    double grad_bias = 0, grad_weight = 0;
    for (int64_t row = 0; row < call->rows; row++) {
      grad_bias += gradient_before_activation(call, row, channel);
      grad_weight += gradient_before_activation(call, row, channel) * normalised_at(call, row, channel);
    }
    store_if_given(&call->grad_bias, 0, channel, grad_bias);
    store_if_given(&call->grad_weight, 0, channel, grad_weight);
    for (int64_t row = 0; row < call->rows; row++) {
      const double grad = gradient_before_activation(call, row, channel);
      const double through_statistics =
          call->fixed ? 0
                      : (grad_bias + grad_weight * normalised_at(call, row, channel)) / (double)call->rows;
      store_if_given(&call->grad_input, row, channel, scale * (grad - through_statistics));
      store_if_given(&call->grad_residual, row, channel, grad);
    }
  }
  return J3D_OK;
}
