// Lists the cells of a dense tensor that are not all zero. A block reads a tile of cells, chunk after
// chunk, and ranks the occupied ones. After a scan over the tiles, a thread a cell writes the coordinates.
#include "common/prefix.cuh"
#include "sparse/features.cuh"
#include "sparse/from_dense.h"

J3D_CONST(SHARED_BYTES, 4 * (THREADS + THREADS / WAVE));
static_assert(THREADS == TILE_CELLS, "a thread looks after one cell");

struct Shared {
  u32 filled_chunks[THREADS];
  u32 wave_totals[THREADS / WAVE];
};

DEVICE bool is_zero(const Chunk &chunk) {
  constexpr u32 ALL_BUT_SIGNS = sizeof(Element) == 2 ? 0x7fff7fff : 0x7fffffff;
  return !((chunk.at[0] | chunk.at[1] | chunk.at[2] | chunk.at[3]) & ALL_BUT_SIGNS);
}

DEVICE Site site_in_cell(const Grid &grid, u32 cell) {
  Site site;
#pragma unroll
  for (int column = DIMS; column >= 0; column--) {
    site.at[column] = int(cell % u32(grid.extent[column]));
    cell /= u32(grid.extent[column]);
  }
  return site;
}

J3D_KERNEL(dense_rank_cells, FromDenseArgs, THREADS, SHARED_BYTES) {
  constexpr int LOADS = CHUNKS < 8 ? CHUNKS : 8; // in flight
  follow_previous_launch();
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  const int first_cell = block_index() * THREADS, cells = min(args.cells - first_cell, int(THREADS));
  shared.filled_chunks[thread_index()] = 0;
  sync_block();
  for (int first = thread_index(); first < cells * CHUNKS; first += LOADS * THREADS) {
    Chunk chunks[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
      const int index = first + i * THREADS, cell = index / CHUNKS;
      chunks[i] = load_chunk(args.dense, cell < cells ? first_cell + cell : -1, index % CHUNKS * CHUNK);
    }
#pragma unroll
    for (int i = 0; i < LOADS; i++)
      if (!is_zero(chunks[i]))
        atomic_add(&shared.filled_chunks[(first + i * THREADS) / CHUNKS], 1u);
  }
  sync_block();

  const u32 is_occupied = shared.filled_chunks[thread_index()] != 0;
  const BlockSum<u32> sites = block_sum(is_occupied, shared.wave_totals);
  if (thread_index() < cells)
    args.ranks[first_cell + thread_index()] = u16(is_occupied ? sites.before + 1 : 0);
  if (thread_index() == 0)
    args.tile_sites[block_index()] = sites.total;
}

J3D_KERNEL(dense_list_sites, FromDenseArgs, THREADS, 0) {
  follow_previous_launch();
  const i64 cell = global_thread_index(THREADS);
  if (cell == 0)
    publish_count(args.fault, args.count, args.uncapped_count, i64(*args.total), args.capacity);
  if (cell >= args.cells || !args.ranks[cell])
    return;
  const int row = int(args.tile_sites[block_index()]) + args.ranks[cell] - 1;
  if (row < args.capacity)
    store_site(row_of<int>(args.coords, row), 0, 0, site_in_cell(args.grid, u32(cell)));
}
