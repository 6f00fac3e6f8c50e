// A thread a key: inserts keys with their positions, then looks keys up.
#include "common/hash.cuh"
#include "probes/probe.h"

J3D_KERNEL(insert_keys, ProbeArgs, 64, 0) {
  const int i = block_index() * 64 + thread_index();
  if (i < args.count)
    hash_insert(args.table, static_cast<const u64 *>(args.input)[i], i);
}

J3D_KERNEL(find_keys, ProbeArgs, 64, 0) {
  const int i = block_index() * 64 + thread_index();
  if (i >= args.count)
    return;
  int rows[1];
  hash_find_each(args.table, {static_cast<const u64 *>(args.input)[i]}, rows);
  static_cast<int *>(args.output)[i] = rows[0];
}
