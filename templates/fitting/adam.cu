// Adam over several tensors. Each has its own blocks, and a thread takes a run of adjacent elements. A run
// with no visible element is neither read nor written.
#include "fitting/adam.h"
#include "fitting/series.cuh"

J3D_CONST(THREADS, 256);

using Run = Vector<float, ADAM_RUN>;

DEVICE bool is_visible(const AdamArgs &args, i64 row) {
  if (args.device_rows && row >= *args.device_rows)
    return false;
  const i64 at = row * args.visible_stride;
  return args.visible_is_bytes ? static_cast<const unsigned char *>(args.visible)[at] > 0
                               : static_cast<const int *>(args.visible)[at] > 0;
}

// A bit for each element of the run that is to change.
DEVICE u32 live_elements(const AdamArgs &args, const AdamTensor &tensor, i64 first) {
  const int count = int(min(tensor.length - first, i64(ADAM_RUN)));
  if (!args.visible)
    return (1u << count) - 1;
  i64 row = first / tensor.width;
  u32 column = u32(first - row * tensor.width), live = 0;
#pragma unroll
  for (int i = 0; i < ADAM_RUN; i++) {
    live |= u32(i < count && is_visible(args, row)) << i;
    if (++column == tensor.width) {
      column = 0;
      row++;
    }
  }
  return live;
}

DEVICE Run load_run(const float *values, bool is_whole, u32 live) {
  if (is_whole)
    return *reinterpret_cast<const Run *>(values);
  Run run;
#pragma unroll
  for (int i = 0; i < ADAM_RUN; i++)
    run.at[i] = live >> i & 1 ? values[i] : 0;
  return run;
}

DEVICE void store_run(float *values, bool is_whole, u32 live, const Run &run) {
  if (is_whole) {
    *reinterpret_cast<Run *>(values) = run;
    return;
  }
#pragma unroll
  for (int i = 0; i < ADAM_RUN; i++)
    if (live >> i & 1)
      values[i] = run.at[i];
}

J3D_KERNEL(adam, AdamArgs, THREADS, 0) {
  follow_previous_launch();
  int index = 0;
#pragma unroll
  for (int i = 1; i < ADAM_TENSORS; i++)
    index += block_index() >= args.first_blocks[i];
  const AdamTensor &tensor = args.tensors[index];
  const i64 first = (i64(block_index() - args.first_blocks[index]) * THREADS + thread_index()) * ADAM_RUN;
  const u32 live = first < tensor.length ? live_elements(args, tensor, first) : 0;
  if (!live || (args.skip && *args.skip))
    return;

  const bool is_whole = tensor.is_aligned && first + ADAM_RUN <= tensor.length;
  const Run gradients = load_run(tensor.gradients + first, is_whole, live);
  Run parameters = load_run(tensor.parameters + first, is_whole, live);
  Run means = load_run(tensor.exp_avg + first, is_whole, live);
  Run squares = load_run(tensor.exp_avg_sq + first, is_whole, live);

  const float step = float(args.step) + (args.device_step ? float(*args.device_step) : 0);
  float rate = args.rate * (tensor.rate ? *tensor.rate : 1), root_scale = 1;
  if (step > 0) {
    rate *= quick_reciprocal(one_minus_exp(step * args.first.log));
    root_scale = quick_reciprocal(quick_square_root(one_minus_exp(step * args.second.log)));
  }
#pragma unroll
  for (int i = 0; i < ADAM_RUN; i++)
    if (live >> i & 1) {
      const float gradient = gradients.at[i];
      means.at[i] = args.first.keep * means.at[i] + args.first.take * gradient;
      squares.at[i] = args.second.keep * squares.at[i] + args.second.take * gradient * gradient;
      parameters.at[i] -=
          rate * quick_divide(means.at[i], square_root(squares.at[i]) * root_scale + args.epsilon);
    }
  store_run(tensor.parameters + first, is_whole, live, parameters);
  store_run(tensor.exp_avg + first, is_whole, live, means);
  store_run(tensor.exp_avg_sq + first, is_whole, live, squares);
}
