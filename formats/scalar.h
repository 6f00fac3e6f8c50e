/* A number as a binary file stores it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "reference/values.h"

typedef struct {
  char kind; /* 'f', 'i' or 'u' */
  int bytes; /* 1 to 8; a float has 2, 4 or 8 */
} Scalar;

/* `at` need not be aligned. */
static inline double scalar_load(Scalar type, const void *at, bool big_endian) {
  union {
    uint64_t bits;
    float f32;
    double f64;
  } raw = {0};
  const int unused = 64 - 8 * type.bytes;
  memcpy(&raw, at, type.bytes);
  if (big_endian)
    raw.bits = __builtin_bswap64(raw.bits) >> unused;
  if (type.kind == 'f' && type.bytes == 2)
    return value_load(J3D_F16, &raw, 0);
  return type.kind == 'f'   ? (type.bytes == 4 ? raw.f32 : raw.f64)
         : type.kind == 'u' ? (double)raw.bits
                            : (double)((int64_t)(raw.bits << unused) >> unused);
}
