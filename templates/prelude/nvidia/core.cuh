// The primitives on NVIDIA GPUs.
#pragma once

#define DEVICE __device__ __forceinline__
#define PURE DEVICE constexpr // a function that constants may call too
#define KERNEL_ENTRY(name, Args, threads, registers)                                                         \
  extern "C" __global__ void __launch_bounds__(                                                              \
      threads, (registers) ? 65536 / (threads) / ((registers) + !(registers)) : 0)                           \
      name(const __grid_constant__ Args args)
#define NATIVE_WAVE_REDUCE HAS_WAVE_REDUCE
#define NATIVE_BF16_CONVERT HAS_BF16_CONVERT
#define NATIVE_WAVE_MATCH 1
#define NATIVE_CACHE_HINTS 1
#define NATIVE_ROW_COPY HAS_ASYNC_COPY
#define NATIVE_FLOATS_ADD (HAS_VECTOR_ADD && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201)

using LaneMask = u32;
constexpr LaneMask ALL_LANES = ~0u;

DEVICE int thread_index() { return threadIdx.x; }
DEVICE int block_index() { return blockIdx.x; }
DEVICE int block_count() { return gridDim.x; }
DEVICE void sync_block() { __syncthreads(); }
DEVICE void sync_wave() { __syncwarp(); }
DEVICE void yield() {}
DEVICE void nap() { __nanosleep(100); }

DEVICE void *shared_base() {
  extern __shared__ __align__(1024) unsigned char dynamic_shared[];
  return dynamic_shared;
}
DEVICE u32 shared_address(const void *pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// For a pointer that the compiler cannot trace to an argument, and would read with slower, generic loads.
template <typename T> DEVICE T *in_global_memory(T *pointer) {
  return static_cast<T *>(__cvta_global_to_generic(__cvta_generic_to_global(pointer)));
}

DEVICE u32 wave_shuffle(u32 value, int lane) { return __shfl_sync(ALL_LANES, value, lane); }
// For a pointer to shared memory that the whole wave has: keeps the compiler from deriving it anew at each
// use.
template <typename T> DEVICE T *wave_uniform(T *shared) {
  return static_cast<T *>(__cvta_shared_to_generic(wave_shuffle(shared_address(shared), 0)));
}
// The same for each lane's own value, or pointer to shared memory.
template <typename T> DEVICE T pinned(T value) { return T(wave_shuffle(u32(value), int(threadIdx.x))); }
template <typename T> DEVICE T *pinned(T *shared) {
  return static_cast<T *>(__cvta_shared_to_generic(pinned(shared_address(shared))));
}
DEVICE LaneMask wave_ballot(bool vote) { return __ballot_sync(ALL_LANES, vote); }
DEVICE LaneMask wave_match(u32 value) { return __match_any_sync(ALL_LANES, value); }
#if NATIVE_WAVE_REDUCE
DEVICE int wave_min(int value) { return __reduce_min_sync(ALL_LANES, value); }
DEVICE int wave_max(int value) { return __reduce_max_sync(ALL_LANES, value); }
DEVICE u32 wave_or(u32 value) { return __reduce_or_sync(ALL_LANES, value); }
#endif

DEVICE int popcount(u64 bits) { return __popcll(bits); }
DEVICE int popcount(u32 bits) { return __popc(bits); }
DEVICE int highest_bit(u32 bits) { return 31 - __clz(bits); }
DEVICE int lowest_bit(u32 bits) { return __ffs(bits) - 1; }

template <typename T> DEVICE T atomic_add(T *address, T value) { return atomicAdd(address, value); }
template <typename T> DEVICE T atomic_min(T *address, T value) { return atomicMin(address, value); }
DEVICE u32 atomic_max(u32 *address, u32 value) { return atomicMax(address, value); }
DEVICE u32 atomic_and(u32 *address, u32 value) { return atomicAnd(address, value); }
template <typename T> DEVICE T atomic_cas(T *address, T expected, T value) {
  return atomicCAS(address, expected, value);
}
template <typename T> DEVICE T atomic_load(const T *address) {
  return *const_cast<const volatile T *>(address);
}
template <typename T> DEVICE void atomic_store(T *address, T value) {
  *const_cast<volatile T *>(address) = value;
}
DEVICE u64 load_acquire(const u64 *address) {
  u64 value;
  asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}
DEVICE void store_release(u64 *address, u64 value) {
  asm volatile("st.release.gpu.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}
DEVICE void add_release(u64 *address, u64 value) {
  asm volatile("red.release.gpu.add.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}
// The host sees the thread's earlier writes before this one.
DEVICE void store_for_host(int *address, int value) {
  __threadfence_system();
  atomic_store(address, value);
}

DEVICE u32 bits_of(float value) { return __float_as_uint(value); }
DEVICE float float_of_bits(u32 bits) { return __uint_as_float(bits); }
DEVICE float unfused_add(float a, float b) { return __fadd_rn(a, b); }
DEVICE float unfused_multiply(float a, float b) { return __fmul_rn(a, b); }
DEVICE double unfused_add(double a, double b) { return __dadd_rn(a, b); }
DEVICE double unfused_multiply(double a, double b) { return __dmul_rn(a, b); }
DEVICE float exact_divide(float a, float b) { return __fdiv_rn(a, b); }
DEVICE float quick_divide(float a, float b) { return __fdividef(a, b); }
DEVICE float quick_exp(float x) { return __expf(x); }
DEVICE float min_number(float a, float b) { return fminf(a, b); }
DEVICE float max_number(float a, float b) { return fmaxf(a, b); }
DEVICE float multiply_add(float a, float b, float c) { return __fmaf_rn(a, b, c); }
// The compiler would branch around a few of these.
DEVICE void multiply_add_if(u32 condition, float a, float b, float &sum) {
  asm("{.reg .pred holds; setp.ne.u32 holds, %3, 0; @holds fma.rn.f32 %0, %1, %2, %0;}"
      : "+f"(sum)
      : "f"(a), "f"(b), "r"(condition));
}
DEVICE float saturated(float x) { return __saturatef(x); }
DEVICE float magnitude(float x) { return fabsf(x); }
DEVICE float rounded_down(float x) { return floorf(x); }
DEVICE float rounded_up(float x) { return ceilf(x); }
DEVICE float square_root(float x) { return __fsqrt_rn(x); }

// Within about two units in the last place. Subnormal numbers count as zero.
#define APPROXIMATE(name, instruction)                                                                       \
  DEVICE float name(float x) {                                                                               \
    asm(instruction ".approx.ftz.f32 %0, %0;" : "+f"(x));                                                    \
    return x;                                                                                                \
  }
APPROXIMATE(quick_exp2, "ex2")
APPROXIMATE(quick_log2, "lg2")
APPROXIMATE(quick_reciprocal, "rcp")
APPROXIMATE(quick_square_root, "sqrt")

DEVICE float f16_to_float(u16 bits) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
  return result;
}
DEVICE u32 pack_f16(float low, float high) {
  u32 word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
  asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(word)
      : "f"(low), "f"(high));
#endif
  return word;
}
#if NATIVE_BF16_CONVERT
DEVICE u32 pack_bf16(float low, float high) {
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  return word;
}
#endif

#if NATIVE_FLOATS_ADD
DEVICE void atomic_add_floats(Vector<float, 4> *address, const Vector<float, 4> &values) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(address), "f"(values.at[0]),
               "f"(values.at[1]), "f"(values.at[2]), "f"(values.at[3]));
}
#endif

DEVICE Vector<u32, 4> load_once(const Vector<u32, 4> *address) {
  Vector<u32, 4> words;
  asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3])
               : "l"(address));
  return words;
}
DEVICE void prefetch(const void *address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

#define COPY_ASYNC(level)                                                                                    \
  asm volatile("{.reg .pred absent; setp.eq.u32 absent, %2, 0; cp.async." level                              \
               ".shared.global [%0], [%1], %3, absent;}" ::"r"(shared_address(shared)),                      \
               "l"(global), "r"(u32(present)), "n"(BYTES))

template <int BYTES> DEVICE void copy_async(void *shared, const void *global, bool present) {
  if constexpr (BYTES == 16) // the only size that may bypass L1
    COPY_ASYNC("cg");
  else
    COPY_ASYNC("ca");
}
// Gathering is bound by instructions, and the compiler would spend twice as many on this.
DEVICE void copy_row_async(void *shared, const void *first, int row, u32 stride_bytes) {
  asm volatile("{.reg .pred absent; .reg .u64 source; setp.lt.s32 absent, %2, 0; mul.wide.u32 source, %2, %3;"
               "add.s64 source, source, %1; "
               "cp.async.cg.shared.global [%0], [source], 16, absent;}" ::"r"(shared_address(shared)),
               "l"(first), "r"(row), "r"(stride_bytes));
}
DEVICE void commit_copies() {
#if HAS_ASYNC_COPY
  asm volatile("cp.async.commit_group;");
#endif
}
template <int STILL_PENDING> DEVICE void wait_copies() {
#if HAS_ASYNC_COPY
  asm volatile("cp.async.wait_group %0;" ::"n"(STILL_PENDING) : "memory");
#endif
}

DEVICE void allow_next_launch() {
#if HAS_LAUNCH_OVERLAP
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
DEVICE void wait_previous_launch() {
#if HAS_LAUNCH_OVERLAP
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
