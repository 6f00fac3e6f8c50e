/* Checking the caller's tensors, and dividing the caller's workspace. */
#pragma once

#include "base/numbers.h"
#include "runtime/modules.h"

enum { ANY_EXTENT = -1 };

/* `rows` and `cols` may be ANY_EXTENT. A row of a tensor that passes takes fewer than 2^31 bytes. */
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

/* Whether every row is as aligned as in a dense tensor of `channels` columns that starts on 16 bytes. */
bool tensor_is_aligned(const j3d_tensor *tensor, int64_t channels);

/* Whether the caller filled an optional tensor in. */
static inline bool tensor_is_given(const j3d_tensor *tensor) { return tensor->data || tensor->cols; }

/* Different columns of one matrix do not overlap. */
bool tensors_overlap(const j3d_tensor *a, const j3d_tensor *b);

/* Memory that a call uses, under the name of its argument. */
typedef struct {
  const char *name;
  j3d_tensor tensor;
} Region;

static inline Region words_region(const char *name, const void *words, size_t bytes) {
  return (Region){name, {(void *)words, J3D_I32, words != NULL, (int64_t)(bytes / sizeof(int32_t)), 0, NULL}};
}

#define TENSOR_OF(args, field) ((Region){#field, (args)->field})
#define COUNT_IN(args, field) words_region(#field, (args)->field, sizeof(int32_t))
#define WORKSPACE_OF(args, bytes) words_region("workspace", (args)->workspace, bytes)

/* Fails if one of the first `written` regions overlaps any other. */
j3d_status check_apart(const Region *regions, int written, int count);
#define CHECK_APART(written, ...)                                                                            \
  check_apart((Region[]){__VA_ARGS__}, written, COUNT_OF(((Region[]){__VA_ARGS__})))

/* A count for a kernel to write. */
j3d_status check_count_pointer(const char *name, const int32_t *count);

/* `query` is the function that gives the size needed. */
j3d_status buffer_check(const char *name, const void *buffer, size_t bytes, size_t needed, const char *query);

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

/* New device memory that holds a copy of `host`, for the tuner's samples. */
j3d_status device_copy_of(j3d_context *context, const void *host, size_t bytes, j3d_stream stream,
                          void **device);
