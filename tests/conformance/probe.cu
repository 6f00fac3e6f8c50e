// The kernels of probe.yaml. A thread takes a row, but one thread selects for all.
J3D_RANGE(FLAW, 0, 0, 5);
J3D_CONST(THREADS, 64);
#include "probe.h"

enum { RIGHT, SLIGHTLY_WRONG, WRITES_A_GAP, SKIPS_AN_ELEMENT, WRITES_ITS_INPUT, READS_ITS_OUTPUT };

DEVICE i64 own_row() { return i64(block_index()) * THREADS + thread_index(); }

J3D_KERNEL(twice, probe_double_call, THREADS, 0) {
  const i64 row = own_row(), columns = args.input.cols;
  if (row >= args.input.rows)
    return;
  f32 *input = tensor_row<f32>(args.input, row), *output = tensor_row<f32>(args.output, row);
  const int flaw = row == args.input.rows - 1 ? FLAW : RIGHT;
  for (i64 i = flaw == SKIPS_AN_ELEMENT; i < columns; i++)
    output[i] = (flaw == SLIGHTLY_WRONG ? 2.001f : 2) * input[i] + (flaw == READS_ITS_OUTPUT ? output[i] : 0);
  if (flaw == WRITES_A_GAP && args.output.row_stride > columns)
    output[columns] = 0;
  if (flaw == WRITES_ITS_INPUT)
    input[0] = 0;
}

struct ItemArgs {
  j3d_tensor weights, changes;
  f64 rate;
};

J3D_KERNEL(update, ItemArgs, THREADS, 0) {
  if (own_row() < args.weights.rows)
    *tensor_row<f32>(args.weights, own_row()) += f32(args.rate) * *tensor_row<f32>(args.changes, own_row());
}

J3D_KERNEL(count_step, probe_step_call, THREADS, 0) {
  if (own_row() == 0)
    ++*tensor_row<i32>(args.steps, 0);
}

// Rows past the count are scratch, which no check may mind.
J3D_KERNEL(select_rows, probe_select_call, THREADS, 0) {
  if (own_row() != 0)
    return;
  i32 found = 0;
  for (i32 row = 0; row < args.rows; row++) {
    if (found < args.capacity)
      *tensor_row<i32>(args.kept, found) = row;
    found += *tensor_row<f32>(args.values, row) > 0;
  }
  if (found < args.capacity)
    *tensor_row<i32>(args.kept, found) = 1 << 30;
  *tensor_row<i32>(args.count, 0) = min(found, i32(args.capacity));
  *static_cast<i32 *>(args.head.workspace.data) = found;
}

J3D_KERNEL(gather, probe_gather_call, THREADS, 0) {
  if (own_row() < (args.kept.device_rows ? *args.kept.device_rows : args.kept.rows))
    *tensor_row<f32>(args.gathered, own_row()) =
        *tensor_row<f32>(args.values, *tensor_row<i32>(args.kept, own_row()));
}
