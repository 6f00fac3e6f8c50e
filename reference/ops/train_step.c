/* The activations, and a training step's settings and record. */
#include <math.h>

#include <jit3d/operation.h>
#include <jit3d/ops/train_step.h>

#include "reference/values.h"

j3d_hook activate_reference, activate_backward_reference, begin_step_reference, record_step_reference;

j3d_status activate_reference(const j3d_run *run) {
  const j3d_activate_call *call = run->call;
  for (int64_t row = 0; row < call->gaussians; row++) {
    for (int axis = 0; axis < 3; axis++)
      element_store(&call->scales, row, axis, exp(element_load(&call->log_scales, row, axis)));
    element_store(&call->opacities, row, 0, 1 / (1 + exp(-element_load(&call->logit_opacities, row, 0))));
  }
  return J3D_OK;
}

j3d_status activate_backward_reference(const j3d_run *run) {
  const j3d_activate_backward_call *call = run->call;
  for (int64_t row = 0; row < call->gaussians; row++) {
    for (int axis = 0; axis < 3; axis++)
      element_store(&call->grad_log_scales, row, axis,
                    (element_load(&call->grad_scales, row, axis) + call->scale_penalty) *
                        element_load(&call->scales, row, axis));
    const double opacity = element_load(&call->opacities, row, 0);
    element_store(&call->grad_logit_opacities, row, 0,
                  (element_load(&call->grad_opacities, row, 0) + call->opacity_penalty) * opacity *
                      (1 - opacity));
  }
  return J3D_OK;
}

j3d_status begin_step_reference(const j3d_run *run) {
  enum { ALPHA = 3, CHANNELS };
  static const uint8_t CLEAR[CHANNELS] = {0};
  const j3d_begin_step_call *call = run->call;
  const int64_t row = (int64_t)element_load(&call->step, 0, 0) % call->rows;
  for (int64_t column = 0; column < call->columns; column++)
    element_store(&call->settings, 0, column, element_load(&call->schedule, row, column));
  for (int64_t pixel = 0; pixel < call->pixels; pixel++) {
    const int64_t source = (int64_t)element_load(&call->starts, row, 0) + pixel;
    const uint8_t *from =
        source >= 0 && source < call->stored ? (const uint8_t *)call->photos.data + CHANNELS * source : CLEAR;
    uint8_t *to = (uint8_t *)call->target.data + CHANNELS * pixel;
    for (int channel = 0; channel < ALPHA; channel++) {
      const double background = fmin(fmax(element_load(&call->schedule, row, channel), 0), 1);
      to[channel] =
          (uint8_t)fminf((float)from[channel] + floorf((float)(background * (255 - from[ALPHA]) + 0.5)), 255);
    }
    to[ALPHA] = 255;
  }
  return J3D_OK;
}

j3d_status record_step_reference(const j3d_run *run) {
  const j3d_record_step_call *call = run->call;
  const int64_t *pairs = call->pairs.data;
  int64_t *most_pairs = call->most_pairs.data;
  int32_t *step = call->step.data, *skipped = call->skipped.data;
  element_store(&call->losses, *step % call->rows, 0, element_load(&call->loss, 0, 0));
  ++*step;
  *most_pairs = pairs[0] > *most_pairs ? pairs[0] : *most_pairs;
  if (*skipped || pairs[1])
    ++*skipped;
  return J3D_OK;
}
