/* Farthest point sampling from a matrix of distances. */
#include <inttypes.h>

#include <jit3d/ops/fps_matrix.h>

#include "ops/core/binding.h"

static j3d_status measure(const j3d_run *run) {
  j3d_fps_matrix_call *call = run->call;
  int64_t in_registers;
  TRY(j3d_variant_constant(run->variant, "IN_REGISTERS", &in_registers));
  call->head.workspace.bytes = call->clouds * max_i64(call->points - in_registers, 0) * sizeof(int32_t);
  return J3D_OK;
}

static j3d_status launch(const j3d_run *run) {
  const j3d_fps_matrix_call *call = run->call;
  if (!call->clouds || !call->samples)
    return J3D_OK;
  REQUIRE(call->points, "%" PRId64 " samples were asked of `distances`, which has no points", call->samples);
  return LAUNCH(run->context, run_modules(run)[0], 0, call->clouds, *call, run->stream);
}

j3d_hook fps_matrix_reference;

const Implementation fps_matrix_implementation = {
    .operators =
        (const j3d_op_hooks[]){{HOOKS_OF(fps_matrix), launch, measure, .reference = fps_matrix_reference},
                               {0}},
    .is_exact = true,
};
