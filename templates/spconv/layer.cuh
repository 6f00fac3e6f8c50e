// What all forward kernels do before and after their products.
#pragma once

#include "common/fault.cuh"
#include "spconv/conv.h"

// What a launch learns from the map's state.
struct Work {
  GatherSource source;
  int rows;
  int launches; // that have any; 0 if the map was rebuilt since it was prepared

  DEVICE explicit Work(const ConvArgs &args) {
    const MapState &state = *args.state;
    const TableState &table = state.tables[args.direction];
    const bool minds_twins = args.twin_source.table; // no branches, so that the loads overlap
    source = minds_twins & (state.twin_rows != 0) ? args.twin_source : args.source;
    source = {in_global_memory(source.features), in_global_memory(source.table), source.stride};
    launches = table.launches[args.groups] * (!minds_twins | state.has_twin_links);
    rows = args.rows < 0 ? table.rows : args.rows;
  }

  // The order's entry at a place of this launch, or -1.
  DEVICE int entry(const ConvArgs &args, int place) const {
    const int entry = place >= rows ? -1 : args.order ? args.order[i64(args.launch) * rows + place] : place;
    return entry | (args.launch < launches ? 0 : -1);
  }

  DEVICE void report_if_outdated(const ConvArgs &args) const {
    if (!launches && block_index() == 0 && thread_index() == 0)
      record_fault(args.fault, {FAULT_OUTDATED, 0, 0, 0, 0});
  }
};

// NVIDIA's products leave a lane two adjacent columns in every eight. If column `slot` is this channel, those
// make runs of RUN channels, and the four lanes of a row hold four runs in succession.
template <int RUN> DEVICE int interleaved_channel(int slot) {
  return slot / (4 * RUN) * 4 * RUN + slot % 8 / 2 * RUN + slot / 8 % (RUN / 2) * 2 + slot % 2;
}

template <int RUNS, int RUN> class Runs {
public:
  DEVICE Runs(int first_channel, int spacing) : first_channel(first_channel), spacing(spacing) {}

  // Combines each value with its channel of `row`. All loads come first, so that they overlap.
  template <typename Combine>
  DEVICE void combine(float (*values)[RUN], const void *row, Combine combine) const {
    Values<RUN> packed[RUNS] = {};
#pragma unroll
    for (int i = 0, channel = first_channel; i < RUNS; i++, channel += spacing)
      if (channel < OUT_CHANNELS)
        packed[i] = Row<OUT_CHANNELS, RUN>::load(static_cast<const Element *>(row) + channel, channel);
#pragma unroll
    for (int i = 0; i < RUNS; i++) {
      float others[RUN];
      widen(others, packed[i]);
#pragma unroll
      for (int j = 0; j < RUN; j++)
        values[i][j] = combine(values[i][j], others[j]);
    }
  }

  template <typename Function> static DEVICE void apply(float (*values)[RUN], Function function) {
#pragma unroll
    for (int i = 0; i < RUNS * RUN; i++)
      values[i / RUN][i % RUN] = function(values[i / RUN][i % RUN]);
  }

  DEVICE void store(float (*values)[RUN], void *row) const {
#pragma unroll
    for (int i = 0, channel = first_channel; i < RUNS; i++, channel += spacing)
      if (channel < OUT_CHANNELS)
        Row<OUT_CHANNELS, RUN>::store(static_cast<Element *>(row) + channel, channel, narrow(values[i]));
  }

private:
  int first_channel, spacing;
};

// Writes runs of one row's sums, `spacing` channels apart. Everything before the activation is linear, so a
// row's first launch adds the bias and residual, later ones add to its output, and the last activates.
template <int RUNS, int RUN>
DEVICE void store_sums(const ConvArgs &args, int entry, int first_channel, int spacing,
                       float (&sums)[RUNS][RUN]) {
  if (entry < 0)
    return;
  const Runs<RUNS, RUN> runs(first_channel, spacing);
  const auto add = [](float a, float b) { return a + b; };
  const u32 row = entry & ORDER_ROW;
  void *output = row_at(args.output, row, args.output_stride);
  if (args.scale)
    runs.combine(sums, args.scale, [](float a, float b) { return a * b; });
  if (const void *addend = entry & ORDER_HAS_EARLIER ? output : args.bias)
    runs.combine(sums, addend, add);
  if (args.residual && !(entry & ORDER_HAS_EARLIER))
    runs.combine(sums, row_at(args.residual, row, args.residual_stride), add);

  if (args.activation != ACTIVATION_NONE && !(entry & ORDER_HAS_LATER)) {
    if (args.activation == ACTIVATION_RELU)
      runs.apply(sums, [](float x) { return x < 0 ? 0 : x; });
    else if (args.activation == ACTIVATION_LEAKY_RELU)
      runs.apply(sums, [&](float x) { return x < 0 ? x * args.slope : x; });
    else
      runs.apply(sums, [](float x) { return quick_divide(1, 1 + quick_exp(-x)); });
  }
  runs.store(sums, output);
}
