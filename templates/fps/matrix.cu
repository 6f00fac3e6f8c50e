// Sampling from a matrix of distances. A block takes a cloud, and for each sample reads one row and passes
// one barrier. A thread keeps the distances of POINTS points in registers, and of any more in the workspace.
J3D_CHOICE(THREADS, 256, 512, 1024);
J3D_CHOICE(POINTS, 4, 2, 16);

#include "fps/cloud.cuh"
#include "ops/fps_matrix.h"

J3D_REQUIRE(sizeof(Element) <= 4, "distances are compared as f32");
J3D_CONST(WAVES, THREADS / WAVE);
J3D_CONST(IN_REGISTERS, THREADS * POINTS);
J3D_CONST(SHARED_BYTES, 2 * WAVES * 8);

// Distances as integers in the same order, for here they may be negative.
constexpr int TAKEN = -0x7fffffff - 1, INFINITE = 0x7f800000;

DEVICE int rank_of(Element distance) {
  const u32 bits = bits_of(to_float(distance));
  const int size = int(bits & 0x7fffffff);
  return size > INFINITE ? INFINITE : bits >> 31 ? -size : size;
}

J3D_KERNEL(fps_matrix, j3d_fps_matrix_call, THREADS, SHARED_BYTES) {
  auto &claims = shared_memory<Claim[2][WAVES], SHARED_BYTES>(); // in turn, which saves a barrier
  const int points = int(args.points), found = int(min(args.samples, args.points));
  int *indices = tensor_row<int>(args.indices, block_index());
  int *overflow =
      static_cast<int *>(args.head.workspace.data) + i64(block_index()) * max(points - IN_REGISTERS, 0);
  for (int i = thread_index(); i < args.samples; i += THREADS)
    if (i == 0 || i >= found)
      indices[i] = 0;
  int nearest[POINTS];
#pragma unroll
  for (int i = 0; i < POINTS; i++)
    nearest[i] = i * THREADS + thread_index() < points ? INFINITE : TAKEN;

  for (int taken = 1, last = 0; taken < found; taken++) {
    const Element *row = tensor_row<Element>(args.distances, i64(block_index()) * points + last);
    Claim own = {TAKEN, NO_INDEX};
    const auto update = [&](int point, int distance) {
      distance = point == last ? TAKEN : min(distance, rank_of(row[min(point, points - 1)]));
      if (distance > own.distance)
        own = {distance, point};
      return distance;
    };
#pragma unroll
    for (int i = 0; i < POINTS; i++)
      nearest[i] = update(i * THREADS + thread_index(), nearest[i]);
    for (int i = thread_index(); i < points - IN_REGISTERS; i += THREADS)
      overflow[i] = update(IN_REGISTERS + i, taken == 1 ? INFINITE : overflow[i]);

    if (const Claim best = best_in_wave(own); lane_index() == 0)
      claims[taken % 2][wave_index()] = best;
    sync_block();
    last = best_in_wave(claims[taken % 2][lane_index() % WAVES]).index;
    if (thread_index() == 0)
      indices[taken] = last;
  }
}
