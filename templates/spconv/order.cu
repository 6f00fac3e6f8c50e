// Sort keys that bring rows with the same taps together, since a tile runs every tap that any of its rows
// needs. The taps are split into groups, each with its own order. One block ranks each group's taps by how
// rare they are in a sample of rows; then a thread a row forms its masks, rarest taps as the top bits, and
// takes their rank in Gray code, in which consecutive masks differ by one tap.
J3D_RANGE(TAPS, 27, 1, 4095);

#include "spconv/map.h"

J3D_CONST(SAMPLED_ROWS, 512);
J3D_CONST(THREADS, 256);
J3D_CONST(QUADS, ceil_div(TAPS, 4));
J3D_CONST(SHARED_BYTES, QUADS * 16);

DEVICE Vector<int, 4> load_quad(const OrderArgs &args, int row, int quad) {
  return reinterpret_cast<const Vector<int, 4> *>(args.neighbours)[i64(row) * QUADS + quad];
}

J3D_KERNEL(order_rank_taps, OrderArgs, SAMPLED_ROWS, SHARED_BYTES) {
  auto &uses = shared_memory<int[QUADS * 4], SHARED_BYTES>();
  const int rows = args.state->rows, row = int(i64(rows) * thread_index() / SAMPLED_ROWS);
  if (thread_index() == 0) {
    *args.key_count = rows * args.groups;
    args.state->is_ordered[args.groups - 1] = true;
  }
  if (rows == 0)
    return;
  for (int tap = thread_index(); tap < QUADS * 4; tap += SAMPLED_ROWS)
    uses[tap] = 0;
  sync_block();
#pragma unroll 8
  for (int quad = 0; quad < QUADS; quad++) {
    const Vector<int, 4> neighbours = load_quad(args, row, quad);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const int users = popcount(wave_ballot(neighbours.at[i] >= 0));
      if (lane_index() == 0)
        atomic_add(&uses[quad * 4 + i], users);
    }
  }
  sync_block();

  for (int group = 0; group < args.groups; group++) {
    const int begin = args.group_begin[group], end = args.group_begin[group + 1];
    for (int tap = begin + thread_index(); tap < end; tap += SAMPLED_ROWS) {
      int commoner = 0;
      for (int other = begin; other < end; other++)
        commoner += uses[other] > uses[tap] || (uses[other] == uses[tap] && other < tap);
      args.tap_bits[tap] = 1u << (commoner * args.mask_bits / (end - begin)); // many taps share bits
    }
  }
}

DEVICE u32 gray_rank(u32 mask) {
#pragma unroll
  for (int shift = 16; shift; shift /= 2)
    mask ^= mask >> shift;
  return mask;
}

J3D_KERNEL(order_make_keys, OrderArgs, THREADS, 0) {
  const int rows = args.state->rows, row = block_index() * THREADS + thread_index();
  if (row >= rows)
    return;
  u32 masks[MAX_TAP_GROUPS] = {};
#pragma unroll 8
  for (int quad = 0; quad < QUADS; quad++) {
    const Vector<int, 4> neighbours = load_quad(args, row, quad);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const int tap = quad * 4 + i;
      const u32 bit = tap < TAPS && neighbours.at[i] >= 0 ? args.tap_bits[tap] : 0;
#pragma unroll
      for (int group = 0; group < MAX_TAP_GROUPS; group++)
        if (tap >= args.group_begin[group] && tap < args.group_begin[group + 1])
          masks[group] |= bit;
    }
  }
#pragma unroll
  for (int group = 0; group < MAX_TAP_GROUPS; group++)
    if (group < args.groups) {
      // Falling rank starts the tiles with rare taps first. They are the long ones, so the launch ends
      // evenly.
      const u32 rank = gray_rank(masks[group]) >> (args.mask_bits - args.rank_bits);
      args.keys[group * rows + row] = (u32(group + 1) << args.rank_bits) - 1 - rank;
      args.values[group * rows + row] = masks[group] ? row : -1;
    }
}
