// Farthest point sampling, a block a cloud and a barrier a sample. Each wave has a share of the points
// (serial.cuh), and posts its farthest in shared memory.
#include "fps/serial.cuh"

J3D_CONST(SHARED_BYTES, HEADS_BYTES + 2 * WAVES * POST_BYTES);

struct Shared {
  Post posts[2][WAVES]; // two sets save a second barrier
  Head heads[POINTS][THREADS];
};

struct Board {
  Shared &shared;
  int set = 0;

  DEVICE Post best(const Offer &offer) {
    set ^= 1;
    if (offer.is_wave_best)
      shared.posts[set][wave_index()] = offer.post;
    sync_block();
    return best_of<WAVES>(shared.posts[set]);
  }
};

J3D_KERNEL(fps_block, FpsArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  Board board = {shared};
  sample_cloud(args, shared.heads, board, 0, 1);
}
