/* The context's record of faults that depended on data. Both C and C++ read this file. */
#pragma once

enum {
  FAULT_BEING_WRITTEN = -1,
  FAULT_NONE,
  FAULT_COORDINATE, /* at row and column, `value` is outside [0, limit) */
  FAULT_CAPACITY,   /* a row count of `value` does not fit a capacity of `limit` */
  FAULT_OVERFLOW,   /* a result of `value` rows was cut to a capacity of `limit` */
  FAULT_TOO_FEW,    /* `limit` samples were asked of `value` rows */
  FAULT_PAIRS,      /* an image needs `value` pairs, and has room for `limit` */
  FAULT_OUTDATED,   /* something derived from a map is older than the map */
  FAULT_ENTRY, /* at `row` of the array that `column` names, `value` is out of range, and `limit` the nearest
                  that is not */
  FAULT_SAME_CELL,    /* interval `row` is not the only one for cell `value` */
  FAULT_CAMERA,       /* camera `row` has a value that is not finite, or a focal length of 0 */
  FAULT_NAN_POSITION, /* of point `row` */
  FAULT_STRAY_VOXEL,  /* query `row` met `value` in a table of `limit` voxels */
  FAULT_OVERLAP,      /* of intervals; at point `row`, unless that is -1 */
  FAULT_SAME_POINT,   /* rank `row` is not the only one for point `value` */
  FAULT_NOT_THE_RUNS, /* at rank `row`, the intervals differ from the runs of cells */
  FAULT_REPEATED,     /* `row` is not the only entry of `value` in the array that `column` names */
};

/* The arguments that FAULT_ENTRY can name. */
enum {
  IN_LENGTHS,
  IN_OFFSETS,
  IN_SAMPLE_COUNTS,
  IN_SAMPLE_OFFSETS,
  IN_STARTS,
  IN_INDEX,
  IN_ORDER,
  IN_BATCH,
  IN_RANKS_BEV,
  IN_RANKS_DEPTH,
  IN_RANKS_FEAT,
  IN_QUERY_OFFSETS,
  IN_INDICES
};

typedef struct {
  int code;
  int column;
  long long row, value, limit;
} Fault;

/* A caller may expect an overflow and repair it, so that must not take the place of bad data. */
enum { FIRST_BAD_DATA, FIRST_OVERFLOW, FAULT_KINDS };

/* What a kernel's `Fault *` points to the start of. */
typedef struct {
  Fault first[FAULT_KINDS];
  int *flag; /* in host memory */
} FaultRecord;
