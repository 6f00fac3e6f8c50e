// Farthest point sampling, a block a cloud and a barrier a sample. Each wave has a share of the points
// (serial.cuh), and posts its farthest in shared memory.
#include "fps/serial.cuh"

J3D_CONST(SHARED_BYTES, HEADS_BYTES + 2 * WAVES * POST_BYTES);

struct Shared {
  Post posts[2][WAVES]; // two sets save a second barrier
  Head heads[POINTS][THREADS];
};

struct Board {
  Post *posts, *own;
  int step = WAVES; // to the other set

  DEVICE void sync() const { sync_block(); }

  DEVICE Winner best(const Offer &offer) {
#pragma unroll
    for (int i = 0; i < POSTED_VECTORS; i++)
      if (offer.is_wave_best)
        reinterpret_cast<Words *>(own)[i] = reinterpret_cast<const Words *>(&offer.post)[i];
    sync_block();
    const Winner best = best_of<WAVES>(posts);
    posts += step;
    own += step;
    step = -step;
    return best;
  }
};

J3D_KERNEL(fps_block, FpsArgs, THREADS, SHARED_BYTES, REGISTERS) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  Board board = {pinned(shared.posts[0]), pinned(&shared.posts[0][wave_index()])};
  sample_cloud(args, shared.heads, board, 0, 1);
}
