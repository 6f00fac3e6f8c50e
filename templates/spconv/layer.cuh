// What all forward kernels do before and after their products.
#pragma once

#include "common/fault.cuh"
#include "spconv/partial_sums.cuh"

// A layer's later launches depend on the one before only through its sums, so they wait just before storing.
DEVICE void follow_earlier_layers(const ConvArgs &args) {
  if (args.launch == 0)
    wait_previous_launch();
  allow_next_launch();
}

// What a launch learns from the map's state.
struct Work {
  GatherSource source;
  int rows;
  int launches; // that have any; 0 if the map was rebuilt since it was prepared

  DEVICE explicit Work(const ConvArgs &args) {
    const MapState &state = *args.map.state;
    const TableState &table = state.tables[args.direction];
    const bool minds_duplicates = args.duplicate_source.table; // no branches, so that the loads overlap
    source = (minds_duplicates & (state.duplicate_rows != 0)) ? args.duplicate_source : args.source;
    source = {in_global_memory(source.features), in_global_memory(source.table), source.stride};
    launches = table.launches[args.groups] *
               ((!minds_duplicates | state.has_duplicate_links) & still_fits(args.map));
    rows = args.rows < 0 ? min(table.rows, args.map.capacities[args.direction]) : args.rows;
  }

  // The order's entry at a place of a launch, or -1. It means nothing unless the launch has work.
  DEVICE int entry(const ConvArgs &args, int launch, int place) const {
    return place >= rows ? -1 : args.order ? args.order[i64(launch) * rows + place] : place;
  }

  DEVICE void report_if_outdated(const ConvArgs &args) const {
    if (!launches && block_index() == 0 && thread_index() == 0)
      record_fault(args.fault, {FAULT_OUTDATED, 0, 0, 0, 0});
  }
};

// Of an NVIDIA product's sums, a lane holds two adjacent columns in every eight. Giving the columns these
// channels makes those whole chunks.
DEVICE int chunked_channel_at(int column) {
  return column / (4 * CHUNK) * 4 * CHUNK + column % 8 / 2 * CHUNK + column / 8 % (CHUNK / 2) * 2 +
         column % 2;
}

// Where a run of sums belongs. The row is -1 if nowhere.
struct Place {
  int row, channel;
};

// Combines each value with the one at its place in a matrix. All loads come first, so that they overlap.
template <int WIDTH, int RUNS, int RUN, typename Combine>
DEVICE void combine_with(float (&values)[RUNS][RUN], const Place (&places)[RUNS], const void *matrix,
                         int stride, Combine combine) {
  Values<RUN> packed[RUNS] = {};
#pragma unroll
  for (int i = 0; i < RUNS; i++)
    if (const int channel = places[i].channel; channel < WIDTH)
      packed[i] = Row<WIDTH, RUN>::load(
          row_at(static_cast<const Element *>(matrix), max(places[i].row, 0), stride) + channel, channel);
#pragma unroll
  for (int i = 0; i < RUNS; i++) {
    float others[RUN];
    widen(others, packed[i]);
#pragma unroll
    for (int j = 0; j < RUN; j++)
      values[i][j] = combine(values[i][j], others[j]);
  }
}

template <int RUNS, int RUN, typename Function>
DEVICE void apply(float (&values)[RUNS][RUN], Function function) {
#pragma unroll
  for (int i = 0; i < RUNS * RUN; i++)
    values[i / RUN][i % RUN] = function(values[i / RUN][i % RUN]);
}

// A channel at a time: wider loads make the largest tiles spill.
template <int WIDTH, int RUNS, int RUN>
DEVICE void scale_and_shift(float (&values)[RUNS][RUN], const Place (&places)[RUNS], const float *affine,
                            bool has_bias) {
  struct alignas(ALIGNED ? 8 : 4) Pair {
    float scale, bias;
  };
#pragma unroll
  for (int i = 0; i < RUNS; i++)
#pragma unroll
    for (int j = 0; j < RUN; j++)
      if (const int channel = places[i].channel; channel + (WIDTH % RUN ? j : 0) < WIDTH) {
        const Pair pair = reinterpret_cast<const Pair *>(affine)[channel + j];
        values[i][j] = multiply_add(values[i][j], pair.scale, has_bias ? pair.bias : 0);
      }
}

// Everything before the activation is linear, so an f32 row's first launch adds the bias and residual, later
// ones add to its output, and the last activates. `flags` are the order's, and rows have WIDTH channels.
template <int WIDTH = OUT_CHANNELS, int RUNS, int RUN>
DEVICE void store_sums(const ConvArgs &args, int flags, const Place (&places)[RUNS],
                       float (&sums)[RUNS][RUN]) {
  const auto add = [](float a, float b) { return a + b; };
  const bool is_first = !(flags & ORDER_HAS_EARLIER);
  if (args.affine)
    scale_and_shift<WIDTH>(sums, places, args.affine, is_first);
  if (args.scale)
    combine_with<WIDTH>(sums, places, args.scale, 0, [](float a, float b) { return a * b; });
  if (const void *addend = is_first ? args.bias : args.output)
    combine_with<WIDTH>(sums, places, addend, is_first ? 0 : args.output_stride, add);
  if (args.residual && is_first)
    combine_with<WIDTH>(sums, places, args.residual, args.residual_stride, add);

  if (args.activation != ACTIVATION_NONE && !(flags & ORDER_HAS_LATER)) {
    if (args.activation == ACTIVATION_RELU)
      apply(sums, [](float x) { return x < 0 ? 0 : x; });
    else if (args.activation == ACTIVATION_LEAKY_RELU)
      apply(sums, [&](float x) { return x < 0 ? x * args.slope : x; });
    else
      apply(sums, [](float x) { return quick_divide(1, 1 + quick_exp(-x)); });
  }
#pragma unroll
  for (int i = 0; i < RUNS; i++)
    if (const int row = places[i].row, channel = places[i].channel; row >= 0 && channel < WIDTH)
      Row<WIDTH, RUN>::store(row_at(static_cast<Element *>(args.output), row, args.output_stride) + channel,
                             channel, narrow(sums[i]));
}

// Chunks of the row of one of the order's entries, `spacing` channels apart. A 16-bit row is rounded once, by
// its last launch.
template <int RUNS>
DEVICE void store_row(const ConvArgs &args, int entry, int first_channel, int spacing,
                      float (&sums)[RUNS][CHUNK]) {
  if (entry < 0)
    return;
  if constexpr (HAS_PARTIAL_SUMS) {
    const PartialSums partial(args, entry);
    if (entry & ORDER_HAS_EARLIER)
      partial.add_to(sums, first_channel, spacing);
    if (entry & ORDER_HAS_LATER)
      return partial.store(sums, first_channel, spacing);
  }
  Place places[RUNS];
#pragma unroll
  for (int i = 0; i < RUNS; i++)
    places[i] = {entry & ORDER_ROW, first_channel + i * spacing};
  store_sums(args, HAS_PARTIAL_SUMS ? 0 : entry, places, sums);
}
