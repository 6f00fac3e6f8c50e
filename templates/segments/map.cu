// What comes before and after the sort that groups rows into segments.
//
// From keys: a block takes a tile of them, and finds the bits in which any two differ, so that the sort can
// skip the rest. Each run of the sorted keys is then a segment: a block numbers the runs that begin in its
// tile, and tiles chain by look-back. From an index: a thread for each segment searches for its run, so empty
// segments cost no more than others.
#include "common/prefix.cuh"
#include "segments/integers.cuh"
#include "segments/map.h"

J3D_CONST(THREADS, 256);
J3D_CONST(SHARED_BYTES, 64);
constexpr int ITEMS = MAP_TILE / THREADS;
constexpr u64 SIGN = 1ull << 63; // flipping it makes signed keys sort as unsigned ones

DEVICE int bit_length(u64 bits) {
  return bits >> 32 ? 33 + highest_bit(u32(bits >> 32)) : bits ? 1 + highest_bit(u32(bits)) : 0;
}

J3D_KERNEL(segments_take_keys, SegmentMapArgs, THREADS, 0) {
  follow_previous_launch();
  const int first = block_index() * MAP_TILE + thread_index();
  i64 keys[ITEMS];
  load_integers(keys, args.keys, first, THREADS, args.rows - 1);
  const i64 first_key = load_integer(args.keys, 0);
  u64 differences = 0;
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    differences |= keys[i] ^ first_key;
    if (first + i * THREADS < args.rows)
      args.unsorted_keys[first + i * THREADS] = keys[i] ^ SIGN;
  }
  if (const int bits = wave_max(bit_length(differences)); lane_index() == 0)
    atomic_max(&args.tallies->bits, u32(bits));
}

struct Shared {
  u32 wave_totals[THREADS / WAVE];
  u32 before_tile;
  int ticket;
};

J3D_KERNEL(segments_number_runs, SegmentMapArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  follow_previous_launch();
  const int tile = take_ticket(&args.tallies->ticket, shared.ticket);
  const int first = tile * MAP_TILE + thread_index() * ITEMS;
  u64 keys[1 + ITEMS]; // from the one before the first
  u32 rows[ITEMS], runs = 0;
#pragma unroll
  for (int i = 0; i <= ITEMS; i++)
    keys[i] = args.sorted_keys[max(min(first + i, args.rows) - 1, 0)];
  const auto begins_run = [&](int i) { return first + i == 0 || keys[i] != keys[i + 1]; };
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    rows[i] = args.sorted_rows[min(first + i, args.rows - 1)];
    runs += begins_run(i);
  }

  const BlockSum<u32> block = block_sum(runs, shared.wave_totals);
  int begun = int(block_sum_earlier_tiles(args.tiles, tile, block.total, shared.before_tile) + block.before);
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    if (first + i >= args.rows)
      return;
    if (begins_run(i)) {
      store_integer(args.offsets, begun, first + i);
      store_integer(args.distinct, begun++, i64(keys[i + 1] ^ SIGN));
    }
    store_integer(args.order, first + i, rows[i]);
    store_integer(args.index, rows[i], begun - 1);
    if (first + i == args.rows - 1)
      args.tallies->segments = begun;
  }
}

// A thread for each offset, which also serves the place of that number.
J3D_KERNEL(segments_measure_runs, SegmentMapArgs, THREADS, 0) {
  follow_previous_launch();
  const int own = int(global_thread_index(THREADS)), segments = args.tallies->segments;
  if (own == 0 && args.count)
    *args.count = segments;
  if (own < segments) {
    const i64 end = own + 1 < segments ? load_integer(args.offsets, own + 1) : args.rows;
    store_integer(args.counts, own, end - load_integer(args.offsets, own));
  } else if (own <= args.rows) {
    store_integer(args.offsets, own, args.rows);
  }
  if (own < args.rows && args.ranks.data) {
    const u32 row = args.sorted_rows[own];
    store_integer(args.ranks, row, own - load_integer(args.offsets, load_integer(args.index, row)));
  }
}

// A thread a row. One whose index is out of range goes after the last segment.
J3D_KERNEL(segments_take_index, SegmentMapArgs, THREADS, 0) {
  follow_previous_launch();
  const int row = int(global_thread_index(THREADS));
  if (row >= args.rows)
    return;
  const i64 segment = load_integer(args.index, row);
  args.unsorted_keys[row] =
      check_integer(args.fault, IN_INDEX, row, segment, 0, args.segments - 1) ? segment : args.segments;
}

// A thread for each offset and each place.
J3D_KERNEL(segments_find_offsets, SegmentMapArgs, THREADS, 0) {
  follow_previous_launch();
  const int own = int(global_thread_index(THREADS));
  if (own < args.rows)
    store_integer(args.order, own, args.sorted_rows[own]);
  if (own > args.segments)
    return;
  int low = 0;
  for (int high = args.rows; low < high;)
    if (const int middle = (low + high) / 2; args.sorted_keys[middle] < u64(own))
      low = middle + 1;
    else
      high = middle;
  store_integer(args.offsets, own, low);
}
