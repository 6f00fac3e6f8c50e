/* The operators on each Gaussian alone, from their definitions. Gradients are central differences. */
#include <math.h>
#include <stdbool.h>

#include <jit3d/operation.h>
#include <jit3d/ops/gaussians.h>

#include "reference/harmonics.h"
#include "reference/values.h"

j3d_hook gaussian_covariances_reference, gaussian_covariances_backward_reference, harmonics_reference,
    harmonics_backward_reference, mcmc_relocation_reference, mcmc_noise_reference, neighbour_scales_reference;

static const double NUDGE = 1e-6;

static void load_row(const j3d_tensor *tensor, int64_t row, double *values) {
  for (int64_t i = 0; i < tensor->cols; i++)
    values[i] = element_load(tensor, row, i);
}

/* ---- Covariances ---- */

typedef struct {
  double at[7]; /* the quaternion, and then the scales */
} Ellipsoid;

static Ellipsoid ellipsoid_at(const j3d_tensor *quats, const j3d_tensor *scales, int64_t row) {
  Ellipsoid ellipsoid = {{0}};
  load_row(quats, row, ellipsoid.at);
  load_row(scales, row, ellipsoid.at + 4);
  return ellipsoid;
}

/* Writes 6 or 9 entries. */
static void find_covariance(Ellipsoid ellipsoid, bool inverse, bool triangle, double *entries) {
  const double w = ellipsoid.at[0], x = ellipsoid.at[1], y = ellipsoid.at[2], z = ellipsoid.at[3];
  const double norm = w * w + x * x + y * y + z * z;
  const double rotation[3][3] = {{w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)},
                                 {2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)},
                                 {2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z}};
  for (int i = 0; i < 3; i++)
    for (int j = triangle ? i : 0; j < 3; j++) {
      double sum = 0;
      for (int axis = 0; axis < 3; axis++) {
        const double variance = ellipsoid.at[4 + axis] * ellipsoid.at[4 + axis];
        sum += rotation[i][axis] * rotation[j][axis] * (inverse ? 1 / variance : variance);
      }
      *entries++ = sum / (norm * norm);
    }
}

j3d_status gaussian_covariances_reference(const j3d_run *run) {
  const j3d_gaussian_covariances_call *call = run->call;
  for (int64_t row = 0; row < call->gaussians; row++) {
    double entries[9] = {0};
    find_covariance(ellipsoid_at(&call->quats, &call->scales, row), call->inverse, call->triangle, entries);
    for (int64_t i = 0; i < call->matrices.cols; i++)
      element_store(&call->matrices, row, i, entries[i]);
  }
  return J3D_OK;
}

j3d_status gaussian_covariances_backward_reference(const j3d_run *run) {
  const j3d_gaussian_covariances_backward_call *call = run->call;
  for (int64_t row = 0; row < call->gaussians; row++)
    for (int input = 0; input < 7; input++) {
      double gradient = 0, entries[9] = {0};
      for (int side = -1; side <= 1; side += 2) {
        Ellipsoid nudged = ellipsoid_at(&call->quats, &call->scales, row);
        nudged.at[input] += side * NUDGE;
        find_covariance(nudged, call->inverse, call->triangle, entries);
        for (int64_t i = 0; i < call->grad_matrices.cols; i++)
          gradient += side * entries[i] * element_load(&call->grad_matrices, row, i) / (2 * NUDGE);
      }
      element_store(input < 4 ? &call->grad_quats : &call->grad_scales, row, input % 4, gradient);
    }
  return J3D_OK;
}

/* ---- Harmonics ---- */

static double color_of(const j3d_tensor *coefficients, int64_t row, int channel, const double *values) {
  double sum = 0;
  for (int64_t term = 0; term < MOST_TERMS && 3 * term < coefficients->cols; term++)
    sum += values[term] * element_load(coefficients, row, 3 * term + channel);
  return sum;
}

static int64_t degree_at(const j3d_tensor *mask, int64_t row, int64_t degree) {
  return mask->data && element_load(mask, row, 0) == 0 ? -1 : degree;
}

j3d_status harmonics_reference(const j3d_run *run) {
  const j3d_harmonics_call *call = run->call;
  for (int64_t row = 0; row < call->gaussians; row++) {
    double direction[3] = {0}, values[MOST_TERMS] = {0};
    load_row(&call->directions, row, direction);
    find_harmonics(direction, degree_at(&call->mask, row, call->degree), values);
    for (int channel = 0; channel < 3; channel++)
      element_store(&call->colors, row, channel, color_of(&call->coefficients, row, channel, values));
  }
  return J3D_OK;
}

j3d_status harmonics_backward_reference(const j3d_run *run) {
  const j3d_harmonics_backward_call *call = run->call;
  for (int64_t row = 0; row < call->gaussians; row++) {
    const int64_t degree = degree_at(&call->mask, row, call->degree);
    double direction[3] = {0}, upstream[3] = {0}, values[MOST_TERMS] = {0};
    load_row(&call->directions, row, direction);
    load_row(&call->grad_colors, row, upstream);
    find_harmonics(direction, degree, values);
    for (int64_t i = 0; i < 3 * call->terms; i++)
      element_store(&call->grad_coefficients, row, i,
                    i / 3 < MOST_TERMS ? values[i / 3] * upstream[i % 3] : 0);
    for (int axis = 0; call->grad_directions.data && axis < 3; axis++) {
      double gradient = 0;
      for (int side = -1; side <= 1; side += 2) {
        double nudged[3] = {direction[0], direction[1], direction[2]};
        nudged[axis] += side * NUDGE;
        find_harmonics(nudged, degree, values);
        for (int channel = 0; channel < 3; channel++)
          gradient +=
              side * upstream[channel] * color_of(&call->coefficients, row, channel, values) / (2 * NUDGE);
      }
      element_store(&call->grad_directions, row, axis, gradient);
    }
  }
  return J3D_OK;
}

/* ---- MCMC ---- */

j3d_status mcmc_relocation_reference(const j3d_run *run) {
  const j3d_mcmc_relocation_call *call = run->call;
  for (int64_t row = 0; row < call->gaussians; row++) {
    const double copies = fmin(fmax(element_load(&call->ratios, row, 0), 1), 51);
    const double opacity = fmin(element_load(&call->opacities, row, 0), 1 - 0x1p-23);
    const double shared = fmax(-expm1(log1p(-opacity) / copies), call->least_opacity);
    double binomial = 1, sum = 0;
    for (int j = 1; j <= copies; j++) {
      binomial *= (copies - j + 1) / j;
      sum -= binomial * pow(-shared, j) / sqrt(j);
    }
    element_store(&call->new_opacities, row, 0, shared);
    for (int axis = 0; axis < 3; axis++)
      element_store(&call->new_scales, row, axis,
                    element_load(&call->scales, row, axis) * (sum ? opacity / sum : 1));
  }
  return J3D_OK;
}

/* Writes four. */
static void draw_normals(const j3d_mcmc_noise_call *call, int64_t row, double *normals) {
  const uint32_t step = call->device_step.data ? *(const uint32_t *)call->device_step.data : 0;
  const uint64_t key = random_bits(&(Random){(uint64_t)call->seed << 32 | step});
  Random random = {random_bits(&(Random){key + row})};
  for (int found = 0; found < 4;) {
    const uint64_t bits = random_bits(&random);
    const double x = ((int32_t)(bits >> 32) >> 7 | 1) * 0x1p-24, y = ((int32_t)bits >> 7 | 1) * 0x1p-24;
    const double squared = x * x + y * y;
    if (squared < 1) {
      normals[found++] = x * sqrt(-2 * log(squared) / squared);
      normals[found++] = y * sqrt(-2 * log(squared) / squared);
    }
  }
}

j3d_status mcmc_noise_reference(const j3d_run *run) {
  const j3d_mcmc_noise_call *call = run->call;
  if (call->skip.data && element_load(&call->skip, 0, 0))
    return J3D_OK;
  const double strength = call->strength * (call->rate.data ? element_load(&call->rate, 0, 0) : 1);
  for (int64_t row = 0; row < call->gaussians; row++) {
    Ellipsoid ellipsoid = ellipsoid_at(&call->quats, &call->log_scales, row);
    double covariance[9], normals[4] = {0};
    for (int axis = 0; axis < 3; axis++)
      ellipsoid.at[4 + axis] = exp(ellipsoid.at[4 + axis]);
    find_covariance(ellipsoid, false, false, covariance);
    if (call->normals.data)
      load_row(&call->normals, row, normals);
    else
      draw_normals(call, row, normals);
    const double opacity = 1 / (1 + exp(-element_load(&call->logit_opacities, row, 0)));
    const double weight = strength / (1 + exp(call->steepness * (opacity - call->threshold)));
    for (int64_t axis = 0; axis < 3; axis++) {
      const double *entries = covariance + 3 * axis;
      const double move = entries[0] * normals[0] + entries[1] * normals[1] + entries[2] * normals[2];
      element_store(&call->means, row, axis, element_load(&call->means, row, axis) + weight * move);
    }
  }
  return J3D_OK;
}

/* ---- First scales ---- */

j3d_status neighbour_scales_reference(const j3d_run *run) {
  const j3d_neighbour_scales_call *call = run->call;
  for (int64_t row = 0; row < call->gaussians; row++) {
    double sum = 0, count = 0;
    for (int neighbour = 1; neighbour <= 3; neighbour++) {
      const double square = element_load(&call->squared_distances, row, neighbour);
      sum += isfinite(square) ? square : 0;
      count += isfinite(square) ? 1 : 0;
    }
    const double mean = count ? sum / count : 0;
    element_store(&call->mean_squares, row, 0, mean);
    for (int axis = 0; axis < 3; axis++)
      element_store(&call->log_scales, row, axis, log(call->factor * sqrt(fmax(mean, 1e-7))));
  }
  return J3D_OK;
}
