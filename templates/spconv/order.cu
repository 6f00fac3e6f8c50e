// Sort keys that bring rows with the same taps together, since a tile runs every tap that any of its rows
// needs. The taps are split into groups, each with its own order. One block ranks each group's taps by how
// rare they are in a sample of rows, while the others clear the sort's counters. Then a thread a row forms
// its masks, rarest taps as the top bits, and takes their rank in Gray code, in which consecutive masks
// differ by one tap.
J3D_RANGE(TAPS, 27, 1, 4095);

#include "spconv/table.cuh"

J3D_CONST(SAMPLED_ROWS, 512);
J3D_CONST(THREADS, 256);
J3D_CONST(SHARED_BYTES, TABLE_WIDTH * 4 + 4);

struct Census {
  int uses[TABLE_WIDTH];
  int later_uses; // of taps outside the first launch
};

DEVICE void count_uses(const OrderArgs &args, int rows, Census &census) {
  const int row = int(i64(rows) * thread_index() / SAMPLED_ROWS);
  const TapRange first_launch(0, args.groups);
  for (int tap = thread_index(); tap < TABLE_WIDTH; tap += SAMPLED_ROWS)
    census.uses[tap] = 0;
  if (thread_index() == 0)
    census.later_uses = 0;
  sync_block();
  int later_uses = 0;
#pragma unroll 8
  for (int quad = 0; quad < QUADS; quad++) {
    const Quad links = rows ? load_quad(args.table, row, quad) : no_links();
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const int tap = quad * 4 + i, users = popcount(wave_ballot(links.at[i] >= 0));
      later_uses += first_launch.has(tap) ? 0 : users;
      if (lane_index() == 0)
        atomic_add(&census.uses[tap], users);
    }
  }
  if (lane_index() == 0)
    atomic_add(&census.later_uses, later_uses);
  sync_block();
}

DEVICE int mask_bits(int launches) { return min(ceil_div(TAPS, launches), 32); }

J3D_KERNEL(order_rank_taps, OrderArgs, SAMPLED_ROWS, SHARED_BYTES) {
  Census &census = shared_memory<Census, SHARED_BYTES>();
  follow_previous_launch();
  fill_words<SAMPLED_ROWS>(args.sort_counters, args.sort_counter_bytes / 16, 0);
  if (block_index() > 0)
    return;
  const bool has_table = args.state->launches[0];
  const int rows = has_table ? args.state->rows : 0;
  count_uses(args, rows, census);

  // Where sites are so lonely that later launches would be a few long tiles, the first takes all taps.
  const int launches = census.later_uses < SAMPLED_ROWS / 8 ? 1 : args.groups;
  if (thread_index() == 0) {
    *args.key_count = rows * launches;
    args.state->launches[args.groups] = has_table ? launches : 0;
  }
  for (int launch = 0; launch < launches; launch++) {
    const TapRange group(launch, launches);
    for (int tap = group.first + thread_index(); tap < group.end; tap += SAMPLED_ROWS) {
      int commoner = 0;
      for (int other = group.first; other < group.end; other++)
        commoner +=
            census.uses[other] > census.uses[tap] || (census.uses[other] == census.uses[tap] && other < tap);
      args.tap_bits[tap] =
          1u << (commoner * mask_bits(launches) / (group.end - group.first)); // many taps share
    }
  }
}

DEVICE u32 gray_rank(u32 mask) {
#pragma unroll
  for (int shift = 16; shift; shift /= 2)
    mask ^= mask >> shift;
  return mask;
}

template <int LAUNCHES> DEVICE void make_keys(const OrderArgs &args, int rows, int row) {
  u32 masks[LAUNCHES] = {};
#pragma unroll 8
  for (int quad = 0; quad < QUADS; quad++) {
    const Quad links = load_quad(args.table, row, quad);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const int tap = quad * 4 + i;
      const u32 bit = tap < TAPS ? args.tap_bits[tap] : 0;
#pragma unroll
      for (int launch = 0; launch < LAUNCHES; launch++)
        masks[launch] |= links.at[i] >= 0 && TapRange(launch, LAUNCHES).has(tap) ? bit : 0;
    }
  }
  u32 writers = 0;
#pragma unroll
  for (int launch = 0; launch < LAUNCHES; launch++)
    writers |= u32(masks[launch] != 0) << launch;
  writers |= writers == 0; // a row with no taps still gets its bias

  const int rank_bits = args.key_bits - (LAUNCHES - 1),
            dropped_bits = max(mask_bits(LAUNCHES) - rank_bits, 0);
#pragma unroll
  for (int launch = 0; launch < LAUNCHES; launch++) {
    // Falling rank starts the tiles with rare taps first. They are the long ones, so the launch ends evenly.
    args.keys[launch * rows + row] =
        (u32(launch + 1) << rank_bits) - 1 - (gray_rank(masks[launch]) >> dropped_bits);
    const int flags =
        (writers % (1 << launch) ? ORDER_HAS_EARLIER : 0) | (writers >> launch > 1 ? ORDER_HAS_LATER : 0);
    args.entries[launch * rows + row] = writers >> launch & 1 ? row | flags : -1;
  }
}

J3D_KERNEL(order_make_keys, OrderArgs, THREADS, 0) {
  follow_previous_launch();
  const int rows = args.state->rows, launches = args.state->launches[args.groups];
  const int row = block_index() * THREADS + thread_index();
  if (row >= rows)
    return;
  if (launches == 1)
    make_keys<1>(args, rows, row);
  else if (launches == 2)
    make_keys<2>(args, rows, row);
  else if (launches == 3)
    make_keys<3>(args, rows, row);
}
