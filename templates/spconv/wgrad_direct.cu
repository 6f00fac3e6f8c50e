// The weight gradient of a depthwise layer, or one of other narrow groups. A block takes one job for the
// bundles of bundle.cuh. A thread sums one bundle's products over every DOWNth pair, BATCH at a time and
// straight from global memory. Then the block adds up its threads' sums, always in the same order.
J3D_TYPE(Element, f16, bf16, f32, tf32);
#include "spconv/bundle.cuh"

#include "spconv/pair_job.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(DOWN, THREADS / ACROSS);
J3D_CONST(BATCH, min(256 / ((BUNDLE_IN + BUNDLE_OUT) * sizeof(Element)), 4));
J3D_CONST(SUMS_AT_ONCE, min(BUNDLE_WEIGHTS, 16));
J3D_CONST(SHARED_BYTES, SUMS_AT_ONCE * (THREADS + ACROSS) * 4);
J3D_CONST(JOB_BLOCKS, COLUMN_TILES);
J3D_CONST(PADDED_OUT, BUNDLES * BUNDLE_OUT);
J3D_CONST(PADDED_IN, round_up(IN_CHANNELS, 4));

using Inputs = Span<BUNDLE_IN>;
using Gradients = Span<BUNDLE_OUT>;

DEVICE void add_pairs(const WeightGradientArgs &args, int job, int tap, int down, int bundle,
                      float (&sums)[BUNDLE_WEIGHTS]) {
  const JobSteps steps(args, job, tap);
  const int *input_rows = args.input_rows + tap * args.pitch,
            *output_rows = args.output_rows + tap * args.pitch;
  for (int first = down; steps.pair(first) < steps.pairs; first += BATCH * DOWN) {
    Inputs inputs[BATCH] = {};
    Gradients gradients[BATCH] = {};
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      if (const int pair = steps.pair(first + i * DOWN); pair < steps.pairs) {
        inputs[i] = Inputs::load(args.input, args.input_stride, input_rows[pair], bundle);
        gradients[i] = Gradients::load(args.grad_output, args.grad_output_stride, output_rows[pair], bundle);
      }
#pragma unroll
    for (int i = 0; i < BATCH; i++)
#pragma unroll
      for (int weight = 0; weight < BUNDLE_WEIGHTS; weight++)
        sums[weight] += gradients[i].at(out_of(weight)) * inputs[i].at(in_of(weight));
  }
}

J3D_KERNEL(wgrad_direct, WeightGradientArgs, THREADS, SHARED_BYTES) {
  auto &parts = shared_memory<float[SUMS_AT_ONCE][THREADS + ACROSS], SHARED_BYTES>();
  follow_preparation(args);
  const int job = block_index() / JOB_BLOCKS, tap = tap_of_job(args.first_jobs, job);
  if (tap == TAPS)
    return wait_previous_launch();
  const int down = thread_index() / ACROSS, across = thread_index() % ACROSS,
            bundle = block_index() % JOB_BLOCKS * ACROSS + across;
  float sums[BUNDLE_WEIGHTS] = {};
  if (down < DOWN && bundle < BUNDLES)
    add_pairs(args, job, tap, down, bundle, sums);

  wait_previous_launch();
  float *partials = args.partials + (i64(job) * PADDED_OUT + i64(bundle) * BUNDLE_OUT) * PADDED_IN;
#pragma unroll
  for (int first = 0; first < BUNDLE_WEIGHTS; first += SUMS_AT_ONCE) {
    if (first > 0)
      sync_block();
#pragma unroll
    for (int i = 0; i < SUMS_AT_ONCE; i++)
      if (first + i < BUNDLE_WEIGHTS)
        parts[i][thread_index()] = sums[first + i];
    sync_block();
    if (const int weight = first + down; down < SUMS_AT_ONCE && weight < BUNDLE_WEIGHTS && bundle < BUNDLES) {
      float sum = 0;
#pragma unroll 8
      for (int i = 0; i < DOWN; i++)
        sum += parts[down][i * ACROSS + across];
      partials[out_of(weight) * PADDED_IN + weight % IN_CHANNELS] = sum;
    }
  }
}
