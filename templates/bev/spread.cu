// The backward pass of pooling: each point copies its cell's gradient. A thread takes one chunk of a few
// points (tile.cuh), so the work is even however the points fall.
#include "bev/tile.cuh"

J3D_KERNEL(bev_spread, BevArgs, THREADS, 0) {
  const Seat seat;
  const int first = seat.tile * TILE + seat.group;
  follow_previous_launch();
  if (!seat.is_used)
    return;
  int cells[EACH];
  Packed gradients[EACH];
#pragma unroll
  for (int i = 0; i < EACH; i++)
    cells[i] = first + i * GROUPS < args.points ? args.map.cells[first + i * GROUPS] : -1;
#pragma unroll
  for (int i = 0; i < EACH; i++)
    gradients[i] = load_chunk(args.grid, cells[i], seat.chunk);
#pragma unroll
  for (int i = 0; i < EACH; i++)
    if (first + i * GROUPS < args.points)
      store_chunk(args.feature_gradient, first + i * GROUPS, seat.chunk, gradients[i]);
}
