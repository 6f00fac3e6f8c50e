/* The sites that a map is tried on, and those that it reaches. */
#include "reference/ops/map.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/ops/map.h>

#include "reference/links.h"

j3d_hook submanifold_map_sample, strided_map_sample, strided_map_reference;

static j3d_status generate_sites(const j3d_tensor *coords, j3d_integer *batch, j3d_integers *shape) {
  Sites sites = {0};
  const bool has_memory = sites_generate(&(Random){1}, (int)coords->cols - 1, coords->rows, &sites);
  if (has_memory)
    memcpy(coords->data, sites.coords, coords->rows * coords->cols * sizeof *sites.coords);
  *batch = sites.batch;
  shape->count = sites.dims;
  memcpy(shape->at, sites.shape, sizeof shape->at);
  free(sites.coords);
  return has_memory ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status submanifold_map_sample(const j3d_run *run) {
  j3d_submanifold_map_call *call = run->call;
  return generate_sites(&call->coords, &call->batch, &call->shape);
}

j3d_status strided_map_sample(const j3d_run *run) {
  j3d_strided_map_call *call = run->call;
  return generate_sites(&call->coords, &call->batch, &call->shape);
}

static void spread(const j3d_integers *given, int32_t values[J3D_MAX_DIMS]) {
  for (int axis = 0; given->count && axis < J3D_MAX_DIMS; axis++)
    values[axis] = given->at[given->count == 1 ? 0 : axis];
}

ConvCase case_on_map(const j3d_run *run) {
  while (run->earlier)
    run = run->earlier;
  const j3d_map_problem *problem = run->problem;
  const j3d_submanifold_map_call *plain = run->call;
  const j3d_strided_map_call *strided = run->call;
  ConvCase layer = {.kind = problem->kind};
  spread(&problem->kernel, layer.kernel);
  spread(&problem->dilation, layer.dilation);
  if (!strcmp(plain->head.op, "row_map")) {
    const int64_t rows = ((const j3d_row_map_call *)run->call)->rows;
    layer.sites = (Sites){.dims = 1, .batch = 1, .shape = {(int32_t)rows}, .count = rows};
    return layer;
  }
  if (layer.kind == J3D_SUBMANIFOLD) {
    spread(&plain->spacing, layer.dilation);
    layer.sites = sites_of(plain->batch, &plain->shape, &plain->coords);
    return layer;
  }
  spread(&problem->stride, layer.stride);
  spread(&strided->padding, layer.padding);
  spread(&strided->output_padding, layer.output_padding);
  layer.sites = sites_of(strided->batch, &strided->shape, &strided->coords);
  layer.out_sites = links_output_grid(&layer);
  layer.out_sites.coords = strided->out_coords.data;
  layer.out_sites.count = *(const int32_t *)strided->out_rows.data;
  return layer;
}

j3d_status strided_map_reference(const j3d_run *run) {
  const j3d_strided_map_call *call = run->call;
  const ConvCase layer = case_on_map(run);
  Sites reached;
  const bool has_memory = links_reach(&layer, &reached);
  const int64_t kept = reached.count < call->capacity ? reached.count : call->capacity;
  if (has_memory)
    memcpy(call->out_coords.data, reached.coords, kept * call->out_coords.cols * sizeof *reached.coords);
  element_store(&call->out_rows, 0, 0, (double)kept);
  element_store(&call->uncapped_count, 0, 0, (double)reached.count);
  free(reached.coords);
  return has_memory ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status report_verdict(const char *name, bool has_memory, const ConvVerdict *verdict) {
  if (!has_memory)
    return OUT_OF_MEMORY();
  return verdict->worst <= 1 ? J3D_OK
                             : FAIL(J3D_ERROR_MISMATCH, "%s[%" PRId64 "][%d] is %g, not %g", name,
                                    verdict->row, verdict->channel, verdict->actual, verdict->expected);
}
