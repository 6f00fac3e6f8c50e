/* Z-order and Hilbert codes. */
#include "templates/segments/codes.h"

#include <jit3d/ops/curve_codes.h>

#include "ops/core/binding.h"
#include "ops/segments/integers.h"

static j3d_status launch(const j3d_run *run) {
  const j3d_curve_codes_call *call = run->call;
  const Module *module = run_modules(run)[0];
  CurveCodesArgs args = {.coords = integer_array_of(&call->coords),
                         .batch = integer_array_of(&call->batch),
                         .codes = call->codes.data,
                         .coords_stride = tensor_stride(&call->coords),
                         .codes_stride = tensor_stride(&call->codes),
                         .fault = run->context->fault,
                         .rows = (int)call->rows,
                         .depth = (int)call->depth,
                         .curve_count = (int)call->curves.count};
  for (int i = 0; i < args.curve_count; i++)
    args.curves |= (unsigned)call->curves.at[i] << 8 * i;
  return LAUNCH_CHAINED(run->context, module, 0, blocks_for(module, 0, call->rows), args, run->stream);
}

j3d_hook curve_codes_reference;

const Implementation curve_codes_implementation = {
    .operators =
        (const j3d_op_hooks[]){{HOOKS_OF(curve_codes), launch, .reference = curve_codes_reference}, {0}},
};
