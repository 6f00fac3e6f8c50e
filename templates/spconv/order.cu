// Sort keys that bring rows with the same taps together, since a tile runs every tap that any of its rows
// needs. The taps are split into groups, each with its own order, and a thread takes a row. Sites lie on
// surfaces, so a key's top bits say which planes of the kernel the row reaches, and the others which taps.
// The key is their rank in Gray code, in which consecutive values differ by one bit.
#include "spconv/window.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(SHARED_BYTES, TABLE_WIDTH * 4 + 4);
constexpr int WORD_TAPS = 32, WORD_QUADS = QUADS < WORD_TAPS / 4 ? QUADS : WORD_TAPS / 4;

struct Shared {
  u32 tap_bits[TABLE_WIDTH]; // that each tap sets in its group's key
  int later_links;           // in a sample of the rows, through taps outside the first launch
};

// Which of WORD_TAPS taps a row has.
DEVICE u32 taps_of_row(const int *table, int row, int first_tap) {
  u32 taps = 0;
#pragma unroll
  for (int i = 0; i < WORD_QUADS; i++)
    if (first_tap / 4 + i < QUADS)
      taps |= taps_in(load_quad(table, row, first_tap / 4 + i)) << 4 * i;
  return taps;
}

template <typename Visit> DEVICE void visit_taps(const int *table, int row, u32 first_taps, Visit visit) {
  for (int first = 0; first < TAPS; first += WORD_TAPS) {
    const u32 taps = first ? taps_of_row(table, row, first) : first_taps;
#pragma unroll
    for (int i = 0; i < 4 * WORD_QUADS; i++)
      if (taps >> i & 1)
        visit(first + i);
  }
}

// Where sites are so lonely that later launches would be a few long tiles, the first takes all taps. Every
// block judges that from the same rows.
DEVICE int count_launches(const OrderArgs &args, Shared &shared, int rows) {
  if (args.groups == 1 || !rows)
    return 1;
  const int row = int(i64(rows) * thread_index() / THREADS);
  const TapRange first(0, args.groups);
  int links = 0;
  visit_taps(args.table, row, taps_of_row(args.table, row, 0), [&](int tap) { links += !first.has(tap); });
  sync_block();
  atomic_add(&shared.later_links, links);
  sync_block();
  return shared.later_links < THREADS / 8 ? 1 : args.groups;
}

// Nearly every row reaches the middle planes, and three groups already tell those of the first axis apart.
// Where there are more taps than bits are left, they share them: with 3x3x3, those of a column do.
DEVICE u32 bits_of_tap(int tap, int launches, int bits) {
  const int most_planes = bits > 8 ? bits * 3 / 4 : 0;
  int planes = 0, plane_taps = TAPS;
  u32 own = 0;
#pragma unroll
  for (int axis = 0; axis < DIMS; axis++) {
    const int size = kernel_size(axis), outer = launches == 3 && plane_taps == TAPS ? 0 : size / 2 * 2;
    plane_taps /= size;
    const int place = tap / plane_taps % size, plane = planes + place - (size % 2 && place > size / 2);
    if (outer && 2 * place + 1 != size && plane < most_planes)
      own |= 1u << (bits - 1 - plane);
    planes = min(planes + outer, most_planes);
  }
  const int left = bits - planes, period = ceil_div(TAPS, launches) <= left ? left : (left - 1) | 1;
  return own | 1u << (left - 1 - tap % period);
}

template <int LAUNCHES> DEVICE void make_keys(const OrderArgs &args, Shared &shared, int rows, u32 taps) {
  // Falling rank ends a launch evenly, with the tiles of fewest taps. Three launches are too short for that
  // to be enough, so a spare bit puts rows of one or two taps last.
  const int rank_bits = args.key_bits - (LAUNCHES - 1);
  const bool has_spare_bit = LAUNCHES == 3 && ceil_div(TAPS, 3) < rank_bits;
  for (int tap = thread_index(); tap < TAPS; tap += THREADS)
    shared.tap_bits[tap] = bits_of_tap(tap, LAUNCHES, rank_bits - has_spare_bit);
  sync_block();
  const int row = block_index() * THREADS + thread_index();
  if (row >= rows)
    return;

  u32 masks[LAUNCHES] = {}, counts[LAUNCHES] = {}, writers = 0;
  visit_taps(args.table, row, taps, [&](int tap) {
#pragma unroll
    for (int launch = 0; launch < LAUNCHES; launch++)
      if (TapRange(launch, LAUNCHES).has(tap)) {
        masks[launch] |= shared.tap_bits[tap];
        counts[launch]++;
      }
  });
#pragma unroll
  for (int launch = 0; launch < LAUNCHES; launch++)
    writers |= u32(masks[launch] != 0) << launch;
  writers |= writers == 0; // a row with no taps still gets its bias

#pragma unroll
  for (int launch = 0; launch < LAUNCHES; launch++) {
    u32 rank = masks[launch];
#pragma unroll
    for (int shift = 16; shift; shift /= 2)
      rank ^= rank >> shift;
    rank |= u32(has_spare_bit && counts[launch] > 2) << (rank_bits - 1);
    args.keys[launch * rows + row] = (u32(launch + 1) << rank_bits) - 1 - rank;
    const int flags =
        (writers % (1 << launch) ? ORDER_HAS_EARLIER : 0) | (writers >> launch > 1 ? ORDER_HAS_LATER : 0);
    args.entries[launch * rows + row] = writers >> launch & 1 ? row | flags : -1;
  }
}

J3D_KERNEL(order_make_keys, OrderArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  if (thread_index() == 0)
    shared.later_links = 0;
  follow_previous_launch();
  const bool has_table = args.state->launches[0];
  const int rows = has_table * args.state->rows, row = block_index() * THREADS + thread_index();
  fill_words<THREADS>(args.sort_counters, args.sort_counter_bytes / 16, 0);
  if (block_index() > 0 && block_index() * THREADS >= rows)
    return;
  const u32 taps = row < rows ? taps_of_row(args.table, row, 0) : 0;
  const int launches = count_launches(args, shared, rows);
  if (row == 0) {
    *args.key_count = rows * launches;
    args.state->launches[args.groups] = has_table ? launches : 0;
  }
  if (launches == 1)
    make_keys<1>(args, shared, rows, taps);
  else if (launches == 2)
    make_keys<2>(args, shared, rows, taps);
  else
    make_keys<3>(args, shared, rows, taps);
}
