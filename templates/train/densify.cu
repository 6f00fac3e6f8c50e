// Densification. A thread takes a Gaussian, or in gathering an element. Choosing is three kernels: one counts
// the survivors and the candidates at each level, one block finds the lowest level that there is room for,
// and a prefix sum gives each Gaussian its new rows.
#include "common/prefix.cuh"
#include "ops/densify.h"
#include "train/densify.h"

J3D_CONST(THREADS, 256);
J3D_CONST(SHARED_BYTES, 64);

constexpr f32 LOG_OF_SHRINKING = 0.47000363f; // of 1.6

struct Shared {
  u32 wave_totals[THREADS / WAVE], earlier;
  int ticket;
};

J3D_KERNEL(tally, j3d_densify_tally_call, THREADS, 0) {
  follow_previous_launch();
  const i64 row = global_thread_index(THREADS);
  if (row >= args.gaussians || *tensor_row<i32>(args.radii, row) <= 0)
    return;
  if (args.skip.data && *tensor_row<i32>(args.skip, 0))
    return;
  const f32 *gradient = tensor_row<f32>(args.screen_gradients, row);
  const f32 x = gradient[0] * f32(args.width) / 2, y = gradient[1] * f32(args.height) / 2;
  f32 *statistics = tensor_row<f32>(args.statistics, row);
  statistics[0] += square_root(x * x + y * y);
  statistics[1] += 1;
}

// ---- Choosing ----

struct Prospect {
  bool survives, is_candidate, would_split;
  u32 level;
};

DEVICE Prospect prospect_of(const j3d_densify_choose_call &call, i64 row) {
  if (row >= call.gaussians)
    return {};
  const f32 *scales = tensor_row<f32>(call.log_scales, row),
            *statistics = tensor_row<f32>(call.statistics, row);
  const f32 largest = max_number(scales[0], max_number(scales[1], scales[2]));
  const f32 gradient = exact_divide(statistics[0], max_number(statistics[1], 1));
  const bool is_steep = gradient > f32(call.threshold), would_split = largest > f32(call.split_log_scale);
  const bool survives =
      *tensor_row<f32>(call.logit_opacities, row) >= f32(call.least_logit_opacity) &&
      largest - (is_steep && would_split ? LOG_OF_SHRINKING : 0) <= f32(call.most_log_scale);
  return {survives, survives && is_steep, would_split, bits_of(gradient) >> DENSIFY_LEVEL_SHIFT};
}

DEVICE DensifyCounts &counts_of(const j3d_densify_choose_call &call) {
  return *static_cast<DensifyCounts *>(call.head.workspace.data);
}

J3D_KERNEL(count_prospects, j3d_densify_choose_call, THREADS, 0) {
  follow_previous_launch();
  const Prospect prospect = prospect_of(args, global_thread_index(THREADS));
  const u32 survivors = popcount(wave_ballot(prospect.survives));
  if (lane_index() == 0)
    atomic_add(&counts_of(args).survivors, survivors);
  if (prospect.is_candidate)
    atomic_add(&counts_of(args).candidates[prospect.level], 1u);
}

// The levels are taken from the top, a run of them to a thread.
J3D_KERNEL(find_cutoff, j3d_densify_choose_call, THREADS, SHARED_BYTES) {
  follow_previous_launch();
  constexpr int RUN = DENSIFY_LEVELS / THREADS;
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  DensifyCounts &counts = counts_of(args);
  const int top = DENSIFY_LEVELS - 1 - RUN * thread_index();
  u32 own = 0;
  for (int level = top; level > top - RUN; level--)
    own += counts.candidates[level];
  u32 rows = counts.survivors + block_sum(own, shared.wave_totals).before;
  for (int level = top; level > top - RUN && rows <= args.capacity; level--)
    if ((rows += counts.candidates[level]) > args.capacity)
      counts.cutoff = level + 1;
}

J3D_KERNEL(list_origins, j3d_densify_choose_call, THREADS, SHARED_BYTES) {
  follow_previous_launch();
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  DensifyCounts &counts = counts_of(args);
  const int tile = take_ticket(&counts.ticket, shared.ticket), row = tile * THREADS + thread_index();
  const Prospect prospect = prospect_of(args, row);
  const bool grows = prospect.is_candidate && prospect.level >= counts.cutoff;
  const u32 rows = prospect.survives + grows;
  const BlockSum<u32> sum = block_sum(rows, shared.wave_totals);
  const u32 earlier =
      block_sum_earlier_tiles(reinterpret_cast<u32 *>(&counts + 1), tile, sum.total, shared.earlier);
  for (u32 i = 0; i < rows; i++) {
    i32 *origin = tensor_row<i32>(args.origins, earlier + sum.before + i);
    origin[0] = row;
    origin[1] = grows && prospect.would_split ? ORIGIN_HALF : i ? ORIGIN_CLONE : ORIGIN_KEPT;
  }
  if (tile == block_count() - 1 && thread_index() == 0)
    *tensor_row<u32>(args.count, 0) = earlier + sum.total;
}

// ---- Making the next generation ----

J3D_KERNEL(gather, j3d_densify_gather_call, THREADS, 0) {
  follow_previous_launch();
  const i64 element = global_thread_index(THREADS), row = element / args.columns,
            column = element % args.columns;
  if (row >= args.rows)
    return;
  const i32 *origin = tensor_row<i32>(args.origins, row);
  const bool is_carried = u32(origin[0]) < args.gaussians && !(args.zero_new && origin[1] != ORIGIN_KEPT);
  tensor_row<f32>(args.gathered, row)[column] =
      is_carried ? tensor_row<f32>(args.values, origin[0])[column] : 0;
}

// Marsaglia's polar method on SplitMix64. The point in the disc is of integers, so every backend takes the
// same.
DEVICE f32 draw_normal(u64 &state) {
  for (;;) {
    u64 bits = state += 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    bits ^= bits >> 31;
    const i64 x = i32(bits) >> 8, y = i32(bits >> 32) >> 8, square = x * x + y * y;
    if (square && square < 1ll << 46)
      return f32(x) *
             square_root(max_number(-1.3862944f * quick_log2(f32(square) / f32(1ll << 46)), 0) / f32(square));
  }
}

J3D_KERNEL(split, j3d_densify_split_call, THREADS, 0) {
  follow_previous_launch();
  const i64 row = global_thread_index(THREADS);
  if (row >= args.rows || tensor_row<i32>(args.origins, row)[1] != ORIGIN_HALF)
    return;
  u64 state = u64(args.seed) << 32 | row;
  f32 *log_scales = tensor_row<f32>(args.log_scales, row), offset[3], across[3];
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
    offset[axis] = quick_exp(log_scales[axis]) * draw_normal(state);
    log_scales[axis] -= LOG_OF_SHRINKING;
  }
  // The quaternion (w, u) turns v into v + 2 (w u x v + u x (u x v)) / its squared length.
  const f32 *quat = tensor_row<f32>(args.quats, row), w = quat[0], u[] = {quat[1], quat[2], quat[3]};
  const f32 factor = 2 / max_number(w * w + u[0] * u[0] + u[1] * u[1] + u[2] * u[2], 1e-30f);
#pragma unroll
  for (int i = 0; i < 3; i++)
    across[i] = u[(i + 1) % 3] * offset[(i + 2) % 3] - u[(i + 2) % 3] * offset[(i + 1) % 3];
#pragma unroll
  for (int i = 0; i < 3; i++)
    tensor_row<f32>(args.means, row)[i] +=
        offset[i] + factor * (w * across[i] + u[(i + 1) % 3] * across[(i + 2) % 3] -
                              u[(i + 2) % 3] * across[(i + 1) % 3]);
}
