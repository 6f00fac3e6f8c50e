/* Filling a trial's inputs: as their `sample` says, or from the user's data. */
#include <math.h>
#include <stdlib.h>

#include "ops/core/trial.h"
#include "reference/values.h"

static bool is_integral(j3d_dtype dtype) { return value_rounding(dtype) == 0; }

static j3d_status read_bound(const Trial *trial, Node node, double *bound) {
  const char *text;
  Scalar value;
  TRY(node_string(node, &text));
  if (field_parse(&(Field){.type = FIELD_REAL}, text, &value)) {
    *bound = value.real;
    return J3D_OK;
  }
  TRY(trial_evaluate(trial, node, &value.integer));
  *bound = (double)value.integer;
  return J3D_OK;
}

/* Integers reach both bounds. */
static j3d_status fill_between(Trial *trial, const j3d_tensor *tensor, Node bounds) {
  double least, most;
  if (node_count(bounds) != 2)
    return NODE_FAIL(bounds, "expected [least, most]");
  TRY(read_bound(trial, node_at(bounds, 0), &least));
  TRY(read_bound(trial, node_at(bounds, 1), &most));
  for (int64_t i = 0; i < tensor->rows * tensor->cols; i++)
    value_store(tensor->dtype, tensor->data, i,
                is_integral(tensor->dtype) ? floor(random_between(&trial->random, least, most + 1))
                                           : random_between(&trial->random, least, most));
  return J3D_OK;
}

/* From 0, in steps of about one size. */
static j3d_status fill_rising(Trial *trial, const j3d_tensor *tensor, Node end) {
  const int64_t steps = tensor->rows * tensor->cols - 1;
  int64_t last;
  TRY(trial_evaluate(trial, end, &last));
  for (int64_t i = 1; i <= steps; i++) {
    const double place = (double)i + (i < steps ? random_between(&trial->random, -0.5, 0.5) : 0);
    value_store(tensor->dtype, tensor->data, i, floor(place * (double)last / (double)steps));
  }
  return J3D_OK;
}

/* Each column is below its own limit. A list of them stands for each of its entries. */
static j3d_status fill_below(Trial *trial, const j3d_tensor *tensor, Node limits) {
  int64_t column = 0;
  for (int i = 0; i < node_count(limits); i++) {
    const char *name;
    TRY(node_string(node_at(limits, i), &name));
    const Setting *list = trial_setting(trial, name);
    const bool is_list = list && list->type == FIELD_INTEGERS;
    int64_t limit = 0;
    if (!is_list)
      TRY(trial_evaluate(trial, node_at(limits, i), &limit));
    for (int entry = 0; entry < (is_list ? list->value.integers.count : 1); entry++, column++)
      for (int64_t row = 0; row < tensor->rows && column < tensor->cols; row++)
        value_store(
            tensor->dtype, tensor->data, row * tensor->cols + column,
            floor(random_unit(&trial->random) * (double)(is_list ? list->value.integers.at[entry] : limit)));
  }
  return column == tensor->cols ? J3D_OK : NODE_FAIL(limits, "expected a limit for each column");
}

j3d_status slot_generate(Trial *trial, const Slot *slot, Node sample) {
  const j3d_tensor *tensor = &slot->host;
  if (!sample.yaml) {
    if (!is_integral(tensor->dtype))
      values_fill(&trial->random, tensor->dtype, tensor->data, tensor->rows * tensor->cols, 1);
    return J3D_OK;
  }
  TRY(node_check_mapping(sample, "between, rising_to, below"));
  if (node_count(sample) != 1)
    return NODE_FAIL(sample, "expected one of between, rising_to and below");
  const Node how = node_at(sample, 0);
  return (same(how.key, "between") ? fill_between
          : same(how.key, "below") ? fill_below
                                   : fill_rising)(trial, tensor, how);
}

void slot_convert(const Slot *slot, const Setting *setting) {
  const j3d_tensor *tensor = &slot->host, *given = &setting->tensor;
  for (int64_t row = 0; row < min_i64(tensor->rows, given->rows); row++)
    for (int64_t column = 0; column < min_i64(tensor->cols - setting->first_column, given->cols); column++)
      element_store(tensor, row, setting->first_column + column,
                    value_load(given->dtype, given->data, row * tensor_stride(given) + column));
}
