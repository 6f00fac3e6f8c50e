// Reading and writing a caller's integers, of either width.
#pragma once

#include "common/fault.cuh"
#include "segments/integers.h"

DEVICE i64 load_integer(const IntegerArray &array, i64 at) {
  return array.is_wide ? static_cast<const i64 *>(array.data)[at] : static_cast<const i32 *>(array.data)[at];
}

// From `first` in steps of `step`, repeating `last` in place of any past it.
template <int COUNT, typename Integer>
DEVICE void load_integers(i64 (&values)[COUNT], const Integer *data, int first, int step, int last) {
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    values[i] = data[min(first + i * step, last)];
}

// One branch for all of them lets the loads overlap.
template <int COUNT>
DEVICE void load_integers(i64 (&values)[COUNT], const IntegerArray &array, int first, int step, int last) {
  if (array.is_wide)
    load_integers(values, static_cast<const i64 *>(array.data), first, step, last);
  else
    load_integers(values, static_cast<const i32 *>(array.data), first, step, last);
}

// Does nothing if the array is absent.
DEVICE void store_integer(const IntegerArray &array, i64 at, i64 value) {
  if (array.data && array.is_wide)
    static_cast<i64 *>(array.data)[at] = value;
  else if (array.data)
    static_cast<i32 *>(array.data)[at] = i32(value);
}

// As check_entry, for a value that may not fit 32 bits.
DEVICE bool check_integer(Fault *record, int array, i64 at, i64 value, i64 least, i64 most) {
  const bool is_within = value >= least && value <= most;
  if (!is_within)
    record_fault(record, {FAULT_ENTRY, array, at, value, value < least ? least : most});
  return is_within;
}
