// The f32 sums that a row of 16-bit values carries from one group of taps to the next.
#pragma once

#include "spconv/conv.h"

J3D_CHOICE(PARTIAL_SUMS, 1, 0); // without them, 16-bit rows take all their taps in one group
constexpr bool HAS_PARTIAL_SUMS = PARTIAL_SUMS && sizeof(Element) == 2; // f32 rows carry theirs in the output

// A line of 128 bytes has the first halves of four chunks and then their second halves, so that four lanes
// with a chunk each move whole sectors.
class PartialSums {
public:
  using Four = Vector<u32, 4>;

  DEVICE PartialSums(const ConvArgs &args, int entry)
      : row(in_row(static_cast<Four *>(args.partial_sums), entry & ORDER_ROW)) {}

  // The same piece of another row as `piece` is of the first.
  static DEVICE Four *in_row(Four *piece, int row) {
    return row_at(piece, row, CHANNEL_GROUPS * GROUP_LINES * LINE_BYTES);
  }

  // Each group of channels has whole lines of every row.
  static DEVICE void *of_group(void *sums, int group) {
    return row_at(sums, group, GROUP_LINES * LINE_BYTES);
  }

  // Both take a row's chunks, `spacing` channels apart.

  template <int RUNS> DEVICE void add_to(float (&sums)[RUNS][CHUNK], int first_channel, int spacing) const {
    Four loaded[RUNS * HALVES] = {};
#pragma unroll
    for (int i = 0; i < RUNS * HALVES; i++)
      if (const int channel = first_channel + i / HALVES * spacing; channel < OUT_CHANNELS)
        loaded[i] = load_once(half_of(channel, i % HALVES));
#pragma unroll
    for (int i = 0; i < RUNS * CHUNK; i++)
      sums[i / CHUNK][i % CHUNK] += float_of_bits(loaded[i / 4].at[i % 4]);
  }

  template <int RUNS>
  DEVICE void store(const float (&sums)[RUNS][CHUNK], int first_channel, int spacing) const {
#pragma unroll
    for (int i = 0; i < RUNS * HALVES; i++)
      if (const int channel = first_channel + i / HALVES * spacing; channel < OUT_CHANNELS) {
        const float *four = &sums[i / HALVES][i % HALVES * 4];
        *half_of(channel,
                 i % HALVES) = {{bits_of(four[0]), bits_of(four[1]), bits_of(four[2]), bits_of(four[3])}};
      }
  }

  DEVICE Four *line_of(u32 channel) const { return row + u64(channel / PARTIAL_SUM_LINE) * 8; }

private:
  static constexpr int HALVES = CHUNK / 4, LINE_BYTES = PARTIAL_SUM_LINE * sizeof(float);
  static constexpr int GROUP_LINES = ceil_div<int>(OUT_CHANNELS, PARTIAL_SUM_LINE);

  DEVICE Four *half_of(u32 channel, int half) const {
    return line_of(channel) + (half * 4 + channel / CHUNK % 4);
  }

  Four *row;
};
