// The part that the tiled weight-gradient variants share. A block computes TILE_OUT by TILE_IN of one tap's
// gradient, within one group of channels, summed over one job's pairs. A pipeline of STAGES gathers the
// output gradient and the input of STEP_PAIRS pairs a step.
//
// A variant declares those three, THREADS and PADDING: the chunks that follow each row of a stage, or 0 for
// the swizzled panels of prelude/warpgroup.cuh. It supplies pipeline.cuh's Product, which also has
//   store(partials, pitch)   which writes its sums to a tile of floats
#pragma once

#include "spconv/pair_job.cuh"
#include "spconv/pipeline.cuh"

J3D_CONST(SHARED_BYTES, SHARED_STAGES * STEP_PAIRS * ((TILE_OUT + TILE_IN) * sizeof(Element) + PADDING * 32));
J3D_CONST(TILES_ACROSS, ceil_div(IN_CHANNELS, TILE_IN));
J3D_CONST(TILES_DOWN, ceil_div(OUT_CHANNELS, TILE_OUT));
J3D_CONST(JOB_BLOCKS, CHANNEL_GROUPS * TILES_DOWN * TILES_ACROSS);
J3D_CONST(PADDED_OUT, CHANNEL_GROUPS * TILES_DOWN * TILE_OUT);
J3D_CONST(PADDED_IN, TILES_ACROSS * TILE_IN);

template <int WIDTH> struct PairRows {
  static constexpr int CHUNKS = WIDTH / CHUNK;
  Chunk chunks[STEP_PAIRS * (CHUNKS + PADDING)];

  static DEVICE int place(int pair, int chunk) {
    return PADDING ? pair * (CHUNKS + PADDING) + chunk
                   : (chunk / 8 * STEP_PAIRS + pair) * 8 + ((chunk ^ pair) & 7);
  }
  DEVICE const Element *at(int pair, int channel) const {
    return reinterpret_cast<const Element *>(&chunks[place(pair, channel / CHUNK)]) + channel % CHUNK;
  }
};

struct Stage {
  PairRows<TILE_OUT> grad_output;
  PairRows<TILE_IN> input;
};

// One thread's share of gathering WIDTH of a tensor's CHANNELS. It reads its rows' numbers a step ahead.
template <int WIDTH, int CHANNELS> class PairGather {
  static constexpr int CHUNKS = WIDTH / CHUNK, LANES = CHUNKS < 8 ? CHUNKS : 8;
  static constexpr int PAIRS_AT_ONCE = THREADS / LANES, PASSES = ceil_div(STEP_PAIRS, PAIRS_AT_ONCE);

public:
  DEVICE PairGather(const void *features, int stride, int first_channel, const int *list)
      : features(static_cast<const Element *>(features)), list(list), stride(stride),
        first_channel(first_channel + thread_index() % LANES * CHUNK) {}

  DEVICE void look_ahead(int first_pair, int pairs) {
#pragma unroll
    for (int i = 0; i < PASSES; i++)
      rows[i] = first_pair + pair(i) < pairs ? list[first_pair + pair(i)] : -1;
  }

  DEVICE void start_copies(PairRows<WIDTH> &stage) {
#pragma unroll
    for (int i = 0; i < PASSES; i++) {
      if (!has_pass(i))
        break;
      const Element *row = row_at(features, max(rows[i], 0), stride);
#pragma unroll
      for (int chunk = 0; chunk < CHUNKS; chunk += LANES) {
        const int channel = first_channel + chunk * CHUNK;
        const bool exists = CHANNELS % WIDTH == 0 || channel < CHANNELS;
        Row<CHANNELS>::fetch(place(stage, i, chunk), held[i][chunk / LANES], row + (exists ? channel : 0),
                             channel, exists && rows[i] >= 0);
      }
    }
  }

  DEVICE void land(PairRows<WIDTH> &stage) const {
#pragma unroll
    for (int i = 0; i < PASSES; i++)
#pragma unroll
      for (int chunk = 0; chunk < CHUNKS; chunk += LANES)
        if (has_pass(i))
          place(stage, i, chunk) = held[i][chunk / LANES];
  }

private:
  static DEVICE int pair(int pass) { return thread_index() / LANES + pass * PAIRS_AT_ONCE; }
  static DEVICE bool has_pass(int pass) { return STEP_PAIRS % PAIRS_AT_ONCE == 0 || pair(pass) < STEP_PAIRS; }
  static DEVICE Chunk &place(PairRows<WIDTH> &stage, int pass, int chunk) {
    return stage.chunks[stage.place(pair(pass), chunk + thread_index() % LANES)];
  }

  const Element *features;
  const int *list;
  int stride, first_channel;
  int rows[PASSES];
  Chunk held[PASSES][CHUNKS / LANES];
};

struct PairFeed {
  PairGather<TILE_OUT, OUT_CHANNELS> gradients;
  PairGather<TILE_IN, IN_CHANNELS> inputs;
  int first_pair, pairs, spacing;

  DEVICE void look_ahead() {
    gradients.look_ahead(first_pair, pairs);
    inputs.look_ahead(first_pair, pairs);
    first_pair += spacing;
  }
  DEVICE void start_copies(Stage &stage) {
    gradients.start_copies(stage.grad_output);
    inputs.start_copies(stage.input);
    look_ahead();
  }
  DEVICE void land(Stage &stage) const {
    gradients.land(stage.grad_output);
    inputs.land(stage.input);
  }
};

// The block's part of the work. The tap is TAPS if it has none.
struct PairTile {
  int job, group, tap, first_out, first_in;

  DEVICE explicit PairTile(const WeightGradientArgs &args)
      : job(matrix() / CHANNEL_GROUPS), group(matrix() % CHANNEL_GROUPS),
        tap(tap_of_job(args.first_jobs, job)),
        first_out(block_index() / TILES_ACROSS % TILES_DOWN * TILE_OUT),
        first_in(block_index() % TILES_ACROSS * TILE_IN) {}

  // Of partial sums, as [job][group].
  static DEVICE int matrix() { return block_index() / TILES_ACROSS / TILES_DOWN; }

  DEVICE float *partials(const WeightGradientArgs &args) const {
    return args.partials + (i64(matrix()) * TILES_DOWN * TILE_OUT + first_out) * PADDED_IN + first_in;
  }

  template <typename Product> DEVICE void compute(const WeightGradientArgs &args, Product &product) const {
    const JobSteps steps(args, job, tap);
    const int step_count = steps.count();

    PairFeed feed = {{row_at(args.grad_output, group, OUT_CHANNELS * sizeof(Element)),
                      args.grad_output_stride, first_out, args.output_rows + tap * args.pitch},
                     {row_at(args.input, group, IN_CHANNELS * sizeof(Element)), args.input_stride, first_in,
                      args.input_rows + tap * args.pitch},
                     steps.first_pair,
                     steps.pairs,
                     steps.spacing};
    feed.look_ahead();
    run_pipeline(shared_memory<Stage[SHARED_STAGES], SHARED_BYTES>(), feed, product, step_count);
    wait_previous_launch();
    product.store(partials(args), PADDED_IN);
  }
};

template <typename Product> DEVICE void pair_gemm(const WeightGradientArgs &args) {
  follow_preparation(args);
  const PairTile own(args);
  Product product = {};
  if (own.tap == TAPS)
    return wait_previous_launch();
  own.compute(args, product);
}
