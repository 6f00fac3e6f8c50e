// The part that the tiled variants share. A block computes one tile of the map's order, as gather.cuh
// describes, through a pipeline of STAGES. SPLIT blocks share a tile by taking its taps in turn. A tile lies
// within one group of channels, which it sees as a layer of its own.
//
// A variant declares those two and THREADS, and supplies a Product as pipeline.cuh and gather.cuh describe,
// whose tail(tile) gives its pipeline's Tail, and whose store(tile) hands its sums to tile.store.
#pragma once

J3D_CONST(GATHER_THREADS, THREADS);

#include "spconv/gather.cuh"
#include "spconv/pipeline.cuh"

J3D_CONST(SHARED_BYTES, SHARED_STAGES * STAGE_BYTES + LINKS_BYTES + 128);

struct Shared {
  Stage stages[SHARED_STAGES];
  TileLinks links;
  u32 wave_taps[THREADS / WAVE];
};

struct Tile {
  const ConvArgs &args;
  Shared &shared;
  GatherSource source;
  int first_channel;

  template <int RUNS>
  DEVICE void store(int tile_row, int column, int spacing, float (&sums)[RUNS][CHUNK]) const {
    store_row(args, shared.links.entries[tile_row], first_channel + column, spacing, sums);
  }
};

constexpr u32 HAS_ROWS = 1u << 31; // beside a window's taps

// Copies the tile's part of the table, from tap `window` on, to shared memory. Returns the mask of the taps
// in it that are in range and that some row has.
DEVICE u32 load_window(const Tile &tile, const int (&entries)[TILE_ROWS / ROWS_AT_ONCE], TapRange range,
                       int window) {
  constexpr int PASSES = TILE_ROWS / ROWS_AT_ONCE;
  Shared &shared = tile.shared;
  const int first_row = thread_index() / 8, column = thread_index() % 8 * 4;
  const bool has_quad = column < WINDOW && window + column < range.end;
  Quad quads[PASSES];
#pragma unroll
  for (int i = 0; i < PASSES; i++)
    quads[i] = has_quad && entries[i] >= 0
                   ? load_quad(tile.source.table, entries[i] & ORDER_ROW, (window + column) / 4)
                   : no_links();

  u32 taps = 0;
#pragma unroll
  for (int i = 0; i < PASSES; i++) {
    const int row = first_row + i * ROWS_AT_ONCE;
    if (column == 0)
      shared.links.entries[row] = entries[i];
    if (has_quad)
      shared.links.quad(row, column / 4) = quads[i];
    taps |= taps_in(quads[i]) << column | (entries[i] >= 0 ? HAS_ROWS : 0);
  }
  taps = wave_or(taps);
  if (lane_index() == 0)
    shared.wave_taps[wave_index()] = taps;
  sync_block();
#pragma unroll
  for (const u32 wave_taps : shared.wave_taps)
    taps |= wave_taps;
  return taps & (HAS_ROWS | taps_within(range, window));
}

DEVICE int split_rank() { return block_index() % SPLIT; }

DEVICE u32 own_share(u32 taps) {
  if constexpr (SPLIT == 1)
    return taps;
  const u32 bit = lane_index() < WINDOW ? 1u << lane_index() : 0;
  return u32(wave_ballot(taps & bit && popcount(taps & (bit - 1)) % SPLIT == split_rank()));
}

// Of an optional array with so many bytes for each output channel.
template <typename T> DEVICE T *group_part(T *values, int group, int channel_bytes) {
  return values ? row_at(values, group * OUT_CHANNELS, channel_bytes) : nullptr;
}

// The arguments as one group of channels sees them. An only group needs no copy.
template <int GROUPS> DEVICE decltype(auto) args_of_group(const ConvArgs &args, int group) {
  if constexpr (GROUPS == 1) {
    return args;
  } else {
    ConvArgs own = args;
    own.weight = group_part(args.weight, group, sizeof(Element) * TAPS * IN_CHANNELS);
    own.scale = group_part(args.scale, group, sizeof(Element));
    own.bias = group_part(args.bias, group, sizeof(Element));
    own.residual = group_part(args.residual, group, sizeof(Element));
    own.affine = group_part(args.affine, group, 2 * sizeof(float));
    own.output = group_part(args.output, group, sizeof(Element));
    own.partial_sums = args.partial_sums ? PartialSums::of_group(args.partial_sums, group) : nullptr;
    return own;
  }
}

template <typename Product> DEVICE void implicit_gemm(const ConvArgs &args) {
  if (!args.is_map_settled)
    follow_earlier_layers(args);
  const Work work(args);
  const int index = block_index() / SPLIT, first_row = index / COLUMN_TILES * TILE_ROWS;
  const int group = CHANNEL_GROUPS > 1 ? index % COLUMN_TILES / GROUP_TILES : 0;
  const ConvArgs &own_args = args_of_group<CHANNEL_GROUPS>(args, group);
  const GatherSource source = {row_at(work.source.features, group, IN_CHANNELS * sizeof(Element)),
                               work.source.table, work.source.stride};
  const Tile tile = {own_args, shared_memory<Shared, SHARED_BYTES>(), source,
                     index % GROUP_TILES * TILE_COLS};
  int entries[TILE_ROWS / ROWS_AT_ONCE];
#pragma unroll
  for (int i = 0; i < TILE_ROWS / ROWS_AT_ONCE; i++)
    entries[i] = work.entry(args, args.launch, first_row + thread_index() / 8 + i * ROWS_AT_ONCE);

  // Block 0 always waits, so that this launch cannot end before the previous one.
  const bool must_wait = block_index() == 0;
  if (args.launch >= work.launches || first_row >= work.rows) {
    work.report_if_outdated(args);
    if (must_wait)
      wait_previous_launch();
    return;
  }

  const TapRange range(args.launch, work.launches);
  Product product = {};
  u32 taps;
  for (int window = range.first & ~3;; window += WINDOW) {
    taps = load_window(tile, entries, range, window);
    if (args.is_map_settled)
      follow_earlier_layers(args);
    const u32 share = own_share(taps & ~HAS_ROWS);
    Gather<Product> gather(tile.args, tile.source, tile.shared.links, tile.first_channel, window, share);
    run_pipeline(tile.shared.stages, gather, product, step_count(share), product.tail(tile));
    if (TAPS <= WINDOW || window + WINDOW >= range.end)
      break;
    sync_block();
  }

  if (taps & HAS_ROWS || must_wait)
    wait_previous_launch();
  if (taps & HAS_ROWS)
    product.store(tile);
}
