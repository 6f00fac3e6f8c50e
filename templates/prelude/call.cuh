// The types of jit3d/op.h as kernels see them, so that a kernel can take its operator's struct as it is.
#pragma once

using j3d_integer = i64;

struct j3d_tensor {
  void *data;
  int dtype;
  i64 rows, cols, row_stride;
  const int *device_rows;
};

struct j3d_integers {
  i64 count;
  int at[4];
};

struct j3d_reals {
  i64 count;
  double at[4];
};

struct j3d_buffer {
  void *data;
  u64 bytes;
};

struct j3d_handle;

struct j3d_tensor_list {
  const j3d_tensor *items; // in host memory
  i64 count;
};

struct j3d_call {
  u64 size;
  const char *op;
  j3d_buffer workspace;
};

template <typename T> DEVICE T *tensor_row(const j3d_tensor &tensor, i64 row) {
  return static_cast<T *>(tensor.data) + row * (tensor.row_stride ? tensor.row_stride : tensor.cols);
}
