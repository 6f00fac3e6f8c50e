/* Moving and converting elements, one at a time. */
#include <math.h>
#include <stdbool.h>

#include <jit3d/operation.h>
#include <jit3d/ops/rearrange.h>

#include "base/numbers.h"
#include "reference/values.h"

j3d_hook take_reference, permute_reference, row_samples_reference, fit_rows_reference, tally_rows_reference;

static int64_t index_at(const j3d_tensor *indices, int64_t place) {
  return indices->data ? (int64_t)element_load(indices, place, 0) : place;
}

static double reduce_run(const j3d_take_call *call, int64_t row, int64_t first) {
  double sum = 0, most = -INFINITY, place = 0;
  for (int64_t i = call->group - 1; i >= 0; i--) {
    const double value = element_load(&call->input, row, first + i);
    sum += value;
    most = fmax(most, value);
    place = value == most ? (double)i : place;
  }
  return call->reduce == J3D_REARRANGE_REDUCE_SUM   ? sum
         : call->reduce == J3D_REARRANGE_REDUCE_MAX ? most
                                                    : place;
}

j3d_status take_reference(const j3d_run *run) {
  const j3d_take_call *call = run->call;
  const j3d_tensor *output = &call->output;
  for (int64_t i = 0; i < output->rows * output->cols; i++) {
    const int64_t row = index_at(&call->row_indices, i / output->cols),
                  first = index_at(&call->column_indices, i % output->cols) * call->group;
    const bool exists = row >= 0 && row < call->rows && first >= 0 && first < call->channels;
    const double value = exists ? reduce_run(call, row, first) : 0;
    value_store(output->dtype, output->data, i,
                output->dtype == J3D_I32 || output->dtype == J3D_I64 ? trunc(value) : value);
  }
  return J3D_OK;
}

j3d_status permute_reference(const j3d_run *run) {
  const j3d_permute_call *call = run->call;
  for (int64_t column = 0; column < call->input.cols; column++) {
    int64_t place[J3D_MAX_AXES] = {0}, rest = column, target = 0;
    for (int64_t axis = call->shape.count - 1; axis >= 0; rest /= call->shape.at[axis--])
      place[axis] = rest % call->shape.at[axis];
    for (int axis = 0; axis < call->axes.count; axis++)
      target = target * call->shape.at[call->axes.at[axis]] + place[call->axes.at[axis]];
    for (int64_t row = 0; row < call->rows; row++)
      element_store(&call->output, row, target, element_load(&call->input, row, column));
  }
  return J3D_OK;
}

j3d_status row_samples_reference(const j3d_run *run) {
  const j3d_row_samples_call *call = run->call;
  for (int64_t row = 0, sample = 0; row < call->rows; row++) {
    while (sample < call->batch && element_load(&call->ends, sample, 0) <= (double)row)
      sample++;
    element_store(&call->samples, row, 0, (double)sample);
  }
  return J3D_OK;
}

j3d_status fit_rows_reference(const j3d_run *run) {
  const j3d_fit_rows_call *call = run->call;
  const int64_t rows = min_i64(call->rows, call->capacity);
  for (int64_t i = 0; i < rows * call->channels; i++)
    value_store(call->output.dtype, call->output.data, i, value_load(call->input.dtype, call->input.data, i));
  element_store(&call->count, 0, 0, (double)rows);
  element_store(&call->uncapped_count, 0, 0, (double)call->rows);
  return J3D_OK;
}

j3d_status tally_rows_reference(const j3d_run *run) {
  const j3d_tally_rows_call *call = run->call;
  for (int64_t entry = 0; entry < call->entries; entry++) {
    const double rows = element_load(&call->counts, entry, 0),
                 wanted = fmax(rows, element_load(&call->counts, entry, 1));
    element_store(&call->record, entry, 0, rows);
    for (int column = 1; column <= (wanted > rows ? 2 : 1); column++)
      element_store(&call->record, entry, column, fmax(wanted, element_load(&call->record, entry, column)));
  }
  return J3D_OK;
}
