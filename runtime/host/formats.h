/* The number formats of the emulated instructions. */
#pragma once

#include <stdint.h>

#include "templates/prelude/host/emulator.h"

/* For arithmetic on local arrays with fixed bounds, where checks would take most of a sanitized run. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

typedef union {
  float value;
  uint32_t bits;
} FloatBits;

UNCHECKED static inline float f16_to_float(unsigned short half) {
  FloatBits result = {.bits = (half & 0x7fffu) << 13};
  if ((half & 0x7c00) == 0x7c00)
    result.bits |= 0x7f800000;
  else if (half & 0x7c00)
    result.bits += (127 - 15) << 23;
  else
    result.value = (float)(half & 0x3ff) * 0x1p-24f;
  result.bits |= (half & 0x8000u) << 16;
  return result.value;
}

static inline unsigned short float_to_f16(float value) {
  const uint32_t bits = (FloatBits){value}.bits, sign = bits >> 16 & 0x8000;
  const FloatBits size = {.bits = bits & 0x7fffffff};
  if (size.bits > 0x7f800000)
    return 0x7fff;
  if (size.value >= 65520.0f)
    return sign | 0x7c00;
  if (size.value < 0x1p-14f) /* adding a half rounds to a multiple of 2^-24, the subnormal step */
    return sign | ((FloatBits){size.value + 0.5f}.bits & 0x7ff);
  return sign | (size.bits - ((127 - 15) << 23) + 0xfff + (size.bits >> 13 & 1)) >> 13;
}

UNCHECKED static inline int values_per_word(MatrixFormat format) {
  return format == FORMAT_F16 || format == FORMAT_BF16 ? 2 : 1;
}

/* Value `index` of a word. The hardware cuts TF32 operands short rather than rounding them. */
UNCHECKED static inline float widen(MatrixFormat format, uint32_t word, int index) {
  if (values_per_word(format) == 1)
    return (FloatBits){.bits = format == FORMAT_TF32 ? word & 0xffffe000 : word}.value;
  const uint32_t half = word >> 16 * index & 0xffff;
  return format == FORMAT_BF16 ? (FloatBits){.bits = half << 16}.value : f16_to_float((unsigned short)half);
}
