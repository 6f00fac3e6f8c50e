/* A tensor of i32 or i64, as the kernels on segments take it. */
#pragma once

#include <jit3d/core.h>

#include "templates/segments/integers.h"

static inline IntegerArray integer_array_of(const j3d_tensor *tensor) {
  return (IntegerArray){tensor->data, tensor->dtype == J3D_I64};
}
