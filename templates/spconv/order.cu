// Sort keys that bring rows with the same taps together, since a tile runs every tap that any of its rows
// needs. The taps are split into groups, each with its own order. Every block ranks each group's taps by how
// rare they are in the same sample of rows. Then a thread a row forms its masks, rarest taps as the top bits,
// and takes their rank in Gray code, in which consecutive masks differ by one tap.
J3D_RANGE(TAPS, 27, 1, 4095);

#include "common/prefix.cuh"
#include "spconv/table.cuh"

J3D_CONST(THREADS, 1024);
J3D_CONST(SHARED_BYTES, TABLE_WIDTH * 8 + 4);
constexpr int SAMPLED_ROWS = 512;

struct Census {
  int uses[TABLE_WIDTH];
  u32 tap_bits[TABLE_WIDTH]; // the bit that stands for each tap in its group's mask
  int later_uses;            // of taps outside the first launch

  DEVICE void clear() {
    for (int tap = thread_index(); tap < TABLE_WIDTH; tap += THREADS)
      uses[tap] = 0;
    if (thread_index() == 0)
      later_uses = 0;
  }

  // A lane adds up one quad of several rows, four counts to a word.
  DEVICE void count(const OrderArgs &args, int rows) {
    constexpr int ROWS_A_LANE = 4, SHARES = SAMPLED_ROWS / ROWS_A_LANE;
    const TapRange first_launch(0, args.groups);
    for (int item = thread_index(); item < QUADS * SHARES; item += THREADS) {
      const int quad = item / SHARES;
      u64 counts = 0;
#pragma unroll
      for (int i = 0; i < ROWS_A_LANE; i++) {
        const Quad links =
            load_quad(args.table, int(i64(rows) * (item % SHARES * ROWS_A_LANE + i) / SAMPLED_ROWS), quad);
#pragma unroll
        for (int j = 0; j < 4; j++)
          counts += u64(links.at[j] >= 0) << 16 * j;
      }
      counts = wave_shuffle(wave_inclusive_sum(counts), WAVE - 1);
      if (const int j = lane_index(), tap = quad * 4 + j; j < 4) {
        atomic_add(&uses[tap], int(counts >> 16 * j & 0xffff));
        atomic_add(&later_uses, first_launch.has(tap) ? 0 : int(counts >> 16 * j & 0xffff));
      }
    }
  }

  DEVICE void rank(TapRange group, int mask_bits) {
    for (int tap = group.first + thread_index(); tap < group.end; tap += THREADS) {
      int commoner = 0;
#pragma unroll 9
      for (int other = group.first; other < group.end; other++)
        commoner += uses[other] > uses[tap] || (uses[other] == uses[tap] && other < tap);
      tap_bits[tap] = 1u << (commoner * mask_bits / (group.end - group.first)); // many taps share bits
    }
  }
};

DEVICE u32 gray_rank(u32 mask) {
#pragma unroll
  for (int shift = 16; shift; shift /= 2)
    mask ^= mask >> shift;
  return mask;
}

template <int LAUNCHES> DEVICE void make_keys(const OrderArgs &args, Census &census, int rows) {
  constexpr int MASK_BITS = TAPS > 32 * LAUNCHES ? 32 : ceil_div(TAPS, LAUNCHES);
#pragma unroll
  for (int launch = 0; launch < LAUNCHES; launch++)
    census.rank(TapRange(launch, LAUNCHES), MASK_BITS);
  sync_block();
  const int row = block_index() * THREADS + thread_index();
  if (row >= rows)
    return;

  u32 masks[LAUNCHES] = {};
#pragma unroll 8
  for (int quad = 0; quad < QUADS; quad++) {
    const Quad links = load_quad(args.table, row, quad);
#pragma unroll
    for (int i = 0; i < 4; i++)
#pragma unroll
      for (int launch = 0; launch < LAUNCHES; launch++)
        if (links.at[i] >= 0 && TapRange(launch, LAUNCHES).has(quad * 4 + i))
          masks[launch] |= census.tap_bits[quad * 4 + i];
  }
  u32 writers = 0;
#pragma unroll
  for (int launch = 0; launch < LAUNCHES; launch++)
    writers |= u32(masks[launch] != 0) << launch;
  writers |= writers == 0; // a row with no taps still gets its bias

  const int rank_bits = args.key_bits - (LAUNCHES - 1), dropped_bits = max(MASK_BITS - rank_bits, 0);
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

J3D_KERNEL(order_make_keys, OrderArgs, THREADS, SHARED_BYTES) {
  Census &census = shared_memory<Census, SHARED_BYTES>();
  census.clear();
  follow_previous_launch();
  const bool has_table = args.state->launches[0];
  const int rows = has_table * args.state->rows;
  fill_words<THREADS>(args.sort_counters, args.sort_counter_bytes / 16, 0);
  if (block_index() > 0 && block_index() * THREADS >= rows)
    return;
  sync_block();
  if (rows)
    census.count(args, rows);
  sync_block();

  // Where sites are so lonely that later launches would be a few long tiles, the first takes all taps.
  const int launches = census.later_uses < SAMPLED_ROWS / 8 ? 1 : args.groups;
  if (global_thread_index(THREADS) == 0) {
    *args.key_count = rows * launches;
    args.state->launches[args.groups] = has_table ? launches : 0;
  }
  if (launches == 1)
    make_keys<1>(args, census, rows);
  else if (launches == 2)
    make_keys<2>(args, census, rows);
  else
    make_keys<3>(args, census, rows);
}
