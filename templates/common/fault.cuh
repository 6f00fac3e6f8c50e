// Reporting bad data without leaving the device.
#pragma once

#include "common/fault.h"

DEVICE void record_fault(Fault *record, const Fault &fault) {
  if (atomic_cas<int>(&record->code, FAULT_NONE, fault.code) == FAULT_NONE)
    *record = fault;
}

// The rows in use: a count on the device, clamped to the capacity, or else the capacity.
DEVICE int rows_in_use(const int *device_rows, int capacity) {
  return device_rows ? max(0, min(*device_rows, capacity)) : capacity;
}

// One thread calls this to report a count that rows_in_use had to clamp.
DEVICE void check_row_count(Fault *record, const int *device_rows, int capacity) {
  if (device_rows && *device_rows != rows_in_use(device_rows, capacity))
    record_fault(record, {FAULT_CAPACITY, 0, 0, *device_rows, capacity});
}

// `value`, which is at `row` of `array`, clamped. A fault is recorded if that changed it.
DEVICE int checked_entry(Fault *record, int array, int row, int value, int least, int most) {
  const int clamped = max(least, min(value, most));
  if (clamped != value)
    record_fault(record, {FAULT_ENTRY, array, row, value, clamped});
  return clamped;
}
