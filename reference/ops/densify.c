/* Densification, one Gaussian at a time. What decides a Gaussian's fate is rounded to f32, as on a device. */
#include <math.h>
#include <stdbool.h>

#include <jit3d/operation.h>
#include <jit3d/ops/densify.h>

#include "reference/values.h"

enum { KEPT, CLONE, HALF };

j3d_hook densify_tally_reference, densify_choose_reference, densify_gather_reference, densify_split_reference;

j3d_status densify_tally_reference(const j3d_run *run) {
  const j3d_densify_tally_call *call = run->call;
  if (call->skip.data && element_load(&call->skip, 0, 0))
    return J3D_OK;
  for (int64_t row = 0; row < call->gaussians; row++) {
    if (element_load(&call->radii, row, 0) <= 0)
      continue;
    const double length = hypot(element_load(&call->screen_gradients, row, 0) * (double)call->width / 2,
                                element_load(&call->screen_gradients, row, 1) * (double)call->height / 2);
    element_store(&call->statistics, row, 0, element_load(&call->statistics, row, 0) + length);
    element_store(&call->statistics, row, 1, element_load(&call->statistics, row, 1) + 1);
  }
  return J3D_OK;
}

/* ---- Choosing ---- */

static float largest_log_scale(const j3d_densify_choose_call *call, int64_t row) {
  const float *scales = (const float *)call->log_scales.data + 3 * row;
  return fmaxf(scales[0], fmaxf(scales[1], scales[2]));
}

/* How many rows it takes, if only mean gradients from `cutoff` up may grow. */
static int offspring(const j3d_densify_choose_call *call, int64_t row, double cutoff) {
  const float *statistics = (const float *)call->statistics.data + 2 * row;
  const float gradient = statistics[0] / fmaxf(statistics[1], 1);
  const bool is_steep = gradient > (float)call->threshold;
  float largest = largest_log_scale(call, row);
  if (is_steep && largest > (float)call->split_log_scale)
    largest -= (float)log(1.6);
  if (!(element_load(&call->logit_opacities, row, 0) >= (float)call->least_logit_opacity &&
        largest <= (float)call->most_log_scale))
    return 0;
  return 1 + (is_steep && gradient >= cutoff);
}

/* The cutoffs that may be chosen are the numbers with four bits of fraction. */
static double cutoff_at(int level) { return level ? ldexp(16 + level % 16, level / 16 - 131) : 0; }

static double lowest_cutoff_that_fits(const j3d_densify_choose_call *call) {
  int low = 0, high = 4096;
  while (low < high) {
    const int middle = (low + high) / 2;
    int64_t rows = 0;
    for (int64_t row = 0; row < call->gaussians; row++)
      rows += offspring(call, row, cutoff_at(middle));
    if (rows <= call->capacity)
      high = middle;
    else
      low = middle + 1;
  }
  return cutoff_at(low);
}

j3d_status densify_choose_reference(const j3d_run *run) {
  const j3d_densify_choose_call *call = run->call;
  const double cutoff = lowest_cutoff_that_fits(call);
  int64_t count = 0;
  for (int64_t row = 0; row < call->gaussians; row++) {
    const int rows = offspring(call, row, cutoff);
    const bool is_split = rows == 2 && largest_log_scale(call, row) > (float)call->split_log_scale;
    for (int i = 0; i < rows && count < call->capacity; i++, count++) {
      element_store(&call->origins, count, 0, (double)row);
      element_store(&call->origins, count, 1, is_split ? HALF : i ? CLONE : KEPT);
    }
  }
  element_store(&call->count, 0, 0, (double)count);
  return J3D_OK;
}

/* ---- Making the next generation ---- */

j3d_status densify_gather_reference(const j3d_run *run) {
  const j3d_densify_gather_call *call = run->call;
  for (int64_t row = 0; row < call->rows; row++) {
    const int64_t from = (int64_t)element_load(&call->origins, row, 0);
    const bool is_zero = from < 0 || from >= call->gaussians ||
                         (call->zero_new && element_load(&call->origins, row, 1) != KEPT);
    for (int64_t column = 0; column < call->columns; column++)
      element_store(&call->gathered, row, column, is_zero ? 0 : element_load(&call->values, from, column));
  }
  return J3D_OK;
}

static double normal_by_polar_method(Random *random) {
  for (;;) {
    const uint64_t bits = random_bits(random);
    const double x = ldexp((int32_t)bits >> 8, -23), y = ldexp((int32_t)(bits >> 32) >> 8, -23);
    const double square = x * x + y * y;
    if (square > 0 && square < 1)
      return x * sqrt(-2 * log(square) / square);
  }
}

j3d_status densify_split_reference(const j3d_run *run) {
  const j3d_densify_split_call *call = run->call;
  for (int64_t row = 0; row < call->rows; row++) {
    if (element_load(&call->origins, row, 1) != HALF)
      continue;
    const float *quat = (const float *)call->quats.data + 4 * row;
    const double w = quat[0], x = quat[1], y = quat[2], z = quat[3], square = w * w + x * x + y * y + z * z;
    const double axes[3][3] = {{w * w + x * x - y * y - z * z, 2 * (x * y + w * z), 2 * (x * z - w * y)},
                               {2 * (x * y - w * z), w * w - x * x + y * y - z * z, 2 * (y * z + w * x)},
                               {2 * (x * z + w * y), 2 * (y * z - w * x), w * w - x * x - y * y + z * z}};
    Random random = {(uint64_t)call->seed << 32 | row};
    for (int axis = 0; axis < 3; axis++) {
      const double log_scale = element_load(&call->log_scales, row, axis);
      const double along = exp(log_scale) * normal_by_polar_method(&random) / square;
      for (int i = 0; i < 3; i++)
        element_store(&call->means, row, i, element_load(&call->means, row, i) + along * axes[axis][i]);
      element_store(&call->log_scales, row, axis, log_scale - log(1.6));
    }
  }
  return J3D_OK;
}
