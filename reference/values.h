/* Host arrays of f64, f32, f16 and bf16, by arithmetic rather than by the kernels' bit tricks. */
#pragma once

#include <jit3d/core.h>

#include "reference/random.h"

double value_load(j3d_dtype dtype, const void *array, int64_t index);

/* Rounds to nearest, ties to even. */
void value_store(j3d_dtype dtype, void *array, int64_t index, double value);

/* The largest relative error of that rounding, to f32 or narrower. */
double value_rounding(j3d_dtype dtype);

/* A new array, uniform in +-bound, or NULL. */
void *values_random(Random *random, j3d_dtype dtype, int64_t count, double bound);
