// Farthest point sampling, a cluster a cloud. Each wave has a share of the points (serial.cuh), and sends its
// farthest straight to every block's shared memory. Waves then wait for the bytes to arrive, and never for
// each other.
J3D_CHOICE(BLOCKS, 8, 2, 4);

#include "fps/serial.cuh"
#include "prelude/cluster.cuh"
#include "prelude/signal.cuh"

J3D_CONST(POSTS, BLOCKS * WAVES);
J3D_CONST(SHARED_BYTES, HEADS_BYTES + 2 * POSTS * POST_BYTES + 16);
// Two sets are enough: no wave can send its post for the next sample but one before all have read this one's.
struct Shared {
  Post posts[2][POSTS];
  Signal arrived[2];
  Head heads[POINTS][THREADS];
};

struct Board {
  Shared &shared;
  int place; // of this wave's post
  bool expects;
  u32 turn = 0;

  DEVICE void sync() const { sync_cluster(); }

  DEVICE Winner best(const Offer &offer) {
    Post *posts = shared.posts[turn % 2];
    Signal &arrived = shared.arrived[turn % 2];
    if (offer.is_wave_best) {
      const Post own = offer.post;
      Words *to = reinterpret_cast<Words *>(posts + place);
#pragma unroll
      for (int rank = 0; rank < BLOCKS; rank++)
#pragma unroll
        for (int i = 0; i < POSTED_VECTORS; i++)
          arrived.send(rank, to + i, reinterpret_cast<const Words *>(&own)[i]);
    }
    if (expects)
      arrived.arrive_expecting(POSTS * POSTED_VECTORS * int(sizeof(Words)));
    arrived.wait(int(turn++ / 2));
    return best_of<POSTS>(posts);
  }
};

J3D_KERNEL(fps_cluster, FpsArgs, THREADS, SHARED_BYTES, REGISTERS) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  if (thread_index() < 2)
    shared.arrived[thread_index()].init(1);
  sync_cluster();
  Board board = {*pinned(&shared), pinned(cluster_rank() * WAVES + wave_index()),
                 pinned(thread_index()) == 0};
  sample_cloud(args, shared.heads, board, cluster_rank(), BLOCKS);
}
