// What every way of sampling shares: where a cloud's points and results are, and the rule itself.
#pragma once

J3D_TYPE(Element, f32, f16, bf16, f64);
J3D_RANGE(DIMS, 3, 1, 65536);

#include "common/fault.cuh"
#include "fps/fps.h"

J3D_CONST(REAL_BYTES, max(sizeof(Element), 4));

template <int BYTES> struct Arithmetic {
  using Real = float;
  using Bits = i32;
};
template <> struct Arithmetic<8> {
  using Real = double;
  using Bits = i64;
};
using Real = Arithmetic<REAL_BYTES>::Real;
using Bits = Arithmetic<REAL_BYTES>::Bits;
using Words = Vector<u32, 4>; // what the structs below move as

// ---- Distances ----

// They compare by their bits, as signed integers. In that order these two marks come below zero, RETIRED
// lowest, and no true distance replaces them.
constexpr Real NOT_FINITE = -2, RETIRED = -1;
constexpr int NO_INDEX = 0x7fffffff;

union RealBits {
  Real real;
  Bits bits;
};
DEVICE Bits order_of(Real distance) { return RealBits{distance}.bits; }
DEVICE Real distance_of(Bits order) {
  RealBits both;
  both.bits = order;
  return both.real;
}
DEVICE Real infinity() { return float_of_bits(0x7f800000); }

// A NaN in `b` leaves `a`.
template <typename T> DEVICE T nearer(T a, T b) {
  if constexpr (SAME_TYPE<T, float>)
    return min_number(a, b);
  else
    return b < a ? b : a;
}

DEVICE i64 wave_max(i64 value) {
  const int high = wave_max(int(value >> 32));
  const int low = wave_max(int((int(value >> 32) == high ? u32(value) : 0) ^ 0x80000000));
  return i64(u64(high) << 32 | (u32(low) ^ 0x80000000));
}

// A point's claim to be the next sample.
struct Claim {
  Bits distance;
  int index;

  DEVICE bool beats(const Claim &other) const {
    return distance > other.distance || (distance == other.distance && index < other.index);
  }
};

DEVICE Claim no_claim() { return {order_of(RETIRED), NO_INDEX}; }

DEVICE Claim best_in_wave(const Claim &own) {
  const Bits farthest = wave_max(own.distance);
  return {farthest, wave_min(own.distance == farthest ? own.index : NO_INDEX)};
}

// A point's first three coordinates. Kernels keep these at hand, and fetch any others as needed.
struct Head {
  Real at[3];
};

DEVICE Real squared_distance(const Head &a, const Head &b) {
  const Real dx = a.at[0] - b.at[0], dy = a.at[1] - b.at[1], dz = a.at[2] - b.at[2];
  return unfused_add(unfused_add(unfused_multiply(dx, dx), unfused_multiply(dy, dy)),
                     unfused_multiply(dz, dz));
}

// A point, and its distance from the samples so far.
struct alignas(16) Point {
  Head head;
  Real distance;
};

struct alignas(16) Sample {
  Head head;
  int index;
};

// ---- Clouds ----

struct Stretch {
  int first, count;
};

DEVICE Stretch stretch_of(const FpsArgs &args, const int *offsets, int array, int cloud, int total) {
  const int first = clamped_entry(args.fault, array, cloud, offsets[cloud], 0, total);
  return {first, clamped_entry(args.fault, array, cloud + 1, offsets[cloud + 1], first, total) - first};
}

DEVICE Stretch rows_of(const FpsArgs &args, int cloud) {
  if (args.offsets)
    return stretch_of(args, args.offsets, IN_OFFSETS, cloud, args.rows);
  const int share = args.rows / args.clouds;
  check_row_count(args.fault, args.device_rows, share);
  return {cloud * share, args.lengths
                             ? clamped_entry(args.fault, IN_LENGTHS, cloud, args.lengths[cloud], 0, share)
                             : rows_in_use(args.device_rows, share)};
}

template <typename T> DEVICE Real to_real(T value) {
  if constexpr (SAME_TYPE<T, f64>)
    return value;
  else
    return to_float(value);
}

struct Cloud {
  const FpsArgs &args;
  Stretch rows;

  DEVICE Cloud(const FpsArgs &job, int cloud) : args(job), rows(rows_of(job, cloud)) {}

  DEVICE const Element *row(int index) const {
    return static_cast<const Element *>(args.points) + i64(rows.first + index) * args.point_stride;
  }

  DEVICE Head head(int index) const {
    Head first = {};
#pragma unroll
    for (int i = 0; i < (DIMS < 3 ? DIMS : 3); i++)
      first.at[i] = to_real(row(index)[i]);
    return first;
  }

  DEVICE Point unvisited(int index) const {
    Real zero = 0; // unless a coordinate is not finite
    for (int i = 0; i < DIMS; i++)
      zero += to_real(row(index)[i]) * 0;
    return {head(index), zero == 0 ? infinity() : NOT_FINITE};
  }

  // The point's distance once `sample` is among the samples.
  DEVICE Real lowered(const Point &point, int index, const Sample &sample) const {
    Real sum = squared_distance(point.head, sample.head);
    if (DIMS > 3 && sum < point.distance)
      for (int i = 3; i < DIMS; i++) {
        const Real gap = to_real(row(index)[i]) - to_real(row(sample.index)[i]);
        sum = unfused_add(sum, unfused_multiply(gap, gap));
      }
    return nearer(point.distance, sum);
  }
};

// Where a cloud's results go: `samples` samples, padding up to `wanted`, and -1 up to `places`.
struct Results {
  const Cloud &cloud;
  int start, samples, wanted, places;
  i64 first_row, first_index;
  int index_step;

  DEVICE Results(const Cloud &of, int number) : cloud(of) {
    const FpsArgs &args = cloud.args;
    const int count = cloud.rows.count;
    if (args.sample_offsets) {
      const Stretch own = stretch_of(args, args.sample_offsets, IN_SAMPLE_OFFSETS, number, args.samples);
      wanted = places = own.count;
      first_row = own.first;
      first_index = first_row * args.index_stride;
      index_step = args.index_stride;
    } else {
      wanted = places = args.samples;
      if (args.sample_counts)
        wanted = clamped_entry(args.fault, IN_SAMPLE_COUNTS, number, args.sample_counts[number], 0, places);
      first_row = i64(number) * places;
      first_index = i64(number) * args.index_stride;
      index_step = 1;
    }
    samples = min(wanted, count);
    if (samples < wanted && args.padding == NO_PADDING)
      record_fault(args.fault, {FAULT_TOO_FEW, 0, number, count, wanted});
    start = args.starts ? args.starts[number] : args.start;
    if (samples)
      start = clamped_entry(args.fault, IN_STARTS, number, start, 0, count - 1);
  }

  // The low half of a wide index comes first.
  DEVICE int *word(int place) const {
    return static_cast<int *>(cloud.args.indices) +
           (first_index + i64(place) * index_step) * (1 + cloud.args.wide_indices);
  }

  DEVICE void write(int place, int index) const {
    const FpsArgs &args = cloud.args;
    word(place)[0] = index >= 0 && args.global_indices ? cloud.rows.first + index : index;
    if (args.wide_indices)
      word(place)[1] = index < 0 ? -1 : 0;
    if (args.gathered)
      for (int i = 0; i < DIMS; i++)
        static_cast<Element *>(args.gathered)[(first_row + place) * args.gathered_stride + i] =
            index < 0 ? Element{} : cloud.row(index)[i];
  }

  DEVICE void pad(int thread, int threads) const {
    const bool repeats = cloud.args.padding == PAD_FIRST_POINT && cloud.rows.count;
    for (i64 place = i64(samples) + thread; place < places; place += threads)
      write(int(place), repeats && place < wanted ? 0 : -1);
  }
};
