// Device-wide exclusive sum of u32 values in one pass. A block takes a tile, a wave a stretch of it, and a
// lane every WAVE-th value of that; tiles chain by look-back. The total is exact even where 32-bit sums wrap.
J3D_TYPE(Sum, u32, u64);

#include "common/fault.cuh"
#include "common/prefix.cuh"
#include "common/scan.h"

J3D_CONST(THREADS, 256);
J3D_CONST(SHARED_BYTES, 128);
constexpr int ITEMS = SCAN_TILE / THREADS;

struct Shared {
  u64 wave_totals[THREADS / WAVE];
  u64 before_tile;
  int ticket;
};

J3D_KERNEL(scan, ScanArgs, THREADS, SHARED_BYTES, 48) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  const int count = rows_in_use(args.device_count, args.capacity);
  const int tile = take_ticket(args.ticket, shared.ticket);
  const int last_tile = max(count - 1, 0) / SCAN_TILE;
  if (tile > last_tile)
    return;

  const int first = tile * SCAN_TILE + wave_index() * WAVE * ITEMS + lane_index();
  u64 sums[ITEMS], wave_total = 0;
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    sums[i] = first + i * WAVE < count ? args.values[first + i * WAVE] : 0;
#pragma unroll
  for (u64 &sum : sums) {
    const u64 inclusive = wave_inclusive_sum(sum);
    sum = wave_total + inclusive - sum;
    wave_total += wave_shuffle(inclusive, WAVE - 1);
  }

  // Only the last lane counts, so that every lane's `before` is the sum of the earlier waves.
  const BlockSum<u64> block = block_sum(lane_index() == WAVE - 1 ? wave_total : 0, shared.wave_totals);
  const u64 before_tile = block_sum_earlier_tiles(args.tiles, tile, block.total, shared.before_tile);
  if (thread_index() == 0 && tile == last_tile && args.total)
    *args.total = before_tile + block.total;
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    if (first + i * WAVE < count)
      static_cast<Sum *>(args.sums)[first + i * WAVE] = Sum(before_tile + block.before + sums[i]);
}
