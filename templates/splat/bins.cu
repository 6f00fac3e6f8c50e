// Gives each bin its part of the sorted pairs, and lists the bins by falling size, so that the longest jobs
// start first. A thread takes a bin: one kernel ranks it among those of about its size, and the next puts it
// in place, and cuts it into segments if it is long.
#include "common/fault.cuh"
#include "common/prefix.cuh"
#include "splat/chunks.cuh"
#include "splat/segments.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(SHARED_BYTES, THREADS * 4 + 32);
static_assert(THREADS == SPLAT_SIZE_CLASSES);
constexpr u32 MOST_LONG_BINS = 128;

struct Shared {
  u32 class_starts[SPLAT_SIZE_CLASSES];
  u32 wave_totals[THREADS / WAVE];
};

// Eight an octave, the largest first.
DEVICE u32 size_class(u32 pairs) {
  return SPLAT_SIZE_CLASSES - 1 - ((bits_of(float(pairs) + 1) - bits_of(1.0f)) >> 20);
}

DEVICE void report_count(const SplatArgs &args, i64 needed, bool overflowed) {
  if (args.reported_count)
    args.reported_count[0] = needed, args.reported_count[1] = overflowed;
  if (overflowed && args.is_overflow_a_fault)
    record_fault(args.fault, {FAULT_PAIRS, 0, 0, needed, args.pair_capacity});
}

// The least pairs of a segment, or 0 if the bin is left whole. Segments are walked twice, and before the
// bins, so cutting pays only if some bin has more than four of the longest. Then the fullest bins are all
// cut, since so few would leave the device idle. It follows from the counts alone, so that an image's bits do
// not depend on the order of the threads.
DEVICE u32 least_segment(const SplatArgs &args, const Shared &shared, u32 pairs, u32 all_pairs) {
  if (pairs <= SPLAT_SHORT_BIN || args.segment_capacity == 0)
    return 0;
  const auto share_of = [&](int segments) {
    return max(ceil_div<u32>(all_pairs, segments), u32(SPLAT_LEAST_SEGMENT));
  };
  const u32 longest = share_of(min(args.segment_capacity, int(SPLAT_FEW_SEGMENTS))),
            shortest = share_of(args.segment_capacity);
  const bool pays = shared.class_starts[size_class(4 * longest)] > 0,
             is_among_fullest = shared.class_starts[size_class(pairs) + 1] <= MOST_LONG_BINS;
  return pays && is_among_fullest && pairs >= 2 * shortest ? shortest : 0;
}

DEVICE SplatBin cut(const SplatArgs &args, u32 list, SplatBin bin, u32 least) {
  const SplatState &state = args.state;
  const u32 length = padded_pairs(ceil_div(bin.count, bin.count / least)),
            count = ceil_div(bin.count, length), first = atomic_add(&state.totals->segments, count),
            packed = Segments{first, first + count}.packed();
  state.long_bins[atomic_add(&state.totals->long_bins, 1u)] = {list, bin.first, bin.count, first};
  for (u32 i = 0; i < count; i++) {
    state.bins[first + i] = {bin.first + i * length, min(length, bin.count - i * length), bin.camera,
                             bin.column, bin.row};
    state.siblings[first + i] = packed;
  }
  return {packed, 0, bin.camera, bin.column, bin.row};
}

J3D_KERNEL(splat_rank_bins, SplatArgs, THREADS, 0) {
  follow_previous_launch();
  SplatTotals &totals = *args.state.totals;
  const int bin = int(global_thread_index(THREADS));
  const bool exists = bin < bin_count(args);
  const u32 count = exists ? args.state.lists[bin].count : 0, padded = padded_pairs(count),
            end = wave_inclusive_sum(padded);
  const u32 wave_first = lane_index() == WAVE - 1 ? atomic_add(&totals.placed, end) : 0;
  const Ticket rank(totals.class_sizes + size_class(count), exists ? size_class(count) : NO_TICKET);
  const u32 first = wave_shuffle(wave_first, WAVE - 1) + end - padded, own_rank = rank.number();
  if (exists)
    args.state.lists[bin].first = first, args.state.lists[bin].rank = own_rank;
}

J3D_KERNEL(splat_order_bins, SplatArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  follow_previous_launch();
  const u32 bin = u32(global_thread_index(THREADS)), row = bin / args.bin_columns;
  const SplatList &list = args.state.lists[min(int(bin), bin_count(args) - 1)];
  const u32 count = list.count, first = list.first, rank = list.rank;
  const u64 needed = args.state.totals->needed;
  const bool overflowed = needed > u64(args.pair_capacity);
  shared.class_starts[thread_index()] =
      block_sum(args.state.totals->class_sizes[thread_index()], shared.wave_totals).before;
  sync_block();
  if (int(bin) < bin_count(args)) {
    const bool is_empty = overflowed || count == 0;
    const SplatBin whole = {is_empty ? 0 : first, is_empty ? 0 : count, int(row / args.bin_rows),
                            u16(bin - row * args.bin_columns), u16(row % args.bin_rows)};
    const u32 least = least_segment(args, shared, whole.count, u32(needed));
    args.state.bins[args.segment_capacity + shared.class_starts[size_class(count)] + rank] =
        least ? cut(args, bin, whole, least) : whole;
  }
  if (bin == 0)
    report_count(args, i64(needed), overflowed);
}
