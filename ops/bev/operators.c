/* The operations `bev` and `bev_fused`: from their calls to maps and passes. */
#include <inttypes.h>

#include "ops/bev/bev.h"
#include "reference/frustum.h"

_Static_assert(sizeof(j3d_bev_map_call) == sizeof(j3d_bev_fused_map_call),
               "one set of hooks builds both maps");

static Pooling pooling_in(const j3d_run *run) {
  return pooling_of(run->context, &run->variant->plan->problem);
}

static j3d_status check_frustum(const j3d_bev_map *map) {
  const double image = (double)map->depths * map->height * map->width;
  REQUIRE(map->depths > 0 && map->height > 0 && map->width > 0 && image <= MAX_BEV_POINTS &&
              map->points % (int64_t)image == 0,
          "the map's %" PRId64 " points are not whole images of `depths` %d, `height` %d and `width` %d",
          map->points, map->depths, map->height, map->width);
  return J3D_OK;
}

j3d_status bev_check_map(const Pooling *pooling, const j3d_bev_map *map) {
  REQUIRE(map->batch > 0 && map->z > 0 && map->x > 0 && map->y > 0 &&
              (double)map->batch * map->z * map->x * map->y <= INT32_MAX,
          "the grid is `batch` %d, `z` %d, `x` %d, `y` %d; each must be at least 1, and the cells fewer than "
          "2^31",
          map->batch, map->z, map->x, map->y);
  REQUIRE(map->points >= 0 && map->points <= MAX_BEV_POINTS,
          "`points` is %" PRId64 ", but must be from 0 to 2^28 - 1", map->points);
  REQUIRE((unsigned)map->passes <= J3D_BEV_BACKWARD_ONLY, "`passes` is %d, which is none of j3d_bev_passes",
          (int)map->passes);
  return pooling->fused ? check_frustum(map) : J3D_OK;
}

/* Pooling does not care which of x and y comes first. */
#define GRID_OF(call)                                                                                        \
  .batch = (int32_t)(call)->batch, .z = (call)->cells.at[0], .x = (call)->cells.at[1],                       \
  .y = (call)->cells.at[2], .passes = (call)->passes, .memory = (call)->map.data
#define FRUSTUM_OF(call)                                                                                     \
  .depths = (int32_t)(call)->depths, .height = (int32_t)(call)->height, .width = (int32_t)(call)->width

static j3d_status measure_memory(const Pooling *pooling, const j3d_bev_map *map, j3d_buffer *memory) {
  TRY(bev_check_map(pooling, map));
  memory->bytes = bev_map_lay_out(map, bev_map_most_contents(pooling, map->passes), &(BevMap){0});
  return J3D_OK;
}

/* ---- Maps ---- */

static j3d_bev_map map_to_build(const Pooling *pooling, const j3d_bev_map_call *call) {
  j3d_bev_map map = {GRID_OF(call), FRUSTUM_OF(call), .y_before_x = (int32_t)call->y_before_x,
                     .points = call->points,
                     .contents = bev_map_contents(pooling, call->passes, source_of(call))};
  map.x = call->cells.at[1 + call->y_before_x];
  map.y = call->cells.at[2 - call->y_before_x];
  return map;
}

static j3d_status measure_map(const j3d_run *run) {
  j3d_bev_map_call *call = run->call;
  const Pooling pooling = pooling_in(run);
  const j3d_bev_map map = map_to_build(&pooling, call);
  const bool has_cells = tensor_is_given(&call->coords), has_ranks = tensor_is_given(&call->ranks_bev);
  const int sources = has_cells + tensor_is_given(&call->positions) + has_ranks;
  REQUIRE(sources == 1 && (has_cells || has_ranks || !tensor_is_given(&call->starts)),
          "%d sources were given; give exactly one: `coords`, with or without `starts` and `lengths`, or "
          "`positions`, or `ranks_bev` and `ranks_depth`",
          sources + (sources == 1));
  TRY(measure_memory(&pooling, &map, &call->map));
  call->head.workspace.bytes = bev_map_workspace_bytes(&pooling, &map, has_runs_to_check(call));
  return J3D_OK;
}

static j3d_status build_map(const j3d_run *run) {
  const j3d_bev_map_call *call = run->call;
  const Pooling pooling = pooling_in(run);
  const j3d_bev_map map = map_to_build(&pooling, call);
  REQUIRE(!tensor_is_given(&call->positions) || map.points % map.batch == 0,
          "%" PRId64 " `positions` do not make %d equal samples", map.points, map.batch);
  REQUIRE(!has_runs_to_check(call) || call->ranks <= map.points,
          "the ranks have %" PRId64 " rows, but there are %" PRId64 " points, and each may be named once",
          call->ranks, map.points);
  if (tensor_is_given(&call->ranks_feat))
    TRY(check_frustum(&map));
  return bev_map_build(&pooling, run->variant->loaded, call, &map, run->stream);
}

/* ---- Passes ---- */

/* A call of any of the four operators. */
typedef struct {
  Pooling pooling;
  bool is_backward;
  j3d_bev_map map;
  j3d_buffer *memory;
  j3d_bev_args args;
  j3d_bev_gradients gradients;
} Pass;

/* Each backward operator begins as its forward one does, up to its first tensor that is a gradient. */
static Pass pass_in(const j3d_run *run) {
  j3d_bev_call *plain = run->call;
  j3d_bev_fused_call *fused = run->call;
  const j3d_bev_backward_call *plain_back = run->call;
  const j3d_bev_fused_backward_call *fused_back = run->call;
  Pass pass = {pooling_in(run), .is_backward = ends_with(plain->head.op, "_backward")};
  if (pass.pooling.fused) {
    const double points =
        (double)fused->images * (double)fused->depths * (double)fused->height * (double)fused->width;
    pass.map = (j3d_bev_map){GRID_OF(fused), FRUSTUM_OF(fused),
                             .points = points < 0x1p62 ? (int64_t)points : INT64_MAX};
    pass.memory = &fused->map;
    pass.args = (j3d_bev_args){.features = fused->features, .depth = fused->depth, .grid = fused->grid};
    if (pass.is_backward)
      pass.gradients =
          (j3d_bev_gradients){0, fused_back->grad_grid, fused_back->grad_features, fused_back->grad_depth};
  } else {
    pass.map = (j3d_bev_map){GRID_OF(plain), .points = plain->points};
    pass.memory = &plain->map;
    if (pass.is_backward)
      pass.gradients =
          (j3d_bev_gradients){.grid = plain_back->grad_grid, .features = plain_back->grad_features};
    else
      pass.args = (j3d_bev_args){.features = plain->features, .grid = plain->grid};
  }
  pass.args.workspace = plain->head.workspace.data;
  const int32_t *contents = run_extra(run);
  pass.map.contents = contents ? *contents : bev_map_contents(&pass.pooling, plain->passes, plain->source);
  return pass;
}

static j3d_status measure_pass(const j3d_run *run) {
  const Pass pass = pass_in(run);
  TRY(measure_memory(&pass.pooling, &pass.map, pass.memory));
  REQUIRE(pass.map.passes != (pass.is_backward ? J3D_BEV_FORWARD_ONLY : J3D_BEV_BACKWARD_ONLY),
          "the map's `passes` leave out the %s pass", pass.is_backward ? "backward" : "forward");
  const int needed = pass.is_backward || adds_atomically(&pass.pooling)
                         ? HAS_CELLS
                         : HAS_SPANS | (pass.pooling.deterministic ? IS_ORDERED : 0);
  REQUIRE((pass.map.contents & needed) == needed,
          "the map was built for other `passes`, or by a plan with another `fused` or `deterministic`");
  if (run_extra(run)) /* it may come from another plan, which needs more or less */
    pass.memory->bytes = bev_map_lay_out(&pass.map, pass.map.contents, &(BevMap){0});
  ((j3d_call *)run->call)->workspace.bytes =
      (pass.is_backward ? bev_backward_bytes : bev_forward_bytes)(&pass.pooling, &pass.map);
  return J3D_OK;
}

static j3d_status launch_pass(const j3d_run *run) {
  const Pass pass = pass_in(run);
  const LoadedVariant *variant = run->variant->loaded;
  if (!pass.is_backward)
    return bev_forward(&pass.pooling, variant, &pass.map, &pass.args, run->stream);
  REQUIRE(tensor_is_given(&pass.gradients.features) || tensor_is_given(&pass.gradients.depth),
          "neither `grad_features` nor `grad_depth` is given");
  return bev_backward(&pass.pooling, variant, &pass.map, &pass.args, &pass.gradients, run->stream);
}

/* ---- Choosing and tuning ---- */

static void choose(const j3d_context *context, const j3d_call *call, void *problem) {
  (void)call;
  ((j3d_bev_problem *)problem)->deterministic = context->deterministic;
}

static j3d_status size_of_data(const void *problem, const j3d_tuning_data *data, int64_t *size) {
  (void)problem;
  const int32_t *grid = data->grid;
  *size = data->cells.rows;
  if (!*size)
    return FAIL(J3D_ERROR_UNSUPPORTED, "the data has no cells of a grid");
  REQUIRE(grid[0] > 0 && grid[1] > 0 && grid[2] > 0 && grid[3] > 0 &&
              (double)grid[0] * grid[1] * grid[2] * grid[3] <= INT32_MAX,
          "the grid is %d x %d x %d x %d, but must have from 1 to 2^31 - 1 cells", grid[0], grid[1], grid[2],
          grid[3]);
  return tensor_check("cells", &data->cells, J3D_I32, *size, 4);
}

static j3d_status set_grid(Trial *trial, int64_t points, int32_t batch, int32_t z, int32_t x, int32_t y) {
  TRY(trial_set_integer(trial, "points", points));
  TRY(trial_set_integer(trial, "batch", batch));
  return trial_set(trial,
                   (Setting){.name = "cells", .type = FIELD_INTEGERS, .value.integers = {3, {z, x, y}}});
}

/* The user's cells, or else a generated rig of cameras. */
static j3d_status shape_sample(Trial *trial, const Sample *sample) {
  const j3d_tuning_data *data = sample->data;
  if (data) {
    TRY(set_grid(trial, data->cells.rows, data->grid[0], data->grid[1], data->grid[2], data->grid[3]));
    return trial_set_tensor(trial, "coords", &data->cells);
  }
  const Frustum rig = frustum_generate(1, sample->size);
  TRY(set_grid(trial, frustum_points(&rig), 1, rig.extent[2], rig.extent[0], rig.extent[1]));
  TRY(trial_set_integer(trial, "images", RIG_CAMERAS));
  TRY(trial_set_integer(trial, "depths", rig.depths));
  TRY(trial_set_integer(trial, "height", rig.height));
  TRY(trial_set_integer(trial, "width", rig.width));
  return trial_key(trial, "coords").yaml ? J3D_OK : trial_set_tensor(trial, "positions", &(j3d_tensor){0});
}

j3d_hook bev_map_sample, bev_pool_reference, bev_backward_reference, bev_fused_reference,
    bev_fused_backward_reference;

#define BOTH_FORMS                                                                                           \
  .list_requests = bev_requests, .tunes_every_request = true, .choose = choose, .shape_sample = shape_sample

const Implementation bev_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(bev_map), build_map, measure_map, .sample = bev_map_sample},
            {HOOKS_OF(bev), launch_pass, measure_pass, .reference = bev_pool_reference},
            {HOOKS_OF(bev_backward), launch_pass, measure_pass, .reference = bev_backward_reference},
            {0}},
    .size_of_data = size_of_data,
    BOTH_FORMS,
};

const Implementation bev_fused_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(bev_fused_map), build_map, measure_map, .sample = bev_map_sample},
            {HOOKS_OF(bev_fused), launch_pass, measure_pass, .reference = bev_fused_reference},
            {HOOKS_OF(bev_fused_backward), launch_pass, measure_pass,
             .reference = bev_fused_backward_reference},
            {0}},
    BOTH_FORMS,
};
