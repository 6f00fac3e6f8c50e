/* Adam, an element at a time. */
#include <math.h>
#include <stdlib.h>

#include <jit3d/operation.h>
#include <jit3d/ops/adam.h>

#include "base/status.h"
#include "reference/harmonics.h"
#include "reference/values.h"

j3d_hook adam_reference, adam_harmonics_reference;

static j3d_status take_step(const j3d_adam_call *call) {
  if (call->skip.data && element_load(&call->skip, 0, 0))
    return J3D_OK;
  const double step =
      (double)call->step + (call->device_step.data ? element_load(&call->device_step, 0, 0) : 0);
  const double first_bias = step > 0 ? 1 - pow(call->beta1, step) : 1;
  const double second_bias = step > 0 ? 1 - pow(call->beta2, step) : 1;
  for (int64_t item = 0; item < call->parameters.count; item++) {
    const j3d_tensor *parameters = &call->parameters.items[item], *means = &call->exp_avg.items[item],
                     *squares = &call->exp_avg_sq.items[item];
    const double rate = call->rate * (call->rates.data ? element_load(&call->rates, item, 0) : 1);
    for (int64_t i = 0; i < parameters->rows; i++) {
      if (call->visible.data && element_load(&call->visible, i / (parameters->rows / call->rows), 0) <= 0)
        continue;
      const double gradient = element_load(&call->gradients.items[item], i, 0);
      const double mean = call->beta1 * element_load(means, i, 0) + (1 - call->beta1) * gradient;
      const double square =
          call->beta2 * element_load(squares, i, 0) + (1 - call->beta2) * gradient * gradient;
      const double change = mean / first_bias / (sqrt(square / second_bias) + call->epsilon);
      element_store(means, i, 0, mean);
      element_store(squares, i, 0, square);
      element_store(parameters, i, 0, element_load(parameters, i, 0) - rate * change);
    }
  }
  return J3D_OK;
}

j3d_status adam_reference(const j3d_run *run) { return take_step(run->call); }

j3d_status adam_harmonics_reference(const j3d_run *run) {
  const j3d_adam_harmonics_call *call = run->call;
  const int64_t width = 3 * call->terms, length = call->rows * width;
  float *gradients = calloc(length + 1, sizeof *gradients);
  if (!gradients)
    return OUT_OF_MEMORY();
  for (int64_t row = 0; row < call->rows; row++) {
    double ratios[MOST_TERMS];
    find_harmonic_ratios(&call->means, row, call->position.data, call->degree, ratios);
    for (int64_t i = 0; i < width; i++)
      gradients[row * width + i] =
          (float)(ratios[1 + i / 3] * element_load(&call->grad_constant, row, i % 3));
  }
#define LIST_OF(values)                                                                                      \
  { &(j3d_tensor){values, J3D_F32, .rows = length, .cols = 1}, 1 }
  const j3d_status status = take_step(&(j3d_adam_call){.parameters = LIST_OF(call->parameters.data),
                                                       .gradients = LIST_OF(gradients),
                                                       .exp_avg = LIST_OF(call->exp_avg.data),
                                                       .exp_avg_sq = LIST_OF(call->exp_avg_sq.data),
                                                       .rate = call->rate,
                                                       .rates = call->rates,
                                                       .beta1 = call->beta1,
                                                       .beta2 = call->beta2,
                                                       .epsilon = call->epsilon,
                                                       .step = call->step,
                                                       .device_step = call->device_step,
                                                       .rows = call->rows,
                                                       .visible = call->visible,
                                                       .skip = call->skip});
  free(gradients);
  return status;
}
