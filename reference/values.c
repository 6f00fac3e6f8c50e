#include "reference/values.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

typedef struct {
  int fraction_bits, bias;
} Format;

static Format format_of(j3d_dtype dtype) {
  return dtype == J3D_F16 ? (Format){10, 15} : dtype == J3D_BF16 ? (Format){7, 127} : (Format){23, 127};
}

static double power_of_two(int exponent) {
  const union {
    uint64_t bits;
    double value;
  } power = {(uint64_t)(exponent + 1023) << 52};
  return power.value;
}

double value_rounding(j3d_dtype dtype) {
  const bool is_integral = dtype == J3D_I32 || dtype == J3D_I64 || dtype == J3D_U8;
  return is_integral ? 0 : power_of_two(-format_of(dtype).fraction_bits - 1);
}

double value_load(j3d_dtype dtype, const void *array, int64_t index) {
  if (dtype == J3D_F32)
    return ((const float *)array)[index];
  if (dtype == J3D_F64)
    return ((const double *)array)[index];
  if (dtype == J3D_I32)
    return ((const int32_t *)array)[index];
  if (dtype == J3D_I64)
    return (double)((const int64_t *)array)[index];
  if (dtype == J3D_U8)
    return ((const uint8_t *)array)[index];
  const Format format = format_of(dtype);
  const int bits = ((const uint16_t *)array)[index], one = 1 << format.fraction_bits;
  const int exponent = (bits & 0x7fff) >> format.fraction_bits, fraction = bits & (one - 1);
  const double sign = 1 - 2 * (bits >> 15),
               scale = power_of_two(exponent - format.bias - format.fraction_bits);
  if (exponent == 2 * format.bias + 1)
    return fraction ? NAN : sign * INFINITY;
  return sign * scale * (exponent ? one + fraction : 2 * fraction);
}

static uint16_t narrow(j3d_dtype dtype, double value) {
  const Format format = format_of(dtype);
  const double infinity = (2 * format.bias + 1) << format.fraction_bits;
  double bits = isnan(value) ? 0x7fff : infinity;
  if (isfinite(value)) {
    /* Counting in steps of the last place lets a rounded-up fraction carry into the exponent. */
    const int exponent = (int)fmax(logb(value), 1 - format.bias);
    const double steps = nearbyint(ldexp(fabs(value), format.fraction_bits - exponent));
    bits = fmin(ldexp(exponent + format.bias - 1, format.fraction_bits) + steps, infinity);
  }
  return (uint16_t)((signbit(value) ? 0x8000 : 0) | (int)bits);
}

void value_store(j3d_dtype dtype, void *array, int64_t index, double value) {
  if (dtype == J3D_F32)
    ((float *)array)[index] = (float)value;
  else if (dtype == J3D_F64)
    ((double *)array)[index] = value;
  else if (dtype == J3D_I32)
    ((int32_t *)array)[index] = (int32_t)value;
  else if (dtype == J3D_I64)
    ((int64_t *)array)[index] = (int64_t)value;
  else if (dtype == J3D_U8)
    ((uint8_t *)array)[index] = (uint8_t)value;
  else
    ((uint16_t *)array)[index] = narrow(dtype, value);
}

void values_fill(Random *random, j3d_dtype dtype, void *array, int64_t count, double bound) {
  enum { ROUNDED_AFRESH = 1 << 14 }; /* rounding is slow, so later values are drawn from these */
  for (int64_t i = 0; i < count; i++)
    if (i < ROUNDED_AFRESH || j3d_dtype_bytes(dtype) > 2)
      value_store(dtype, array, i, random_between(random, -bound, bound));
    else
      ((uint16_t *)array)[i] = ((uint16_t *)array)[random_bits(random) % ROUNDED_AFRESH];
}

void *values_random(Random *random, j3d_dtype dtype, int64_t count, double bound) {
  void *array = malloc((size_t)count * j3d_dtype_bytes(dtype) + 1);
  if (array)
    values_fill(random, dtype, array, count, bound);
  return array;
}
