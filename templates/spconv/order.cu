// Sort keys that bring rows with the same taps together, since a tile runs every tap that any of its rows
// needs. The taps are split into groups, each with its own order. Every block ranks each group's taps by how
// rare they are in the same sample of rows. Then a thread a row forms its masks, rarest taps as the top bits,
// and takes their rank in Gray code, in which consecutive masks differ by one tap.
J3D_RANGE(TAPS, 27, 1, 4095);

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

  // A wave takes a share of the rows, and a lane a tap.
  DEVICE void count(const OrderArgs &args, int rows) {
    constexpr int SHARE = SAMPLED_ROWS * WAVE / THREADS;
    for (int tap = lane_index(); tap < TAPS; tap += WAVE) {
      int links[SHARE], count = 0;
#pragma unroll
      for (int i = 0; i < SHARE; i++)
        links[i] = *row_at(args.table + tap, u32(u64(rows) * u32(wave_index() * SHARE + i) / SAMPLED_ROWS),
                           sizeof(Quad) * QUADS);
#pragma unroll
      for (const int link : links)
        count += link >= 0;
      atomic_add(&uses[tap], count);
      if (!TapRange(0, args.groups).has(tap))
        atomic_add(&later_uses, count);
    }
  }

  // Where there are more taps than bits, the rarest share theirs. On scans that wastes no more products, and
  // saves a pass.
  DEVICE void rank(TapRange group, int bits) {
    const int taps = group.end - group.first, own_bits = taps <= bits ? taps : max(2 * bits - taps, 1);
    for (int tap = group.first + thread_index(); tap < group.end; tap += THREADS) {
      int commoner = 0;
#pragma unroll 9
      for (int other = group.first; other < group.end; other++)
        commoner += uses[other] > uses[tap] || (uses[other] == uses[tap] && other < tap);
      tap_bits[tap] = 1u << (commoner < own_bits
                                 ? commoner
                                 : own_bits + (commoner - own_bits) * (bits - own_bits) / (taps - own_bits));
    }
  }
};

// Which of WAVE taps this thread's row has. The wave reads its rows one by one, so that the loads are
// contiguous.
DEVICE LaneMask own_taps(const int *table, int rows, int first_tap) {
  const int first_row = block_index() * THREADS + wave_index() * WAVE, tap = first_tap + lane_index();
  const int *column = table + i64(first_row) * TABLE_WIDTH + tap, count = tap < TAPS ? rows - first_row : 0;
  int links[WAVE];
#pragma unroll
  for (int i = 0; i < WAVE; i++)
    links[i] = i < count ? column[i64(i) * TABLE_WIDTH] : -1;
  LaneMask own = 0;
#pragma unroll
  for (int i = 0; i < WAVE; i++) {
    const LaneMask taps = wave_ballot(links[i] >= 0);
    own = i == lane_index() ? taps : own;
  }
  return own;
}

DEVICE u32 gray_rank(u32 mask) {
#pragma unroll
  for (int shift = 16; shift; shift /= 2)
    mask ^= mask >> shift;
  return mask;
}

template <int LAUNCHES>
DEVICE void make_keys(const OrderArgs &args, Census &census, int rows, LaneMask taps) {
  const int rank_bits = args.key_bits - (LAUNCHES - 1);
#pragma unroll
  for (int launch = 0; launch < LAUNCHES; launch++)
    census.rank(TapRange(launch, LAUNCHES), rank_bits);
  sync_block();

  u32 masks[LAUNCHES] = {};
  for (int first_tap = 0; first_tap < TAPS; first_tap += WAVE) {
    taps = first_tap ? own_taps(args.table, rows, first_tap) : taps;
#pragma unroll
    for (int i = 0; i < (TAPS < WAVE ? TAPS : WAVE); i++)
#pragma unroll
      for (int launch = 0; launch < LAUNCHES; launch++)
        if (taps >> i & 1 && TapRange(launch, LAUNCHES).has(first_tap + i))
          masks[launch] |= census.tap_bits[first_tap + i];
  }
  const int row = block_index() * THREADS + thread_index();
  if (row >= rows)
    return;
  u32 writers = 0;
#pragma unroll
  for (int launch = 0; launch < LAUNCHES; launch++)
    writers |= u32(masks[launch] != 0) << launch;
  writers |= writers == 0; // a row with no taps still gets its bias

#pragma unroll
  for (int launch = 0; launch < LAUNCHES; launch++) {
    // Falling rank starts the tiles with rare taps first. They are the long ones, so the launch ends evenly.
    // Three launches are too short for that to be enough, so a spare bit puts rows of one or two taps last.
    const bool is_long = LAUNCHES == 3 && ceil_div(TAPS, 3) < rank_bits && popcount(masks[launch]) > 2;
    const u32 rank = u32(is_long) << (rank_bits - 1) | gray_rank(masks[launch]);
    args.keys[launch * rows + row] = (u32(launch + 1) << rank_bits) - 1 - rank;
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
  const LaneMask taps = own_taps(args.table, rows, 0);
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
    make_keys<1>(args, census, rows, taps);
  else if (launches == 2)
    make_keys<2>(args, census, rows, taps);
  else
    make_keys<3>(args, census, rows, taps);
}
