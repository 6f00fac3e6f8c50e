// Puts each pair in its bin, in any order. One block gives every bin its part of the pairs; then a block
// takes THREADS splats, as in project.cu, and claims a place for each of their pairs.
J3D_CHOICE(SCATTER_THREADS, 256, 128, 512);
J3D_CONST(THREADS, SCATTER_THREADS);

#include "common/fault.cuh"
#include "splat/pairs.cuh"

J3D_CONST(PLACE_THREADS, 1024);
J3D_CONST(PLACE_BYTES, 1024);
J3D_CONST(SCATTER_BYTES, BLOCK_PAIRS_BYTES + THREADS * 4);

// Bins are listed by falling size, in four classes an octave, so that the longest jobs start first.
constexpr int SIZE_CLASSES = 128;
DEVICE int size_class(u32 pairs) {
  return max(SIZE_CLASSES - 1 - int((bits_of(float(pairs) + 1) - bits_of(1.0f)) >> 21), 0);
}

struct PlaceShared {
  u64 wave_totals[PLACE_THREADS / WAVE];
  u32 class_totals[PLACE_THREADS / WAVE];
  u32 class_places[SIZE_CLASSES];
};

DEVICE void report_count(const SplatArgs &args, SplatPairCount count) {
  *args.state.count = count;
  if (args.reported_count)
    *args.reported_count = count;
  if (count.overflowed && args.is_overflow_a_fault)
    record_fault(args.fault, {FAULT_PAIRS, 0, 0, count.needed, args.pair_capacity});
}

J3D_KERNEL(splat_place_bins, SplatArgs, PLACE_THREADS, PLACE_BYTES) {
  PlaceShared &shared = shared_memory<PlaceShared, PLACE_BYTES>();
  const int thread = thread_index(), bins = args.cameras * args.bin_rows * args.bin_columns;
  const auto counter_of = [&](int bin) -> u32 & {
    return args.state.counters[i64(bin) * SPLAT_COUNTER_STRIDE];
  };
  if (thread < SIZE_CLASSES)
    shared.class_places[thread] = 0;
  sync_block();
  follow_previous_launch();

  u64 own_pairs = 0;
  for (int bin = thread; bin < bins; bin += PLACE_THREADS) {
    own_pairs += counter_of(bin);
    atomic_add(&shared.class_places[size_class(counter_of(bin))], 1u);
  }
  const BlockSum<u64> pairs = block_sum(own_pairs, shared.wave_totals);
  const u32 class_place =
      block_sum(thread < SIZE_CLASSES ? shared.class_places[thread] : 0, shared.class_totals).before;
  if (thread < SIZE_CLASSES)
    shared.class_places[thread] = class_place;
  sync_block();

  const bool overflowed = pairs.total > u64(args.pair_capacity);
  if (thread == 0)
    report_count(args, {i64(pairs.total), overflowed});
  u32 first = overflowed ? 0 : u32(pairs.before);
  for (int bin = thread; bin < bins; bin += PLACE_THREADS) {
    const u32 counted = counter_of(bin), count = overflowed ? 0 : counted;
    const int column = bin % args.bin_columns, row = bin / args.bin_columns;
    args.state.bins[atomic_add(&shared.class_places[size_class(counted)], 1u)] = {
        first, count, row / args.bin_rows, u16(column << args.bin_width_log2),
        u16(row % args.bin_rows << args.bin_height_log2)};
    counter_of(bin) = first;
    first += count;
  }
}

struct ScatterShared {
  BlockPairs pairs;
  u32 depths[THREADS];
};

J3D_KERNEL(splat_scatter, SplatArgs, THREADS, SCATTER_BYTES) {
  constexpr int CLAIMS = 4; // in flight
  ScatterShared &shared = shared_memory<ScatterShared, SCATTER_BYTES>();
  const SplatPlace place(args);
  follow_previous_launch();
  const bool overflowed = args.state.count->overflowed, exists = place.index < args.gaussians;
  const SplatBox box = exists ? args.state.boxes[place.splat] : SplatBox{};
  shared.depths[thread_index()] = exists ? args.state.depths[place.splat] : 0;
  const u32 count = shared.pairs.list(args, place.camera, box);
  if (overflowed)
    return;

  for (u32 first = wave_index() * WAVE; first < count; first += CLAIMS * THREADS) {
    SharedCounter bins[CLAIMS] = {};
    u32 places[CLAIMS] = {};
#pragma unroll
    for (int i = 0; i < CLAIMS; i++)
      if (first + i * THREADS < count) {
        bins[i] = shared.pairs.find(args, first + i * THREADS + lane_index(), count);
        if (bins[i].is_leader())
          places[i] = atomic_add(bins[i].counter, u32(popcount(bins[i].lanes)));
      }
#pragma unroll
    for (int i = 0; i < CLAIMS; i++)
      if (first + i * THREADS < count) {
        const auto [counter, lanes, owner] = bins[i];
        const u32 own_place = wave_shuffle(places[i], first_lane(lanes)) + popcount(lanes & lanes_below());
        if (counter)
          static_cast<u64 *>(args.state.pairs)[own_place] =
              u64(shared.depths[owner]) << 32 | (place.splat - thread_index() + owner);
      }
  }
}
