// What comes before and after the weight gradient's products. Before, block 0 divides the jobs among the
// taps, and each other block sums a share of the output gradient's rows for the bias. After, a few threads
// for every four values add up the partial sums, always in the same order.
J3D_TYPE(Element, f16, bf16, f32);
#include "spconv/problem.cuh"

#include "common/fault.cuh"
#include "common/prefix.cuh"
#include "spconv/pair_job.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(PREPARE_BYTES, max(TAPS * 4 + 128, THREADS * CHUNK * 4));
J3D_CONST(FINISH_BYTES, THREADS * 16);
constexpr int OUT_WIDTH = CHANNEL_GROUPS * OUT_CHANNELS;
constexpr int BIAS_PITCH = ceil_div(OUT_WIDTH, 8) * 8;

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

template <bool IS_ALIGNED> DEVICE void sum_rows(const WeightGradientArgs &args, int job) {
  constexpr int CHUNKS = ceil_div(OUT_WIDTH, CHUNK), ACROSS = CHUNKS < THREADS ? CHUNKS : THREADS;
  constexpr int DOWN = THREADS / ACROSS, BATCH = 4;
  auto &parts = shared_memory<float[DOWN][ACROSS * CHUNK], PREPARE_BYTES>();
  const int rows = args.map.state->tables[args.direction].rows * still_fits(args.map),
            spacing = args.bias_jobs * DOWN;
  const int down = thread_index() / ACROSS, column = thread_index() % ACROSS * CHUNK;

  for (int first = 0; first < OUT_WIDTH; first += ACROSS * CHUNK) {
    const int channel = first + column;
    const Element *start = static_cast<const Element *>(args.grad_output) + channel;
    float sums[CHUNK] = {};
    for (int row = job * DOWN + down; down < DOWN && channel < OUT_WIDTH && row < rows;
         row += BATCH * spacing) {
      Chunk chunks[BATCH] = {};
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        if (row + i * spacing < rows)
          chunks[i] = Row<OUT_WIDTH, CHUNK, IS_ALIGNED>::load(
              row_at(start, row + i * spacing, args.grad_output_stride), channel);
#pragma unroll
      for (const Chunk &chunk : chunks) {
        float values[CHUNK];
        widen(values, chunk);
#pragma unroll
        for (int i = 0; i < CHUNK; i++)
          sums[i] += values[i];
      }
    }
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      if (down < DOWN)
        parts[down][column + i] = sums[i];
    sync_block();
    for (int i = thread_index(); i < ACROSS * CHUNK && first + i < BIAS_PITCH; i += THREADS) {
      float sum = 0;
#pragma unroll 8
      for (const auto &part : parts)
        sum += part[i];
      args.bias_partials[job * BIAS_PITCH + first + i] = sum;
    }
    sync_block();
  }
}

J3D_KERNEL(wgrad_prepare, WeightGradientArgs, THREADS, PREPARE_BYTES) {
  follow_previous_launch();
  if (global_thread_index(THREADS) == 0 &&
      !(still_fits(args.map) && (args.map.state->has_pairs || !args.grad_weight)))
    record_fault(args.fault, {FAULT_OUTDATED, 0, 0, 0, 0});
  if (block_index() == 0 && args.grad_weight)
    divide_jobs(args);
  else if (block_index() > 0 && args.is_aligned)
    sum_rows<true>(args, block_index() - 1);
  else if (block_index() > 0)
    sum_rows<false>(args, block_index() - 1);
}

using Four = Vector<float, 4>;

DEVICE void add(Four &sum, const Four &more) {
#pragma unroll
  for (int i = 0; i < 4; i++)
    sum.at[i] += more.at[i];
}

// SLICES threads, THREADS / SLICES apart, share a sum. The first of them gets it.
template <int SLICES> DEVICE Four sum_partials(const float *first, i64 pitch, int count) {
  constexpr int ACROSS = THREADS / SLICES;
  auto &slices = shared_memory<Four[THREADS], FINISH_BYTES>();
  Four sum = {};
#pragma unroll 8
  for (int i = thread_index() / ACROSS; i < count; i += SLICES)
    add(sum, *reinterpret_cast<const Four *>(first + i * pitch));
  if constexpr (SLICES > 1) {
    slices[thread_index()] = sum;
    sync_block();
    for (int i = 1; thread_index() < ACROSS && i < SLICES; i++)
      add(sum, slices[thread_index() + i * ACROSS]);
  }
  return sum;
}

DEVICE void store_four(void *values, bool is_f32, i64 index, int count, const Four &four) {
#pragma unroll
  for (int i = 0; i < 4; i++)
    if (i < count && is_f32)
      static_cast<float *>(values)[index + i] = four.at[i];
    else if (i < count)
      static_cast<Element *>(values)[index + i] = from_float<Element>(four.at[i]);
}

DEVICE void finish_bias(const WeightGradientArgs &args) {
  constexpr int ACROSS = THREADS / BIAS_SLICES;
  const int channel = (block_index() * ACROSS + thread_index() % ACROSS) * 4;
  const bool exists = channel < OUT_WIDTH;
  const Four sum =
      sum_partials<BIAS_SLICES>(args.bias_partials + channel, BIAS_PITCH, exists ? args.bias_jobs : 0);
  if (exists && thread_index() < ACROSS)
    store_four(args.grad_bias, args.bias_is_f32, channel, OUT_WIDTH - channel, sum);
}

DEVICE void finish_weight(const WeightGradientArgs &args, int block) {
  constexpr int SLICES = WEIGHT_SLICES(i64(IN_CHANNELS) * OUT_WIDTH), ACROSS = THREADS / SLICES;
  constexpr int FOURS = ceil_div(IN_CHANNELS, 4);
  const i64 item = i64(block) * ACROSS + thread_index() % ACROSS;
  const bool exists = item < i64(TAPS) * OUT_WIDTH * FOURS;
  const int tap = exists ? int(item / FOURS / OUT_WIDTH) : 0, out = int(item / FOURS % OUT_WIDTH),
            in = int(item % FOURS) * 4;
  const int group = CHANNEL_GROUPS > 1 ? out / OUT_CHANNELS : 0,
            row = out + group * (args.padded_out / CHANNEL_GROUPS - OUT_CHANNELS); // each group is padded
  const int first_job = args.first_jobs[tap];
  const i64 pitch = i64(args.padded_out) * args.padded_in;
  const Four sum = sum_partials<SLICES>(args.partials + first_job * pitch + i64(row) * args.padded_in + in,
                                        pitch, exists ? args.first_jobs[tap + 1] - first_job : 0);
  if (exists && thread_index() < ACROSS)
    store_four(args.grad_weight, args.weight_is_f32, (i64(out) * TAPS + tap) * IN_CHANNELS + in,
               IN_CHANNELS - in, sum);
}

J3D_KERNEL(wgrad_finish, WeightGradientArgs, THREADS, FINISH_BYTES) {
  follow_previous_launch();
  const int bias_blocks = args.grad_bias ? ceil_div(ceil_div(OUT_WIDTH, 4) * BIAS_SLICES, THREADS) : 0;
  if (args.grad_bias && block_index() < bias_blocks)
    finish_bias(args);
  else if (args.grad_weight)
    finish_weight(args, block_index() - bias_blocks);
}
