// What stands for problem.cuh where groups are too narrow for a matrix instruction. A thread takes a bundle:
// as many neighbouring groups as fill a chunk, if they fit its registers and divide the layer. A block takes
// up to LANES bundles of a row, side by side.
#pragma once

J3D_RANGE(IN_CHANNELS, 1, 1, 65536);
J3D_RANGE(OUT_CHANNELS, 1, 1, 65536);
J3D_RANGE(CHANNEL_GROUPS, 64, 1, 65536);
J3D_RANGE(TAPS, 27, 1, 4095);
J3D_CHOICE(ALIGNED, 1, 0);
J3D_CHOICE(LANES, 8, 4, 16);

#include "spconv/chunk.cuh"
#include "spconv/table.cuh"

J3D_CONST(GROUPS_THAT_FIT, min(32 / max(IN_CHANNELS, OUT_CHANNELS), 64 / (IN_CHANNELS * OUT_CHANNELS)));
J3D_REQUIRE(GROUPS_THAT_FIT >= 1, "a group is too wide for one thread");
J3D_CONST(MOST_BUNDLED, min(GROUPS_THAT_FIT, CHUNK / min(IN_CHANNELS, OUT_CHANNELS)));
J3D_CONST(BUNDLED, MOST_BUNDLED >= 8 && CHANNEL_GROUPS % 8 == 0   ? 8
                   : MOST_BUNDLED >= 4 && CHANNEL_GROUPS % 4 == 0 ? 4
                   : MOST_BUNDLED >= 2 && CHANNEL_GROUPS % 2 == 0 ? 2
                                                                  : 1);
J3D_CONST(BUNDLE_IN, BUNDLED * IN_CHANNELS);
J3D_CONST(BUNDLE_OUT, BUNDLED * OUT_CHANNELS);
J3D_CONST(BUNDLE_WEIGHTS, BUNDLE_OUT * IN_CHANNELS); // in a tap, as [out][in]
J3D_CONST(BUNDLES, CHANNEL_GROUPS / BUNDLED);
J3D_CONST(COLUMN_TILES, ceil_div(BUNDLES, LANES));
J3D_CONST(ACROSS, ceil_div(BUNDLES, COLUMN_TILES)); // bundles in a tile
static_assert(BUNDLES * BUNDLED == CHANNEL_GROUPS);

// The two channels of a bundle that one of its weights joins.
PURE int out_of(int weight) { return weight / IN_CHANNELS; }
PURE int in_of(int weight) { return out_of(weight) / OUT_CHANNELS * IN_CHANNELS + weight % IN_CHANNELS; }

// A bundle's part of a row, in the widest runs that its place there allows.
template <int COUNT> struct Span {
  static constexpr int RUN = COUNT % CHUNK ? COUNT & -COUNT : CHUNK, RUNS = COUNT / RUN;
  Values<RUN> runs[RUNS];

  static DEVICE Span load(const void *features, int stride, int row, int bundle) {
    const Element *start = row_at(static_cast<const Element *>(features) + i64(bundle) * COUNT, row, stride);
    Span span;
#pragma unroll
    for (int i = 0; i < RUNS; i++)
      span.runs[i] = Row<COUNT, RUN>::load(start + i64(i) * RUN, i * RUN);
    return span;
  }

  DEVICE float at(int index) const {
    return unpack<Element>(runs[index / RUN].at[index % RUN * 4 / CHUNK], index % RUN % 2);
  }
};
