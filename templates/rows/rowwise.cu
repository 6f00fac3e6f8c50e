// Arithmetic on rows of features. With no normalisation, threads stride over chunks of 16 bytes, or over
// elements where rows are not aligned. With one, waves stride over the rows: each reads its row twice for the
// statistics, and once more to write it.
J3D_TYPE(Element, f16, bf16, f32);
J3D_CONST(THREADS, 256);
J3D_CONST(CHUNK, 16 / sizeof(Element));
#include "common/fault.cuh"
#include "ops/rowwise.h"
#include "rows/functions.cuh"

using Call = j3d_rowwise_call;

DEVICE float activate(const Call &call, float x) {
  const float alpha = float(call.alpha), beta = float(call.beta);
  switch (int(call.function)) {
  case J3D_ROWWISE_FUNCTION_RELU:
    return x < 0 ? 0 : x;
  case J3D_ROWWISE_FUNCTION_LEAKY_RELU:
    return x < 0 ? alpha * x : x;
  case J3D_ROWWISE_FUNCTION_SIGMOID:
    return logistic(x);
  case J3D_ROWWISE_FUNCTION_ELU:
    return x < 0 ? alpha * (quick_exp(x) - 1) : x;
  case J3D_ROWWISE_FUNCTION_CLAMP:
    return clamped(x, alpha, beta);
  case J3D_ROWWISE_FUNCTION_TANH:
    return hyperbolic_tangent(x);
  case J3D_ROWWISE_FUNCTION_GELU:
    return x * normal_distribution(x);
  case J3D_ROWWISE_FUNCTION_GELU_TANH:
    return x * logistic(1.5957691216f * (x + 0.044715f * x * x * x));
  case J3D_ROWWISE_FUNCTION_SILU:
    return x * logistic(x);
  case J3D_ROWWISE_FUNCTION_MISH:
    return x * hyperbolic_tangent(softplus(x));
  case J3D_ROWWISE_FUNCTION_SOFTPLUS:
    return softplus(x);
  case J3D_ROWWISE_FUNCTION_HARDSIGMOID:
    return clamped(x + 3, 0, 6) * (1.0f / 6);
  case J3D_ROWWISE_FUNCTION_HARDSWISH:
    return x * clamped(x + 3, 0, 6) * (1.0f / 6);
  case J3D_ROWWISE_FUNCTION_ABS:
    return magnitude(x);
  case J3D_ROWWISE_FUNCTION_EXP:
    return quick_exp(x);
  case J3D_ROWWISE_FUNCTION_LOG:
    return logarithm_of_any(x);
  case J3D_ROWWISE_FUNCTION_SQRT:
    return square_root(x);
  case J3D_ROWWISE_FUNCTION_RSQRT:
    return exact_divide(1, square_root(x));
  default:
    return x;
  }
}

// All that follows the normalisation.
DEVICE Element finish(const Call &call, int channel, float x, Element other) {
  if (call.affine.data) {
    const float *pair = tensor_row<float>(call.affine, channel);
    x = multiply_add(x, pair[0], pair[1]);
  }
  if (const float y = to_float(other); call.other.data)
    x = call.combine == J3D_ROWWISE_COMBINE_ADD        ? x + y
        : call.combine == J3D_ROWWISE_COMBINE_SUBTRACT ? x - y
        : call.combine == J3D_ROWWISE_COMBINE_MULTIPLY ? x * y
        : call.combine == J3D_ROWWISE_COMBINE_DIVIDE   ? x / y
        : exceeds(y, x)                                ? y
                                                       : x;
  return from_float<Element>(activate(call, x));
}

DEVICE Element other_at(const Call &call, i64 row, int channel) {
  return call.other.data ? tensor_row<Element>(call.other, row)[call.other_channels == 1 ? 0 : channel]
                         : Element{};
}

template <int COUNT> DEVICE void map_runs(const Call &call) {
  using Run = Vector<Element, COUNT>;
  follow_previous_launch();
  const i64 runs = call.channels / COUNT, items = rows_in_use(call.input.device_rows, int(call.rows)) * runs;
  for (i64 item = global_thread_index(THREADS); item < items; item += i64(block_count()) * THREADS) {
    const i64 row = item / runs;
    const int run = int(item - row * runs);
    Run values = reinterpret_cast<const Run *>(tensor_row<Element>(call.input, row))[run], others = {};
    if constexpr (COUNT == 1)
      others.at[0] = other_at(call, row, run);
    else if (call.other.data)
      others = reinterpret_cast<const Run *>(tensor_row<Element>(call.other, row))[run];
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      values.at[i] = finish(call, run * COUNT + i, to_float(values.at[i]), others.at[i]);
    reinterpret_cast<Run *>(tensor_row<Element>(call.output, row))[run] = values;
  }
}

J3D_KERNEL(rowwise_chunks, j3d_rowwise_call, THREADS, 0) { map_runs<CHUNK>(args); }

J3D_KERNEL(rowwise_elements, j3d_rowwise_call, THREADS, 0) { map_runs<1>(args); }

// The mean for a layer, and the maximum for a softmax.
DEVICE float centre_of(const Element *row, int channels, bool is_layer) {
  float sum = 0, largest = to_float(row[0]);
  for (int channel = lane_index(); channel < channels; channel += WAVE) {
    sum += to_float(row[channel]);
    largest = max_number(largest, to_float(row[channel]));
  }
  if (is_layer)
    return wave_sum(sum) / float(channels);
  for (int distance = WAVE / 2; distance; distance /= 2)
    largest = max_number(largest, wave_shuffle(largest, lane_index() ^ distance));
  return largest;
}

J3D_KERNEL(rowwise_normalised, j3d_rowwise_call, THREADS, 0, 64) {
  follow_previous_launch();
  const int rows = rows_in_use(args.input.device_rows, int(args.rows)), channels = int(args.channels);
  const bool is_layer = args.normalise == J3D_ROWWISE_NORMALISE_LAYER,
             is_log = args.normalise == J3D_ROWWISE_NORMALISE_LOG_SOFTMAX;
  for (i64 row = global_thread_index(THREADS) / WAVE; row < rows;
       row += i64(block_count()) * (THREADS / WAVE)) {
    const Element *input = tensor_row<Element>(args.input, row);
    const float centre = centre_of(input, channels, is_layer);
    float sum = 0;
    for (int channel = lane_index(); channel < channels; channel += WAVE) {
      const float x = to_float(input[channel]) - centre;
      sum += is_layer ? x * x : quick_exp(x);
    }
    sum = wave_sum(sum);
    const float spread = is_layer ? square_root(sum / float(channels) + float(args.epsilon)) : sum;
    for (int channel = lane_index(); channel < channels; channel += WAVE) {
      const float x = to_float(input[channel]) - centre;
      const float normalised = is_log ? x - logarithm(spread) : (is_layer ? x : quick_exp(x)) / spread;
      tensor_row<Element>(args.output, row)[channel] =
          finish(args, channel, normalised, other_at(args, row, channel));
    }
  }
}
