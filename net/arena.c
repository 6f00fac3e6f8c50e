/* Places values in one buffer: the largest first, each at the lowest offset where it overlaps none that may
 * be in use at the same time. */
#include <stdlib.h>

#include "net/passes.h"

enum { ALIGNMENT = 256 };

/* Whether every step that touches `a` is known to be done before any touches `b`. */
static bool ends_before(const Value *a, const Value *b) {
  for (int own = 0; own < LANES; own++)
    for (int lane = 0; b->first[own] && lane < LANES; lane++)
      if (a->last[lane] && a->last[lane]->place > b->first[own]->finished[lane])
        return false;
  return true;
}

static bool needs_room(const Value *value) {
  const bool is_touched = value->first[MAIN_LANE] || value->first[SITES_LANE] || value->first[LINKS_LANE];
  return is_touched && !value->is_external && value_bytes(value);
}

/* Until it is placed, a value's `offset` is its number, which makes the order the same everywhere. */
static int by_size(const void *left, const void *right) {
  const Value *a = *(Value *const *)left, *b = *(Value *const *)right;
  return a->bytes != b->bytes ? (a->bytes > b->bytes ? -1 : 1) : a->offset < b->offset ? -1 : 1;
}

j3d_status graph_place_values(Graph *graph, size_t *bytes) {
  size_t count = 0;
  Value **values;
  for (const Value *value = graph->values; value; value = value->next)
    count += needs_room(value);
  TRY(graph_allocate(graph, count * sizeof(Value *), (void *)&values));
  count = 0;
  for (Value *value = graph->values; value; value = value->next)
    if (needs_room(value)) {
      value->bytes = round_up((int64_t)value_bytes(value), ALIGNMENT);
      value->offset = count;
      values[count++] = value;
    }
  qsort((void *)values, count, sizeof(Value *), by_size);

  *bytes = 0;
  for (size_t placed = 0; placed < count; placed++) { /* those that are placed are kept by offset */
    Value *value = values[placed];
    value->offset = 0;
    for (size_t i = 0; i < placed && values[i]->offset < value->offset + value->bytes; i++)
      if (!ends_before(values[i], value) && !ends_before(value, values[i]))
        value->offset = max_i64((int64_t)value->offset, (int64_t)(values[i]->offset + values[i]->bytes));
    size_t place = placed;
    for (; place > 0 && values[place - 1]->offset > value->offset; place--)
      values[place] = values[place - 1];
    values[place] = value;
    *bytes = max_i64((int64_t)*bytes, (int64_t)(value->offset + value->bytes));
  }
  return J3D_OK;
}
