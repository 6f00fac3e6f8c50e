// Comes before every template. The generator reads "vendor" as nvidia, amd or host; each of their core.cuh
// defines the same primitives, and this file builds the rest from those.
#pragma once

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

struct tf32 { // an f32 of which matrix instructions read the top 19 bits
  float value;
};

template <typename A, typename B> constexpr bool SAME_TYPE = false;
template <typename A> constexpr bool SAME_TYPE<A, A> = true;
#define same_type(A, B) SAME_TYPE<A, B> // as directives spell it

// COUNT values that move as one access.
template <typename T, int COUNT> struct alignas(sizeof(T) * COUNT) Vector { T at[COUNT]; };

#include "prelude/vendor/core.cuh"

template <typename T> PURE T ceil_div(T a, T b) { return (a + b - 1) / b; }

DEVICE int lane_index() { return int(u32(thread_index()) % WAVE); }
DEVICE int wave_index() { return int(u32(thread_index()) / WAVE); }
DEVICE LaneMask lanes_below() { return (LaneMask(1) << lane_index()) - 1; }

DEVICE i64 global_thread_index(int threads) { return i64(block_index()) * threads + thread_index(); }

// Opens a kernel that is launched chained: it may have started early, and so may the next.
DEVICE void follow_previous_launch() {
  wait_previous_launch();
  allow_next_launch();
}

// The block's shared memory, aligned to 1024 bytes.
template <typename Layout, int DECLARED_BYTES> DEVICE Layout &shared_memory() {
  static_assert(sizeof(Layout) <= DECLARED_BYTES, "the kernel declares too little shared memory");
  return *reinterpret_cast<Layout *>(shared_base());
}

template <typename T> DEVICE T *row_at(T *first, u32 row, u32 stride_bytes) {
  return (T *)((const char *)first + u64(row) * stride_bytes);
}

// The whole grid sets `count` aligned vectors of four words.
template <int THREADS> DEVICE void fill_words(void *memory, i64 count, u32 word) {
  for (i64 i = global_thread_index(THREADS); i < count; i += i64(block_count()) * THREADS)
    static_cast<Vector<u32, 4> *>(memory)[i] = {{word, word, word, word}};
}

// For data that will not be used again soon, and should leave the caches first.
template <typename T> DEVICE T load_once(const T *address) { return *address; }
#if !NATIVE_CACHE_HINTS
DEVICE void prefetch(const void *) {}
#endif

#if !NATIVE_FLOATS_ADD
DEVICE void atomic_add_floats(Vector<float, 4> *address, const Vector<float, 4> &values) {
#pragma unroll
  for (int i = 0; i < 4; i++)
    if (values.at[i] != 0)
      atomic_add(&address->at[i], values.at[i]);
}
#endif

// ---- A 32-bit word as one f32 or two narrower values, low half first. Rounding is to nearest even. ----

#if !NATIVE_BF16_CONVERT
DEVICE u32 pack_bf16(float low, float high) {
  const auto round = [](u32 bits) {
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return is_nan ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return round(bits_of(low)) | round(bits_of(high)) << 16;
}
#endif

template <typename T> DEVICE u32 pack(const float *values) {
  if constexpr (SAME_TYPE<T, f16>)
    return pack_f16(values[0], values[1]);
  else if constexpr (SAME_TYPE<T, bf16>)
    return pack_bf16(values[0], values[1]);
  else
    return bits_of(values[0]);
}

template <typename T> DEVICE float unpack(u32 word, bool high) {
  if constexpr (SAME_TYPE<T, f16>)
    return f16_to_float(u16(high ? word >> 16 : word));
  else if constexpr (SAME_TYPE<T, bf16>)
    return float_of_bits(high ? word & 0xffff0000 : word << 16);
  else
    return float_of_bits(word);
}

template <typename T> DEVICE float to_float(T value) {
  if constexpr (sizeof(T) == 2)
    return unpack<T>(value.bits, false);
  else
    return reinterpret_cast<const float &>(value);
}

template <typename T> DEVICE T from_float(float value) {
  const float pair[] = {value, 0};
  if constexpr (sizeof(T) == 2)
    return {u16(pack<T>(pair))};
  else
    return T{value};
}

// ---- Wave collectives: every lane of the wave must take part ----

DEVICE u64 wave_shuffle(u64 value, int lane) {
  const u64 high = wave_shuffle(u32(value >> 32), lane);
  return high << 32 | wave_shuffle(u32(value), lane);
}

DEVICE float wave_shuffle(float value, int lane) { return float_of_bits(wave_shuffle(bits_of(value), lane)); }

DEVICE double wave_shuffle(double value, int lane) {
  const u64 bits = wave_shuffle(reinterpret_cast<const u64 &>(value), lane);
  return reinterpret_cast<const double &>(bits);
}

DEVICE int first_lane(LaneMask lanes) { return popcount(LaneMask(~lanes & (lanes - 1))); }

// The sum over the lanes that are a multiple of STEP away.
template <int STEP = 1> DEVICE float wave_sum(float value) {
#pragma unroll
  for (int distance = WAVE / 2; distance >= STEP; distance /= 2)
    value += wave_shuffle(value, lane_index() ^ distance);
  return value;
}

#if !NATIVE_WAVE_MATCH
// The lanes that have the same value.
DEVICE LaneMask wave_match(u32 value) {
  LaneMask own = 0;
  for (LaneMask left = ~LaneMask(0); left;) {
    const bool is_alike = value == wave_shuffle(value, first_lane(left));
    const LaneMask alike = wave_ballot(is_alike);
    own = is_alike ? alike : own;
    left &= ~alike;
  }
  return own;
}
#endif

#if !NATIVE_WAVE_REDUCE
template <typename T, typename Combine> DEVICE T wave_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = WAVE / 2; distance; distance /= 2)
    value = combine(value, T(wave_shuffle(u32(value), lane_index() ^ distance)));
  return value;
}
DEVICE int wave_min(int value) {
  return wave_reduce(value, [](int a, int b) { return min(a, b); });
}
DEVICE int wave_max(int value) {
  return wave_reduce(value, [](int a, int b) { return max(a, b); });
}
DEVICE u32 wave_or(u32 value) {
  return wave_reduce(value, [](u32 a, u32 b) { return a | b; });
}
#endif

// ---- Copies from global to shared memory ----

// Copies one vector, or zeros. It is only sure to be there after commit_copies and wait_copies.
template <typename V> DEVICE void start_copy(V *shared, const V *global, bool present) {
  if constexpr (HAS_ASYNC_COPY && sizeof(V) >= 4) {
    copy_async<sizeof(V)>(shared, global, present);
  } else {
    V value = {};
    if (present)
      value = *global;
    *shared = value;
  }
}
