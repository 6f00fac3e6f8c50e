// Sorts each bin's pairs, but for the long ones'. A block takes a bin.
#include "splat/sort.cuh"

J3D_KERNEL(splat_sort, SplatArgs, THREADS, SHARED_BYTES, ITEMS > 8 ? 64 : 48) {
  Shared &shared = *wave_uniform(&shared_memory<Shared, SHARED_BYTES>());
  shared.reset();
  follow_previous_launch();
  const SplatBin bin = args.state.bins[args.segment_capacity + block_index()];
  if (bin.count == 0)
    return;
  const Chunks chunks(args.state, (bin.camera * args.bin_rows + bin.row) * args.bin_columns + bin.column);
  SplatPair *sorted = args.state.pairs + bin.first;
  sort_entries(
      args, shared, bin.count, [&](u32 slot) { return chunks[slot]; }, spare_for(args, bin.first, bin.count),
      [&](u32 rank, u64 key, u32 patches) {
        sorted[rank] = {u32(key), patches};
      });
  pad_pairs(sorted, bin.count);
}
