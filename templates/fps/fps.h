/* The arguments of the sampling templates. Both C and C++ read this file. */
#pragma once

#include "common/fault.h"

enum { FPS_MAX_TEAM = 256, FPS_MAX_WAVES = 32, FPS_MAILBOX_WORDS = 16, FPS_PLACE_BITS = 30 };
enum {
  FPS_POINT_REALS = 4,
  FPS_SETTLED_REALS = 4,
  FPS_SUMMARY_REALS = 12
}; /* the sizes of kernels' structs */
enum { NO_PADDING, PAD_MINUS_ONE, PAD_FIRST_POINT };

/* Strides count elements. The arrays are j3d_fps_args', and as optional. */
typedef struct {
  const void *points;
  void *indices, *gathered;
  void *distances; /* workspace: one a row */
  const int *device_rows, *lengths, *offsets, *sample_counts, *sample_offsets, *starts;
  Fault *fault;
  int point_stride, index_stride, gathered_stride;
  int clouds, rows;
  int samples; /* M, or with `sample_offsets` all of them */
  int start, padding, wide_indices, global_indices;
} FpsArgs;

typedef struct {
  FpsArgs job;
  unsigned *places;              /* [rows]: the cloud, then the place along the curve */
  const unsigned *order;         /* [rows], sorted by place */
  void *sorted;                  /* [rows] */
  void *settled;                 /* [rows] */
  void *leftovers;               /* [rows] */
  void *summaries;               /* [block][2][FPS_MAX_WAVES] */
  unsigned long long *mailboxes; /* [block][FPS_MAILBOX_WORDS] */
  int *offsets_fall;
  void *sort_counters; /* for the curve kernel to zero */
  long long sort_counter_vectors;
  int team; /* blocks a cloud */
  int place_bits;
} RoundsArgs;
