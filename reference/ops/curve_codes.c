/* Z-order and Hilbert codes, one bit at a time. */
#include <stdbool.h>

#include <jit3d/operation.h>
#include <jit3d/ops/curve_codes.h>

#include "reference/values.h"

enum { MOST_DEPTH = 21 };

/* For each level, from the top, a bit of each axis. */
typedef struct {
  bool at[MOST_DEPTH][3];
} Digits;

static void turn_lower_levels(Digits *digits, int64_t depth) {
  for (int level = 0; level < depth; level++)
    for (int axis = 0; axis < 3; axis++)
      for (int lower = level + 1; lower < depth; lower++) {
        bool *bits = digits->at[lower];
        const bool x = bits[0];
        if (digits->at[level][axis]) {
          bits[0] = !x;
        } else {
          bits[0] = bits[axis];
          bits[axis] = x;
        }
      }
}

static int64_t code_of(const j3d_curve_codes_call *call, int64_t row, int curve) {
  const bool is_hilbert = curve % 2, swaps = curve / 2;
  Digits digits = {0};
  for (int axis = 0; axis < 3; axis++) {
    const uint64_t value = (int64_t)element_load(&call->coords, row, swaps && axis < 2 ? 1 - axis : axis);
    for (int level = 0; level < call->depth; level++)
      digits.at[level][axis] = value >> (call->depth - 1 - level) & 1;
  }
  if (is_hilbert)
    turn_lower_levels(&digits, call->depth);
  int64_t code = call->batch.data ? (int64_t)element_load(&call->batch, row, 0) : 0;
  bool bit = false;
  for (int i = 0; i < 3 * call->depth; i++) {
    bit = digits.at[i / 3][i % 3] != (is_hilbert && bit);
    code = 2 * code + bit;
  }
  return code;
}

j3d_hook curve_codes_reference;

j3d_status curve_codes_reference(const j3d_run *run) {
  const j3d_curve_codes_call *call = run->call;
  int64_t *codes = call->codes.data;
  for (int i = 0; i < call->curves.count; i++)
    for (int64_t row = 0; row < call->rows; row++)
      codes[i * call->rows + row] = code_of(call, row, call->curves.at[i]);
  return J3D_OK;
}
