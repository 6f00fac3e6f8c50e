/* The hooks of grouping and interpolation. */
#include <jit3d/operation.h>
#include <jit3d/ops/group.h>

#include "base/status.h"
#include "reference/lists.h"

j3d_hook group_reference, group_backward_reference, interpolate_reference, interpolate_backward_reference;

#define LISTS_OF(call, ...)                                                                                  \
  (&(Lists){(call)->clouds, (call)->offsets.data, (call)->query_offsets.data, &(call)->indices, __VA_ARGS__, \
            NULL})

static j3d_status apply(const Lists *lists, bool backward) {
  return lists_reference(lists, backward) ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status group_reference(const j3d_run *run) {
  const j3d_group_call *call = run->call;
  return apply(LISTS_OF(call, NULL, call->channels_first, &call->features, &call->grouped), false);
}

j3d_status group_backward_reference(const j3d_run *run) {
  const j3d_group_backward_call *call = run->call;
  return apply(LISTS_OF(call, NULL, call->channels_first, &call->grad_features, &call->grad_grouped), true);
}

j3d_status interpolate_reference(const j3d_run *run) {
  const j3d_interpolate_call *call = run->call;
  return apply(LISTS_OF(call, call->weights.data, false, &call->features, &call->mixed), false);
}

j3d_status interpolate_backward_reference(const j3d_run *run) {
  const j3d_interpolate_backward_call *call = run->call;
  return apply(LISTS_OF(call, call->weights.data, false, &call->grad_features, &call->grad_mixed), true);
}
