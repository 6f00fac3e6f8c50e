// Moves the listed pairs to their bins, in any order. First a thread gives each bin its part of the pairs;
// then a thread claims a place for each pair, while one block puts the bins in order of size.
J3D_CHOICE(CLAIMS, 2, 1, 4); // in flight

#include "common/fault.cuh"
#include "common/prefix.cuh"
#include "splat/alike.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(SHARED_BYTES, THREADS * 4 + 64);

DEVICE int bin_count(const SplatArgs &args) { return args.cameras * args.bin_rows * args.bin_columns; }
DEVICE bool has_overflowed(const SplatArgs &args) {
  return args.state.totals->needed > u64(args.pair_capacity);
}

DEVICE void report_count(const SplatArgs &args) {
  const i64 needed = i64(args.state.totals->needed);
  if (args.reported_count)
    args.reported_count[0] = needed, args.reported_count[1] = has_overflowed(args);
  if (has_overflowed(args) && args.is_overflow_a_fault)
    record_fault(args.fault, {FAULT_PAIRS, 0, 0, needed, args.pair_capacity});
}

J3D_KERNEL(splat_place_bins, SplatArgs, THREADS, 0) {
  follow_previous_launch();
  const int bin = int(global_thread_index(THREADS));
  const u32 counted = bin < bin_count(args) ? args.state.counters[bin].count : 0,
            count = has_overflowed(args) ? 0 : counted;
  const u32 end = wave_inclusive_sum(count);
  const u32 wave_first = lane_index() == WAVE - 1 ? atomic_add(&args.state.totals->placed, end) : 0;
  const u32 first = wave_shuffle(wave_first, WAVE - 1) + end - count;
  if (bin < bin_count(args))
    args.state.counters[bin] = {count, first, first};
  if (bin == 0)
    report_count(args);
}

struct Shared {
  u32 class_places[THREADS];
  u32 wave_totals[THREADS / WAVE];
};

// By falling size, in eight classes an octave, so that the longest jobs start first.
DEVICE void order_bins(const SplatArgs &args, Shared &shared) {
  const auto class_place = [&](u32 count) {
    return &shared.class_places[THREADS - 1 - ((bits_of(float(count) + 1) - bits_of(1.0f)) >> 20)];
  };
  shared.class_places[thread_index()] = 0;
  sync_block();
#pragma unroll 4
  for (int bin = thread_index(); bin < bin_count(args); bin += THREADS)
    atomic_add(class_place(args.state.counters[bin].count), 1u);
  sync_block();
  shared.class_places[thread_index()] =
      block_sum(shared.class_places[thread_index()], shared.wave_totals).before;
  sync_block();
  for (u32 bin = thread_index(); bin < u32(bin_count(args)); bin += THREADS) {
    const u32 count = args.state.counters[bin].count, row = bin / args.bin_columns;
    args.state.bins[atomic_add(class_place(count), 1u)] = {
        args.state.counters[bin].first, count, int(row / args.bin_rows), u16(bin % args.bin_columns),
        u16(row % args.bin_rows)};
  }
}

J3D_KERNEL(splat_scatter, SplatArgs, THREADS, SHARED_BYTES) {
  follow_previous_launch();
  if (block_index() == 0)
    return order_bins(args, shared_memory<Shared, SHARED_BYTES>());
  const u32 count = has_overflowed(args) ? 0 : u32(args.state.totals->needed);
  for (u32 first = (block_index() - 1) * CLAIMS * THREADS; first < count;
       first += (block_count() - 1) * CLAIMS * THREADS) {
    SplatEntry entries[CLAIMS] = {};
    LaneMask lanes[CLAIMS];
    u32 places[CLAIMS] = {};
#pragma unroll
    for (int i = 0; i < CLAIMS; i++)
      if (const u32 pair = first + i * THREADS + thread_index(); pair < count)
        entries[i] = args.state.listed[count - 1 - pair]; // the last are still in the cache
#pragma unroll
    for (int i = 0; i < CLAIMS; i++) {
      const Alike alike(entries[i]);
      lanes[i] = alike.lanes;
      if (alike.is_leader)
        places[i] = atomic_add(&args.state.counters[entries[i].bin].next, u32(popcount(alike.lanes)));
    }
#pragma unroll
    for (int i = 0; i < CLAIMS; i++) {
      const u32 place = wave_shuffle(places[i], first_lane(lanes[i])) + popcount(lanes[i] & lanes_below());
      if (entries[i].patches)
        args.state.binned[place] = entries[i];
    }
  }
}
