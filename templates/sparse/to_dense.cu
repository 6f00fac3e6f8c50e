// Moves features between sites and a dense tensor. First each site, a thread each, claims its cell. Writing
// then goes cell by cell, so that zeros and features go out in one coalesced pass; reading goes site by site.
// With channels last ("rows") a thread takes a chunk. With channels first ("planes") a wave takes one chunk
// of many neighbouring cells or sites, and a writing thread transposes CHUNK cells in its registers.
#include "sparse/features.cuh"
#include "sparse/to_dense.h"

// As own_chunk, but the lanes of a wave take consecutive rows.
DEVICE ChunkPlace own_chunk_across_rows() {
  const u64 wave = global_thread_index(THREADS) / WAVE;
  return {i64(wave / CHUNKS * WAVE) + lane_index(), int(wave % CHUNKS) * CHUNK};
}

// Elements move as bits, which keeps them packed in registers.
using Bits = Bytes<sizeof(Element)>;

DEVICE Bits element_of(const Chunk &chunk, int index) {
  Bits bits;
  bits.at[0] = chunk.at[index * 4 / CHUNK] >> (CHUNK == 8 ? index % 2 * 16 : 0);
  return bits;
}

// That element of the chunk must be zero.
DEVICE void put_element(Chunk &chunk, int index, Bits bits) {
  chunk.at[index * 4 / CHUNK] |= u32(bits.at[0]) << (CHUNK == 8 ? index % 2 * 16 : 0);
}

DEVICE Bits *plane_of(const ToDenseArgs &args, int sample, int channel) {
  return row_of<Bits>(args.dense, sample * CHANNELS + channel);
}

// The row's cell, or -1 if it is outside the grid or an earlier row has it.
DEVICE int cell_owned_by(const ToDenseArgs &args, int row) {
  const Site site = load_site(args.sites, row);
  if (!is_inside(args.grid, site))
    return -1;
  const int cell = int(cell_of(args.grid, site));
  return !args.owners || args.owners[cell] == row ? cell : -1;
}

J3D_KERNEL(dense_claim_cells, ToDenseArgs, THREADS, 0) {
  follow_previous_launch();
  const int row = int(global_thread_index(THREADS));
  if (row >= checked_rows(args.fault, args.sites.device_rows, args.sites.capacity))
    return;
  const Site site = load_site(args.sites, row);
  if (check_inside(args.fault, args.grid, site, row))
    atomic_min(reinterpret_cast<u32 *>(args.owners) + cell_of(args.grid, site), u32(row));
}

J3D_KERNEL(dense_write_rows, ToDenseArgs, THREADS, 0) {
  follow_previous_launch();
  const ChunkPlace own = own_chunk();
  if (own.row < i64(args.grid.extent[0]) * args.volume)
    store_chunk(args.dense, int(own.row), own.channel,
                load_chunk(args.features, args.owners[own.row], own.channel));
}

J3D_KERNEL(dense_write_planes, ToDenseArgs, THREADS, 0) {
  constexpr int STRETCH = WAVE * CHUNK; // a wave's cells
  follow_previous_launch();
  const ChunkPlace own = own_chunk_across_rows();
  const int stretches = ceil_div(args.volume, STRETCH), stretch = int(own.row / WAVE);
  const int sample = stretch / stretches, start = stretch % stretches * STRETCH;
  if (sample >= args.grid.extent[0])
    return;

  // Where a thread cannot store its cells as one vector, they interleave with those of the other lanes.
  const bool as_vector = args.has_aligned_planes && start + STRETCH <= args.volume;
  const int first = start + lane_index() * (as_vector ? CHUNK : 1), step = as_vector ? 1 : WAVE;
  int rows[CHUNK];
  Chunk cells[CHUNK];
#pragma unroll
  for (int i = 0; i < CHUNK; i++)
    rows[i] = first + i * step < args.volume ? args.owners[sample * args.volume + first + i * step] : -1;
#pragma unroll
  for (int i = 0; i < CHUNK; i++)
    cells[i] = load_chunk(args.features, rows[i], own.channel);

#pragma unroll
  for (int j = 0; j < CHUNK; j++) {
    if (own.channel + j >= CHANNELS)
      continue;
    Bits *target = plane_of(args, sample, own.channel + j) + first;
    Chunk across = {};
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      put_element(across, i, element_of(cells[i], j));
    if (as_vector) {
      *reinterpret_cast<Chunk *>(target) = across;
      continue;
    }
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      if (first + i * WAVE < args.volume)
        target[i64(i) * WAVE] = element_of(cells[i], j);
  }
}

J3D_KERNEL(dense_read_rows, ToDenseArgs, THREADS, 0) {
  follow_previous_launch();
  const ChunkPlace own = own_chunk();
  if (own.row < rows_in_use(args.sites))
    store_chunk(args.features, int(own.row), own.channel,
                load_chunk(args.dense, cell_owned_by(args, int(own.row)), own.channel));
}

J3D_KERNEL(dense_read_planes, ToDenseArgs, THREADS, 0) {
  follow_previous_launch();
  const ChunkPlace own = own_chunk_across_rows();
  if (own.row >= rows_in_use(args.sites))
    return;
  const int cell = cell_owned_by(args, int(own.row));
  Chunk chunk = {};
#pragma unroll
  for (int j = 0; j < CHUNK; j++)
    if (cell >= 0 && own.channel + j < CHANNELS)
      put_element(chunk, j, plane_of(args, cell / args.volume, own.channel + j)[cell % args.volume]);
  store_chunk(args.features, int(own.row), own.channel, chunk);
}
