// Moving and converting elements. In every kernel the threads stride over the output: by element, or by 16
// bytes where whole aligned rows are copied.
J3D_TYPE(Element, i32, i64, f16, bf16, f32);
J3D_TYPE(Result, i32, i64, f16, bf16, f32);
J3D_CONST(THREADS, 256);
#include "common/fault.cuh"
#include "ops/rearrange.h"
#include "rows/functions.cuh"

template <typename T> constexpr bool IS_INTEGER = SAME_TYPE<T, i32> || SAME_TYPE<T, i64>;

template <typename Visit> DEVICE void for_each_cell(i64 rows, i64 columns, Visit visit) {
  for (i64 item = global_thread_index(THREADS); item < rows * columns; item += i64(block_count()) * THREADS)
    visit(item / columns, item % columns);
}

DEVICE i64 rows_of(const j3d_tensor &tensor) { return rows_in_use(tensor.device_rows, int(tensor.rows)); }

DEVICE void copy_rows(const j3d_tensor &from, const j3d_tensor &to, i64 rows) {
  using Chunk = Vector<u32, 4>;
  const u64 row_bytes = from.cols * sizeof(Element);
  if ((u64(from.data) | u64(to.data) | row_bytes | (from.row_stride | to.row_stride) * sizeof(Element)) %
      sizeof(Chunk))
    for_each_cell(rows, from.cols, [&](i64 row, i64 column) {
      tensor_row<Element>(to, row)[column] = tensor_row<Element>(from, row)[column];
    });
  else
    for_each_cell(rows, i64(row_bytes / sizeof(Chunk)), [&](i64 row, i64 chunk) {
      reinterpret_cast<Chunk *>(tensor_row<Element>(to, row))[chunk] =
          reinterpret_cast<const Chunk *>(tensor_row<Element>(from, row))[chunk];
    });
}

// To i64 or f32.
template <typename T> DEVICE auto widened(T value) {
  if constexpr (IS_INTEGER<T>)
    return i64(value);
  else
    return to_float(value);
}

template <typename T, typename Wide> DEVICE T narrowed(Wide value) {
  if constexpr (IS_INTEGER<T>) {
    constexpr T MOST = T(~0ull >> (65 - 8 * sizeof(T))), LEAST = -MOST - 1;
    return value >= Wide(MOST) ? MOST : value > Wide(LEAST) ? T(value) : value < 0 ? LEAST : 0; // 0 for NaN
  } else {
    return from_float<T>(float(value));
  }
}

DEVICE i64 index_at(const j3d_tensor &indices, i64 place) {
  return indices.data ? *tensor_row<i32>(indices, place) : place;
}

DEVICE Result reduced(const Element *run, int length, i64 reduce) {
  auto kept = widened(run[0]);
  int place = 0;
  for (int i = 1; i < length; i++)
    if (const auto value = widened(run[i]); reduce == J3D_REARRANGE_REDUCE_SUM) {
      kept += value;
    } else if (exceeds(value, kept)) {
      kept = value;
      place = i;
    }
  return reduce == J3D_REARRANGE_REDUCE_ARGMAX ? narrowed<Result>(i64(place)) : narrowed<Result>(kept);
}

J3D_KERNEL(take, j3d_take_call, THREADS, 0) {
  follow_previous_launch();
  const i64 rows = rows_of(args.input), groups = args.channels / args.group;
  const bool keeps_values = args.group == 1 && args.reduce != J3D_REARRANGE_REDUCE_ARGMAX;
  if (SAME_TYPE<Element, Result> && keeps_values && !args.row_indices.cols && !args.column_indices.cols)
    return copy_rows(args.input, args.output, rows);
  for_each_cell(
      args.row_indices.cols ? rows_of(args.row_indices) : rows, args.output.cols, [&](i64 row, i64 column) {
        const i64 source = index_at(args.row_indices, row), group = index_at(args.column_indices, column);
        tensor_row<Result>(args.output, row)[column] =
            u64(source) < u64(rows) && u64(group) < u64(groups)
                ? reduced(tensor_row<Element>(args.input, source) + group * args.group, int(args.group),
                          args.reduce)
                : Result{};
      });
}

J3D_KERNEL(permute, j3d_permute_call, THREADS, 0) {
  follow_previous_launch();
  u32 extents[4], strides[4]; // of the output's axes, in the input
#pragma unroll
  for (int axis = 0; axis < 4; axis++) {
    extents[axis] = strides[axis] = 1;
#pragma unroll
    for (int source = 0; source < 4; source++)
      if (axis < args.axes.count && source < args.shape.count) {
        extents[axis] *= source == args.axes.at[axis] ? args.shape.at[source] : 1;
        strides[axis] *= source > args.axes.at[axis] ? args.shape.at[source] : 1;
      }
  }
  for_each_cell(args.rows, args.output.cols, [&](i64 row, i64 column) {
    u32 rest = u32(column), source = 0;
#pragma unroll
    for (int axis = 3; axis >= 0; axis--) {
      source += rest % extents[axis] * strides[axis];
      rest /= extents[axis];
    }
    tensor_row<Element>(args.output, row)[column] = tensor_row<Element>(args.input, row)[source];
  });
}

J3D_KERNEL(row_samples, j3d_row_samples_call, THREADS, 0) {
  follow_previous_launch();
  for_each_cell(args.rows, 1, [&](i64 row, i64) {
    i64 low = 0, high = args.batch;
    while (low < high)
      if (const i64 middle = (low + high) / 2; i64(widened(*tensor_row<Element>(args.ends, middle))) > row)
        high = middle;
      else
        low = middle + 1;
    *tensor_row<i32>(args.samples, row) = i32(low);
  });
}

J3D_KERNEL(fit_rows, j3d_fit_rows_call, THREADS, 0) {
  follow_previous_launch();
  const i64 given = args.input.device_rows ? *args.input.device_rows : args.rows;
  const i64 rows = min(rows_of(args.input), args.capacity);
  if (global_thread_index(THREADS) == 0) {
    *tensor_row<i32>(args.count, 0) = i32(rows);
    *tensor_row<i32>(args.uncapped_count, 0) = i32(given);
  }
  copy_rows(args.input, args.output, rows);
}

J3D_KERNEL(tally_rows, j3d_tally_rows_call, THREADS, 0) {
  follow_previous_launch();
  for_each_cell(args.entries, 1, [&](i64 entry, i64) {
    const i32 *counts = tensor_row<i32>(args.counts, entry), rows = counts[0], wanted = max(rows, counts[1]);
    i32 *record = tensor_row<i32>(args.record, entry);
    record[0] = rows;
    record[1] = max(record[1], wanted);
    if (wanted > rows)
      record[2] = max(record[2], wanted);
  });
}
