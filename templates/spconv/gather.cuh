// Filling the stages of a tile of TILE_ROWS rows by TILE_COLS output channels. Its reduction axis is the
// input channels of those taps that any of its rows has, laid end to end, and a stage holds 128 bytes of that
// axis for each input row and each weight row. The template declares those two, and GATHER_THREADS: how many
// threads share the copying.
#pragma once

#include "spconv/layer.cuh"

J3D_REQUIRE(GATHER_THREADS % 64 == 0 && TILE_ROWS % (GATHER_THREADS / 8) == 0,
            "the threads do not divide the tile");
J3D_CONST(WINDOW, min(TABLE_WIDTH, 28)); // taps held at once; 32 would put a column in one bank
J3D_CONST(STAGE_BYTES, (TILE_ROWS + TILE_COLS) * 128);
J3D_CONST(LINKS_BYTES, TILE_ROWS * (WINDOW + 1) * 4);
J3D_CONST(CHUNKS_PER_TAP, ceil_div(IN_CHANNELS, CHUNK));
J3D_CONST(GROUP_TILES, ceil_div(OUT_CHANNELS, TILE_COLS));
J3D_CONST(COLUMN_TILES, CHANNEL_GROUPS * GROUP_TILES);

constexpr int STEP_CHUNKS = 8; // eight threads copy a row of a stage
constexpr int ROWS_AT_ONCE = GATHER_THREADS / STEP_CHUNKS;

// Swizzled, so that one chunk of eight consecutive rows covers all banks.
template <int ROWS> struct StageRows {
  Chunk chunks[ROWS][STEP_CHUNKS];
  DEVICE const Chunk &at(int row, int chunk) const { return chunks[row][chunk ^ (row & 7)]; }
};

struct Stage {
  StageRows<TILE_ROWS> input;
  StageRows<TILE_COLS> weight;
};

// A tile's part of the order and of the table.
struct alignas(16) TileLinks {
  int inputs[TILE_ROWS][WINDOW];
  int entries[TILE_ROWS];

  DEVICE Quad &quad(int row, int index) { return reinterpret_cast<Quad *>(inputs[row])[index]; }
};

DEVICE int step_count(u32 taps) { return ceil_div(popcount(taps) * CHUNKS_PER_TAP, STEP_CHUNKS); }

// Those of a window's taps that are in the range.
DEVICE u32 taps_within(TapRange range, int window) {
  return ~0u << max(range.first - window, 0) & ~(~0u << min(range.end - window, WINDOW));
}

// One thread's walk along the reduction axis, copying the same chunk of several rows at each step.
// Product::channel_at(slot) says which of the tile's output channels goes in each weight row of a stage.
template <typename Product> class Gather {
public:
  DEVICE Gather(const ConvArgs &args, const GatherSource &source, const TileLinks &links, int first_channel,
                int window, u32 taps)
      : source(source), links(links),
        weights(static_cast<const Element *>(args.weight) + u32(window * IN_CHANNELS)),
        first_channel(first_channel), taps(taps) {
    advance(thread_index() % STEP_CHUNKS);
  }

  DEVICE void start_copies(Stage &stage) {
    const int first_row = own_row(), position = own_position();
    const bool in_range = CHUNKS_PER_TAP % STEP_CHUNKS == 0 || taps != 0;
    const int tap = in_range ? lowest_bit(taps) : 0, channel = chunk * CHUNK;
    const Element *input = static_cast<const Element *>(source.features) + channel;

    int rows[TILE_ROWS / ROWS_AT_ONCE];
#pragma unroll
    for (int i = 0; i < TILE_ROWS / ROWS_AT_ONCE; i++)
      rows[i] = in_range ? links.inputs[first_row + i * ROWS_AT_ONCE][tap] : -1;

    // channel_at permutes bits, so with a power of two the rows' addresses differ by constants.
    constexpr bool IS_REGULAR = (ROWS_AT_ONCE & (ROWS_AT_ONCE - 1)) == 0;
    constexpr i64 FAN_IN = i64(TAPS) * IN_CHANNELS;
    const int own_channel = first_channel + Product::channel_at(first_row);
    const Element *weight = weights + (own_channel * FAN_IN + (tap * IN_CHANNELS + channel));
#pragma unroll
    for (int offset = 0; offset < TILE_COLS; offset += ROWS_AT_ONCE) {
      const int slot = first_row + offset;
      if (!has_slot(slot))
        break;
      const int further = IS_REGULAR ? Product::channel_at(offset)
                                     : Product::channel_at(slot) - Product::channel_at(first_row);
      const bool exists = OUT_CHANNELS % TILE_COLS == 0 || own_channel + further < OUT_CHANNELS;
      Row<IN_CHANNELS>::fetch(stage.weight.chunks[slot][position], held_weights[offset / ROWS_AT_ONCE],
                              exists ? weight + further * FAN_IN : weights, channel, exists && in_range);
    }
#pragma unroll
    for (int i = 0; i < TILE_ROWS / ROWS_AT_ONCE; i++)
      Row<IN_CHANNELS>::gather(stage.input.chunks[first_row + i * ROWS_AT_ONCE][position], held_inputs[i],
                               input, channel, rows[i], source.stride);
    advance(STEP_CHUNKS);
  }

  DEVICE void land(Stage &stage) const {
#pragma unroll
    for (int offset = 0; offset < TILE_COLS; offset += ROWS_AT_ONCE)
      if (has_slot(own_row() + offset))
        stage.weight.chunks[own_row() + offset][own_position()] = held_weights[offset / ROWS_AT_ONCE];
#pragma unroll
    for (int offset = 0; offset < TILE_ROWS; offset += ROWS_AT_ONCE)
      stage.input.chunks[own_row() + offset][own_position()] = held_inputs[offset / ROWS_AT_ONCE];
  }

private:
  static DEVICE int own_row() { return int(u32(thread_index()) % GATHER_THREADS / STEP_CHUNKS); }
  static DEVICE int own_position() { return (thread_index() ^ own_row()) & 7; }
  static DEVICE bool has_slot(int slot) { return TILE_COLS % ROWS_AT_ONCE == 0 || slot < TILE_COLS; }

  DEVICE void advance(int chunks) {
    chunk += chunks;
#pragma unroll
    for (int i = 0; i < ceil_div(STEP_CHUNKS, CHUNKS_PER_TAP); i++)
      if (chunk >= CHUNKS_PER_TAP) {
        chunk -= CHUNKS_PER_TAP;
        taps &= taps - 1;
      }
  }

  const GatherSource &source;
  const TileLinks &links;
  const Element *weights;
  int first_channel;
  u32 taps;      // the current tap and those after it
  int chunk = 0; // within the current tap
  Chunk held_weights[ceil_div(TILE_COLS, ROWS_AT_ONCE)], held_inputs[TILE_ROWS / ROWS_AT_ONCE];
};
