// The f32 weight gradient on the split operands of split_tile.cuh. Each wave takes 32 by WAVE_IN of the tile,
// as pair_product.cuh describes. A thread that has stored a sum that is not finite takes it again by itself,
// straight from global memory.
J3D_TYPE(Element, f32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_OUT, 64, 32, 128);
J3D_CHOICE(TILE_IN, 64, 32, 128);
J3D_CHOICE(WAVE_IN, 32, 64);
J3D_RANGE(STAGES, 2, 2, 8);
J3D_REQUIRE(WAVE_IN <= TILE_IN, "a wave's part is wider than the tile");
J3D_CONST(WAVES_DOWN, TILE_OUT / 32);
J3D_CONST(WAVES_ACROSS, TILE_IN / WAVE_IN);
J3D_CONST(THREADS, WAVES_DOWN * WAVES_ACROSS * WAVE);
J3D_REQUIRE(THREADS <= 256, "the parts and the sums do not fit in registers");
J3D_CONST(PADDING, 2); // spreads the rows of a load over all banks

#include "spconv/split_tile.cuh"

#include "spconv/pair_product.cuh"

// Over the job's pairs. The channels count from those of the block's group.
DEVICE float plain_sum(const WeightGradientArgs &args, const PairTile &own, int out, int in) {
  const JobSteps steps(args, own.job, own.tap);
  const float *gradients = static_cast<const float *>(args.grad_output) + (own.group * OUT_CHANNELS + out),
              *inputs = static_cast<const float *>(args.input) + (own.group * IN_CHANNELS + in);
  float sum = 0;
#pragma unroll 1
  for (int i = 0; steps.pair(i) < steps.pairs; i++) {
    const i64 pair = own.tap * args.pitch + steps.pair(i);
    sum = multiply_add(*row_at(gradients, args.output_rows[pair], args.grad_output_stride),
                       *row_at(inputs, args.input_rows[pair], args.input_stride), sum);
  }
  return sum;
}

struct SplitProduct : WaveProduct {
  DEVICE bool has_failed() const {
    bool has_any = false;
#pragma unroll
    for (int piece = 0; piece < DOWN * ACROSS; piece++)
#pragma unroll
      for (const float sum : sums[piece / ACROSS][piece % ACROSS].at)
        has_any |= !is_finite(sum);
    return has_any;
  }

  static DEVICE void repair(const WeightGradientArgs &args, const PairTile &own) {
#pragma unroll 1
    for (int i = 0; i < DOWN * ACROSS * tile::SUMS_PER_LANE; i++) {
      const int piece = i / tile::SUMS_PER_LANE, s = i % tile::SUMS_PER_LANE;
      const int row = row_of(piece / ACROSS, s), column = column_of(piece % ACROSS, s);
      const int out = own.first_out + row, in = own.first_in + column;
      float &sum = own.partials(args)[row * PADDED_IN + column];
      if (!is_finite(sum) && out < OUT_CHANNELS && in < IN_CHANNELS)
        sum = plain_sum(args, own, out, in);
    }
  }
};

J3D_KERNEL(wgrad_split, WeightGradientArgs, THREADS, SHARED_BYTES) {
  follow_previous_launch();
  const PairTile own(args);
  SplitProduct product = {};
  if (own.tap == TAPS)
    return;
  own.compute(args, product);
  if (product.has_failed())
    SplitProduct::repair(args, own);
}
