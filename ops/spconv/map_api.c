/* The maps of jit3d/spconv.h. */
#include <inttypes.h>

#include <jit3d/ops/map.h>

#include "ops/spconv/map.h"
#include "runtime/trace.h"

j3d_status j3d_map_plan_create(j3d_context *context, const j3d_map_desc *desc, j3d_map_plan **plan) {
  static const char *const KINDS[] = {"submanifold", "regular", "transposed"};
  j3d_map_desc known;
  Geometry geometry;
  Problem problem;
  char stride[WORD_BYTES], dilation[WORD_BYTES] = "1"; /* a submanifold map's kernels take any */
  TRY(READ_DESCRIPTION(j3d_map_desc, &known, desc, plan));
  TRY(geometry_make(&known, &geometry));
  if (geometry.kind != J3D_SUBMANIFOLD)
    axes_format(known.dims, geometry.dilation, dilation);
  TRY(problem_of("map", &problem, "kind=%s kernel=%s stride=%s dilation=%s inverse=%d backward=%d",
                 KINDS[geometry.kind], WINDOW_TEXT(&geometry.window),
                 axes_format(known.dims, geometry.stride, stride), dilation,
                 geometry.reversible && !geometry.backward, geometry.backward));
  return TYPED_PLAN_CREATE(context, &problem, &ANY_SIZE, &known, plan);
}

void j3d_map_plan_destroy(j3d_map_plan *plan) { j3d_operation_plan_destroy(untyped(plan)); }

static j3d_status geometry_of(const j3d_map_plan *plan, Geometry *geometry) {
  REQUIRE(plan, "`plan` is NULL");
  return geometry_make(untyped(plan)->description, geometry);
}

j3d_status j3d_map_output_shape(const j3d_map_plan *plan, const int32_t *shape, int32_t *out_shape) {
  Geometry geometry;
  REQUIRE_POINTER(shape);
  REQUIRE_POINTER(out_shape);
  TRY(geometry_of(plan, &geometry));
  return geometry_output_shape(&geometry, shape, out_shape);
}

static j3d_status check_capacity(const char *name, int64_t capacity) {
  REQUIRE(capacity >= 0 && capacity <= 1 << 28, "`%s` may have 0 to 2^28 sites, not %" PRId64, name,
          capacity);
  return J3D_OK;
}

j3d_status j3d_map_most_outputs(const j3d_map_plan *plan, int64_t sites, int64_t *outputs) {
  Geometry geometry;
  REQUIRE_POINTER(outputs);
  TRY(geometry_of(plan, &geometry));
  TRY(check_capacity("coords", sites));
  *outputs = sites * geometry_candidates(&geometry);
  return J3D_OK;
}

j3d_status j3d_map_bytes(const j3d_map_plan *plan, int64_t sites, int64_t outputs, size_t *bytes) {
  Geometry geometry;
  REQUIRE_POINTER(bytes);
  TRY(geometry_of(plan, &geometry));
  TRY(check_capacity("coords", sites));
  TRY(check_capacity("out_coords", geometry.kind == J3D_SUBMANIFOLD ? 0 : outputs));
  return map_measure(&geometry, WHOLE_MAP, sites, outputs, bytes, &(size_t){0});
}

j3d_status j3d_map_build(const j3d_map_plan *plan, const j3d_map_args *args, j3d_stream stream,
                         j3d_map *map) {
  TRACE_CALL();
  j3d_map_args known;
  Geometry geometry;
  static const Spelling SPELLINGS[] = {
      {"buffer", .query = "j3d_map_bytes"}, {"capacity", .typed = "out_coords.rows"}, {0}};
  TRY(geometry_of(plan, &geometry));
  REQUIRE_POINTER(map);
  TRY(READ_SIZED(j3d_map_args, &known, args));
  const int dims = geometry.window.dims;
  ((Map *)map)->magic = 0;
#define BOTH_KINDS                                                                                           \
  .batch = known.batch, .shape = integers_of(dims, known.shape), .coords = known.coords,                     \
  .buffer = {known.buffer, known.buffer_bytes}, .map = (j3d_handle *)map
  if (geometry.kind == J3D_SUBMANIFOLD) {
    REQUIRE(!tensor_is_given(&known.out_coords) && !known.out_rows,
            "a submanifold map writes no `out_coords` or `out_rows`: its outputs are its inputs");
    const j3d_submanifold_map_call call = {BARE_HEAD(submanifold_map), BOTH_KINDS,
                                           .spacing = integers_of(dims, geometry.dilation)};
    return op_run(untyped(plan), &call.head, stream, SPELT(SPELLINGS));
  }
  const j3d_strided_map_call call = {BARE_HEAD(strided_map),
                                     BOTH_KINDS,
                                     .padding = integers_of(dims, geometry.padding),
                                     .output_padding = integers_of(dims, geometry.output_padding),
                                     .capacity = known.out_coords.rows,
                                     .out_coords = known.out_coords,
                                     .out_rows = column_at(known.out_rows, J3D_I32, 1)};
  return op_run(untyped(plan), &call.head, stream, SPELT(SPELLINGS));
}

j3d_status j3d_map_count_outputs(j3d_map *map, j3d_stream stream, int64_t *outputs) {
  TRACE_CALL();
  REQUIRE_POINTER(outputs);
  Map *built;
  TRY(map_from_handle((j3d_handle *)map, &built));
  TRY(map_count_outputs(built, stream, outputs));
  const int rows = built->tables[FORWARD].rows;
  return *outputs == rows
             ? J3D_OK
             : FAIL_FOR(J3D_CAUSE_OVERFLOW, J3D_ERROR_DATA,
                        "the map has %" PRId64 " outputs, but the capacity given is %d", *outputs, rows);
}
