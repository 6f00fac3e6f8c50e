// The part that all convolution variants share. A block computes TILE_ROWS rows of the map's order by
// TILE_COLS output channels. Its reduction axis is the input channels of those taps that any of its rows has,
// laid end to end; a pipeline of STAGES gathers 128 bytes of that axis a step, for each input row and each
// weight row.
//
// A variant declares those three and THREADS, and supplies a Product with:
//   STAGES_IN_USE      how many stages it may still be reading when the next step begins, plus one
//   channel_at(slot)   which of the tile's output channels it wants in each weight row of a stage
//   publish()          called by every thread between its copies and the barrier
//   start(stage), finish(stage)   the work of a step, before and after the next copies are issued
//   drain()            waits for all of its work
//   store(tile)        hands its sums to tile.store
#pragma once

#include "common/fault.cuh"
#include "spconv/chunk.cuh"
#include "spconv/conv.h"

J3D_REQUIRE(THREADS % 64 == 0 && TILE_ROWS % (THREADS / 8) == 0, "the threads do not divide the tile");
J3D_CONST(TABLE_WIDTH, round_up(TAPS, 4));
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
  int output_rows[TILE_ROWS];
  u32 wave_taps[THREADS / WAVE];
};

struct Tile {
  const ConvArgs &args;
  Shared &shared;
  int first_channel;

  static DEVICE bool has_channel(int channel) {
    return OUT_CHANNELS % TILE_COLS == 0 || channel < OUT_CHANNELS;
  }

  // Writes COUNT chunks of one of the tile's rows, `spacing` channels apart.
  template <int COUNT>
  DEVICE void store(int tile_row, int column, int spacing, const float (&sums)[COUNT][CHUNK]) const {
    const int row = shared.output_rows[tile_row];
    if (row < 0)
      return;
    Element *output = row_at(static_cast<Element *>(args.output), row, args.output_stride);
    const Element *addend = args.is_first ? static_cast<const Element *>(args.bias) : output;
    Chunk addends[COUNT] = {}; // all loads first: the compiler cannot move one past a store
#pragma unroll
    for (int i = 0, channel = first_channel + column; i < COUNT; i++, channel += spacing)
      if (addend && has_channel(channel))
        addends[i] = Row<OUT_CHANNELS>::load(addend + channel, channel);
#pragma unroll
    for (int i = 0, channel = first_channel + column; i < COUNT; i++, channel += spacing) {
      float values[CHUNK];
      widen(values, addends[i]);
#pragma unroll
      for (int j = 0; j < CHUNK; j++)
        values[j] += sums[i][j];
      if (has_channel(channel))
        Row<OUT_CHANNELS>::store(output + channel, channel, narrow(values));
    }
  }
};

// Copies the tile's part of the neighbour table, from tap `window` on, to shared memory.
// Returns the mask of this launch's taps in it that some row has.
DEVICE u32 load_window(const Tile &tile, const int *order, int rows, int window) {
  constexpr int PASSES = TILE_ROWS / ROWS_AT_ONCE;
  const ConvArgs &args = tile.args;
  Shared &shared = tile.shared;
  const int first_row = thread_index() / 8, column = thread_index() % 8 * 4;
  const bool has_quad = column < WINDOW && window + column < args.end_tap;

  const int unless_ordered = *args.is_ordered ? 0 : -1; // not a branch, so that the loads below need not wait
  int output_rows[PASSES];
  Vector<int, 4> quads[PASSES];
#pragma unroll
  for (int i = 0; i < PASSES; i++)
    output_rows[i] = first_row + i * ROWS_AT_ONCE < rows ? order[first_row + i * ROWS_AT_ONCE] : -1;
#pragma unroll
  for (int i = 0; i < PASSES; i++) {
    output_rows[i] |= unless_ordered;
    quads[i] = {{-1, -1, -1, -1}};
    if (has_quad && output_rows[i] >= 0)
      quads[i] = *reinterpret_cast<const Vector<int, 4> *>(
          args.neighbours + i64(output_rows[i]) * TABLE_WIDTH + window + column);
  }

  u32 taps = 0;
#pragma unroll
  for (int i = 0; i < PASSES; i++) {
    const int row = first_row + i * ROWS_AT_ONCE;
    if (column == 0)
      shared.output_rows[row] = output_rows[i];
    if (has_quad)
      *reinterpret_cast<Vector<int, 4> *>(&shared.neighbours[row][column]) = quads[i];
#pragma unroll
    for (int j = 0; j < 4; j++)
      taps |= u32(quads[i].at[j] >= 0) << j;
  }
  taps = wave_or(taps << column);
  if (lane_index() == 0)
    shared.wave_taps[wave_index()] = taps;
  sync_block();
#pragma unroll
  for (const u32 wave_taps : shared.wave_taps)
    taps |= wave_taps;
  return taps & ~0u << max(args.first_tap - window, 0) & ~(~0u << min(args.end_tap - window, WINDOW));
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
    const Element *input = static_cast<const Element *>(args.input) + channel;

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
                                      row_at(input, max(sources[i], 0), args.input_stride), channel,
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
  constexpr int AHEAD = STAGES - Product::STAGES_IN_USE;
  static_assert(AHEAD >= 1, "no stage is left to copy into");
  const int steps = ceil_div(popcount(taps) * CHUNKS_PER_TAP, STEP_CHUNKS);
  Gather<Product> gather(tile, window, taps);
#pragma unroll 1
  for (int step = 0; step < AHEAD; step++) {
    if (step < steps)
      gather.start_copies(tile.shared.stages[step]);
    commit_copies();
  }
  int reading = 0, filling = AHEAD;
#pragma unroll 1
  for (int step = 0; step < steps; step++) {
    wait_copies<AHEAD - 1>();
    product.publish();
    sync_block();
    product.start(tile.shared.stages[reading]);
    if (step + AHEAD < steps)
      gather.start_copies(tile.shared.stages[filling]);
    commit_copies();
    product.finish(tile.shared.stages[reading]);
    reading = reading + 1 == STAGES ? 0 : reading + 1;
    filling = filling + 1 == STAGES ? 0 : filling + 1;
  }
  product.drain();
}

template <typename Product> DEVICE void implicit_gemm(const ConvArgs &args) {
  // Later groups depend on the launch before them only through the output, so they wait just before storing.
  if (args.is_first)
    wait_previous_launch();
  allow_next_launch();

  const int rows = args.device_rows ? *args.device_rows : args.rows;
  const int first_row = block_index() / COLUMN_TILES * TILE_ROWS;
  const int *order = args.order + i64(args.group) * rows + first_row;
  const Tile tile = {args, shared_memory<Shared, SHARED_BYTES>(), block_index() % COLUMN_TILES * TILE_COLS};

  Product product = {};
  bool has_sums = false;
  for (int window = args.first_tap & ~3;; window += WINDOW) {
    const u32 taps = load_window(tile, order, rows - first_row, window);
    multiply_window(tile, product, window, taps);
    has_sums |= taps != 0;
    if (TAPS <= WINDOW || window + WINDOW >= args.end_tap)
      break;
    sync_block();
  }

  // Block 0 always waits, so that this launch cannot end before the previous one.
  if (has_sums || block_index() == 0)
    wait_previous_launch();
  if (has_sums)
    product.store(tile);
  else if (block_index() == 0 && thread_index() == 0 && !*args.is_ordered)
    record_fault(args.fault, {FAULT_OUTDATED, 0, 0, 0, 0});
}
