/* Judging the searches of an index, by the points that an earlier call built it from. */
#include "reference/neighbours.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/operation.h>
#include <jit3d/ops/neighbours.h>

#include "base/numbers.h"
#include "base/status.h"

/* Brute force is slow, so of a large job only evenly spread queries are judged. */
enum { MOST_DISTANCES = 1 << 26 };

j3d_hook knn_judge, ball_query_judge;

typedef struct {
  const j3d_point_index_call *built;
  const j3d_tensor *queries, *query_offsets, *indices;
  bool global_indices;
  int32_t *wanted; /* one query's indices */
} Judge;

/* What the query should find, counted within its cloud. It judges any other results itself. */
typedef j3d_status Searcher(const void *call, PointSet cloud, int64_t query, const float *at,
                            int32_t *wanted);

static j3d_status judge_query(const Judge *judge, Searcher *search, const void *call, int64_t query) {
  const j3d_point_index_call *built = judge->built;
  const int64_t cloud = cloud_holding(judge->query_offsets->data, built->clouds, judge->queries->rows, query);
  const int64_t begin = cloud_start(built->offsets.data, built->clouds, built->rows, cloud),
                end = cloud_start(built->offsets.data, built->clouds, built->rows, cloud + 1);
  TRY(search(call, (PointSet){(const float *)built->points.data + 3 * begin, end - begin}, query,
             (const float *)judge->queries->data + 3 * query, judge->wanted));
  for (int64_t place = 0; place < judge->indices->cols; place++) {
    const int64_t wanted =
                      judge->wanted[place] + (judge->wanted[place] >= 0 && judge->global_indices ? begin : 0),
                  got = (int64_t)j3d_element(judge->indices, query, place);
    if (got != wanted)
      return FAIL(J3D_ERROR_MISMATCH, "indices[%" PRId64 "][%" PRId64 "] is %" PRId64 ", not %" PRId64, query,
                  place, got, wanted);
  }
  return J3D_OK;
}

static j3d_status judge_queries(const j3d_run *run, Judge judge, Searcher *search) {
  const j3d_run *earlier = run->earlier;
  while (strcmp(((const j3d_call *)earlier->call)->op, "point_index") != 0)
    earlier = earlier->earlier;
  judge.built = earlier->call;
  if (!judge.queries->cols) {
    judge.queries = &judge.built->points;
    judge.query_offsets = &judge.built->offsets;
  }
  if (!(judge.wanted = calloc(judge.indices->cols, sizeof *judge.wanted)))
    return OUT_OF_MEMORY();
  const int64_t step = 1 + judge.queries->rows * judge.built->rows / MOST_DISTANCES;
  j3d_status status = J3D_OK;
  for (int64_t query = 0; status == J3D_OK && query < judge.queries->rows; query += step)
    status = judge_query(&judge, search, run->call, query);
  free(judge.wanted);
  return status;
}

static j3d_status search_nearest(const void *any, PointSet cloud, int64_t query, const float *at,
                                 int32_t *wanted) {
  const j3d_knn_call *call = any;
  const float *got = call->squared_distances.data;
  float *distances = calloc(call->k, sizeof *distances);
  if (!distances)
    return OUT_OF_MEMORY();
  nearest_reference(cloud, at, call->k, wanted, distances);
  bool agrees = true;
  for (int64_t place = 0; got && place < call->k; place++)
    agrees &= got[query * call->k + place] == distances[place];
  free(distances);
  return agrees ? J3D_OK : FAIL(J3D_ERROR_MISMATCH, "row %" PRId64 " of `squared_distances` is wrong", query);
}

j3d_status knn_judge(const j3d_run *run) {
  const j3d_knn_call *call = run->call;
  return judge_queries(
      run, (Judge){NULL, &call->queries, &call->query_offsets, &call->indices, call->global_indices, NULL},
      search_nearest);
}

static j3d_status search_region(const void *any, PointSet cloud, int64_t query, const float *at,
                                int32_t *wanted) {
  const j3d_ball_query_call *call = any;
  const Region region = {(float)call->radius, (float)call->inner_radius,
                         call->region != J3D_NEIGHBOURS_REGION_OPEN_BALL,
                         call->region == J3D_NEIGHBOURS_REGION_CLOSED_CUBE};
  const int64_t count = region_reference(cloud, at, &region, call->samples, wanted);
  pad_indices(wanted, count, call->samples, call->padding == J3D_NEIGHBOURS_PADDING_FIRST);
  if (call->counts.data && ((const int32_t *)call->counts.data)[query] != count)
    return FAIL(J3D_ERROR_MISMATCH, "entry %" PRId64 " of `counts` is not %" PRId64, query, count);
  return J3D_OK;
}

j3d_status ball_query_judge(const j3d_run *run) {
  const j3d_ball_query_call *call = run->call;
  return judge_queries(
      run, (Judge){NULL, &call->queries, &call->query_offsets, &call->indices, call->global_indices, NULL},
      search_region);
}
