/* The public calls of maps, and maps as manifests name them. */
#include <stdlib.h>

#include "ops/common/fixed.h"
#include "ops/spconv/map.h"
#include "runtime/trace.h"

struct j3d_map_plan {
  j3d_context *context;
  Geometry geometry;
  const Module *modules[MAX_REQUESTS];
};

static const char *const KINDS[] = {"submanifold", "regular", "transposed", NULL};

static bool is_kind(const char *value) { return KINDS[find_word(KINDS, value)]; }
static bool is_per_axis(const char *value) { return axes_parse(value, (int32_t[J3D_MAX_DIMS]){0}); }

static const ProblemField FIELDS[] = {
    {"kind", "submanifold, regular or transposed", is_kind, "submanifold"},
    KERNEL_FIELD,
    {"stride", "a number from 1 to 4095, or one per axis, as in 2x1x1", is_per_axis, "1"},
    {"dilation", "a number from 1 to 4095, or one per axis, as in 2x1x1", is_per_axis, "1"},
    FLAG_FIELD("inverse"),
    FLAG_FIELD("backward"),
};

static j3d_status read_per_axis(const Params *problem, const char *name, int dims, int32_t *values) {
  const int given = axes_parse(params_get(problem, name), values);
  REQUIRE(given == 1 || given == dims, "%s is %s, but the kernel has %d axes", name,
          params_get(problem, name), dims);
  for (int axis = given; axis < dims; axis++)
    values[axis] = values[0];
  return J3D_OK;
}

static j3d_status list_requests(const Params *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  j3d_map_desc desc = {.kind = find_word(KINDS, params_get(problem, "kind")),
                       .inverse = (int32_t)params_number(problem, "inverse"),
                       .backward = (int32_t)params_number(problem, "backward")};
  Geometry geometry;
  desc.dims = axes_parse(params_get(problem, "kernel"), desc.kernel);
  TRY(read_per_axis(problem, "stride", desc.dims, desc.stride));
  TRY(read_per_axis(problem, "dilation", desc.dims, desc.dilation));
  TRY(geometry_make(&desc, &geometry));
  return map_list_requests(&geometry, requests, count);
}

const Operation MAP = {
    .name = "map",
    .fields = FIELDS,
    .field_count = COUNT_OF(FIELDS),
    .typical_size = 100000,
    .largest_size = MAX_SITES,
    .list_requests = list_requests,
};

static j3d_status load_kernels(j3d_map_plan *plan) {
  const Geometry *geometry = &plan->geometry;
  const int dims = geometry->window.dims;
  char stride[WORD_BYTES], dilation[WORD_BYTES] = "1"; /* a submanifold map's kernels take any */
  if (geometry->kind != J3D_SUBMANIFOLD)
    axes_format(dims, geometry->dilation, dilation);
  return fixed_load(plan->context, &MAP, plan->modules,
                    "kind=%s kernel=%s stride=%s dilation=%s inverse=%d backward=%d", KINDS[geometry->kind],
                    WINDOW_TEXT(&geometry->window), axes_format(dims, geometry->stride, stride), dilation,
                    geometry->reversible && !geometry->backward, geometry->backward);
}

j3d_status j3d_map_plan_create(j3d_context *context, const j3d_map_desc *desc, j3d_map_plan **plan) {
  REQUIRE_POINTER(plan);
  *plan = NULL;
  j3d_map_desc known;
  j3d_map_plan made = {.context = context};
  TRY(READ_SIZED(j3d_map_desc, &known, desc));
  TRY(geometry_make(&known, &made.geometry));
  TRY(load_kernels(&made));
  *plan = malloc(sizeof made);
  if (!*plan)
    return OUT_OF_MEMORY();
  **plan = made;
  return J3D_OK;
}

void j3d_map_plan_destroy(j3d_map_plan *plan) { free(plan); }

j3d_status j3d_map_output_shape(const j3d_map_plan *plan, const int32_t *shape, int32_t *out_shape) {
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(shape);
  REQUIRE_POINTER(out_shape);
  return geometry_output_shape(&plan->geometry, shape, out_shape);
}

j3d_status j3d_map_most_outputs(const j3d_map_plan *plan, int64_t sites, int64_t *outputs) {
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(outputs);
  TRY(check_site_capacity("coords", sites));
  *outputs = sites * geometry_candidates(&plan->geometry);
  return J3D_OK;
}

j3d_status j3d_map_bytes(const j3d_map_plan *plan, int64_t sites, int64_t outputs, size_t *bytes) {
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(bytes);
  TRY(map_check_capacities(&plan->geometry, sites, outputs));
  *bytes = map_buffer_bytes(&plan->geometry, sites, outputs);
  return J3D_OK;
}

j3d_status j3d_map_build(const j3d_map_plan *plan, const j3d_map_args *args, j3d_stream stream,
                         j3d_map *map) {
  TRACE_CALL();
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(map);
  j3d_map_args known;
  TRY(READ_SIZED(j3d_map_args, &known, args));
  return map_build(plan->context, plan->modules, &plan->geometry, &known, stream, (Map *)map);
}

j3d_status j3d_map_count_outputs(j3d_map *map, j3d_stream stream, int64_t *outputs) {
  TRACE_CALL();
  REQUIRE_POINTER(outputs);
  Map *built;
  MapState state;
  TRY(map_from_handle(map, &built));
  REQUIRE(!built->capture,
          "the map is built by a graph, so its count changes with each launch; read `out_rows`");
  TRY(j3d_download(built->context, &state, built->state, sizeof state, stream));
  const int rows = state.tables[FORWARD].rows;
  for (int side = FORWARD; side <= (built->kind == J3D_SUBMANIFOLD ? REVERSE : FORWARD); side++) {
    built->tables[side].rows = rows;
    built->tables[side].is_counted_on_device = false;
  }
  *outputs = state.reached;
  return *outputs == rows ? J3D_OK
                          : FAIL(J3D_ERROR_DATA, "the map has %u outputs, but the capacity given is %d",
                                 state.reached, rows);
}
