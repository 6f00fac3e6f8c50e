// A tile's partial sums, brought in through its stages as a few more steps after the last product. Loads
// straight to registers would pass through what little L1 the stages leave, and keep the tensor cores
// waiting.
#pragma once

#include "spconv/gather.cuh"
#include "spconv/warpgroup_tile.cuh"

class StagedSums {
  using Four = PartialSums::Four;
  static constexpr int TILE_LINES = TILE_COLS / PARTIAL_SUM_LINE,
                       STEP_LINES = (TILE_ROWS + TILE_COLS) / TILE_ROWS,
                       LAST_STEP_LINES = (TILE_LINES - 1) % STEP_LINES + 1;

public:
  static constexpr int STEPS = HAS_PARTIAL_SUMS ? ceil_div(TILE_LINES, STEP_LINES) : 0;

  // By the gathering threads, once the previous launch is over. A row with no earlier sums gets zeros,
  // and channels past the last, which are never stored, get whatever the stage held.
  static DEVICE void start_copies(const ConvArgs &args, const TileLinks &links, int first_channel, int step,
                                  Stage &stage) {
    constexpr int PASSES = TILE_ROWS / ROWS_AT_ONCE;
    const int piece = int(u32(thread_index()) % STEP_CHUNKS),
              first_row = int(u32(thread_index()) % GATHER_THREADS / STEP_CHUNKS),
              channel = first_channel + step * STEP_LINES * PARTIAL_SUM_LINE;
    int entries[PASSES];
#pragma unroll
    for (int i = 0; i < PASSES; i++)
      entries[i] = links.entries[first_row + i * ROWS_AT_ONCE];

    Four *const target = reinterpret_cast<Four *>(&stage) + place_of(0, first_row, piece);
    Four *const first_source = PartialSums(args, 0).line_of(channel) + piece;
#pragma unroll
    for (int i = 0; i < PASSES; i++) {
      const bool has_sums = entries[i] >= 0 && entries[i] & ORDER_HAS_EARLIER;
      const Four *source = PartialSums::in_row(first_source, has_sums ? entries[i] & ORDER_ROW : 0);
#pragma unroll
      for (int line = 0; line < STEP_LINES; line++)
        if ((line < LAST_STEP_LINES || step < STEPS - 1) &&
            (OUT_CHANNELS % TILE_COLS == 0 ||
             channel + line * PARTIAL_SUM_LINE + piece % 4 * CHUNK < OUT_CHANNELS))
          start_copy(target + place_of(line, i * ROWS_AT_ONCE, 0), source + i64(line) * STEP_CHUNKS,
                     has_sums);
    }
  }

  // By a warpgroup, whose rows start at `first_row`. `step` must be a constant.
  static DEVICE void add(const Stage &stage, int step, int first_row, WarpgroupTile &tile) {
#pragma unroll
    for (int chunk_half = 0; chunk_half < 2; chunk_half++) {
      const Four *own = reinterpret_cast<const Four *>(&stage) +
                        place_of(0, first_row + warpgroup::sum_row(0), chunk_half * 4 + lane_index() % 4);
#pragma unroll
      for (int i = 0; i < STEP_LINES * 2; i++)
        if (const int line = i / 2, row_half = i % 2, chunk = step * STEP_LINES + line; chunk < TILE_LINES) {
          const Four four = own[place_of(line, row_half * 8, 0)];
#pragma unroll
          for (int j = 0; j < 4; j++) {
            float &sum = tile.sums.at[WarpgroupTile::index_of(row_half, chunk * CHUNK + chunk_half * 4 + j)];
            sum += float_of_bits(four.at[j]);
            pin_register(sum); // or the compiler puts off all the additions, and spills what they add
          }
        }
    }
  }

  // What is left for store_row to do.
  static DEVICE int once_added(int entry) { return HAS_PARTIAL_SUMS ? entry & ~ORDER_HAS_EARLIER : entry; }

private:
  // Odd rows swap their halves, so that two rows read together cover all banks.
  static DEVICE int place_of(int line, int row, int piece) {
    return (line * TILE_ROWS + row) * STEP_CHUNKS + (piece ^ row % 2 * 4);
  }
};
