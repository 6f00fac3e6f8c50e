// Gives each bin its part of the sorted pairs, and lists the bins by falling size, so that the longest jobs
// start first. One block does it all.
#include "common/fault.cuh"
#include "common/prefix.cuh"
#include "splat/chunks.cuh"

J3D_CONST(THREADS, 1024);
J3D_CONST(SHARED_BYTES, THREADS * 4 + 256);

struct Shared {
  u64 wave_totals[THREADS / WAVE];
  u32 class_places[THREADS];
};

// Sixteen an octave, the largest first.
DEVICE int size_class(u32 pairs) {
  return THREADS - 1 - int((bits_of(float(pairs) + 1) - bits_of(1.0f)) >> 19);
}

DEVICE void report_count(const SplatArgs &args, i64 needed, bool overflowed) {
  if (args.reported_count)
    args.reported_count[0] = needed, args.reported_count[1] = overflowed;
  if (overflowed && args.is_overflow_a_fault)
    record_fault(args.fault, {FAULT_PAIRS, 0, 0, needed, args.pair_capacity});
}

J3D_KERNEL(splat_order_bins, SplatArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  const int thread = thread_index();
  shared.class_places[thread] = 0;
  sync_block();
  follow_previous_launch();
  const u64 needed = args.state.totals->needed;
  const bool overflowed = needed > u64(args.pair_capacity);

  u32 own_pairs = 0;
#pragma unroll 2
  for (int bin = thread; bin < bin_count(args); bin += THREADS) {
    const u32 count = args.state.lists[bin].count;
    own_pairs += count;
    atomic_add(&shared.class_places[size_class(count)], 1u);
  }
  sync_block();
  const u64 before = block_sum(u64(own_pairs) << 32 | shared.class_places[thread], shared.wave_totals).before;
  shared.class_places[thread] = u32(before);
  sync_block();

  u32 first = u32(before >> 32);
  for (int bin = thread; bin < bin_count(args); bin += THREADS) {
    const u32 count = args.state.lists[bin].count, row = u32(bin) / args.bin_columns;
    args.state.bins[atomic_add(&shared.class_places[size_class(count)], 1u)] = {
        first, overflowed ? 0 : count, int(row / args.bin_rows), u16(bin - row * args.bin_columns),
        u16(row % args.bin_rows)};
    first += count;
  }
  if (thread == 0)
    report_count(args, i64(needed), overflowed);
}
