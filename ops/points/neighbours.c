/* Building an index of points, and searching it. */
#include <math.h>

#include <jit3d/ops/neighbours.h>

#include "ops/common/sort.h"
#include "ops/points/clouds.h"
#include "templates/points/tree.h"

enum { SEARCH, INDEX, SORT, REQUESTS };
enum { KEY_BYTES = 8 };

static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)problem;
  *count = REQUESTS;
  requests[SEARCH] = variant->request;
  requests[INDEX] = (Request){.name = "points/index"};
  return sort_request(KEY_BYTES, &requests[SORT]);
}

/* Gives the index's bytes. */
static size_t lay_out_tree(const j3d_run *run, void *index, int64_t clouds, int64_t rows, Tree *tree) {
  Arena arena = {index, 0};
  int64_t nodes = 0;
  for (int64_t level = 0, count = rows; level < TREE_LEVELS; level++) {
    tree->first_nodes[level] = (int)nodes;
    count = ceil_div(count, run->context->target.wave);
    nodes += count;
  }
  tree->clouds = (Clouds){
      .offsets = arena_take(&arena, clouds + 1, sizeof(int)), .count = (int)clouds, .rows = (int)rows};
  tree->points = arena_take(&arena, rows, TREE_POINT_BYTES);
  tree->nodes = arena_take(&arena, nodes, TREE_NODE_BYTES);
  return arena.used;
}

/* ---- Building ---- */

/* Gives the workspace's bytes. An axis has about as many cells as a cloud has points, which is enough to tell
 * apart those of tight clusters. */
static size_t lay_out_build(const j3d_point_index_call *call, void *workspace, IndexArgs *args,
                            SortJob *sort) {
  const int cloud_bits = ceil_log2(call->clouds),
            most_bits = (int)min_i64(MOST_AXIS_BITS, (64 - cloud_bits) / 3);
  Arena arena = {workspace, 0};
  args->axis_bits = (int)min_i64(ceil_log2(ceil_div(call->rows, call->clouds)) + 1, most_bits);
  *sort = (SortJob){.key_bytes = KEY_BYTES,
                    .bits = cloud_bits + 3 * args->axis_bits,
                    .capacity = call->rows,
                    .has_zeroed_counters = true};
  args->frames = arena_take(&arena, call->clouds, sizeof(Frame));
  sort->keys = args->keys = arena_take(&arena, call->rows, KEY_BYTES);
  sort->sorted_keys = arena_take(&arena, call->rows, KEY_BYTES);
  args->order = sort->sorted_values = arena_take(&arena, call->rows, sizeof(uint32_t));
  args->sort_counters = sort->workspace = arena_take(&arena, 1, sort_workspace_bytes(KEY_BYTES, call->rows));
  args->sort_counter_vectors = (long long)sort_counter_bytes(sort) / 16;
  return arena.used;
}

static j3d_status measure_build(const j3d_run *run) {
  j3d_point_index_call *call = run->call;
  call->index.bytes = lay_out_tree(run, NULL, call->clouds, call->rows, &(Tree){0});
  call->head.workspace.bytes = lay_out_build(call, NULL, &(IndexArgs){0}, &(SortJob){0});
  return J3D_OK;
}

static j3d_status launch_over(const j3d_run *run, int kernel, int64_t threads, const IndexArgs *args) {
  const Module *module = run_modules(run)[INDEX];
  return LAUNCH_CHAINED(run->context, module, kernel, blocks_for(module, kernel, threads), *args,
                        run->stream);
}

static j3d_status build(const j3d_run *run) {
  const j3d_point_index_call *call = run->call;
  const int wave = run->context->target.wave;
  IndexArgs args = {.points = call->points.data,
                    .kept_offsets = call->index.data,
                    .fault = run->context->fault,
                    .point_stride = (int)tensor_stride(&call->points)};
  SortJob sort;
  TRY(clouds_of(call->clouds, call->rows, &call->offsets, "points", &args.clouds));
  lay_out_tree(run, call->index.data, call->clouds, call->rows, &args.tree);
  lay_out_build(call, call->head.workspace.data, &args, &sort);

  TRY(launch_over(run, INDEX_FRAMES, call->clouds * wave, &args));
  TRY(launch_over(run, INDEX_KEYS, call->rows, &args));
  TRY(sort_pairs(run->context, run_modules(run)[SORT], &sort, run->stream));
  TRY(launch_over(run, INDEX_POINTS, call->rows, &args));
  /* A search starts at a level of at most a wave of nodes. */
  for (int64_t children = ceil_div(call->rows, wave); children > wave; children = ceil_div(children, wave)) {
    args.level++;
    args.children = (int)children;
    TRY(launch_over(run, INDEX_NODES, children, &args));
  }
  return J3D_OK;
}

/* ---- Searching ---- */

/* The members that the calls of both searches have. */
#define SEARCH_ARGS(run, call)                                                                               \
  .queries = (call)->queries.data, .indices = (call)->indices.data, .fault = (run)->context->fault,          \
  .query_stride = (int)tensor_stride(&(call)->queries),                                                      \
  .index_stride = (int)tensor_stride(&(call)->indices), .wanted = (int)(call)->indices.cols,                 \
  .global_indices = (int)(call)->global_indices

static j3d_status launch_search(const j3d_run *run, int kernel, const SearchArgs *args) {
  const Module *module = run_modules(run)[SEARCH];
  return LAUNCH_CHAINED(run->context, module, kernel,
                        blocks_of_waves(run, module, kernel, args->query_clouds.rows), *args, run->stream);
}

static j3d_status measure_knn(const j3d_run *run) {
  j3d_knn_call *call = run->call;
  call->index.bytes = lay_out_tree(run, NULL, call->clouds, call->rows, &(Tree){0});
  return J3D_OK;
}

static j3d_status knn(const j3d_run *run) {
  const j3d_knn_call *call = run->call;
  SearchArgs args = {SEARCH_ARGS(run, call), .squared_distances = call->squared_distances.data,
                     .distance_stride = (int)tensor_stride(&call->squared_distances)};
  TRY(clouds_of(call->clouds, call->query_rows, &call->query_offsets, "queries", &args.query_clouds));
  lay_out_tree(run, call->index.data, call->clouds, call->rows, &args.tree);
  return launch_search(run, SEARCH_NEAREST, &args);
}

static j3d_status measure_ball_query(const j3d_run *run) {
  j3d_ball_query_call *call = run->call;
  call->index.bytes = lay_out_tree(run, NULL, call->clouds, call->rows, &(Tree){0});
  return J3D_OK;
}

static j3d_status ball_query(const j3d_run *run) {
  const j3d_ball_query_call *call = run->call;
  const bool is_cube = call->region == J3D_NEIGHBOURS_REGION_CLOSED_CUBE;
  const float inner = (float)call->inner_radius, outer = (float)call->radius;
  SearchArgs args = {SEARCH_ARGS(run, call),
                     .counts = call->counts.data,
                     .pads_with_first = call->padding == J3D_NEIGHBOURS_PADDING_FIRST,
                     .is_cube = is_cube,
                     .inner_extent = is_cube ? inner : inner * inner,
                     .outer_extent = is_cube ? outer : outer * outer};
  if (call->region != J3D_NEIGHBOURS_REGION_OPEN_BALL)
    args.outer_extent = nextafterf(args.outer_extent, INFINITY);
  TRY(clouds_of(call->clouds, call->query_rows, &call->query_offsets, "queries", &args.query_clouds));
  lay_out_tree(run, call->index.data, call->clouds, call->rows, &args.tree);
  return launch_search(run, SEARCH_BALL, &args);
}

j3d_hook knn_judge, ball_query_judge;

const Implementation neighbours_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(point_index), .launch = build, measure_build},
                                        {HOOKS_OF(knn), knn, measure_knn, .verify = knn_judge},
                                        {HOOKS_OF(ball_query), ball_query, measure_ball_query,
                                         .verify = ball_query_judge},
                                        {0}},
    .list_requests = list_requests,
    .is_exact = true,
};
