/* Adam, an element at a time. */
#include <math.h>

#include <jit3d/operation.h>
#include <jit3d/ops/adam.h>

#include "reference/values.h"

j3d_hook adam_reference;

j3d_status adam_reference(const j3d_run *run) {
  const j3d_adam_call *call = run->call;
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
