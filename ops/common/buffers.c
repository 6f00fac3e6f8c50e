#include "ops/common/buffers.h"

#include <inttypes.h>

j3d_status tensor_check(const char *name, const j3d_tensor *tensor, j3d_dtype dtype, int64_t rows,
                        int64_t cols) {
  const int64_t element = (int64_t)j3d_dtype_bytes(dtype);
  REQUIRE(tensor->dtype == dtype, "`%s` has dtype %s, but must be %s", name, j3d_dtype_name(tensor->dtype),
          j3d_dtype_name(dtype));
  REQUIRE(tensor->rows >= 0 && tensor->rows <= INT32_MAX && tensor->cols >= 0,
          "`%s` has the impossible shape [%" PRId64 ", %" PRId64 "]", name, tensor->rows, tensor->cols);
  rows = rows == ANY_EXTENT ? tensor->rows : rows;
  cols = cols == ANY_EXTENT ? tensor->cols : cols;
  REQUIRE(tensor->rows == rows && tensor->cols == cols,
          "`%s` has shape [%" PRId64 ", %" PRId64 "], but must be [%" PRId64 ", %" PRId64 "]", name,
          tensor->rows, tensor->cols, rows, cols);
  REQUIRE(tensor_stride(tensor) >= cols && tensor_stride(tensor) <= INT32_MAX / element,
          "`%s` has a row stride of %" PRId64 ", which must be at least its %" PRId64
          " columns and under 2 GiB",
          name, tensor_stride(tensor), cols);
  REQUIRE(tensor->data || !rows || !cols, "`%s` has %" PRId64 " rows, but its data is NULL", name, rows);
  REQUIRE(((uintptr_t)tensor->data & (element - 1)) == 0, "`%s` is at %p, which is not aligned for %s", name,
          tensor->data, j3d_dtype_name(dtype));
  return J3D_OK;
}

bool tensor_is_aligned(const j3d_tensor *tensor, int64_t channels) {
  const uint64_t dense = channels * j3d_dtype_bytes(tensor->dtype) | 16, piece = dense & -dense;
  const uint64_t stride = tensor->rows > 1 ? tensor_stride_bytes(tensor) : 0;
  return (((uintptr_t)tensor->data | stride) & (piece - 1)) == 0;
}

static int64_t row_bytes(const j3d_tensor *tensor) {
  return tensor->cols * (int64_t)j3d_dtype_bytes(tensor->dtype);
}

bool tensors_overlap(const j3d_tensor *a, const j3d_tensor *b) {
  if ((uintptr_t)a->data > (uintptr_t)b->data)
    return tensors_overlap(b, a);
  const int64_t gap = (int64_t)((uintptr_t)b->data - (uintptr_t)a->data), stride = tensor_stride_bytes(a);
  if (!a->rows || !a->cols || !b->rows || !b->cols || gap >= (a->rows - 1) * stride + row_bytes(a))
    return false;
  return stride != tensor_stride_bytes(b) || gap % stride < row_bytes(a) ||
         gap % stride + row_bytes(b) > stride;
}

j3d_status check_apart(const Region *regions, int written, int count) {
  for (int i = 0; i < written; i++)
    for (int j = i + 1; j < count; j++)
      REQUIRE(!tensors_overlap(&regions[i].tensor, &regions[j].tensor),
              "`%s` overlaps `%s`; this call cannot run in place", regions[i].name, regions[j].name);
  return J3D_OK;
}

j3d_status check_count_pointer(const char *name, const int32_t *count) {
  REQUIRE(count && (uintptr_t)count % sizeof *count == 0, "`%s` is %p, but must point to an i32", name,
          (const void *)count);
  return J3D_OK;
}

j3d_status buffer_check(const char *name, const void *buffer, size_t bytes, size_t needed,
                        const char *query) {
  REQUIRE(buffer || !needed, "`%s` is NULL, but must hold the %zu bytes that %s gives", name, needed, query);
  REQUIRE(bytes >= needed, "`%s` holds %zu bytes, but needs the %zu that %s gives", name, bytes, needed,
          query);
  REQUIRE((uintptr_t)buffer % 16 == 0, "`%s` is at %p, but must be aligned to 16 bytes", name, buffer);
  return J3D_OK;
}

j3d_status device_copy_of(j3d_context *context, const void *host, size_t bytes, j3d_stream stream,
                          void **device) {
  TRY(j3d_malloc(context, bytes, device));
  return j3d_upload(context, *device, host, bytes, stream);
}
