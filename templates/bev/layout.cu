// Between the caller's grid and a channel-last one in the workspace, for the kernels that reach cells at
// random. A block takes a tile of cells (tile.cuh).
#include "bev/tile.cuh"

// From f32 sums.
J3D_KERNEL(bev_finish, BevArgs, THREADS, TILE_BYTES) {
  const GridTile tile(args);
  follow_previous_launch();
  Floats sums[EACH];
#pragma unroll
  for (int i = 0; i < EACH; i++)
    sums[i] = tile.cell(i) < 0 ? Floats{} : load_scratch(args, tile.cell(i), tile.chunk);
  tile.store(sums);
}

// From a channel-first grid.
J3D_KERNEL(bev_to_channels_last, BevArgs, THREADS, TILE_BYTES) {
  const GridTile tile(args);
  follow_previous_launch();
  tile.for_elements([](Element &element, float &value) { value = to_float(element); });
  sync_block();
#pragma unroll
  for (int i = 0; i < EACH; i++)
    if (tile.cell(i) >= 0) {
      Floats values;
#pragma unroll
      for (int j = 0; j < CHUNK; j++)
        values.at[j] = tile.turned()[tile.lane * CHUNK + j][i * GROUPS + tile.group];
      store_chunk({args.scratch, CHANNELS * sizeof(Element)}, tile.cell(i), tile.chunk, narrowed(values));
    }
}
