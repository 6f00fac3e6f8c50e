/* Building an index of points, and searching it. */
#include <math.h>

#include <jit3d/ops/neighbours.h>

#include "ops/common/sort.h"
#include "ops/points/clouds.h"
#include "templates/points/tree.h"

enum { SEARCH, INDEX, SORT, REQUESTS };
enum { KEY_BYTES = 8 };
enum {
  SPARE_AXIS_BITS =
      4, /* an axis has 2^this cells for each point of a cloud, to tell those of tight clusters apart */
  LEAST_SORTED_QUERIES = 32768 /* for fewer, packets save less than the sort costs */
};

static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)problem;
  *count = REQUESTS;
  requests[SEARCH] = (Request){.name = "points/search"};
  TRY(params_add_others(&requests[SEARCH].params, &variant->request.params, "PACKETS"));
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
  tree->points = arena_take(&arena, round_up(rows, run->context->target.wave), TREE_POINT_BYTES);
  tree->nodes = arena_take(&arena, nodes, TREE_NODE_BYTES);
  return arena.used;
}

/* ---- Sorting along the curve ---- */

/* Gives the workspace's bytes. */
static size_t lay_out_sort(void *workspace, int64_t clouds, int64_t rows, int axis_bits, IndexArgs *args,
                           SortJob *sort) {
  const int cloud_bits = ceil_log2(clouds);
  Arena arena = {workspace, 0};
  args->axis_bits = (int)min_i64(axis_bits, (64 - cloud_bits) / 3);
  *sort = (SortJob){.key_bytes = KEY_BYTES,
                    .bits = cloud_bits + 3 * args->axis_bits,
                    .capacity = rows,
                    .has_zeroed_counters = true};
  args->frames = arena_take(&arena, clouds, sizeof(Frame));
  sort->keys = args->keys = arena_take(&arena, rows, KEY_BYTES);
  sort->sorted_keys = arena_take(&arena, rows, KEY_BYTES);
  args->order = sort->sorted_values = arena_take(&arena, rows, sizeof(uint32_t));
  args->sort_counters = sort->workspace = arena_take(&arena, 1, sort_workspace_bytes(KEY_BYTES, rows));
  args->sort_counter_vectors = (long long)sort_counter_bytes(sort) / 16;
  return arena.used;
}

static size_t sort_bytes(int64_t clouds, int64_t rows) {
  return lay_out_sort(NULL, clouds, rows, 1, &(IndexArgs){0}, &(SortJob){0});
}

static j3d_status launch_over(const j3d_run *run, int kernel, int64_t threads, const IndexArgs *args) {
  const Module *module = run_modules(run)[INDEX];
  return LAUNCH_CHAINED(run->context, module, kernel, blocks_for(module, kernel, threads), *args,
                        run->stream);
}

/* Leaves the `order` of the `clouds` in `args`. */
static j3d_status sort_along_curve(const j3d_run *run, const j3d_tensor *points, IndexArgs *args) {
  const int axis_bits = ceil_log2(args->clouds.share) + SPARE_AXIS_BITS;
  SortJob sort;
  args->points = points->data;
  args->point_stride = (int)tensor_stride(points);
  args->fault = run->context->fault;
  lay_out_sort(((const j3d_call *)run->call)->workspace.data, args->clouds.count, points->rows, axis_bits,
               args, &sort);
  TRY(launch_over(run, INDEX_FRAMES, (int64_t)args->clouds.count * run->context->target.wave, args));
  TRY(launch_over(run, INDEX_KEYS, points->rows, args));
  return sort_pairs(run->context, run_modules(run)[SORT], &sort, run->stream);
}

/* ---- Building ---- */

static j3d_status measure_build(const j3d_run *run) {
  j3d_point_index_call *call = run->call;
  call->index.bytes = lay_out_tree(run, NULL, call->clouds, call->rows, &(Tree){0});
  call->head.workspace.bytes = sort_bytes(call->clouds, call->rows);
  return J3D_OK;
}

static j3d_status build(const j3d_run *run) {
  const j3d_point_index_call *call = run->call;
  const int wave = run->context->target.wave;
  IndexArgs args = {.kept_offsets = call->index.data};
  TRY(clouds_of(call->clouds, call->rows, &call->offsets, "points", &args.clouds));
  lay_out_tree(run, call->index.data, call->clouds, call->rows, &args.tree);
  TRY(sort_along_curve(run, &call->points, &args));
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

/* Without `queries` the tree's points are searched for, in its own clouds. */
static j3d_status open_search(const j3d_run *run, const j3d_buffer *index, int64_t clouds, int64_t rows,
                              const j3d_tensor *queries, const j3d_tensor *query_offsets, SearchArgs *args) {
  lay_out_tree(run, index->data, clouds, rows, &args->tree);
  args->query_clouds = args->tree.clouds;
  args->queries = queries->data;
  args->query_stride = (int)tensor_stride(queries);
  args->fault = run->context->fault;
  return tensor_is_given(queries)
             ? clouds_of(clouds, queries->rows, query_offsets, "queries", &args->query_clouds)
             : J3D_OK;
}

static j3d_status launch_waves(const j3d_run *run, int kernel, const SearchArgs *args) {
  const Module *module = run_modules(run)[SEARCH];
  return LAUNCH_CHAINED(run->context, module, kernel,
                        blocks_of_waves(run, module, kernel, args->query_clouds.rows), *args, run->stream);
}

static bool may_sort_queries(const j3d_knn_call *call) {
  return tensor_is_given(&call->queries) && call->query_rows >= LEAST_SORTED_QUERIES;
}

/* Queries that are much sparser than the points have few neighbours in common. */
static bool suits_packets(const j3d_run *run, const j3d_knn_call *call) {
  const bool are_dense =
      !tensor_is_given(&call->queries) || (may_sort_queries(call) && 2 * call->query_rows >= call->rows);
  return are_dense && call->k <= MORE_NEAREST &&
         params_number(&run->variant->loaded->variant.request.params, "PACKETS");
}

static j3d_status measure_knn(const j3d_run *run) {
  j3d_knn_call *call = run->call;
  call->index.bytes = lay_out_tree(run, NULL, call->clouds, call->rows, &(Tree){0});
  call->head.workspace.bytes = may_sort_queries(call) ? sort_bytes(call->clouds, call->query_rows) : 0;
  return J3D_OK;
}

static j3d_status knn(const j3d_run *run) {
  const j3d_knn_call *call = run->call;
  SearchArgs args = {.indices = call->indices.data,
                     .squared_distances = call->squared_distances.data,
                     .index_stride = (int)tensor_stride(&call->indices),
                     .distance_stride = (int)tensor_stride(&call->squared_distances),
                     .wanted = (int)call->k,
                     .global_indices = (int)call->global_indices};
  TRY(open_search(run, &call->index, call->clouds, call->rows, &call->queries, &call->query_offsets, &args));
  if (!suits_packets(run, call))
    return launch_waves(run, SEARCH_NEAREST, &args);
  if (args.queries) {
    IndexArgs sorted = {.clouds = args.query_clouds};
    TRY(sort_along_curve(run, &call->queries, &sorted));
    args.order = sorted.order;
  }
  const Module *module = run_modules(run)[SEARCH];
  const int kernel = call->k <= FEW_NEAREST ? SEARCH_PACKETS_OF_FEW : SEARCH_PACKETS_OF_MORE;
  return LAUNCH_CHAINED(run->context, module, kernel, blocks_for(module, kernel, args.query_clouds.rows),
                        args, run->stream);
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
  SearchArgs args = {.indices = call->indices.data,
                     .counts = call->counts.data,
                     .index_stride = (int)tensor_stride(&call->indices),
                     .wanted = (int)call->samples,
                     .global_indices = (int)call->global_indices,
                     .pads_with_first = call->padding == J3D_NEIGHBOURS_PADDING_FIRST,
                     .is_cube = is_cube,
                     .inner_extent = is_cube ? inner : inner * inner,
                     .outer_extent = is_cube ? outer : outer * outer};
  if (call->region != J3D_NEIGHBOURS_REGION_OPEN_BALL)
    args.outer_extent = nextafterf(args.outer_extent, INFINITY);
  TRY(open_search(run, &call->index, call->clouds, call->rows, &call->queries, &call->query_offsets, &args));
  return launch_waves(run, SEARCH_BALL, &args);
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
