// The part that all convolution variants share. A block computes TILE_ROWS rows of the map's order by
// TILE_COLS output channels. Its reduction axis is the input channels of those taps that any of its rows has,
// laid end to end; a pipeline of STAGES gathers 128 bytes of that axis a step, for each input row and each
// weight row. SPLIT blocks share a tile by taking its taps in turn.
//
// A variant declares those four and THREADS, and supplies a Product as pipeline.cuh describes, which also
// has:
//   channel_at(slot)   which of the tile's output channels it wants in each weight row of a stage
//   store(tile)        hands its sums to tile.store
#pragma once

#include "spconv/layer.cuh"
#include "spconv/pipeline.cuh"

J3D_REQUIRE(THREADS % 64 == 0 && TILE_ROWS % (THREADS / 8) == 0, "the threads do not divide the tile");
J3D_CONST(WINDOW, min(TABLE_WIDTH, 28)); // taps held at once; 32 would put a column in one bank
J3D_CONST(SHARED_BYTES, (TILE_ROWS + TILE_COLS) * STAGES * 128 + TILE_ROWS * (WINDOW + 1) * 4 + 128);
J3D_CONST(CHUNKS_PER_TAP, ceil_div(IN_CHANNELS, CHUNK));
J3D_CONST(COLUMN_TILES, ceil_div(OUT_CHANNELS, TILE_COLS));

constexpr int STEP_CHUNKS = 8; // eight threads copy a row of a stage
constexpr int ROWS_AT_ONCE = THREADS / STEP_CHUNKS;

// Swizzled, so that one chunk of eight consecutive rows covers all banks.
template <int ROWS> struct StageRows {
  Chunk chunks[ROWS][STEP_CHUNKS];
  DEVICE const Chunk &at(int row, int chunk) const { return chunks[row][chunk ^ (row & 7)]; }
};

struct Stage {
  StageRows<TILE_ROWS> input;
  StageRows<TILE_COLS> weight;
};

struct Shared {
  Stage stages[STAGES];
  int neighbours[TILE_ROWS][WINDOW];
  int entries[TILE_ROWS];
  u32 wave_taps[THREADS / WAVE];
};

struct Tile {
  const ConvArgs &args;
  Shared &shared;
  GatherSource source;
  int first_channel;

  static DEVICE bool has_channel(int channel) {
    return OUT_CHANNELS % TILE_COLS == 0 || channel < OUT_CHANNELS;
  }

  // Writes chunks of one of the tile's rows, `spacing` channels apart.
  template <int RUNS>
  DEVICE void store(int tile_row, int column, int spacing, float (&sums)[RUNS][CHUNK]) const {
    const int entry = shared.entries[tile_row];
    Place places[RUNS];
#pragma unroll
    for (int i = 0; i < RUNS; i++)
      places[i] = {entry & ORDER_ROW, first_channel + column + i * spacing};
    if (entry >= 0)
      store_sums(args, entry, places, sums);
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
      shared.entries[row] = entries[i];
    if (has_quad)
      *reinterpret_cast<Quad *>(&shared.neighbours[row][column]) = quads[i];
    taps |= taps_in(quads[i]) << column | (entries[i] >= 0 ? HAS_ROWS : 0);
  }
  taps = wave_or(taps);
  if (lane_index() == 0)
    shared.wave_taps[wave_index()] = taps;
  sync_block();
#pragma unroll
  for (const u32 wave_taps : shared.wave_taps)
    taps |= wave_taps;
  return taps &
         (HAS_ROWS | (~0u << max(range.first - window, 0) & ~(~0u << min(range.end - window, WINDOW))));
}

DEVICE int split_rank() { return block_index() % SPLIT; }

DEVICE u32 own_share(u32 taps) {
  if constexpr (SPLIT == 1)
    return taps;
  const u32 bit = lane_index() < WINDOW ? 1u << lane_index() : 0;
  return u32(wave_ballot(taps & bit && popcount(taps & (bit - 1)) % SPLIT == split_rank()));
}

// One thread's walk along the reduction axis, copying the same chunk of several rows at each step.
template <typename Product> class Gather {
public:
  DEVICE Gather(const Tile &tile, int window, u32 taps) : tile(tile), window(window), taps(taps) {
    advance(thread_index() % STEP_CHUNKS);
  }

  DEVICE void start_copies(Stage &stage) {
    const ConvArgs &args = tile.args;
    const int first_row = thread_index() / STEP_CHUNKS;
    const int position = (thread_index() ^ first_row) & 7;
    const bool in_range = CHUNKS_PER_TAP % STEP_CHUNKS == 0 || taps != 0;
    const int tap = in_range ? lowest_bit(taps) : 0, channel = chunk * CHUNK;
    const Element *input = static_cast<const Element *>(tile.source.features) + channel;

    int sources[TILE_ROWS / ROWS_AT_ONCE];
#pragma unroll
    for (int i = 0; i < TILE_ROWS / ROWS_AT_ONCE; i++)
      sources[i] = in_range ? tile.shared.neighbours[first_row + i * ROWS_AT_ONCE][tap] : -1;

    const Element *weight =
        static_cast<const Element *>(args.weight) + u32((window + tap) * IN_CHANNELS + channel);
#pragma unroll
    for (int offset = 0; offset < TILE_COLS; offset += ROWS_AT_ONCE) {
      const int slot = first_row + offset;
      if (TILE_COLS % ROWS_AT_ONCE != 0 && slot >= TILE_COLS)
        break;
      const int out_channel = tile.first_channel + Product::channel_at(slot);
      const bool exists = Tile::has_channel(out_channel);
      Row<IN_CHANNELS>::start_copy_of(
          stage.weight.chunks[slot][position],
          row_at(weight, exists ? out_channel : 0, sizeof(Element) * TAPS * IN_CHANNELS), channel,
          exists && in_range);
    }
#pragma unroll
    for (int i = 0; i < TILE_ROWS / ROWS_AT_ONCE; i++)
      Row<IN_CHANNELS>::start_copy_of(stage.input.chunks[first_row + i * ROWS_AT_ONCE][position],
                                      row_at(input, max(sources[i], 0), tile.source.stride), channel,
                                      sources[i] >= 0);
    advance(STEP_CHUNKS);
  }

private:
  DEVICE void advance(int chunks) {
    chunk += chunks;
#pragma unroll
    for (int i = 0; i < ceil_div(STEP_CHUNKS, CHUNKS_PER_TAP); i++)
      if (chunk >= CHUNKS_PER_TAP) {
        chunk -= CHUNKS_PER_TAP;
        taps &= taps - 1;
      }
  }

  const Tile &tile;
  int window;
  u32 taps;      // the current tap and those after it
  int chunk = 0; // within the current tap
};

template <typename Product>
DEVICE void multiply_window(const Tile &tile, Product &product, int window, u32 taps) {
  Gather<Product> gather(tile, window, taps);
  run_pipeline(tile.shared.stages, product, ceil_div(popcount(taps) * CHUNKS_PER_TAP, STEP_CHUNKS),
               [&](Stage &stage) { gather.start_copies(stage); });
}

template <typename Product> DEVICE void implicit_gemm(const ConvArgs &args) {
  // Later launches depend on the one before only through the output, so they wait just before storing.
  if (args.launch == 0)
    wait_previous_launch();
  allow_next_launch();

  const Work work(args);
  const int index = block_index() / SPLIT, first_row = index / COLUMN_TILES * TILE_ROWS;
  const Tile tile = {args, shared_memory<Shared, SHARED_BYTES>(), work.source,
                     index % COLUMN_TILES * TILE_COLS};
  int entries[TILE_ROWS / ROWS_AT_ONCE];
#pragma unroll
  for (int i = 0; i < TILE_ROWS / ROWS_AT_ONCE; i++)
    entries[i] = work.entry(args, first_row + thread_index() / 8 + i * ROWS_AT_ONCE);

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
    multiply_window(tile, product, window, own_share(taps & ~HAS_ROWS));
    if (TAPS <= WINDOW || window + WINDOW >= range.end)
      break;
    sync_block();
  }

  if (taps & HAS_ROWS || must_wait)
    wait_previous_launch();
  if (taps & HAS_ROWS)
    product.store(tile);
}
