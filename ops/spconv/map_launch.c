/* The operation `map`: from its problem and calls to a build. */
#include <jit3d/ops/map.h>

#include "ops/spconv/map.h"

static j3d_status spread(const char *name, const j3d_integers *given, int dims, int32_t *values) {
  REQUIRE(given->count == 1 || given->count == dims, "%s is %s, but the kernel has %d axes", name,
          axes_format((int)given->count, given->at, (char[WORD_BYTES]){0}), dims);
  for (int axis = 0; axis < dims; axis++)
    values[axis] = given->at[given->count == 1 ? 0 : axis];
  return J3D_OK;
}

static j3d_status geometry_of(const j3d_map_problem *problem, Geometry *geometry) {
  j3d_map_desc desc = {.dims = (int32_t)problem->kernel.count,
                       .kind = problem->kind,
                       .inverse = (int32_t)problem->inverse,
                       .backward = (int32_t)problem->backward};
  TRY(spread("kernel", &problem->kernel, desc.dims, desc.kernel));
  TRY(spread("stride", &problem->stride, desc.dims, desc.stride));
  TRY(spread("dilation", &problem->dilation, desc.dims, desc.dilation));
  return geometry_make(&desc, geometry);
}

static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  Geometry geometry;
  TRY(geometry_of((const j3d_map_problem *)problem->values, &geometry));
  return map_list_requests(&geometry, requests, count);
}

/* Listing the requests has shown that the problem has a geometry. */
static void bind(j3d_variant *variant) {
  geometry_of((const j3d_map_problem *)variant->plan->problem.values, variant->bound);
}

static const Geometry *planned(const j3d_run *run) { return run->variant->bound; }

static MapLayout layout_of(const j3d_run *run, bool is_lean) {
  return is_lean ? LEAN_MAP : run_extend(run) ? GROWING_MAP : WHOLE_MAP;
}

static j3d_status measure(const j3d_run *run, bool is_lean, int64_t sites, int64_t outputs,
                          j3d_buffer *buffer) {
  return map_measure(planned(run), layout_of(run, is_lean), sites, outputs, &buffer->bytes,
                     &((j3d_call *)run->call)->workspace.bytes);
}

/* ---- Submanifold ---- */

static j3d_status measure_submanifold(const j3d_run *run) {
  j3d_submanifold_map_call *call = run->call;
  REQUIRE(planned(run)->kind == J3D_SUBMANIFOLD, "submanifold_map needs the `kind` submanifold");
  return measure(run, call->lean, call->sites, 0, &call->buffer);
}

static j3d_status build_submanifold(const j3d_run *run) {
  const j3d_submanifold_map_call *call = run->call;
  MapJob job = {*planned(run), site_list_of(&call->coords), .buffer = call->buffer.data,
                .layout = layout_of(run, call->lean), .is_serial = call->serial};
  for (int axis = 0; axis < call->spacing.count; axis++)
    job.geometry.dilation[axis] = call->spacing.at[axis];
  TRY(grid_make(call->batch, &call->shape, &job.grid));
  return map_build(run, &job, (Map *)call->map);
}

static j3d_status measure_rows(const j3d_run *run) {
  j3d_row_map_call *call = run->call;
  REQUIRE(planned(run)->kind == J3D_SUBMANIFOLD && planned(run)->window.taps == 1,
          "row_map needs the `kind` submanifold, and a `kernel` of one tap");
  return map_measure(planned(run), LEAN_MAP, call->rows, 0, &call->buffer.bytes, &(size_t){0});
}

static j3d_status build_rows(const j3d_run *run) {
  const j3d_row_map_call *call = run->call;
  const MapJob job = {*planned(run),
                      {.device_rows = call->count.data, .capacity = (int)call->rows},
                      .buffer = call->buffer.data,
                      .layout = LEAN_MAP,
                      .is_serial = call->serial,
                      .links_rows = true};
  return map_build(run, &job, (Map *)call->map);
}

/* ---- Regular and transposed ---- */

static j3d_status measure_strided(const j3d_run *run) {
  j3d_strided_map_call *call = run->call;
  REQUIRE(planned(run)->kind != J3D_SUBMANIFOLD, "strided_map needs the `kind` regular or transposed");
  return measure(run, call->lean, call->sites, call->capacity, &call->buffer);
}

static j3d_status strided_job(const j3d_run *run, MapJob *job) {
  const j3d_strided_map_call *call = run->call;
  j3d_integers out_shape = {.count = call->shape.count};
  *job = (MapJob){*planned(run),
                  site_list_of(&call->coords),
                  .buffer = call->buffer.data,
                  .layout = layout_of(run, call->lean),
                  .is_serial = call->serial,
                  .out_coords = call->out_coords,
                  .out_rows = call->out_rows.data,
                  .uncapped_count = call->uncapped_count.data};
  TRY(geometry_pad(&job->geometry, call->padding.at, call->output_padding.at));
  TRY(grid_make(call->batch, &call->shape, &job->grid));
  TRY(geometry_output_shape(&job->geometry, call->shape.at, out_shape.at));
  if (grid_make(call->batch, &out_shape, &job->out_grid) != J3D_OK)
    return FAIL_IN(J3D_ERROR_ARGUMENT, "in the output");
  return J3D_OK;
}

static j3d_status build_strided(const j3d_run *run) {
  MapJob job;
  TRY(strided_job(run, &job));
  return map_build(run, &job, (Map *)((const j3d_strided_map_call *)run->call)->map);
}

static j3d_status count_strided(const j3d_run *run, int64_t *needed) {
  MapJob job;
  TRY(strided_job(run, &job));
  return map_await_outputs(run, &job, (Map *)((const j3d_strided_map_call *)run->call)->map, needed);
}

static int64_t most_outputs(const void *problem, const j3d_call *call) {
  Geometry geometry;
  return geometry_of(problem, &geometry) == J3D_OK
             ? ((const j3d_strided_map_call *)call)->sites * geometry_candidates(&geometry)
             : 0;
}

static void choose(const j3d_context *context, const j3d_call *call, void *problem) {
  (void)context;
  ((j3d_map_problem *)problem)->kind = same(call->op, "strided_map") ? J3D_REGULAR : J3D_SUBMANIFOLD;
}

j3d_hook submanifold_map_sample, strided_map_sample, strided_map_reference;

const Implementation map_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(submanifold_map), build_submanifold, measure_submanifold,
                                         .sample = submanifold_map_sample},
                                        {HOOKS_OF(strided_map), build_strided, measure_strided, count_strided,
                                         .reference = strided_map_reference, .sample = strided_map_sample},
                                        {HOOKS_OF(row_map), build_rows, .measure = measure_rows},
                                        {0}},
    .list_requests = list_requests,
    .bound_bytes = sizeof(Geometry),
    .bind = bind,
    .choose = choose,
    .most_capacity = most_outputs,
};
