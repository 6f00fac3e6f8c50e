// Turns the input gradient into a forward convolution of the output gradient. Each block transposes a square
// of one tap's weights, or in a grouped layer each thread moves one. Then, if coordinates repeat, a thread a
// value lays the output gradient out as duplicates.cu describes.
#pragma once

#include "spconv/gradient.h"
#include "spconv/table.cuh"

J3D_CONST(SQUARE_BYTES, 32 * 33 * 4);
constexpr int SIDE = TRANSPOSE_SIDE;

DEVICE void transpose_square(const AdjointArgs &args) {
  const Widths &widths = args.widths;
  const u32 across = ceil_div(widths.in, SIDE), down = ceil_div(widths.out, SIDE),
            strip = block_index() / across;
  auto &square = shared_memory<Element[SIDE][SIDE + 4 / sizeof(Element)], SQUARE_BYTES>();
  const int tap = int(strip / down), first_out = int(strip % down) * SIDE,
            first_in = int(block_index() % across) * SIDE, column = thread_index() % SIDE;
  if (tap >= TAPS)
    return;
#pragma unroll
  for (int i = 0, row = thread_index() / SIDE; i < SIDE * SIDE / THREADS; i++, row += THREADS / SIDE)
    if (first_out + row < widths.out && first_in + column < widths.in)
      square[row][column] = static_cast<const Element *>(
          args.weight)[(i64(first_out + row) * TAPS + tap) * widths.in + first_in + column];
  sync_block();
  const int new_tap = args.mirrors_taps ? TAPS - 1 - tap : tap;
#pragma unroll
  for (int i = 0, row = thread_index() / SIDE; i < SIDE * SIDE / THREADS; i++, row += THREADS / SIDE)
    if (first_in + row < widths.in && first_out + column < widths.out)
      static_cast<Element *>(
          args.transposed)[(i64(first_in + row) * TAPS + new_tap) * widths.out + first_out + column] =
          square[column][row];
}

// Groups may be far narrower than a square, and their weights are few.
DEVICE void transpose_groups(const AdjointArgs &args) {
  const Widths &widths = args.widths;
  for (i64 i = global_thread_index(THREADS); i < i64(widths.all_out) * TAPS * widths.in;
       i += i64(block_count()) * THREADS) {
    const i64 channel = i / widths.out / TAPS, out = channel / widths.in * widths.out + i % widths.out;
    const int new_tap = int(i / widths.out % TAPS), tap = args.mirrors_taps ? TAPS - 1 - new_tap : new_tap;
    static_cast<Element *>(args.transposed)[i] =
        static_cast<const Element *>(args.weight)[(out * TAPS + tap) * widths.in + channel % widths.in];
  }
}

DEVICE void merge_duplicates(const AdjointArgs &args, int rows) {
  const int width = args.widths.all_out;
  const Element *gradients = static_cast<const Element *>(args.grad_output);
  Element *merged = static_cast<Element *>(args.merged);
  for (i64 i = global_thread_index(THREADS); i < i64(rows) * width; i += i64(block_count()) * THREADS) {
    const int row = int(i / width), channel = int(i % width);
    const int own_place = args.duplicate_table[i64(row) * TABLE_WIDTH + args.centre];
    merged[i64(own_place) * width + channel] = row_at(gradients, row, args.grad_output_stride)[channel];
    if (own_place == row)
      continue;
    float sum = 0;
    for (int duplicate = row; duplicate >= 0; duplicate = args.next_duplicate[duplicate])
      sum += to_float(row_at(gradients, duplicate, args.grad_output_stride)[channel]);
    merged[i] = from_float<Element>(sum);
  }
}

DEVICE void make_adjoint_operands(const AdjointArgs &args) {
  const int duplicate_rows = args.map.state->duplicate_rows;
  if (args.widths.out == args.widths.all_out)
    transpose_square(args);
  else
    transpose_groups(args);
  if (duplicate_rows && args.map.state->has_duplicate_links && still_fits(args.map))
    merge_duplicates(args, duplicate_rows);
}
