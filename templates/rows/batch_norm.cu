// Batch normalisation, in three steps each way. A block tallies a stripe of the channels over a piece of the
// rows, a wave settles one channel from its pieces, and the same blocks then write the result. A thread keeps
// its channels from row to row, so their constants stay in registers. Every sum has a fixed order.
J3D_TYPE(Element, f16, bf16, f32);
J3D_CHOICE(CHUNKED, 1, 0); // whether all rows are made of aligned runs of 16 bytes
J3D_CONST(THREADS, 256);
J3D_CONST(COUNT, CHUNKED ? 16 / sizeof(Element) : 1);
J3D_CONST(CHANNEL_BYTES, THREADS * 16);
J3D_CONST(TALLY_BYTES, max(THREADS * COUNT * 12, CHANNEL_BYTES));
#include "rows/batch_norm.h"

DEVICE float parameter(const NormArgs &args, const void *vector, int channel, float absent) {
  if (!vector)
    return absent;
  if (args.parameter_bytes == 4)
    return static_cast<const float *>(vector)[channel];
  const u16 bits = static_cast<const u16 *>(vector)[channel];
  return args.parameters_are_bf16 ? to_float(bf16{bits}) : to_float(f16{bits});
}

DEVICE void set_parameter(const NormArgs &args, void *vector, int channel, float value) {
  if (vector && args.parameter_bytes == 4)
    static_cast<float *>(vector)[channel] = value;
  else if (vector)
    static_cast<u16 *>(vector)[channel] =
        args.parameters_are_bf16 ? from_float<bf16>(value).bits : from_float<f16>(value).bits;
}

DEVICE float inverse_deviation(const NormArgs &args, float variance) {
  return exact_divide(1, square_root(variance + args.epsilon));
}

// ---- A thread's share: COUNT channels of every `step`th row ----

using Run = Vector<Element, COUNT>;

struct Share {
  int across, down, piece, channel;
  u32 first_row, step; // unsigned, so that a step past the last row cannot overflow

  DEVICE explicit Share(const NormArgs &args) {
    across = min(args.channels / COUNT, int(NORM_MOST_ACROSS));
    down = THREADS / across;
    piece = block_index() % args.pieces;
    channel = (block_index() / args.pieces * across + thread_index() % across) * COUNT;
    step = args.pieces * down;
    first_row = piece * down + thread_index() / across;
    if (thread_index() >= across * down || channel >= args.channels)
      first_row = args.rows;
  }

  DEVICE Run &at(const NormRows &tensor, u32 row) const {
    return *reinterpret_cast<Run *>(row_at(static_cast<Element *>(tensor.data), row, tensor.stride_bytes) +
                                    channel);
  }

  // Has BATCH rows on their way before it uses the first.
  template <int BATCH, typename Load, typename Use>
  DEVICE void for_rows(const NormArgs &args, Load load, Use use) const {
    for (u32 row = first_row; row < u32(args.rows); row += BATCH * step) {
      decltype(load(row)) loaded[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        loaded[i] = load(min(row + i * step, u32(args.rows - 1)));
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        if (row + i * step < u32(args.rows))
          use(row + i * step, loaded[i]);
    }
  }
};

struct alignas(16) Channel {
  float mean, inverse_deviation, scale, bias;

  DEVICE float normalised(Element x) const { return (to_float(x) - mean) * inverse_deviation; }
  DEVICE float scaled(Element x) const { return multiply_add(to_float(x) - mean, scale, bias); }
};

enum Pass { FORWARD, BACKWARD };

DEVICE Channel channel_at(const NormArgs &args, Pass pass, int channel) {
  Channel own;
  if (args.fixed_mean) {
    own.mean = parameter(args, args.fixed_mean, channel, 0);
    own.inverse_deviation = inverse_deviation(args, parameter(args, args.fixed_variance, channel, 1));
  } else {
    own.mean = args.statistics[channel];
    own.inverse_deviation = args.statistics[args.channels + channel];
  }
  own.scale = own.inverse_deviation * parameter(args, args.weight, channel, 1);
  own.bias =
      pass == FORWARD ? parameter(args, args.bias, channel, 0) : args.statistics[2 * args.channels + channel];
  return own;
}

// Each of the stripe's channels is worked out once, by a thread of its own.
template <int SHARED_BYTES>
DEVICE void load_channels(const NormArgs &args, Pass pass, const Share &share, Channel (&own)[COUNT]) {
  static_assert(NORM_MOST_ACROSS * COUNT <= THREADS);
  auto &shared = shared_memory<Channel[THREADS], SHARED_BYTES>();
  const int first = block_index() / args.pieces * share.across * COUNT;
  if (const int i = thread_index(); i < share.across * COUNT) {
    const int channel = min(first + i, args.channels - 1);
    shared[i] = channel_at(args, pass, channel);
    const bool records = pass == FORWARD && share.piece == 0 && channel == first + i;
    if (records)
      args.statistics[2 * args.channels + channel] = shared[i].bias;
    if (records && args.fixed_mean) {
      args.statistics[channel] = shared[i].mean;
      args.statistics[args.channels + channel] = shared[i].inverse_deviation;
    }
  }
  sync_block();
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    own[i] = shared[share.channel - first + i];
}

// ---- Tallies ----

// Moments merge by Chan's rule, which does not cancel when the mean is far from zero.
template <bool MOMENTS> DEVICE NormTally merged(const NormTally &a, const NormTally &b) {
  const float rows = a.rows + b.rows;
  if (!MOMENTS || a.rows == 0 || b.rows == 0)
    return {rows, a.first + b.first, a.second + b.second};
  const float gap = b.first - a.first, share = quick_divide(b.rows, rows);
  return {rows, a.first + gap * share, a.second + b.second + gap * gap * a.rows * share};
}

template <bool MOMENTS>
DEVICE void store_tallies(const NormArgs &args, const Share &share, NormTally (&own)[COUNT]) {
  auto &shared = shared_memory<NormTally[COUNT][THREADS], TALLY_BYTES>();
  const int thread = thread_index();
  for (int left = share.down; left > 1; left = (left + 1) / 2) {
    const int kept = (left + 1) / 2 * share.across, alive = left * share.across;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (thread >= kept && thread < alive)
        shared[i][thread] = own[i];
    sync_block();
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (thread + kept < alive)
        own[i] = merged<MOMENTS>(own[i], shared[i][thread + kept]);
  }
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    if (thread < share.across && share.channel < args.channels)
      args.tallies[(share.channel + i) * args.pieces + share.piece] = own[i];
}

DEVICE int wave_channel() { return int(global_thread_index(THREADS) / WAVE); }

// Right in lane 0.
template <bool MOMENTS> DEVICE NormTally total_of(const NormArgs &args, int channel) {
  NormTally total = {};
#pragma unroll 4
  for (int piece = lane_index(); piece < args.pieces; piece += WAVE)
    total = merged<MOMENTS>(total, args.tallies[channel * args.pieces + piece]);
  for (int distance = WAVE / 2; distance; distance /= 2) {
    const int lane = lane_index() ^ distance;
    total = merged<MOMENTS>(total, {wave_shuffle(total.rows, lane), wave_shuffle(total.first, lane),
                                    wave_shuffle(total.second, lane)});
  }
  return total;
}

// ---- Forward ----

// A thread sums deviations from its own first row.
J3D_KERNEL(batch_norm_tally, NormArgs, THREADS, TALLY_BYTES) {
  follow_previous_launch();
  const Share share(args);
  const Run pivot = share.first_row < u32(args.rows) ? share.at(args.input, share.first_row) : Run{};
  float rows = 0, sums[COUNT] = {}, squares[COUNT] = {};
  share.for_rows<4>(
      args, [&](u32 row) { return share.at(args.input, row); },
      [&](u32, const Run &run) {
        rows++;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
          const float deviation = to_float(run.at[i]) - to_float(pivot.at[i]);
          sums[i] += deviation;
          squares[i] += deviation * deviation;
        }
      });
  NormTally own[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; i++) {
    const float shift = quick_divide(sums[i], max_number(rows, 1)), spread = squares[i] - sums[i] * shift;
    own[i] = {rows, to_float(pivot.at[i]) + shift, spread < 0 ? 0 : spread};
  }
  store_tallies<true>(args, share, own);
}

J3D_KERNEL(batch_norm_settle, NormArgs, THREADS, 0) {
  follow_previous_launch();
  const int channel = wave_channel();
  if (channel >= args.channels)
    return;
  const NormTally total = total_of<true>(args, channel);
  if (lane_index())
    return;
  args.statistics[channel] = total.first;
  args.statistics[args.channels + channel] =
      inverse_deviation(args, exact_divide(total.second, float(max(args.rows, 1))));
  const auto track = [&](void *running, float value) {
    set_parameter(args, running, channel,
                  (1 - args.momentum) * parameter(args, running, channel, 0) + args.momentum * value);
  };
  track(args.running_mean, total.first);
  track(args.running_variance, exact_divide(total.second, float(args.rows - 1)));
  if (args.batches && channel == 0)
    ++*args.batches;
}

J3D_KERNEL(batch_norm_apply, NormArgs, THREADS, CHANNEL_BYTES) {
  follow_previous_launch();
  const Share share(args);
  Channel channels[COUNT];
  load_channels<CHANNEL_BYTES>(args, FORWARD, share, channels);
  struct Loaded {
    Run input, residual;
  };
  share.for_rows<2>(
      args,
      [&](u32 row) {
        return Loaded{share.at(args.input, row), args.residual.data ? share.at(args.residual, row) : Run{}};
      },
      [&](u32 row, const Loaded &loaded) {
        Run output;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
          const float y = channels[i].scaled(loaded.input.at[i]) + to_float(loaded.residual.at[i]);
          output.at[i] = from_float<Element>(y < 0 ? args.is_relu ? 0 : args.slope * y : y);
        }
        share.at(args.output, row) = output;
      });
}

// ---- Backward ----

// Calls use(row, input, grads) with the gradients from before the activation.
template <typename Use>
DEVICE void for_gradients(const NormArgs &args, const Share &share, const Channel (&channels)[COUNT],
                          Use use) {
  struct Loaded {
    Run input, output, grad;
  };
  share.for_rows<2>(
      args,
      [&](u32 row) {
        return Loaded{share.at(args.input, row), args.output.data ? share.at(args.output, row) : Run{},
                      share.at(args.grad_output, row)};
      },
      [&](u32 row, const Loaded &loaded) {
        float grads[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
          const float y =
              args.output.data ? to_float(loaded.output.at[i]) : channels[i].scaled(loaded.input.at[i]);
          const float grad = to_float(loaded.grad.at[i]);
          grads[i] = y <= 0 ? args.is_relu ? 0 : args.slope * grad : grad;
        }
        use(row, loaded.input, grads);
      });
}

J3D_KERNEL(batch_norm_tally_grads, NormArgs, THREADS, TALLY_BYTES) {
  follow_previous_launch();
  const Share share(args);
  Channel channels[COUNT];
  NormTally own[COUNT] = {};
  load_channels<TALLY_BYTES>(args, BACKWARD, share, channels);
  sync_block(); // the tallies take their place
  for_gradients(args, share, channels, [&](u32, const Run &input, const float *grads) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      own[i].first += grads[i];
      own[i].second += grads[i] * channels[i].normalised(input.at[i]);
    }
  });
  store_tallies<false>(args, share, own);
}

J3D_KERNEL(batch_norm_settle_grads, NormArgs, THREADS, 0) {
  follow_previous_launch();
  const int channel = wave_channel();
  if (channel >= args.channels)
    return;
  const NormTally total = total_of<false>(args, channel);
  if (lane_index())
    return;
  set_parameter(args, args.grad_bias, channel, total.first);
  set_parameter(args, args.grad_weight, channel, total.second);
  if (args.mean_grads) {
    args.mean_grads[channel] = exact_divide(total.first, float(args.rows));
    args.mean_grads[args.channels + channel] = exact_divide(total.second, float(args.rows));
  }
}

J3D_KERNEL(batch_norm_apply_grads, NormArgs, THREADS, CHANNEL_BYTES,
           CHUNKED && sizeof(Element) == 2 ? 96 : 0) {
  follow_previous_launch();
  const Share share(args);
  Channel channels[COUNT];
  load_channels<CHANNEL_BYTES>(args, BACKWARD, share, channels);
  if (share.channel >= args.channels)
    return;
  float offsets[COUNT], gains[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; i++) {
    const float *means = args.mean_grads;
    offsets[i] = means ? means[share.channel + i] : 0;
    gains[i] = means ? means[args.channels + share.channel + i] * channels[i].inverse_deviation : 0;
  }
  for_gradients(args, share, channels, [&](u32 row, const Run &input, const float *grads) {
    Run grad_input, grad_residual;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      const float through_statistics =
          args.mean_grads ? multiply_add(to_float(input.at[i]) - channels[i].mean, gains[i], offsets[i]) : 0;
      grad_input.at[i] = from_float<Element>((grads[i] - through_statistics) * channels[i].scale);
      grad_residual.at[i] = from_float<Element>(grads[i]);
    }
    if (args.grad_input.data)
      share.at(args.grad_input, row) = grad_input;
    if (args.grad_residual.data)
      share.at(args.grad_residual, row) = grad_residual;
  });
}
