/* Farthest point sampling from a matrix of distances, one cloud and sample at a time. */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include <jit3d/operation.h>
#include <jit3d/ops/fps_matrix.h>

#include "base/status.h"
#include "reference/values.h"

typedef struct {
  double nearest;
  bool is_taken;
} Candidate;

/* Takes `last`, and gives the farthest point that is left, or 0 if none is. */
static int64_t next_sample(const j3d_fps_matrix_call *call, int64_t cloud, Candidate *points, int64_t last) {
  int64_t best = -1;
  points[last].is_taken = true;
  for (int64_t i = 0; i < call->points; i++) {
    points[i].nearest =
        fmin(points[i].nearest, element_load(&call->distances, cloud * call->points + last, i));
    if (!points[i].is_taken && (best < 0 || points[i].nearest > points[best].nearest))
      best = i;
  }
  return best < 0 ? 0 : best;
}

j3d_hook fps_matrix_reference;

j3d_status fps_matrix_reference(const j3d_run *run) {
  const j3d_fps_matrix_call *call = run->call;
  Candidate *points = calloc(call->points + 1, sizeof *points);
  if (!points)
    return OUT_OF_MEMORY();
  for (int64_t cloud = 0; cloud < call->clouds; cloud++) {
    for (int64_t i = 0; i < call->points; i++)
      points[i] = (Candidate){INFINITY, false};
    for (int64_t i = 0, last = 0; i < call->samples; i++, last = next_sample(call, cloud, points, last))
      element_store(&call->indices, cloud, i, (double)last);
  }
  free(points);
  return J3D_OK;
}
