/* Converting to and from dense tensors, one site at a time. */
#include <string.h>

#include <jit3d/ops/dense.h>

#include "reference/ops/grid.h"

j3d_hook to_dense_reference, to_dense_backward_reference, from_dense_reference, from_dense_backward_reference;

static int64_t volume_of(const Sites *sites) {
  int64_t volume = 1;
  for (int axis = 0; axis < sites->dims; axis++)
    volume *= sites->shape[axis];
  return volume;
}

static int64_t place_in_dense(const Sites *sites, int64_t row, int64_t channel, int64_t channels,
                              bool channels_first) {
  const int32_t *site = site_at(sites, row);
  int64_t cell = 0;
  for (int axis = 0; axis < sites->dims; axis++)
    cell = cell * sites->shape[axis] + site[1 + axis];
  return channels_first ? (site[0] * channels + channel) * volume_of(sites) + cell
                        : (site[0] * volume_of(sites) + cell) * channels + channel;
}

/* Between each site's first row and its cell. All else of what is written is zero. */
static j3d_status transfer(Sites sites, const j3d_tensor *rows, const j3d_tensor *dense, bool channels_first,
                           bool to_dense) {
  SiteIndex index;
  const bool has_index = site_index_open(&index, &sites);
  memset(to_dense ? dense->data : rows->data, 0,
         (to_dense ? dense->rows * dense->cols : sites.count * rows->cols) * j3d_dtype_bytes(rows->dtype));
  for (int64_t row = 0; has_index && row < sites.count; row++)
    for (int64_t channel = 0; channel < rows->cols && site_index_find(&index, site_at(&sites, row)) == row;
         channel++) {
      const int64_t place = place_in_dense(&sites, row, channel, rows->cols, channels_first);
      if (to_dense)
        value_store(dense->dtype, dense->data, place, element_load(rows, row, channel));
      else
        element_store(rows, row, channel, value_load(dense->dtype, dense->data, place));
    }
  site_index_close(&index);
  return has_index ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status to_dense_reference(const j3d_run *run) {
  const j3d_to_dense_call *call = run->call;
  return transfer(sites_of(call->batch, &call->shape, &call->coords), &call->features, &call->dense,
                  call->channels_first, true);
}

j3d_status to_dense_backward_reference(const j3d_run *run) {
  const j3d_to_dense_backward_call *call = run->call;
  return transfer(sites_of(call->batch, &call->shape, &call->coords), &call->grad_features, &call->grad_dense,
                  call->channels_first, false);
}

j3d_status from_dense_backward_reference(const j3d_run *run) {
  const j3d_from_dense_backward_call *call = run->call;
  return transfer(sites_of(call->batch, &call->shape, &call->coords), &call->grad_features, &call->grad_dense,
                  false, true);
}

static bool is_occupied(const j3d_tensor *dense, int64_t cell) {
  for (int64_t channel = 0; channel < dense->cols; channel++)
    if (element_load(dense, cell, channel) != 0)
      return true;
  return false;
}

j3d_status from_dense_reference(const j3d_run *run) {
  const j3d_from_dense_call *call = run->call;
  Sites sites = sites_of(call->batch, &call->shape, &call->coords);
  sites.count = 0;
  int64_t found = 0;
  for (int64_t cell = 0; cell < call->dense.rows; cell++) {
    if (!is_occupied(&call->dense, cell) || found++ >= call->capacity)
      continue;
    int32_t *site = site_at(&sites, sites.count++);
    site[0] = (int32_t)cell;
    for (int axis = sites.dims - 1; axis >= 0; site[0] /= sites.shape[axis--])
      site[1 + axis] = site[0] % sites.shape[axis];
  }
  element_store(&call->count, 0, 0, (double)sites.count);
  element_store(&call->uncapped_count, 0, 0, (double)found);
  return transfer(sites, &call->features, &call->dense, false, false);
}
