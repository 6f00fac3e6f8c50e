// Device-wide stable radix sort of keys with u32 values, a byte a pass. One kernel counts the digits of all
// passes. In a pass, a block ranks one tile in shared memory, then thread d finds by look-back where the
// tile's keys with digit d begin in the output.
J3D_TYPE(Key, u32, u64);

#include "common/fault.cuh"
#include "common/prefix.cuh"
#include "common/sort.h"

J3D_CONST(THREADS, 256);
J3D_CONST(ITEMS, 8);
J3D_CONST(WAVES, THREADS / WAVE);
J3D_CONST(COUNT_BYTES, sizeof(Key) * THREADS * 4);
J3D_CONST(PASS_BYTES, ITEMS * THREADS * (sizeof(Key) + 4) + (WAVES + 1) * THREADS * 4 + 128);
static_assert(THREADS == SORT_RADIX, "a thread looks after one digit");
static_assert(THREADS * ITEMS == SORT_TILE);

DEVICE int digit_of(Key key, int pass, int bits) {
  const int shift = pass * SORT_DIGIT_BITS;
  return int(key >> shift) & ((1 << min(bits - shift, int(SORT_DIGIT_BITS))) - 1);
}

DEVICE int bits_in_use(const SortArgs &args) {
  return args.device_bits ? max(*args.device_bits, 1) : args.bits;
}

DEVICE int passes_for(int bits) { return ceil_div<int>(bits, SORT_DIGIT_BITS); }

J3D_KERNEL(sort_count_digits, SortArgs, THREADS, COUNT_BYTES) {
  auto &counts = shared_memory<u32[sizeof(Key)][SORT_RADIX], COUNT_BYTES>();
  follow_previous_launch();
  const int count = rows_in_use(args.device_count, args.capacity);
  const int bits = bits_in_use(args), passes = passes_for(bits), digit = thread_index();
  for (int pass = 0; pass < passes; pass++)
    counts[pass][digit] = 0;
  sync_block();
  const int first = block_index() * SORT_TILE + thread_index();
  Key keys[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    keys[i] = first + i * THREADS < count ? static_cast<const Key *>(args.keys)[first + i * THREADS] : 0;
  for (int pass = 0; pass < passes; pass++)
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (first + i * THREADS < count)
        atomic_add(&counts[pass][digit_of(keys[i], pass, bits)], 1u);
  sync_block();
  for (int pass = 0; pass < passes; pass++)
    if (counts[pass][digit])
      atomic_add(&args.histograms[pass * SORT_RADIX + digit], counts[pass][digit]);
}

struct Shared {
  Key keys[SORT_TILE];
  u32 values[SORT_TILE];
  u32 wave_places[WAVES][SORT_RADIX]; // each wave's digit counts, and then where those keys go in the tile
  u32 to_output[SORT_RADIX];          // from a place in the tile to one in the output
  u64 wave_totals[WAVES];
  int ticket;
};

// How many of the wave's earlier keys have this digit.
DEVICE u32 rank_in_wave(int digit, bool present, u32 (&counts)[SORT_RADIX]) {
  LaneMask alike = wave_ballot(present);
#pragma unroll
  for (int bit = 0; bit < SORT_DIGIT_BITS; bit++) {
    const LaneMask set = wave_ballot(digit >> bit & 1);
    alike &= digit >> bit & 1 ? set : ~set;
  }
  const u32 earlier = counts[digit], below = popcount(alike & lanes_below());
  sync_wave();
  if (present && below == 0)
    counts[digit] = earlier + popcount(alike);
  sync_wave();
  return earlier + below;
}

DEVICE void place_digits(const SortArgs &args, Shared &shared, int tile, u32 with_digit) {
  const int digit = thread_index();
  u32 in_tile = 0;
#pragma unroll
  for (int wave = 0; wave < WAVES; wave++)
    in_tile += shared.wave_places[wave][digit];

  // One block sum serves two: the whole input's counts in the high half, the tile's in the low.
  const u64 both = u64(with_digit) << 32 | in_tile;
  const u64 smaller = block_sum(both, shared.wave_totals).before;
  u32 place = u32(smaller);
  shared.to_output[digit] =
      u32(smaller >> 32) + sum_earlier_tiles<SORT_RADIX>(args.tiles + digit, tile, in_tile) - place;
#pragma unroll
  for (int wave = 0; wave < WAVES; wave++) {
    const u32 in_wave = shared.wave_places[wave][digit];
    shared.wave_places[wave][digit] = place;
    place += in_wave;
  }
}

J3D_KERNEL(sort_pass, SortArgs, THREADS, PASS_BYTES) {
  Shared &shared = shared_memory<Shared, PASS_BYTES>();
#pragma unroll
  for (int wave = 0; wave < WAVES; wave++)
    shared.wave_places[wave][thread_index()] = 0;
  follow_previous_launch();
  const int bits = bits_in_use(args), pass = args.launch - (passes_for(args.bits) - passes_for(bits));
  if (pass < 0)
    return;
  const int all_keys = rows_in_use(args.device_count, args.capacity);
  const u32 with_digit = args.histograms[pass * SORT_RADIX + thread_index()];
  const int tile = take_ticket(args.tickets + pass, shared.ticket), base = tile * SORT_TILE;
  const int count = min(all_keys - base, int(SORT_TILE));
  if (count <= 0)
    return;

  const int first = wave_index() * WAVE * ITEMS + lane_index();
  auto &wave_places = shared.wave_places[wave_index()];
  const Key *source_keys = static_cast<const Key *>(pass ? args.last_keys : args.keys);
  const u32 *source_values = pass ? args.last_values : args.values;
  Key keys[ITEMS];
  u32 values[ITEMS], ranks[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    const int source = base + min(first + i * WAVE, count - 1);
    keys[i] = source_keys[source];
    values[i] = source_values ? source_values[source] : source;
  }
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    ranks[i] = rank_in_wave(digit_of(keys[i], pass, bits), first + i * WAVE < count, wave_places);
  sync_block();
  place_digits(args, shared, tile, with_digit);
  sync_block();

  // Going through shared memory makes each digit's writes contiguous.
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    if (first + i * WAVE < count) {
      const u32 place = wave_places[digit_of(keys[i], pass, bits)] + ranks[i];
      shared.keys[place] = keys[i];
      shared.values[place] = values[i];
    }
  sync_block();
  for (int place = thread_index(); place < count; place += THREADS) {
    const Key key = shared.keys[place];
    const u32 target = shared.to_output[digit_of(key, pass, bits)] + place;
    static_cast<Key *>(args.sorted_keys)[target] = key;
    args.sorted_values[target] = shared.values[place];
  }
}
