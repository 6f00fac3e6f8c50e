/* Checking the caller's tensors, and dividing the caller's workspace. */
#pragma once

#include "base/numbers.h"
#include "runtime/modules.h"

enum { ANY_EXTENT = -1 };

/* Its dtype, rows and columns. */
j3d_status tensor_check_shape(const char *name, const j3d_tensor *tensor, const j3d_tensor *wanted);

/* Its stride and address. A row of a tensor that passes takes fewer than 2^31 bytes. */
j3d_status tensor_check_memory(const char *name, const j3d_tensor *tensor);

/* Both. `rows` and `cols` may be ANY_EXTENT. */
j3d_status tensor_check(const char *name, const j3d_tensor *tensor, j3d_dtype dtype, int64_t rows,
                        int64_t cols);

static inline int64_t tensor_stride(const j3d_tensor *tensor) {
  return tensor->row_stride ? tensor->row_stride : tensor->cols;
}

static inline int64_t tensor_stride_bytes(const j3d_tensor *tensor) {
  return tensor_stride(tensor) * (int64_t)j3d_dtype_bytes(tensor->dtype);
}

/* With the gap after the last row. */
static inline size_t tensor_bytes(const j3d_tensor *tensor) {
  return tensor->rows * tensor_stride_bytes(tensor);
}

/* Kernels move features 16 bytes at a time. */
static inline int64_t chunks_for(j3d_dtype dtype, int64_t values) {
  return ceil_div(values * (int64_t)j3d_dtype_bytes(dtype), 16);
}

/* Whether every row is whole chunks, and aligned. An absent tensor's are. */
static inline bool tensor_is_in_chunks(const j3d_tensor *tensor) {
  const int64_t row_bytes = tensor->cols * (int64_t)j3d_dtype_bytes(tensor->dtype);
  return ((uintptr_t)tensor->data | row_bytes | tensor_stride_bytes(tensor)) % 16 == 0;
}

/* Whether every row is as aligned as in a dense tensor of `channels` columns that starts on 16 bytes. */
bool tensor_is_aligned(const j3d_tensor *tensor, int64_t channels);

/* Whether the caller filled an optional tensor in. */
static inline bool tensor_is_given(const j3d_tensor *tensor) { return tensor->data || tensor->cols; }

/* Different columns of one matrix do not overlap. */
bool tensors_overlap(const j3d_tensor *a, const j3d_tensor *b);

/* An optional array of the typed calls as a column, or all zero. */
static inline j3d_tensor column_at(const void *data, j3d_dtype dtype, int64_t rows) {
  return data ? (j3d_tensor){.data = (void *)data, .dtype = dtype, .rows = rows, .cols = 1} : (j3d_tensor){0};
}

/* Hands out consecutive pieces of a buffer. With a NULL base it only measures. */
typedef struct {
  char *base;
  size_t used;
} Arena;

static inline void *arena_take(Arena *arena, int64_t count, size_t item_bytes) {
  void *piece = arena->base ? arena->base + arena->used : NULL;
  arena->used += (size_t)round_up(count * (int64_t)item_bytes, 256);
  return piece;
}
