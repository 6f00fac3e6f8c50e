// What the sparse-tensor operators share: their parameters, and rows of features as chunks of 16 bytes.
#pragma once

J3D_TYPE(Element, f16, bf16, f32);
J3D_RANGE(CHANNELS, 64, 1, 65536);
J3D_RANGE(DIMS, 3, 1, 4);
J3D_CHOICE(ALIGNED, 1, 0); // whether rows are as aligned as those of dense tensors that start on 16 bytes

#include "sparse/matrix.h"
#include "spconv/chunk.cuh"
#include "spconv/grid.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(CHUNKS, ceil_div(CHANNELS, CHUNK));

template <typename T> DEVICE T *row_of(const Matrix &matrix, int row) {
  return row_at(static_cast<T *>(matrix.data), row, matrix.stride_bytes);
}

// Zeros if `row` is negative.
DEVICE Chunk load_chunk(const Matrix &matrix, int row, int channel) {
  return row < 0 ? Chunk{} : Row<CHANNELS>::load(row_of<Element>(matrix, row) + channel, channel);
}

DEVICE void store_chunk(const Matrix &matrix, int row, int channel, const Chunk &chunk) {
  Row<CHANNELS>::store(row_of<Element>(matrix, row) + channel, channel, chunk);
}

struct ChunkPlace {
  i64 row;
  int channel;
};

// This thread's chunk, in a launch with a thread for each.
DEVICE ChunkPlace own_chunk() {
  const u64 index = global_thread_index(THREADS);
  return {i64(index / CHUNKS), int(index % CHUNKS) * CHUNK};
}

// The rows in use. The launch's first thread reports a count that does not fit.
DEVICE int checked_rows(Fault *fault, const int *device_rows, int capacity) {
  if (global_thread_index(THREADS) == 0)
    check_row_count(fault, device_rows, capacity);
  return rows_in_use(device_rows, capacity);
}

// One thread calls this to give the caller the rows of a result, and report any that were cut: in `uncapped`
// if there is one, and else as a fault.
DEVICE void publish_count(Fault *fault, int *count, int *uncapped, i64 found, int capacity) {
  *count = int(min(found, i64(capacity)));
  if (uncapped)
    *uncapped = int(found);
  else if (found > capacity)
    record_fault(fault, {FAULT_OVERFLOW, 0, 0, found, capacity});
}
