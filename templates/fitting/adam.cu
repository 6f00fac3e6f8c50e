// Adam. Each tensor has its own blocks, and a thread takes a run of adjacent elements. A run with no visible
// element is neither read nor written.
#include "fitting/adam.h"
#include "fitting/basis.cuh"
#include "fitting/series.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(GRADIENT_BYTES, 64 * 24 * 12); // directives cannot read adam.h; shared_memory checks it

using Run = Vector<float, ADAM_RUN>;

DEVICE bool is_visible(const AdamRule &rule, i64 row) {
  if (rule.device_rows && row >= *rule.device_rows)
    return false;
  const i64 at = row * rule.visible_stride;
  return rule.visible_is_bytes ? static_cast<const unsigned char *>(rule.visible)[at] > 0
                               : static_cast<const int *>(rule.visible)[at] > 0;
}

// A bit for each element of the run that is to change.
DEVICE u32 live_elements(const AdamRule &rule, const AdamTensor &tensor, i64 first) {
  const int count = int(min(tensor.length - first, i64(ADAM_RUN)));
  if (!rule.visible)
    return (1u << count) - 1;
  i64 row = first / tensor.width; // NOLINT(clang-analyzer-core.DivideZero): an element has a column
  u32 column = u32(first - row * tensor.width), live = 0;
#pragma unroll
  for (int i = 0; i < ADAM_RUN; i++) {
    live |= u32(i < count && is_visible(rule, row)) << i;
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

template <typename LoadGradients>
DEVICE void step_run(const AdamRule &rule, const AdamTensor &tensor, i64 first,
                     LoadGradients load_gradients) {
  const u32 live = first < tensor.length ? live_elements(rule, tensor, first) : 0;
  if (!live || (rule.skip && *rule.skip))
    return;

  const bool is_whole = tensor.is_aligned && first + ADAM_RUN <= tensor.length;
  const Run gradients = load_gradients(is_whole, live);
  Run parameters = load_run(tensor.parameters + first, is_whole, live);
  Run means = load_run(tensor.exp_avg + first, is_whole, live);
  Run squares = load_run(tensor.exp_avg_sq + first, is_whole, live);

  const float step = float(rule.step) + (rule.device_step ? float(*rule.device_step) : 0);
  float rate = rule.rate * (tensor.rate ? *tensor.rate : 1), root_scale = 1;
  if (step > 0) {
    rate *= quick_reciprocal(one_minus_exp(step * rule.first.log));
    root_scale = quick_reciprocal(quick_square_root(one_minus_exp(step * rule.second.log)));
  }
#pragma unroll
  for (int i = 0; i < ADAM_RUN; i++)
    if (live >> i & 1) {
      const float gradient = gradients.at[i];
      means.at[i] = rule.first.keep * means.at[i] + rule.first.take * gradient;
      squares.at[i] = rule.second.keep * squares.at[i] + rule.second.take * gradient * gradient;
      parameters.at[i] -=
          rate * quick_divide(means.at[i], square_root(squares.at[i]) * root_scale + rule.epsilon);
    }
  store_run(tensor.parameters + first, is_whole, live, parameters);
  store_run(tensor.exp_avg + first, is_whole, live, means);
  store_run(tensor.exp_avg_sq + first, is_whole, live, squares);
}

J3D_KERNEL(adam, AdamArgs, THREADS, 0) {
  follow_previous_launch();
  int index = 0;
#pragma unroll
  for (int i = 1; i < ADAM_TENSORS; i++)
    index += block_index() >= args.first_blocks[i];
  const AdamTensor &tensor = args.tensors[index];
  const i64 first = (i64(block_index() - args.first_blocks[index]) * THREADS + thread_index()) * ADAM_RUN;
  step_run(args.rule, tensor, first,
           [&](bool is_whole, u32 live) { return load_run(tensor.gradients + first, is_whole, live); });
}

// A block first works out its rows' gradients in shared memory, a thread a channel.
J3D_KERNEL(adam_harmonics, AdamHarmonicsArgs, THREADS, GRADIENT_BYTES) {
  constexpr int BLOCK_RUNS = ADAM_HARMONICS_ROWS * ADAM_MOST_TERMS * 3 / ADAM_RUN;
  Run(&runs)[BLOCK_RUNS] = shared_memory<Run[BLOCK_RUNS], GRADIENT_BYTES>();
  follow_previous_launch();
  const int width = int(args.tensor.width), own_row = thread_index() / 3, channel = thread_index() % 3;
  const i64 first_row = i64(block_index()) * ADAM_HARMONICS_ROWS, row = first_row + own_row;
  if (own_row < ADAM_HARMONICS_ROWS && row < args.gaussians) {
    float *gradients = reinterpret_cast<float *>(runs) + (own_row * width + channel);
    const Vec3 direction = Vec3::load(args.means + 3 * row) - Vec3::load(args.position);
    const float of_colour = args.grad_constant[3 * row + channel] / CONSTANT_HARMONIC;
    const int degree = of_colour == 0 ? 0 : args.degree; // a Gaussian that was dropped may have no direction
    for_each_harmonic(1 / square_root(dot(direction, direction)) * direction, degree,
                      [&](int term, float value, Vec3) {
                        if (term)
                          gradients[3 * term - 3] = value * of_colour;
                      });
    for (int column = 3 * degree * (degree + 2); column < width; column += 3)
      gradients[column] = 0;
  }
  sync_block();
  for (int run = thread_index(); run < ADAM_HARMONICS_ROWS / ADAM_RUN * width; run += THREADS)
    step_run(args.rule, args.tensor, first_row * width + i64(run) * ADAM_RUN,
             [&](bool, u32) { return runs[run]; });
}
