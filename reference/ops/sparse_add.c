/* The sum of two sparse tensors, and its gradient. */
#include <stdlib.h>
#include <string.h>

#include <jit3d/ops/sparse_add.h>

#include "reference/ops/grid.h"

j3d_hook sparse_add_reference, sparse_add_backward_reference;

static void add_operand(SiteIndex *index, double *sums, Sites operand, const j3d_tensor *features,
                        const j3d_tensor *places) {
  for (int64_t row = 0; row < operand.count; row++) {
    site_index_collect(index, site_at(&operand, row));
    const int64_t place = site_index_find(index, site_at(&operand, row));
    element_store(places, row, 0, (double)place);
    for (int64_t channel = 0; place >= 0 && channel < features->cols; channel++)
      sums[place * features->cols + channel] += element_load(features, row, channel);
  }
}

j3d_status sparse_add_reference(const j3d_run *run) {
  const j3d_sparse_add_call *call = run->call;
  const int64_t channels = call->features.cols;
  Sites sum = sites_of(call->batch, &call->shape, &call->coords);
  SiteIndex index;
  double *sums = calloc(call->capacity * channels + 1, sizeof *sums);
  const bool has_memory = site_index_open_empty(&index, &sum, call->capacity) && sums;
  if (has_memory) {
    add_operand(&index, sums, sites_of(call->batch, &call->shape, &call->a_coords), &call->a_features,
                &call->a_places);
    add_operand(&index, sums, sites_of(call->batch, &call->shape, &call->b_coords), &call->b_features,
                &call->b_places);
    memcpy(call->coords.data, sum.coords, sum.count * call->coords.cols * sizeof *sum.coords);
    for (int64_t i = 0; i < sum.count * channels; i++)
      value_store(call->features.dtype, call->features.data, i, sums[i]);
    element_store(&call->count, 0, 0, (double)sum.count);
    element_store(&call->uncapped_count, 0, 0, (double)sum.count);
  }
  site_index_close(&index);
  free(sum.coords);
  free(sums);
  return has_memory ? J3D_OK : OUT_OF_MEMORY();
}

static void gather(const j3d_tensor *of_sum, const j3d_tensor *places, const j3d_tensor *gradient) {
  for (int64_t i = 0; i < gradient->rows * gradient->cols; i++) {
    const int64_t place = (int64_t)element_load(places, i / gradient->cols, 0);
    value_store(gradient->dtype, gradient->data, i,
                place < 0 ? 0 : element_load(of_sum, place, i % gradient->cols));
  }
}

j3d_status sparse_add_backward_reference(const j3d_run *run) {
  const j3d_sparse_add_backward_call *call = run->call;
  gather(&call->grad_features, &call->a_places, &call->grad_a_features);
  gather(&call->grad_features, &call->b_places, &call->grad_b_features);
  return J3D_OK;
}
