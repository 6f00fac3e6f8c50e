/* The static parameters of BEV pooling, and the templates that they specialise. */
#include <string.h>

#include "ops/bev/bev.h"
#include "ops/common/sort.h"

Pooling pooling_of(j3d_context *context, const Problem *problem) {
  const j3d_bev_problem *fields = (const j3d_bev_problem *)problem->values;
  return (Pooling){.context = context,
                   .dtype = fields->dtype,
                   .channels = (int)fields->channels,
                   .channels_first = fields->channels_first,
                   .fused = same(problem->operation->name, "bev_fused"),
                   .deterministic = fields->deterministic};
}

static bool is_layout(int part) { return part == BEV_LAYOUT || part == BEV_LAYOUT + 1; }

static bool uses(const Pooling *pooling, int part) {
  return part == BEV_SORTING          ? pooling->deterministic
         : part == BEV_SPARSE_FORWARD ? !adds_atomically(pooling)
         : is_layout(part)            ? pooling->channels_first || sums_in_workspace(pooling)
                                      : true;
}

/* A variant's BACK_ parameters are for its backward pass, and the others for its forward pass. */
static j3d_status add_tuned(const Variant *variant, bool backward, Params *params) {
  const Params *all = &variant->request.params;
  for (const Param *param = all->items; param < all->items + all->count; param++)
    if (backward == (strncmp(param->name, "BACK_", 5) == 0))
      TRY(params_set(params, param->name + (backward ? 5 : 0), param->value));
  return J3D_OK;
}

static j3d_status make_request(const Pooling *pooling, const Variant *variant, int part, Request *request) {
  if (part == BEV_SORTING)
    return sort_request(sizeof(uint32_t), request);
  *request = (Request){.name = "bev/map"};
  if (part == BEV_MAPPING)
    return J3D_OK;

  Params *params = &request->params;
  const bool aligned = part % 2 == 0 || part == BEV_SPARSE_FORWARD;
  TRY(params_add(params, "Element=%s CHANNELS=%d ALIGNED=%d", j3d_dtype_name(pooling->dtype),
                 pooling->channels, aligned));
  if (is_layout(part)) {
    FORMAT(request->name, "bev/layout");
    return params_add(params, "CHANNELS_FIRST=%d", pooling->channels_first);
  }
  if (part == BEV_BACKWARD || part == BEV_BACKWARD + 1) {
    FORMAT(request->name, "bev/%s", pooling->fused ? "pixels" : "spread");
  } else if (adds_atomically(pooling)) {
    FORMAT(request->name, "bev/columns");
    TRY(params_add(params, "IN_PLACE=%d", !sums_in_workspace(pooling)));
  } else {
    FORMAT(request->name, "bev/pool");
    TRY(params_add(params, "CHANNELS_FIRST=%d FUSED=%d", pooling->channels_first, pooling->fused));
    if (part == BEV_SPARSE_FORWARD)
      return params_add(params, "ABOUT_THREADS=128 EACH=4 BATCH=1");
    if (pooling->fused)
      return params_add(params, "ABOUT_THREADS=128 EACH=1 BATCH=8");
  }
  /* Unaligned tensors are rare and slow anyway, so all variants share their binaries. The fused backward
   * kernel's parameters also set the order of its sums. */
  return aligned && !(pooling->fused && pooling->deterministic)
             ? add_tuned(variant, part == BEV_BACKWARD, params)
             : J3D_OK;
}

j3d_status bev_requests(const Problem *problem, const Variant *variant, Request *requests, int *count) {
  const Pooling pooling = pooling_of(NULL, problem);
  *count = 0;
  for (int part = 0; part < BEV_PARTS; part++)
    if (uses(&pooling, part))
      TRY(make_request(&pooling, variant, part, &requests[(*count)++]));
  return J3D_OK;
}

const Module *bev_module(const Pooling *pooling, const LoadedVariant *variant, int part) {
  int index = 0;
  for (int earlier = 0; earlier < part; earlier++)
    index += uses(pooling, earlier);
  return variant->modules[index];
}
