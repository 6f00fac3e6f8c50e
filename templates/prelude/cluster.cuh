// Blocks launched as a cluster are alive together and can reach each other's shared memory:
//   cluster_rank()                this block's place in its cluster
//   sync_cluster()                a barrier over all of the cluster's threads
//   in_block(pointer, rank)       the same shared-memory location in another block, which must not have ended
#pragma once

J3D_REQUIRE(HAS_CLUSTER, "the target has no thread-block clusters");

#include "prelude/vendor/cluster.cuh"
