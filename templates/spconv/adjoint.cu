// Turns the input gradient into a forward convolution of the output gradient. Each block transposes a square
// of one tap's weights, or in a grouped layer each thread moves one. Then, if coordinates repeat, a thread a
// value lays the output gradient out as duplicates.cu describes.
J3D_TYPE(Element, f16, bf16, f32);
#include "spconv/problem.cuh"

#include "spconv/gradient.h"

J3D_CONST(THREADS, 256);
J3D_CONST(SHARED_BYTES, 32 * 33 * 4);
constexpr int SIDE = TRANSPOSE_SIDE, OUT_WIDTH = CHANNEL_GROUPS * OUT_CHANNELS;

DEVICE void transpose_square(const AdjointArgs &args) {
  constexpr int ACROSS = ceil_div(IN_CHANNELS, SIDE), DOWN = ceil_div(OUT_CHANNELS, SIDE);
  auto &square = shared_memory<Element[SIDE][SIDE + 4 / sizeof(Element)], SHARED_BYTES>();
  const int tap = block_index() / ACROSS / DOWN, first_out = block_index() / ACROSS % DOWN * SIDE,
            first_in = block_index() % ACROSS * SIDE, column = thread_index() % SIDE;
  if (tap >= TAPS)
    return;
#pragma unroll
  for (int i = 0, row = thread_index() / SIDE; i < SIDE * SIDE / THREADS; i++, row += THREADS / SIDE)
    if (first_out + row < OUT_CHANNELS && first_in + column < IN_CHANNELS)
      square[row][column] = static_cast<const Element *>(
          args.weight)[(i64(first_out + row) * TAPS + tap) * IN_CHANNELS + first_in + column];
  sync_block();
  const int new_tap = args.mirrors_taps ? TAPS - 1 - tap : tap;
#pragma unroll
  for (int i = 0, row = thread_index() / SIDE; i < SIDE * SIDE / THREADS; i++, row += THREADS / SIDE)
    if (first_in + row < IN_CHANNELS && first_out + column < OUT_CHANNELS)
      static_cast<Element *>(
          args.transposed)[(i64(first_in + row) * TAPS + new_tap) * OUT_CHANNELS + first_out + column] =
          square[column][row];
}

// Groups may be far narrower than a square, and their weights are few.
DEVICE void transpose_groups(const AdjointArgs &args) {
  for (i64 i = global_thread_index(THREADS); i < i64(OUT_WIDTH) * TAPS * IN_CHANNELS;
       i += i64(block_count()) * THREADS) {
    const i64 channel = i / OUT_CHANNELS / TAPS,
              out = channel / IN_CHANNELS * OUT_CHANNELS + i % OUT_CHANNELS;
    const int new_tap = int(i / OUT_CHANNELS % TAPS), tap = args.mirrors_taps ? TAPS - 1 - new_tap : new_tap;
    static_cast<Element *>(args.transposed)[i] =
        static_cast<const Element *>(args.weight)[(out * TAPS + tap) * IN_CHANNELS + channel % IN_CHANNELS];
  }
}

DEVICE void merge_duplicates(const AdjointArgs &args, int rows) {
  const Element *gradients = static_cast<const Element *>(args.grad_output);
  Element *merged = static_cast<Element *>(args.merged);
  for (i64 i = global_thread_index(THREADS); i < i64(rows) * OUT_WIDTH; i += i64(block_count()) * THREADS) {
    const int row = int(i / OUT_WIDTH), channel = int(i % OUT_WIDTH);
    const int own_place = args.duplicate_table[i64(row) * TABLE_WIDTH + args.centre];
    merged[i64(own_place) * OUT_WIDTH + channel] = row_at(gradients, row, args.grad_output_stride)[channel];
    if (own_place == row)
      continue;
    float sum = 0;
    for (int duplicate = row; duplicate >= 0; duplicate = args.next_duplicate[duplicate])
      sum += to_float(row_at(gradients, duplicate, args.grad_output_stride)[channel]);
    merged[i] = from_float<Element>(sum);
  }
}

J3D_KERNEL(adjoint_operands, AdjointArgs, THREADS, SHARED_BYTES) {
  follow_previous_launch();
  const int duplicate_rows = args.map.state->duplicate_rows;
  if (CHANNEL_GROUPS == 1)
    transpose_square(args);
  else
    transpose_groups(args);
  if (duplicate_rows && args.map.state->has_duplicate_links && still_fits(args.map))
    merge_duplicates(args, duplicate_rows);
}
