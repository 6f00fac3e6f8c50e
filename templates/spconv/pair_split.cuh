// pair_gemm for a Product on split operands. A thread that has stored a sum that is not finite takes it again
// by itself, straight from global memory. The Product has SUMS of them, and also:
//   sum(i), row_of(i), column_of(i)   one of them, and its place in the tile
#pragma once

#include "spconv/pair_gemm.cuh"
#include "spconv/split.cuh"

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

template <typename Product> DEVICE void split_pair_gemm(const WeightGradientArgs &args) {
  follow_preparation(args);
  const PairTile own(args);
  Product product = {};
  if (own.tap == TAPS)
    return wait_previous_launch();
  own.compute(args, product);

  bool has_failed = false;
#pragma unroll
  for (int i = 0; i < Product::SUMS; i++)
    has_failed |= !is_finite(product.sum(i));
#pragma unroll 1
  for (int i = 0; has_failed && i < Product::SUMS; i++) {
    const int row = Product::row_of(i), column = Product::column_of(i);
    const int out = own.first_out + row, in = own.first_in + column;
    float &sum = own.partials(args)[row * PADDED_IN + column];
    if (!is_finite(sum) && out < OUT_CHANNELS && in < IN_CHANNELS)
      sum = plain_sum(args, own, out, in);
  }
}
