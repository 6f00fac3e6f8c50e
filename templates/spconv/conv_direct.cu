// Depthwise convolution, and that of other narrow groups, whose cost is in moving rows. A block takes
// TILE_ROWS rows as they lie, by the bundles of bundle.cuh, and holds a window of their links and weights in
// shared memory. A thread takes one bundle of a few rows. It visits only the taps that a row has, BATCH at a
// time, so an order would save it nothing.
J3D_TYPE(Element, f16, bf16, f32, tf32);
#include "spconv/bundle.cuh"

J3D_CHOICE(TILE_ROWS, 64, 128);
J3D_CONST(THREADS, min(TILE_ROWS * ACROSS, 256));
J3D_CONST(DOWN, THREADS / ACROSS);
J3D_CONST(THREAD_ROWS, ceil_div(TILE_ROWS, DOWN));
J3D_REQUIRE(THREAD_ROWS * BUNDLE_OUT <= 64, "the sums do not fit in registers");
J3D_CONST(BATCH, min(128 / (BUNDLE_IN * sizeof(Element)), 4));
J3D_CONST(TAP_CHUNKS, ceil_div(ACROSS * BUNDLE_WEIGHTS, CHUNK) + 1); // padded against bank conflicts
J3D_CONST(WINDOW, min(min(TABLE_WIDTH, 28), 2048 / TAP_CHUNKS / 4 * 4));
J3D_CONST(SHARED_BYTES, WINDOW * TAP_CHUNKS * 16 + TILE_ROWS * (WINDOW + 1) * 4);

#include "spconv/layer.cuh"

using Inputs = Span<BUNDLE_IN>;
using Outputs = Span<BUNDLE_OUT>;
using Weights = Span<BUNDLE_WEIGHTS>;
using Sums = float[Outputs::RUNS][Outputs::RUN];

struct alignas(16) Shared {
  Element weights[WINDOW][TAP_CHUNKS * CHUNK];
  int inputs[TILE_ROWS][WINDOW];
  u32 taps[TILE_ROWS]; // that each row has
};

// In a tap's weights, the same run of neighbouring bundles lies side by side.
DEVICE int place_of(int across, int weight) {
  return (weight / Weights::RUN * ACROSS + across) * Weights::RUN + weight % Weights::RUN;
}

DEVICE void load_weights(const Element *weight, int first_bundle, int window, Shared &shared) {
  constexpr int FAN_IN = WINDOW * IN_CHANNELS;
#pragma unroll 8
  for (int i = thread_index(); i < ACROSS * BUNDLE_OUT * FAN_IN; i += THREADS) {
    const int out = i / FAN_IN, tap = i % FAN_IN / IN_CHANNELS, in = i % IN_CHANNELS;
    const i64 channel = first_bundle * BUNDLE_OUT + out;
    if (channel < i64(BUNDLES) * BUNDLE_OUT && window + tap < TAPS)
      shared.weights[tap][place_of(out / BUNDLE_OUT, out % BUNDLE_OUT * IN_CHANNELS + in)] =
          weight[(channel * TAPS + window + tap) * IN_CHANNELS + in];
  }
}

// Eight threads take a row's links, which are on their way while the weights load.
DEVICE void load_window(const ConvArgs &args, const Work &work, int first_row, int first_bundle, int window,
                        Shared &shared) {
  constexpr int ROWS_AT_ONCE = THREADS / 8, PASSES = ceil_div<int>(TILE_ROWS, ROWS_AT_ONCE);
  const int column = thread_index() % 8 * 4;
  const bool has_quad = column < WINDOW && window + column < TAPS;
  Quad quads[PASSES];
#pragma unroll
  for (int i = 0, row = thread_index() / 8; i < PASSES; i++, row += ROWS_AT_ONCE)
    quads[i] = has_quad && row < TILE_ROWS && first_row + row < work.rows
                   ? load_quad(work.source.table, first_row + row, (window + column) / 4)
                   : no_links();
  load_weights(static_cast<const Element *>(args.weight), first_bundle, window, shared);
#pragma unroll
  for (int i = 0, row = thread_index() / 8; i < PASSES; i++, row += ROWS_AT_ONCE) {
    u32 taps = taps_in(quads[i]) << column;
#pragma unroll
    for (int distance = 1; distance < 8; distance *= 2)
      taps |= wave_shuffle(taps, lane_index() ^ distance);
    if (row < TILE_ROWS && has_quad)
      reinterpret_cast<Quad &>(shared.inputs[row][column]) = quads[i];
    if (row < TILE_ROWS && column == 0)
      shared.taps[row] = taps;
  }
}

DEVICE void add_tap(const Inputs &inputs, const Element *tap_weights, int across, Sums &sums) {
  Weights weights;
#pragma unroll
  for (int i = 0; i < Weights::RUNS; i++)
    weights.runs[i] =
        reinterpret_cast<const Values<Weights::RUN> &>(tap_weights[place_of(across, i * Weights::RUN)]);
#pragma unroll
  for (int i = 0; i < BUNDLE_WEIGHTS; i++)
    sums[out_of(i) / Outputs::RUN][out_of(i) % Outputs::RUN] += weights.at(i) * inputs.at(in_of(i));
}

DEVICE void add_window(const GatherSource &source, const Shared &shared, int row, int across, int bundle,
                       Sums &sums) {
  for (u32 left = shared.taps[row]; left;) {
    int taps[BATCH];
    Inputs inputs[BATCH] = {};
#pragma unroll
    for (int i = 0; i < BATCH; i++, left &= left - 1) {
      taps[i] = lowest_bit(left); // -1 after the last
      if (taps[i] >= 0)
        inputs[i] = Inputs::load(source.features, source.stride, shared.inputs[row][taps[i]], bundle);
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      if (taps[i] >= 0)
        add_tap(inputs[i], shared.weights[taps[i]], across, sums);
  }
}

J3D_KERNEL(conv_direct, ConvArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  follow_previous_launch();
  const Work work(args);
  const int first_row = block_index() / COLUMN_TILES * TILE_ROWS,
            first_bundle = block_index() % COLUMN_TILES * ACROSS;
  work.report_if_outdated(args);
  if (!work.launches || first_row >= work.rows)
    return;

  const int down = thread_index() / ACROSS, across = thread_index() % ACROSS, bundle = first_bundle + across;
  const int tile_rows = down < DOWN && bundle < BUNDLES ? min(work.rows - first_row, int(TILE_ROWS)) : 0;
  Sums sums[THREAD_ROWS] = {};
#pragma unroll 1
  for (int window = 0; window < TAPS; window += WINDOW) {
    if (window > 0)
      sync_block();
    load_window(args, work, first_row, first_bundle, window, shared);
    sync_block();
#pragma unroll
    for (int i = 0, row = down; i < THREAD_ROWS; i++, row += DOWN)
      if (row < tile_rows)
        add_window(work.source, shared, row, across, bundle, sums[i]);
  }

#pragma unroll
  for (int i = 0, row = down; i < THREAD_ROWS; i++, row += DOWN) {
    Place places[Outputs::RUNS];
#pragma unroll
    for (int run = 0; run < Outputs::RUNS; run++)
      places[run] = {first_row + row, bundle * BUNDLE_OUT + run * Outputs::RUN};
    if (row < tile_rows)
      store_sums<BUNDLES * BUNDLE_OUT>(args, 0, places, sums[i]);
  }
}
