/* The context's sticky record of the first fault that depended on data. Both C and C++ read this file. */
#pragma once

enum {
  FAULT_NONE,
  FAULT_COORDINATE, /* at row and column, `value` is outside [0, limit) */
  FAULT_CAPACITY,   /* a row count of `value` does not fit a capacity of `limit` */
  FAULT_OVERFLOW,   /* a result of `value` rows was cut to a capacity of `limit` */
  FAULT_TOO_FEW,    /* `limit` samples were asked of `value` rows */
  FAULT_PAIRS,      /* an image needs `value` pairs, and has room for `limit` */
  FAULT_OUTDATED    /* something derived from a map is older than the map */
};

typedef struct {
  int code;
  int column;
  long long row, value, limit;
} Fault;
