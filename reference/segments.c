#include "reference/segments.h"

#include <math.h>
#include <stdlib.h>

#include "reference/values.h"

/* A double would round a large key. */
static int64_t integer_at(const j3d_tensor *tensor, int64_t index) {
  return tensor->dtype == J3D_I64 ? ((const int64_t *)tensor->data)[index]
                                  : ((const int32_t *)tensor->data)[index];
}

static void set_integer(const j3d_tensor *tensor, int64_t index, int64_t value) {
  if (tensor->data && tensor->dtype == J3D_I64)
    ((int64_t *)tensor->data)[index] = value;
  else
    element_store(tensor, index, 0, (double)value);
}

/* ---- Maps ---- */

typedef struct {
  int64_t key, row;
} KeyedRow;

static int by_key_then_row(const void *first, const void *second) {
  const KeyedRow *a = first, *b = second;
  return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : (a->row > b->row) - (a->row < b->row);
}

/* Also writes `order`. */
static KeyedRow *sort_rows(const j3d_tensor *keys, const j3d_tensor *order) {
  KeyedRow *sorted = calloc(keys->rows + 1, sizeof *sorted);
  if (!sorted)
    return NULL;
  for (int64_t row = 0; row < keys->rows; row++)
    sorted[row] = (KeyedRow){integer_at(keys, row), row};
  qsort(sorted, keys->rows, sizeof *sorted, by_key_then_row);
  for (int64_t place = 0; place < keys->rows; place++)
    set_integer(order, place, sorted[place].row);
  return sorted;
}

bool segments_map(const j3d_segment_map_call *call) {
  KeyedRow *sorted = sort_rows(&call->keys, &call->order);
  if (!sorted)
    return false;
  int64_t segment = 0;
  for (int64_t first = 0, end; first < call->keys.rows; first = end, segment++) {
    for (end = first; end < call->keys.rows && sorted[end].key == sorted[first].key; end++) {
      set_integer(&call->index, sorted[end].row, segment);
      set_integer(&call->ranks, sorted[end].row, end - first);
    }
    set_integer(&call->distinct, segment, sorted[first].key);
    set_integer(&call->offsets, segment, first);
    set_integer(&call->counts, segment, end - first);
  }
  set_integer(&call->count, 0, segment);
  while (segment <= call->keys.rows)
    set_integer(&call->offsets, segment++, call->keys.rows);
  free(sorted);
  return true;
}

bool segments_order(const j3d_segment_order_call *call) {
  KeyedRow *sorted = sort_rows(&call->index, &call->order);
  if (!sorted)
    return false;
  for (int64_t segment = 0, place = 0; segment <= call->segments; segment++) {
    while (place < call->index.rows && sorted[place].key < segment)
      place++;
    set_integer(&call->offsets, segment, place);
  }
  free(sorted);
  return true;
}

/* ---- Reductions ---- */

static int64_t row_at(const j3d_tensor *order, int64_t place) {
  return order->data ? integer_at(order, place) : place;
}

static bool beats(int64_t reduce, double value, double best) {
  return (isnan(value) && !isnan(best)) ||
         (reduce == J3D_SEGMENT_REDUCE_REDUCE_MIN ? value < best : value > best);
}

void segments_reduce(int64_t reduce, const j3d_segment_reduce_call *call) {
  for (int64_t i = 0; i < call->reduced.rows * call->reduced.cols; i++) {
    const int64_t segment = i / call->reduced.cols, channel = i % call->reduced.cols;
    const int64_t first = integer_at(&call->offsets, segment), end = integer_at(&call->offsets, segment + 1);
    double sum = 0, best = 0, winner = -1;
    for (int64_t place = first; place < end; place++) {
      const int64_t row = row_at(&call->order, place);
      const double value = element_load(&call->features, row, channel);
      sum += value;
      if (place == first || beats(reduce, value, best)) {
        best = value;
        winner = (double)row;
      }
    }
    element_store(&call->reduced, segment, channel,
                  reduce == J3D_SEGMENT_REDUCE_REDUCE_SUM    ? sum
                  : reduce == J3D_SEGMENT_REDUCE_REDUCE_MEAN ? sum / fmax((double)(end - first), 1)
                                                             : best);
    element_store(&call->winners, segment, channel, winner);
  }
}

void segments_reduce_backward(int64_t reduce, const j3d_segment_reduce_backward_call *call) {
  const j3d_tensor *gradient = &call->grad_features;
  for (int64_t i = 0; i < gradient->rows * gradient->cols; i++)
    value_store(gradient->dtype, gradient->data, i, 0);
  for (int64_t segment = 0; segment < call->grad_reduced.rows; segment++) {
    const int64_t first = integer_at(&call->offsets, segment), end = integer_at(&call->offsets, segment + 1);
    const double sharers = reduce == J3D_SEGMENT_REDUCE_REDUCE_MEAN ? (double)(end - first) : 1;
    for (int64_t place = first; place < end; place++)
      for (int64_t channel = 0, row = row_at(&call->order, place); channel < gradient->cols; channel++)
        if (!call->winners.data || element_load(&call->winners, segment, channel) == (double)row)
          element_store(gradient, row, channel,
                        element_load(&call->grad_reduced, segment, channel) / sharers);
  }
}
