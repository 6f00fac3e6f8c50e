// What comes before and after the gradients' products. Before, the last block divides the weight gradient's
// jobs among the taps, the first ones each sum a share of the output gradient's rows for the bias, and all do
// their part of adjoint.cuh. After, a few threads for every four values add up the partial sums, always in
// the same order.
J3D_TYPE(Element, f16, bf16, f32);
J3D_RANGE(TAPS, 27, 1, 4095);

#include "common/fault.cuh"
#include "common/prefix.cuh"
#include "spconv/pair_job.cuh"
#include "spconv/table.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(CHUNK, 16 / sizeof(Element));

#include "spconv/adjoint.cuh"

J3D_CONST(PREPARE_BYTES, max(max(TAPS * 4 + 128, THREADS * CHUNK * 4), SQUARE_BYTES));
J3D_CONST(FINISH_BYTES, THREADS * 16);

DEVICE int bias_pitch(const WeightGradientArgs &args) { return ceil_div(args.widths.all_out, 8) * 8; }

struct Division {
  u64 wave_totals[THREADS / WAVE];
  u32 quota;
  u32 steps[TAPS];
};

// Finds about the smallest quota of steps that leaves jobs for every tap. There are twice as many jobs as
// taps or more, so double the even share always does. Each thread tries one value up to that.
DEVICE void divide_jobs(const WeightGradientArgs &args) {
  constexpr u32 LEAST_QUOTA = 4; // fewer steps are not worth a job's partial sums
  Division &shared = shared_memory<Division, PREPARE_BYTES>();
  const bool has_pairs = args.map.state->has_pairs & still_fits(args.map);
  u64 own_steps = 0;
  for (int tap = thread_index(); tap < TAPS; tap += THREADS)
    own_steps += shared.steps[tap] = has_pairs ? ceil_div(args.pair_counts[tap], STEP_PAIRS) : 0;
  if (thread_index() == 0)
    shared.quota = ~0u;
  const u32 even =
      max(u32(ceil_div(block_sum(own_steps, shared.wave_totals).total, u64(args.jobs))), LEAST_QUOTA);
  const u32 quota = even + thread_index() * ceil_div(even, THREADS - 1u);
  u32 jobs = 0;
#pragma unroll 4
  for (const u32 steps : shared.steps)
    jobs += ceil_div(steps, quota);
  if (jobs <= u32(args.jobs))
    atomic_min(&shared.quota, quota);

  u32 earlier = 0;
  for (int first = 0; first <= TAPS; first += THREADS) {
    sync_block();
    const int tap = first + thread_index();
    const BlockSum<u64> sum =
        block_sum(u64(tap < TAPS ? ceil_div(shared.steps[tap], shared.quota) : 0), shared.wave_totals);
    if (tap <= TAPS)
      args.first_jobs[tap] = int(earlier + sum.before);
    earlier += u32(sum.total);
  }
}

// Adds the CHUNK channels from `channel` on, of every `spacing`th row from `row` on.
DEVICE void sum_columns(const WeightGradientArgs &args, int channel, int row, int spacing,
                        float (&sums)[CHUNK]) {
  constexpr int BATCH = 4;
  using Chunk = Vector<u32, 4>;
  const int rows = args.map.state->tables[args.direction].rows * still_fits(args.map),
            width = args.widths.all_out;
  const Element *start = static_cast<const Element *>(args.grad_output) + channel;
  if (!args.is_aligned || width % CHUNK != 0) {
    for (; row < rows; row += spacing)
#pragma unroll
      for (int i = 0; i < CHUNK; i++)
        sums[i] += channel + i < width ? to_float(row_at(start, row, args.grad_output_stride)[i]) : 0;
    return;
  }
#pragma unroll 1
  for (; row < rows; row += BATCH * spacing) {
    Chunk chunks[BATCH] = {};
#pragma unroll
    for (int k = 0; k < BATCH; k++)
      if (row + k * spacing < rows)
        chunks[k] =
            *reinterpret_cast<const Chunk *>(row_at(start, row + k * spacing, args.grad_output_stride));
#pragma unroll
    for (const Chunk &chunk : chunks)
#pragma unroll
      for (int i = 0; i < CHUNK; i++)
        sums[i] += unpack<Element>(chunk.at[i * 4 / CHUNK], i % 2);
  }
}

DEVICE void sum_rows(const WeightGradientArgs &args, int job) {
  auto &parts = shared_memory<float[THREADS * CHUNK], PREPARE_BYTES>();
  const int width = args.widths.all_out, across = min(ceil_div(width, CHUNK), int(THREADS)),
            down = THREADS / across, own_row = thread_index() / across,
            column = thread_index() % across * CHUNK;
  for (int first = 0; first < width; first += across * CHUNK) {
    float sums[CHUNK] = {};
    if (own_row < down && first + column < width)
      sum_columns(args, first + column, job * down + own_row, args.bias_jobs * down, sums);
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      parts[thread_index() * CHUNK + i] = sums[i];
    sync_block();
    for (int i = thread_index(); i < across * CHUNK && first + i < bias_pitch(args); i += THREADS) {
      float sum = 0;
#pragma unroll 8
      for (int part = 0; part < down; part++)
        sum += parts[part * across * CHUNK + i];
      args.bias_partials[job * bias_pitch(args) + first + i] = sum;
    }
    sync_block();
  }
}

J3D_KERNEL(gradients_prepare, PreparingArgs, THREADS, PREPARE_BYTES, 64) {
  const WeightGradientArgs &sums = args.sums;
  follow_previous_launch();
  if (global_thread_index(THREADS) == 0 &&
      !(still_fits(sums.map) && (sums.map.state->has_pairs || !sums.grad_weight)))
    record_fault(sums.fault, {FAULT_OUTDATED, 0, 0, 0, 0});
  if (block_index() < sums.bias_jobs)
    sum_rows(sums, block_index());
  else if (block_index() == block_count() - 1 && sums.grad_weight)
    divide_jobs(sums);
  sync_block();
  if (args.adjoint.transposed)
    make_adjoint_operands(args.adjoint);
}

using Four = Vector<float, 4>;

DEVICE void add(Four &sum, const Four &more) {
#pragma unroll
  for (int i = 0; i < 4; i++)
    sum.at[i] += more.at[i];
}

// How a block's threads share sums: those of one lie `across` apart.
struct Sharing {
  int slices, across, slice;

  DEVICE explicit Sharing(int log_slices)
      : slices(1 << log_slices), across(THREADS >> log_slices),
        slice((thread_index() << log_slices) / THREADS) {}

  DEVICE u32 sum_number(u32 block) const { return block * across + (thread_index() & (across - 1)); }

  // The first slice gets it.
  DEVICE Four sum(const float *first, i64 pitch, int count) const {
    constexpr int BATCH = 4;
    auto &shares = shared_memory<Four[THREADS], FINISH_BYTES>();
    Four sum = {};
#pragma unroll 1
    for (int i = slice; i < count; i += BATCH * slices) {
      Four loaded[BATCH] = {};
#pragma unroll
      for (int k = 0; k < BATCH; k++)
        if (i + k * slices < count)
          loaded[k] = *reinterpret_cast<const Four *>(first + (i + k * slices) * pitch);
#pragma unroll
      for (const Four &four : loaded)
        add(sum, four);
    }
    if (slices == 1)
      return sum;
    shares[thread_index()] = sum;
    sync_block();
#pragma unroll 8
    for (int i = 1; slice == 0 && i < slices; i++)
      add(sum, shares[thread_index() + i * across]);
    return sum;
  }
};

DEVICE void store_four(void *values, bool is_f32, i64 index, int count, const Four &four) {
#pragma unroll
  for (int i = 0; i < 4; i++)
    if (i < count && is_f32)
      static_cast<float *>(values)[index + i] = four.at[i];
    else if (i < count)
      static_cast<Element *>(values)[index + i] = from_float<Element>(four.at[i]);
}

DEVICE void finish_bias(const WeightGradientArgs &args) {
  const Sharing sharing(LOG_BIAS_SLICES);
  const int channel = int(sharing.sum_number(block_index())) * 4, left = args.widths.all_out - channel;
  const Four sum = sharing.sum(args.bias_partials + channel, bias_pitch(args), left > 0 ? args.bias_jobs : 0);
  if (sharing.slice == 0)
    store_four(args.grad_bias, args.bias_is_f32, channel, left, sum);
}

DEVICE void finish_weight(const WeightGradientArgs &args, u32 block) {
  const Widths &widths = args.widths;
  const Sharing sharing(args.log_weight_slices);
  const u32 tap = block / args.tap_blocks, item = sharing.sum_number(block % args.tap_blocks),
            fours = ceil_div(widths.in, 4);
  const int first_job = args.first_jobs[tap], jobs = args.first_jobs[tap + 1] - first_job,
            out = int(item / fours), in = int(item % fours) * 4;
  const bool exists = out < widths.all_out;
  const int row =
      widths.out == widths.all_out
          ? out
          : out / widths.out * (args.padded_out / (widths.all_out / widths.out)) + out % widths.out;
  const i64 pitch = i64(args.padded_out) * args.padded_in;
  const Four sum = sharing.sum(args.partials + first_job * pitch + i64(row) * args.padded_in + in, pitch,
                               exists ? jobs : 0);
  if (exists && sharing.slice == 0)
    store_four(args.grad_weight, args.weight_is_f32, (i64(out) * TAPS + tap) * widths.in + in, widths.in - in,
               sum);
}

J3D_KERNEL(gradients_finish, WeightGradientArgs, THREADS, FINISH_BYTES) {
  follow_previous_launch();
  if (block_index() < args.bias_blocks)
    finish_bias(args);
  else
    finish_weight(args, block_index() - args.bias_blocks);
}
