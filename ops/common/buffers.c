#include "ops/common/buffers.h"

#include <inttypes.h>

j3d_status tensor_check_shape(const char *name, const j3d_tensor *tensor, const j3d_tensor *wanted) {
  if (tensor->dtype != wanted->dtype)
    return FAIL_FOR(J3D_CAUSE_DTYPE, J3D_ERROR_ARGUMENT, "`%s` has dtype %s, but must be %s", name,
                    j3d_dtype_name(tensor->dtype), j3d_dtype_name(wanted->dtype));
  REQUIRE(tensor->rows == wanted->rows && tensor->cols == wanted->cols,
          "`%s` has shape [%" PRId64 ", %" PRId64 "], but must be [%" PRId64 ", %" PRId64 "]", name,
          tensor->rows, tensor->cols, wanted->rows, wanted->cols);
  return J3D_OK;
}

j3d_status tensor_check_memory(const char *name, const j3d_tensor *tensor) {
  const int64_t element = (int64_t)j3d_dtype_bytes(tensor->dtype), stride = tensor_stride(tensor);
  REQUIRE(tensor->rows >= 0 && tensor->rows <= INT32_MAX && tensor->cols >= 0,
          "`%s` has the impossible shape [%" PRId64 ", %" PRId64 "]", name, tensor->rows, tensor->cols);
  REQUIRE(stride >= tensor->cols && stride <= INT32_MAX && stride * element <= INT32_MAX,
          "`%s` has a row stride of %" PRId64 ", which must be at least its %" PRId64
          " columns and under 2 GiB",
          name, stride, tensor->cols);
  REQUIRE(tensor->data || !tensor->rows || !tensor->cols, "`%s` has %" PRId64 " rows, but its data is NULL",
          name, tensor->rows);
  REQUIRE(((uintptr_t)tensor->data & (element - 1)) == 0, "`%s` is at %p, which is not aligned for %s", name,
          tensor->data, j3d_dtype_name(tensor->dtype));
  return J3D_OK;
}

j3d_status tensor_check(const char *name, const j3d_tensor *tensor, j3d_dtype dtype, int64_t rows,
                        int64_t cols) {
  const j3d_tensor wanted = {.dtype = dtype,
                             .rows = rows == ANY_EXTENT ? tensor->rows : rows,
                             .cols = cols == ANY_EXTENT ? tensor->cols : cols};
  TRY(tensor_check_shape(name, tensor, &wanted));
  return tensor_check_memory(name, tensor);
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
