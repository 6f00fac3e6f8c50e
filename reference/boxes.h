/* Rotated boxes in plain C. This is both the kernels' oracle and what runs on CPU tensors, so it is written
 * to be quick, and follows row strides. */
#pragma once

#include <math.h>
#include <stdbool.h>

#include <jit3d/ops/box_nms.h>

/* A box with a larger value is empty. */
#define LARGEST_BOX_VALUE 1e12f

static inline void *host_row(const j3d_tensor *tensor, int64_t row, size_t element_bytes) {
  return (char *)tensor->data +
         row * (tensor->row_stride ? tensor->row_stride : tensor->cols) * element_bytes;
}

static inline float *float_row(const j3d_tensor *tensor, int64_t row) {
  return host_row(tensor, row, sizeof(float));
}
static inline int32_t *int_row(const j3d_tensor *tensor, int64_t row) {
  return host_row(tensor, row, sizeof(int32_t));
}

/* ---- Overlap, in float64 ---- */

typedef struct {
  double x, y, z, length, width, height, heading;
} Box;

/* From 5 or 7 columns. With 2 `dims` it has a height of 1, so that its volume is its area. */
static inline Box box_at(const j3d_tensor *boxes, int64_t row, int64_t dims) {
  const float *at = float_row(boxes, row);
  const int64_t sizes = boxes->cols / 2;
  return (Box){at[0],
               at[1],
               dims == 3 ? at[2] : 0,
               at[sizes],
               at[sizes + 1],
               dims == 3 ? at[5] : 1,
               at[boxes->cols - 1]};
}

static inline double box_volume(const Box *box) { return box->length * box->width * box->height; }

double box_intersection(const Box *a, const Box *b);
double box_iou(const Box *a, const Box *b);

/* False if memory runs out. */
bool box_nms_on_host(const j3d_box_nms_call *call);

/* Whether the call's results are right for the sample, but for IoUs that f32 cannot tell from the threshold.
 */
bool box_nms_is_right(const j3d_box_nms_call *call, int64_t sample);

/* ---- Points, in f32 as the rule has it ---- */

typedef struct {
  float centre[3], half_size[3]; /* the second with the margin */
  float cosine, sine;
} BoxFrame;

BoxFrame box_frame(const float box[7], float margin, bool z_is_bottom);

/* Also gives the point in the box's frame. */
static inline bool box_holds(const BoxFrame *frame, const float point[3], float local[3]) {
  const float x = point[0] - frame->centre[0], y = point[1] - frame->centre[1];
  local[0] = x * frame->cosine + y * frame->sine;
  local[1] = y * frame->cosine - x * frame->sine;
  local[2] = point[2] - frame->centre[2];
  return fabsf(local[0]) < frame->half_size[0] && fabsf(local[1]) < frame->half_size[1] &&
         fabsf(local[2]) <= frame->half_size[2];
}

/* ---- Seeded inputs ---- */

enum { CLUSTERED_OBJECTS = 64 };

/* The index-th number of a seed's stream, in [-1, 1). */
double box_noise(uint64_t seed, int64_t index);

/* As a detector proposes them: box i is a car near object i % CLUSTERED_OBJECTS, whatever the seed. */
void box_clustered(uint64_t seed, int64_t index, float box[7]);

/* Distinct, and in no order. */
float box_score(int64_t index, int64_t count);

/* As in a scan, runs of points lie together, each around one of the first `objects`. */
void box_nearby_point(int64_t index, int64_t objects, float point[3]);
