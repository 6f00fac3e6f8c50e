/* Host arrays of any dtype, by arithmetic rather than by the kernels' bit tricks. */
#pragma once

#include <jit3d/core.h>

#include "reference/random.h"

double value_load(j3d_dtype dtype, const void *array, int64_t index);

/* Rounds to nearest, ties to even. An integer dtype takes whole numbers that it can hold. */
void value_store(j3d_dtype dtype, void *array, int64_t index, double value);

/* The same for an element of a dense matrix. Storing to an absent one does nothing. */
static inline double element_load(const j3d_tensor *tensor, int64_t row, int64_t column) {
  return value_load(tensor->dtype, tensor->data, row * tensor->cols + column);
}

static inline void element_store(const j3d_tensor *tensor, int64_t row, int64_t column, double value) {
  if (tensor->data)
    value_store(tensor->dtype, tensor->data, row * tensor->cols + column, value);
}

/* The largest relative error of that rounding, to f32 or narrower; 0 for integers. */
double value_rounding(j3d_dtype dtype);

/* Uniform in +-bound. The second gives a new array, or NULL. */
void values_fill(Random *random, j3d_dtype dtype, void *array, int64_t count, double bound);
void *values_random(Random *random, j3d_dtype dtype, int64_t count, double bound);
