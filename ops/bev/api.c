/* jit3d/bev.h */
#include "ops/bev/bev.h"
#include "runtime/trace.h"

j3d_status j3d_bev_plan_create(j3d_context *context, const j3d_bev_desc *desc, j3d_bev_plan **plan) {
  j3d_bev_desc known;
  Problem problem;
  TRY(READ_DESCRIPTION(j3d_bev_desc, &known, desc, plan));
  TRY(context_require_device(context));
  TRY(problem_of(known.fused ? "bev_fused" : "bev", &problem,
                 "dtype=%s channels=%d channels_first=%d deterministic=%d", j3d_dtype_name(known.dtype),
                 known.channels, !!known.channels_first, known.deterministic || context->deterministic));
  return TYPED_PLAN_CREATE(context, &problem, &PLAN_OPTIONS(known, points), NULL, plan);
}

void j3d_bev_plan_destroy(j3d_bev_plan *plan) { j3d_operation_plan_destroy(untyped(plan)); }

j3d_status j3d_bev_plan_choice(const j3d_bev_plan *plan, int64_t points, j3d_choice *choice) {
  return j3d_operation_plan_choice(untyped(plan), points, choice);
}

static j3d_status read_map(const j3d_bev_plan *plan, const j3d_bev_map *map, Pooling *pooling,
                           j3d_bev_map *known) {
  REQUIRE(plan, "`plan` is NULL");
  TRY(READ_SIZED(j3d_bev_map, known, map));
  *pooling = pooling_of(untyped(plan)->context, &untyped(plan)->problem);
  return bev_check_map(pooling, known);
}

j3d_status j3d_bev_map_bytes(const j3d_bev_plan *plan, const j3d_bev_map *map, size_t *bytes) {
  Pooling pooling;
  j3d_bev_map known;
  REQUIRE_POINTER(bytes);
  TRY(read_map(plan, map, &pooling, &known));
  *bytes = bev_map_lay_out(&known, bev_map_most_contents(&pooling, known.passes), &(BevMap){0});
  return J3D_OK;
}

j3d_status j3d_bev_workspace_bytes(const j3d_bev_plan *plan, const j3d_bev_map *map, size_t *bytes) {
  Pooling pooling;
  j3d_bev_map known;
  REQUIRE_POINTER(bytes);
  TRY(read_map(plan, map, &pooling, &known));
  *bytes = bev_workspace_bytes(&pooling, &known);
  return J3D_OK;
}

static const Spelling SPELLINGS[] = {
    {"workspace", .query = "j3d_bev_workspace_bytes"}, {"map", "memory", "j3d_bev_map_bytes"},
    {"grad_grid", .typed = "gradients.grid"},          {"grad_features", .typed = "gradients.features"},
    {"grad_depth", .typed = "gradients.depth"},        {0}};

#define GRID_OF(built)                                                                                       \
  .batch = (built).batch,                                                                                    \
  .cells = {3,                                                                                               \
            {(built).z, (built).y_before_x ? (built).y : (built).x,                                          \
             (built).y_before_x ? (built).x : (built).y}},                                                   \
  .passes = (built).passes, .map = {(built).memory, (built).memory_bytes}
#define FRUSTUM_OF(built) .depths = (built).depths, .height = (built).height, .width = (built).width

j3d_status j3d_bev_map_build(const j3d_bev_plan *plan, const j3d_bev_source *source, j3d_bev_map *map,
                             j3d_stream stream) {
  TRACE_CALL();
  Pooling pooling;
  j3d_bev_map known;
  j3d_bev_source from;
  TRY(read_map(plan, map, &pooling, &known));
  REQUIRE(map->size >= offsetof(j3d_bev_map, contents) + sizeof map->contents,
          "`map` is too small to hold `contents`");
  TRY(READ_SIZED(j3d_bev_source, &from, source));
  j3d_bev_map_call call = {CALL_HEAD(bev_map, from),
                           GRID_OF(known),
                           FRUSTUM_OF(known),
                           .y_before_x = !!known.y_before_x,
                           .points = known.points,
                           .coords = from.coords,
                           .positions = from.positions,
                           .lower = {3, {0, 0, 0}},
                           .step = {3, {1, 1, 1}},
                           .starts = from.starts,
                           .lengths = from.lengths,
                           .ranks_bev = from.ranks_bev,
                           .ranks_depth = from.ranks_depth,
                           .ranks_feat = from.ranks_feat};
  for (int axis = 0; axis < 3 && tensor_is_given(&from.positions); axis++) {
    call.lower.at[axis] = from.lower[axis];
    call.step.at[axis] = from.step[axis];
  }
  call.head.op = pooling.fused ? "bev_fused_map" : "bev_map";
  const j3d_status status = op_run(untyped(plan), &call.head, stream, SPELT(SPELLINGS));
  if (status != J3D_ERROR_ARGUMENT) /* which leaves the memory as it was */
    map->contents = status == J3D_OK ? bev_map_contents(&pooling, known.passes, source_of(&call)) : 0;
  return status;
}

static j3d_status read_pass(const j3d_bev_plan *plan, const j3d_bev_map *map, const j3d_bev_args *args,
                            bool *is_fused, j3d_bev_map *known, j3d_bev_args *known_args) {
  Pooling pooling;
  TRY(read_map(plan, map, &pooling, known));
  TRY(READ_SIZED(j3d_bev_args, known_args, args));
  REQUIRE(known->contents, "the map has not been built; call j3d_bev_map_build");
  *is_fused = pooling.fused;
  return J3D_OK;
}

/* A map says what it holds, which the operators otherwise work out from their `source`. */
static j3d_status run_pass(const j3d_bev_plan *plan, const j3d_call *call, j3d_bev_map *built,
                           j3d_stream stream) {
  return op_run(untyped(plan), call, stream, &(CallOptions){SPELLINGS, .extra = &built->contents});
}

#define PLAIN_PASS(name, built, args) CALL_HEAD(name, args), GRID_OF(built), .points = (built).points
#define FUSED_PASS(name, built, args)                                                                        \
  CALL_HEAD(name, args), GRID_OF(built), FRUSTUM_OF(built),                                                  \
      .images = (built).points / (built).depths / (built).height / (built).width,                            \
      .features = (args).features, .depth = (args).depth

j3d_status j3d_bev_forward(const j3d_bev_plan *plan, const j3d_bev_map *map, const j3d_bev_args *args,
                           j3d_stream stream) {
  TRACE_CALL();
  bool is_fused;
  j3d_bev_map built;
  j3d_bev_args known;
  TRY(read_pass(plan, map, args, &is_fused, &built, &known));
  if (is_fused)
    return run_pass(plan, &(j3d_bev_fused_call){FUSED_PASS(bev_fused, built, known), .grid = known.grid}.head,
                    &built, stream);
  REQUIRE(!tensor_is_given(&known.depth), "`depth` is given, but the plan is not `fused`");
  const j3d_bev_call call = {PLAIN_PASS(bev, built, known), .features = known.features, .grid = known.grid};
  return run_pass(plan, &call.head, &built, stream);
}

j3d_status j3d_bev_backward(const j3d_bev_plan *plan, const j3d_bev_map *map, const j3d_bev_args *args,
                            const j3d_bev_gradients *gradients, j3d_stream stream) {
  TRACE_CALL();
  bool is_fused;
  j3d_bev_map built;
  j3d_bev_args known;
  j3d_bev_gradients of;
  TRY(read_pass(plan, map, args, &is_fused, &built, &known));
  TRY(READ_SIZED(j3d_bev_gradients, &of, gradients));
  if (is_fused) {
    const j3d_bev_fused_backward_call call = {FUSED_PASS(bev_fused_backward, built, known),
                                              .grad_grid = of.grid, .grad_features = of.features,
                                              .grad_depth = of.depth};
    return run_pass(plan, &call.head, &built, stream);
  }
  REQUIRE(!tensor_is_given(&of.depth), "`gradients.depth` is given, but the plan is not `fused`");
  const j3d_bev_backward_call call = {PLAIN_PASS(bev_backward, built, known), .grad_grid = of.grid,
                                      .grad_features = of.features};
  return run_pass(plan, &call.head, &built, stream);
}
