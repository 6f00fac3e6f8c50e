// Each block of a cluster of `count` reads the number of the next from that block's shared memory.
#include "prelude/cluster.cuh"
#include "probes/probe.h"

J3D_KERNEL(pass_along, ProbeArgs, 64, 4) {
  int &number = shared_memory<int, 4>();
  if (thread_index() == 63)
    number = block_index();
  sync_cluster();
  if (thread_index() == 0)
    static_cast<int *>(args.output)[block_index()] = *in_block(&number, (cluster_rank() + 1) % args.count);
  sync_cluster();
}
