/* The arguments and state of the rasterizer's kernels. Both C and C++ read this file.
 *
 * An image is divided into bins, each with a list of Gaussians from near to far, and a bin into patches, each
 * blended by one wave. A splat is one Gaussian as one camera sees it, numbered camera * gaussians + index.
 * A long bin, which has a large share of all the pairs, is cut by depth into segments: see segments.cuh. */
#pragma once

#include "common/fault.h"

enum { SPLAT_CLEAR, SPLAT_PROJECT, SPLAT_MARK_VISIBLE };                  /* project.cu */
enum { SPLAT_RANK_BINS, SPLAT_ORDER_BINS };                               /* bins.cu */
enum { SPLAT_BLEND, SPLAT_BLEND_SEGMENTS };                               /* blend.cu */
enum { SPLAT_BLEND_BACKWARD, SPLAT_BLEND_STEEP, SPLAT_FINISH_SUMS };      /* blend_backward.cu */
enum { SPLAT_PROJECT_BACKWARD, SPLAT_SUM_POSES, SPLAT_SPREAD_HARMONICS }; /* project_backward.cu */

enum {
  SPLAT_SLICE_COLOURS = 32,   /* the most that a wave blends at once */
  SPLAT_FIRST_CHUNK = 512,    /* pairs: see chunks.cuh */
  SPLAT_CHUNKS = 23,          /* enough for 2^31 */
  SPLAT_SIZE_CLASSES = 256,   /* see bins.cu */
  SPLAT_PAIR_ROUND = 128,     /* a bin's sorted pairs are padded to a multiple of this with empty ones */
  SPLAT_SHORT_BIN = 8192,     /* pairs: a bin with no more is never long */
  SPLAT_LEAST_SEGMENT = 1024, /* pairs */
  SPLAT_FEW_SEGMENTS = 256,   /* which a small scene may have, and by which a bin is judged long */
  SPLAT_MOST_SEGMENTS = 2048,
  SPLAT_POSE_FLOATS = 19 /* a camera's, but for the unused one */
};

/* The floats that blend_backward.cu sums for a splat, before those of its colours. */
#define SPLAT_SHAPE_SUMS(absolute, depth, inverse_depth)                                                     \
  ((6 + 2 * (absolute) + (depth) + (inverse_depth) + 3) / 4 * 4)

/* At (x, y), log2(alpha) is log_opacity - p^2 - q^2, where p = a (x - u) + b (y - v) and q = c (y - v). Those
 * four are measured from the pixel (left, top), which keeps the centre precise. */
typedef struct __attribute__((aligned(16))) {
  float u, v, a, b;
  float c, log_opacity, left, top;
} SplatShape;

typedef struct {
  SplatShape shape;
  float colour[3]; /* from spherical harmonics */
  float z;
} Splat;

/* A pair on its way to being sorted. */
typedef struct __attribute__((aligned(16))) {
  unsigned long long key; /* the bits of z, then the splat */
  unsigned patches;       /* a bit for each that the splat reaches, row by row; with none it is left out */
  unsigned bin;
} SplatEntry;

typedef struct __attribute__((aligned(8))) {
  unsigned splat, patches;
} SplatPair;

typedef struct __attribute__((aligned(16))) {
  unsigned count, first, rank;   /* the last two: see bins.cu */
  unsigned padding[6];           /* keeps the atomics off the sectors that are only read */
  unsigned chunks[SPLAT_CHUNKS]; /* where each but the first starts, or 0 */
} SplatList;

/* A bin, or a segment of one. A long bin leaves its pairs to its segments. */
typedef struct __attribute__((aligned(16))) {
  unsigned first, count; /* of its pairs; with none, `first` is a packed Segments */
  int camera;
  unsigned short column, row;
} SplatBin;

typedef struct __attribute__((aligned(16))) {
  unsigned list, first, count, first_segment;
} SplatLongBin;

/* Where blending stopped, and so where its backward pass starts. */
typedef struct __attribute__((aligned(8))) {
  int scanned, found; /* of the bin's pairs, and how many of those are the patch's */
} SplatPatchEnd;

typedef struct __attribute__((aligned(8))) {
  float transmittance;
  int passed; /* of the patch's splats */
} SplatPixelEnd;

typedef struct {
  unsigned long long needed;          /* the pairs listed, or that would be */
  unsigned long long sorted_runs;     /* see sort_long.cu */
  unsigned long long blended_patches; /* of segments */
  unsigned pooled;                    /* in first chunks */
  unsigned placed, long_bins, segments, sort_tickets, blend_tickets;
  unsigned class_sizes[SPLAT_SIZE_CLASSES];
} SplatTotals;

typedef struct {
  SplatTotals *totals;
  SplatList *lists; /* one for each bin */
  SplatBin *bins;   /* `segment_capacity` segments, then the bins, the fullest first */
  SplatLongBin *long_bins;
  unsigned *siblings;                  /* for each segment, its bin's packed Segments */
  float *segment_light, *segment_sums; /* see segments.cuh */
  Splat *splats;                       /* valid only where there are pairs */
  SplatEntry *entries;
  unsigned long long *spare; /* 12 bytes a pair, to sort large bins in */
  SplatPair *pairs;          /* sorted */
  SplatPatchEnd *patch_ends; /* in the order of `bins`; only for a backward pass, and where there are pairs */
  SplatPixelEnd *pixel_ends; /* likewise, patch by patch */
  float *sums;               /* a row for each splat */
  long long *exact_sums;     /* the same in fixed point, if deterministic */
  float *pose_sums;          /* [camera][wave][SPLAT_POSE_FLOATS] */
} SplatState;

typedef struct {
  float *data;      /* NULL if absent */
  int stride, cols; /* in floats */
} SplatRows;

/* The inputs, or their gradients. */
typedef struct {
  SplatRows means, scales, quats, covariances, opacities, sh, sh_rest, features, cameras;
} SplatScene;

typedef struct {
  float *data; /* NULL if absent */
  long long camera_stride, channel_stride, row_stride;
  int pixel_stride;
} SplatImage;

/* The outputs, or their gradients. */
typedef struct {
  SplatImage colour, depth, inverse_depth, alpha;
} SplatImages;

typedef struct {
  SplatScene scene;
  SplatImages images;
  SplatState state;
  SplatRows background; /* a stride of 0 serves every camera */
  SplatRows radii;      /* of i32 */
  unsigned char *visible;
  long long *reported_count; /* a j3d_splat_pairs */
  const int *device_count;
  Fault *fault;
  int gaussians, cameras, scene_cameras; /* the first and the last are for each scene of a batch */
  int width, height;
  int bin_columns, bin_rows, bin_pixels;
  int pair_capacity, segment_capacity;
  int log_sharers; /* see SplatPlace */
  int has_features_per_camera, antialiasing, is_overflow_a_fault;
  float scale_modifier, low_pass, near_plane, far_plane, max_alpha, inverse_max_alpha, radius_clip;
  float stated_focal[2]; /* or 0: see Camera */
} SplatArgs;

typedef struct {
  SplatArgs forward;
  SplatImages upstream;
  SplatScene gradients;
  SplatRows means2d, abs_means2d;
  int inria_gradients;
  float most_free_alpha; /* above which an alpha passes no gradient */
} SplatBackwardArgs;

typedef struct {
  SplatArgs forward; /* of one camera */
  SplatRows of_constant;
  SplatScene gradients;
} SplatSpreadArgs;
