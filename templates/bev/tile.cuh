// A block's tile of consecutive rows. A group of LANES threads takes a slice of a row's chunks, and EACH rows
// that are GROUPS apart.
#pragma once

J3D_CHOICE(ABOUT_THREADS, 128, 256, 512);
J3D_CHOICE(EACH, 2, 1, 4);
J3D_CHOICE(CHANNELS_FIRST, 0, 1);
J3D_CONST(CHUNK_LIMIT, 8);

#include "bev/chunk.cuh"

J3D_CONST(SLICES, ceil_div(CHUNKS, 32));
J3D_CONST(LANES, ceil_div(CHUNKS, SLICES));
J3D_CONST(GROUPS, round_up(ABOUT_THREADS / LANES, 8));
J3D_CONST(THREADS, round_up(GROUPS * LANES, WAVE));
J3D_CONST(TILE, GROUPS * EACH);
J3D_CONST(TILE_BYTES, CHANNELS_FIRST * LANES * CHUNK * (TILE + 1) * 4);

struct Seat {
  int tile, slice, group, lane, chunk;
  bool is_used;

  DEVICE Seat()
      : tile(int(u32(block_index()) / SLICES)), slice(int(u32(block_index()) % SLICES)),
        group(int(u32(thread_index()) / LANES)), lane(int(u32(thread_index()) % LANES)),
        chunk(slice * LANES + lane), is_used(group < GROUPS && chunk < CHUNKS) {}
};

// A tile of the grid, in either layout. A channel-first one lies within one sample, and turns round in shared
// memory.
struct GridTile : Seat {
  using Turned = float[LANES * CHUNK][TILE + 1];
  const BevArgs &args;
  int sample = 0, first, count;

  DEVICE explicit GridTile(const BevArgs &job) : args(job) {
    const int cells = CHANNELS_FIRST ? args.sample_cells : args.cell_count, tiles = (cells - 1) / TILE + 1;
    if constexpr (CHANNELS_FIRST)
      sample = tile / tiles;
    first = (tile - sample * tiles) * TILE;
    count = min(cells - first, TILE);
  }

  static DEVICE Turned &turned() {
    return shared_memory < Turned, CHANNELS_FIRST ? TILE_BYTES : sizeof(Turned) > ();
  }

  // This thread's cell number `i`, or -1.
  DEVICE int cell(int i) const {
    return is_used && i * GROUPS + group < count ? sample * args.sample_cells + first + i * GROUPS + group
                                                 : -1;
  }

  // Visits each of a channel-first tile's elements, with its place in shared memory.
  template <typename Visit> DEVICE void for_elements(Visit visit) const {
    const int skipped = slice * LANES * CHUNK, channels = min(CHANNELS - skipped, LANES * CHUNK);
#pragma unroll
    for (int step = 0; step < ceil_div(LANES * CHUNK * TILE, THREADS); step++) {
      const u32 i = step * THREADS + thread_index();
      const int channel = int(i / TILE), place = int(i % TILE);
      if (channel < channels && place < count)
        visit(row_at(static_cast<Element *>(args.grid.data), sample * CHANNELS + skipped + channel,
                     args.grid.stride_bytes)[first + place],
              turned()[channel][place]);
    }
  }

  DEVICE void store(const Floats (&values)[EACH]) const {
    if constexpr (CHANNELS_FIRST) {
#pragma unroll
      for (int i = 0; i < EACH * CHUNK; i++)
        if (is_used)
          turned()[lane * CHUNK + i % CHUNK][i / CHUNK * GROUPS + group] = values[i / CHUNK].at[i % CHUNK];
      sync_block();
      for_elements([](Element &element, float &value) { element = from_float<Element>(value); });
    } else {
#pragma unroll
      for (int i = 0; i < EACH; i++)
        if (cell(i) >= 0)
          store_chunk(args.grid, cell(i), chunk, narrowed(values[i]));
    }
  }
};
