// The primitives on AMD GPUs.
#pragma once

#define DEVICE __device__ inline __attribute__((always_inline))
#define PURE constexpr
#define KERNEL_ENTRY(name, Args, threads, registers)                                                         \
  extern "C" __global__ void __launch_bounds__(threads) name(const Args args)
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

DEVICE int thread_index() { return threadIdx.x; }
DEVICE int block_index() { return blockIdx.x; }
DEVICE int block_count() { return gridDim.x; }
DEVICE void sync_block() { __syncthreads(); }
DEVICE void sync_wave() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
DEVICE void yield() { __builtin_amdgcn_s_sleep(1); }

DEVICE void nap() { __builtin_amdgcn_s_sleep(4); }

DEVICE void *shared_base() {
  extern __shared__ __attribute__((aligned(1024))) unsigned char dynamic_shared[];
  return dynamic_shared;
}

template <typename T> DEVICE T *in_global_memory(T *pointer) { return pointer; }

DEVICE u32 wave_shuffle(u32 value, int lane) { return __builtin_amdgcn_ds_bpermute(lane * 4, value); }
template <typename T> DEVICE T *wave_uniform(T *shared) { return shared; }
template <typename T> DEVICE T pinned(T value) { return value; }
DEVICE LaneMask wave_ballot(bool vote) { return LaneMask(__ballot(vote)); }

DEVICE int popcount(u64 bits) { return __builtin_popcountll(bits); }
DEVICE int popcount(u32 bits) { return __builtin_popcount(bits); }
DEVICE int highest_bit(u32 bits) { return 31 - __builtin_clz(bits); }
DEVICE int lowest_bit(u32 bits) { return __builtin_ffs(bits) - 1; }

template <typename T> DEVICE T atomic_add(T *address, T value) {
  return __hip_atomic_fetch_add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
template <typename T> DEVICE T atomic_min(T *address, T value) {
  return __hip_atomic_fetch_min(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
DEVICE u32 atomic_max(u32 *address, u32 value) {
  return __hip_atomic_fetch_max(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
DEVICE u32 atomic_and(u32 *address, u32 value) {
  return __hip_atomic_fetch_and(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
template <typename T> DEVICE T atomic_cas(T *address, T expected, T value) {
  __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                       __HIP_MEMORY_SCOPE_AGENT);
  return expected;
}
template <typename T> DEVICE T atomic_load(const T *address) {
  return __hip_atomic_load(address, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
template <typename T> DEVICE void atomic_store(T *address, T value) {
  __hip_atomic_store(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
DEVICE u64 load_acquire(const u64 *address) {
  return __hip_atomic_load(address, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
}
DEVICE void store_release(u64 *address, u64 value) {
  __hip_atomic_store(address, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}
DEVICE void add_release(u64 *address, u64 value) {
  __hip_atomic_fetch_add(address, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}
DEVICE void store_for_host(int *address, int value) {
  __hip_atomic_store(address, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}

DEVICE u32 bits_of(float value) { return __builtin_bit_cast(u32, value); }
DEVICE float float_of_bits(u32 bits) { return __builtin_bit_cast(float, bits); }
// HIP's __fadd_rn and __fmul_rn are plain operators, which the compiler would fuse.
template <typename T> DEVICE T unfused_add(T a, T b) {
#pragma clang fp contract(off)
  return a + b;
}
template <typename T> DEVICE T unfused_multiply(T a, T b) {
#pragma clang fp contract(off)
  return a * b;
}
DEVICE float exact_divide(float a, float b) { return a / b; }
DEVICE float quick_divide(float a, float b) { return a * __builtin_amdgcn_rcpf(b); }
DEVICE float quick_exp(float x) { return __builtin_expf(x); }
DEVICE float min_number(float a, float b) { return __builtin_fminf(a, b); }
DEVICE float max_number(float a, float b) { return __builtin_fmaxf(a, b); }
DEVICE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
DEVICE void multiply_add_if(u32 condition, float a, float b, float &sum) {
  sum = condition ? multiply_add(a, b, sum) : sum;
}
DEVICE float saturated(float x) { return min_number(max_number(x, 0), 1); }
DEVICE float magnitude(float x) { return __builtin_fabsf(x); }
DEVICE float rounded_down(float x) { return __builtin_floorf(x); }
DEVICE float rounded_up(float x) { return __builtin_ceilf(x); }
DEVICE float square_root(float x) { return __builtin_sqrtf(x); }
DEVICE float quick_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
DEVICE float quick_log2(float x) { return __builtin_amdgcn_logf(x); }
DEVICE float quick_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
DEVICE float quick_square_root(float x) { return __builtin_amdgcn_sqrtf(x); }

DEVICE float f16_to_float(u16 bits) { return __builtin_bit_cast(_Float16, bits); }
DEVICE u32 pack_f16(float low, float high) {
  return __builtin_bit_cast(u16, _Float16(low)) | u32(__builtin_bit_cast(u16, _Float16(high))) << 16;
}

template <int BYTES> __device__ void copy_async(void *shared, const void *global, bool present); // not on AMD
DEVICE void commit_copies() {}
template <int STILL_PENDING> DEVICE void wait_copies() {}

DEVICE void allow_next_launch() {}
DEVICE void wait_previous_launch() {}
