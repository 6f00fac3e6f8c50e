// Uses every name that docs/templates.md promises to applications. A change that breaks this breaks them.
J3D_TYPE(Half, f16, bf16);
J3D_CHOICE(THREADS, 128);
J3D_RANGE(WORDS, 4, 1, 4);
J3D_CONST(BYTES, sizeof(u32) * THREADS * WORDS);
J3D_REQUIRE(sizeof(Half) == 2 && (same_type(Half, f16) || same_type(Half, bf16)), "it needs a 16-bit type");

#include "prelude/call.cuh" // as an operation's generated header does
#include "stable.h"

namespace application {

// The prelude has this name too, outside its stable part.
DEVICE int pinned(int value) { return value + 1; }

#define EXPECT(condition)                                                                                    \
  (atomic_add(&args.results->checks, 1), (condition) ? 0 : atomic_min(&args.results->wrong_line, __LINE__))

DEVICE void exchange(const StableArgs &args) {
  using Row = Vector<u32, WORDS>;
  Row *rows = shared_memory<Row[THREADS], BYTES>();
  const int thread = thread_index();
  EXPECT(thread == wave_index() * WAVE + lane_index() && block_count() == STABLE_BLOCKS);
  rows[thread].at[WORDS - 1] = pinned(thread) + block_index();
  sync_wave();
  EXPECT(rows[thread ^ 1].at[WORDS - 1] == u32((thread ^ 1) + 1 + block_index()));
  sync_block();
  EXPECT(rows[THREADS - 1 - thread].at[WORDS - 1] == u32(THREADS - thread + block_index()));
}

DEVICE void vote(const StableArgs &args) {
  const i32 lane = lane_index();
  const LaneMask odd = wave_ballot(lane % 2);
  EXPECT(popcount(odd) == WAVE / 2 && odd >> (WAVE - 2) == 2);
  EXPECT(wave_shuffle(u32(lane), 3) == 3);
  EXPECT(wave_shuffle(u64(lane) << 40, 5) == u64(5) << 40);
  EXPECT(wave_shuffle(f32(lane), lane ^ 1) == f32(lane ^ 1));
  EXPECT(wave_shuffle(f64(lane), 7) == 7);
  EXPECT(wave_sum(args.two) == 2 * WAVE);
  EXPECT(wave_min(lane - 4) == -4);
  EXPECT(wave_max(lane) == WAVE - 1);
}

DEVICE void compute(const StableArgs &args) {
  const f32 two = args.two;
  EXPECT(to_float(from_float<Half>(two + 0.5f)) == 2.5f && to_float(from_float<f32>(two)) == 2);
  EXPECT(to_float(from_float<f16>(two + 0x1p-9f)) > 2 && to_float(from_float<bf16>(two + 0x1p-9f)) == 2);
  EXPECT(bits_of(two) == 0x40000000 && float_of_bits(bits_of(two) + 0x800000) == 4);
  EXPECT(min(i32(two), 1) == 1 && max(i64(two), i64(1)) == 2 && max(two, 3.f) == 3);
  EXPECT(ceil_div(7, i32(two)) == 4);
  EXPECT(magnitude(-two) == 2 && rounded_down(-two - 0.5f) == -3 && square_root(8 * two) == 4);
  EXPECT(multiply_add(two + 0x1p-22f, two - 0x1p-22f, -4) == -0x1p-44f);
  EXPECT(magnitude(quick_exp(two) - 7.389056f) < 1e-5f && magnitude(quick_log2(4 * two) - 3) < 1e-5f);
}

DEVICE void address(const StableArgs &args) {
  const j3d_tensor dense = {args.results, 0, 2, 3, 0, nullptr}, padded = {args.results, 0, 2, 3, 5, nullptr};
  EXPECT(tensor_row<int>(dense, 1) == &args.results->least &&
         tensor_row<int>(padded, 1) == tensor_row<int>(dense, 0) + 5);
}

J3D_KERNEL(use_all, StableArgs, THREADS, BYTES) {
  exchange(args);
  vote(args);
  compute(args);
  address(args);
  StableResults *results = args.results;
  atomic_add(&results->unsigned_sum, u32(2));
  atomic_add(&results->wide_sum, u64(1) << 32);
  atomic_add(&results->float_sum, args.two);
  atomic_min(&results->least, -thread_index());
  atomic_min(&results->unsigned_least, u32(thread_index() + 5));
  const int firsts = (atomic_cas(&results->claimed, 0, 1) == 0) +
                     (atomic_cas(&results->unsigned_claimed, u32(0), u32(1)) == 0) +
                     (atomic_cas(&results->wide_claimed, u64(0), u64(1)) == 0);
  atomic_add(&results->sum, firsts);
}

} // namespace application
