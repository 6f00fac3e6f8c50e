// See prelude/cluster.cuh.
#pragma once

DEVICE int cluster_rank() { return emulator->place()->cluster_rank; }

DEVICE void sync_cluster() { emulator->sync_cluster(); }

template <typename T> DEVICE T *in_block(T *pointer, int rank) {
  return reinterpret_cast<T *>(static_cast<char *>(emulator->cluster_shared(rank)) + shared_address(pointer));
}
