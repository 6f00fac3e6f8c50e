// The primitives on the CPU, where a thread is a fiber and the library emulates whatever threads do together.
#pragma once

#include "prelude/host/emulator.h"

#define DEVICE inline
#define PURE constexpr
#define KERNEL_ENTRY(name, Args, threads, registers)                                                         \
  static void name##_body(const Args &args);                                                                 \
  extern "C" __attribute__((visibility("default"))) void name(const void *args) {                            \
    name##_body(*static_cast<const Args *>(args));                                                           \
  }                                                                                                          \
  static void name##_body(const Args &args)
#define NATIVE_WAVE_REDUCE 0
#define NATIVE_BF16_CONVERT 0
#define NATIVE_WAVE_MATCH 0
#define NATIVE_CACHE_HINTS 0
#define NATIVE_ROW_COPY 0
#define NATIVE_FLOATS_ADD 0

#if WAVE == 64
using LaneMask = u64;
#else
using LaneMask = u32;
#endif

extern "C" {
__attribute__((visibility("default"))) const Emulator *emulator; // set by the library on loading
}

template <typename T>
constexpr MatrixFormat FORMAT_OF = SAME_TYPE<T, tf32>   ? FORMAT_TF32
                                   : SAME_TYPE<T, bf16> ? FORMAT_BF16
                                                        : FORMAT_F16;

template <typename T> constexpr T min(T a, T b) { return b < a ? b : a; }
template <typename T> constexpr T max(T a, T b) { return a < b ? b : a; }

DEVICE int thread_index() { return emulator->place()->thread; }
DEVICE int block_index() { return emulator->place()->block; }
DEVICE int block_count() { return emulator->place()->blocks; }
DEVICE void sync_block() { emulator->sync_block(); }
DEVICE void sync_wave() { emulator->sync_wave(); }
DEVICE void yield() { emulator->yield(); }

DEVICE void nap() { yield(); }

DEVICE void *shared_base() { return emulator->place()->shared; }
DEVICE u32 shared_address(const void *pointer) {
  return u32(static_cast<const unsigned char *>(pointer) - emulator->place()->shared);
}

template <typename T> DEVICE T *in_global_memory(T *pointer) { return pointer; }

DEVICE u32 wave_shuffle(u32 value, int lane) { return emulator->shuffle(value, lane); }
template <typename T> DEVICE T *wave_uniform(T *shared) { return shared; }
template <typename T> DEVICE T pinned(T value) { return value; }
DEVICE LaneMask wave_ballot(bool vote) { return LaneMask(emulator->ballot(vote)); }

DEVICE int popcount(u64 bits) { return __builtin_popcountll(bits); }
DEVICE int popcount(u32 bits) { return __builtin_popcount(bits); }
DEVICE int highest_bit(u32 bits) { return 31 - __builtin_clz(bits); }
DEVICE int lowest_bit(u32 bits) { return __builtin_ffs(int(bits)) - 1; }

// One fiber runs at a time, so plain accesses are atomic.
template <typename T> DEVICE T atomic_add(T *address, T value) {
  const T old = *address;
  *address = old + value;
  return old;
}
template <typename T> DEVICE T atomic_min(T *address, T value) {
  const T old = *address;
  *address = min(old, value);
  return old;
}
DEVICE u32 atomic_max(u32 *address, u32 value) {
  const u32 old = *address;
  *address = max(old, value);
  return old;
}
DEVICE u32 atomic_and(u32 *address, u32 value) {
  const u32 old = *address;
  *address = old & value;
  return old;
}
template <typename T> DEVICE T atomic_cas(T *address, T expected, T value) {
  const T old = *address;
  if (old == expected)
    *address = value;
  return old;
}
template <typename T> DEVICE T atomic_load(const T *address) { return *address; }
template <typename T> DEVICE void atomic_store(T *address, T value) { *address = value; }
DEVICE u64 load_acquire(const u64 *address) { return *address; }
DEVICE void store_release(u64 *address, u64 value) {
  *address = value;
  emulator->note_progress();
}
DEVICE void add_release(u64 *address, u64 value) { store_release(address, *address + value); }
DEVICE void store_for_host(int *address, int value) { __atomic_store_n(address, value, __ATOMIC_RELEASE); }

DEVICE u32 bits_of(float value) { return __builtin_bit_cast(u32, value); }
DEVICE float float_of_bits(u32 bits) { return __builtin_bit_cast(float, bits); }
template <typename T> DEVICE T unfused_add(T a, T b) { return a + b; }
template <typename T> DEVICE T unfused_multiply(T a, T b) { return a * b; }
DEVICE float exact_divide(float a, float b) { return a / b; }
DEVICE float quick_divide(float a, float b) { return a / b; }
DEVICE float quick_exp(float x) { return __builtin_expf(x); }
DEVICE float min_number(float a, float b) { return b < a || __builtin_isnan(a) ? b : a; }
DEVICE float max_number(float a, float b) { return a < b || __builtin_isnan(a) ? b : a; }
DEVICE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
DEVICE void multiply_add_if(u32 condition, float a, float b, float &sum) {
  sum = condition ? multiply_add(a, b, sum) : sum;
}
DEVICE float saturated(float x) { return min_number(max_number(x, 0), 1); }
DEVICE float magnitude(float x) { return __builtin_fabsf(x); }
DEVICE float rounded_down(float x) { return __builtin_floorf(x); }
DEVICE float rounded_up(float x) { return __builtin_ceilf(x); }
DEVICE float square_root(float x) { return __builtin_sqrtf(x); }
DEVICE float quick_exp2(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }
DEVICE float quick_log2(float x) { return __builtin_log2f(x); }
DEVICE float quick_reciprocal(float x) { return 1 / x; }
DEVICE float quick_square_root(float x) { return __builtin_sqrtf(x); }

DEVICE float f16_to_float(u16 bits) { return emulator->f16_to_float(bits); }
DEVICE u32 pack_f16(float low, float high) {
  return emulator->float_to_f16(low) | u32(emulator->float_to_f16(high)) << 16;
}

template <int BYTES> DEVICE void copy_async(void *shared, const void *global, bool present) {
  emulator->copy_async(shared, global, BYTES, present);
}
DEVICE void commit_copies() { emulator->commit_copies(); }
template <int STILL_PENDING> DEVICE void wait_copies() { emulator->wait_copies(STILL_PENDING); }

DEVICE void allow_next_launch() {}
DEVICE void wait_previous_launch() {}
