/* Arithmetic on rows, by the definitions and in doubles. */
#include <math.h>

#include <jit3d/operation.h>
#include <jit3d/ops/rowwise.h>

#include "reference/values.h"

j3d_hook rowwise_reference;

static double activate(const j3d_rowwise_call *call, double x) {
  const double sigmoid = 1 / (1 + exp(-x)), softplus = log1p(exp(x)), hard = fmin(fmax(x + 3, 0), 6) / 6;
  const double values[] = {[J3D_ROWWISE_FUNCTION_IDENTITY] = x,
                           [J3D_ROWWISE_FUNCTION_RELU] = fmax(x, 0),
                           [J3D_ROWWISE_FUNCTION_LEAKY_RELU] = x < 0 ? call->alpha * x : x,
                           [J3D_ROWWISE_FUNCTION_SIGMOID] = sigmoid,
                           [J3D_ROWWISE_FUNCTION_ELU] = x < 0 ? call->alpha * expm1(x) : x,
                           [J3D_ROWWISE_FUNCTION_CLAMP] = fmin(fmax(x, call->alpha), call->beta),
                           [J3D_ROWWISE_FUNCTION_TANH] = tanh(x),
                           [J3D_ROWWISE_FUNCTION_GELU] = x / 2 * (1 + erf(x / M_SQRT2)),
                           [J3D_ROWWISE_FUNCTION_GELU_TANH] =
                               x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * pow(x, 3)))),
                           [J3D_ROWWISE_FUNCTION_SILU] = x * sigmoid,
                           [J3D_ROWWISE_FUNCTION_MISH] = x * tanh(softplus),
                           [J3D_ROWWISE_FUNCTION_SOFTPLUS] = softplus,
                           [J3D_ROWWISE_FUNCTION_HARDSIGMOID] = hard,
                           [J3D_ROWWISE_FUNCTION_HARDSWISH] = x * hard,
                           [J3D_ROWWISE_FUNCTION_ABS] = fabs(x),
                           [J3D_ROWWISE_FUNCTION_EXP] = exp(x),
                           [J3D_ROWWISE_FUNCTION_LOG] = log(x),
                           [J3D_ROWWISE_FUNCTION_SQRT] = sqrt(x),
                           [J3D_ROWWISE_FUNCTION_RSQRT] = 1 / sqrt(x)};
  return values[call->function];
}

static void run_row(const j3d_rowwise_call *call, int64_t row) {
  const double channels = (double)call->channels;
  double mean = 0, variance = 0, exponentials = 0;
  for (int64_t channel = 0; channel < call->channels; channel++)
    mean += element_load(&call->input, row, channel) / channels;
  for (int64_t channel = 0; channel < call->channels; channel++) {
    variance += pow(element_load(&call->input, row, channel) - mean, 2) / channels;
    exponentials += exp(element_load(&call->input, row, channel));
  }
  for (int64_t channel = 0; channel < call->channels; channel++) {
    const double given = element_load(&call->input, row, channel);
    const double normalised[] = {[J3D_ROWWISE_NORMALISE_NONE] = given,
                                 [J3D_ROWWISE_NORMALISE_LAYER] =
                                     (given - mean) / sqrt(variance + call->epsilon),
                                 [J3D_ROWWISE_NORMALISE_SOFTMAX] = exp(given) / exponentials,
                                 [J3D_ROWWISE_NORMALISE_LOG_SOFTMAX] = given - log(exponentials)};
    double x = normalised[call->normalise];
    if (call->affine.data)
      x = x * element_load(&call->affine, channel, 0) + element_load(&call->affine, channel, 1);
    if (call->other.data) {
      const double y = element_load(&call->other, row, channel % call->other_channels);
      x = call->combine == J3D_ROWWISE_COMBINE_ADD        ? x + y
          : call->combine == J3D_ROWWISE_COMBINE_SUBTRACT ? x - y
          : call->combine == J3D_ROWWISE_COMBINE_MULTIPLY ? x * y
          : call->combine == J3D_ROWWISE_COMBINE_DIVIDE   ? x / y
                                                          : fmax(x, y);
    }
    element_store(&call->output, row, channel, activate(call, x));
  }
}

j3d_status rowwise_reference(const j3d_run *run) {
  const j3d_rowwise_call *call = run->call;
  for (int64_t row = 0; row < call->rows; row++)
    run_row(call, row);
  return J3D_OK;
}
