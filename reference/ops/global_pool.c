/* Global pooling and its gradient, one sample and channel at a time. */
#include <math.h>

#include <jit3d/ops/global_pool.h>

#include "reference/ops/grid.h"

j3d_hook global_pool_reference, global_pool_backward_reference;

static bool belongs_to(const Sites *sites, int64_t row, int64_t sample) {
  return site_is_inside(sites, site_at(sites, row)) && site_at(sites, row)[0] == sample;
}

j3d_status global_pool_reference(const j3d_run *run) {
  const j3d_global_pool_problem *problem = run->problem;
  const j3d_global_pool_call *call = run->call;
  const Sites sites = sites_of(call->batch, &call->shape, &call->coords);
  for (int64_t i = 0; i < call->batch * problem->channels; i++) {
    const int64_t sample = i / problem->channels, channel = i % problem->channels;
    double sum = 0, largest = 0, count = 0, argmax = -1;
    for (int64_t row = 0; row < sites.count; row++) {
      if (!belongs_to(&sites, row, sample))
        continue;
      const double value = element_load(&call->features, row, channel);
      sum += value;
      if (count++ == 0 || value > largest || (isnan(value) && !isnan(largest))) {
        largest = value;
        argmax = (double)row;
      }
    }
    element_store(&call->pooled, sample, channel, problem->average ? sum / fmax(count, 1) : largest);
    element_store(&call->argmax, sample, channel, argmax);
    element_store(&call->counts, sample, 0, count);
  }
  return J3D_OK;
}

j3d_status global_pool_backward_reference(const j3d_run *run) {
  const j3d_global_pool_problem *problem = run->problem;
  const j3d_global_pool_backward_call *call = run->call;
  const Sites sites = sites_of(call->batch, &call->shape, &call->coords);
  for (int64_t i = 0; i < sites.count * problem->channels; i++) {
    const int64_t row = i / problem->channels, channel = i % problem->channels,
                  sample = site_at(&sites, row)[0];
    double gradient = 0;
    if (belongs_to(&sites, row, sample))
      gradient = element_load(&call->grad_pooled, sample, channel) *
                 (problem->average ? 1 / element_load(&call->counts, sample, 0)
                                   : element_load(&call->argmax, sample, channel) == (double)row);
    element_store(&call->grad_features, row, channel, gradient);
  }
  return J3D_OK;
}
