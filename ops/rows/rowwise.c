/* Arithmetic on rows of features. */
#include <inttypes.h>

#include <jit3d/ops/rowwise.h>

#include "ops/core/binding.h"

enum { BY_CHUNKS, BY_ELEMENTS, BY_ROWS };

static j3d_status launch(const j3d_run *run) {
  const j3d_rowwise_call *call = run->call;
  REQUIRE(
      !tensor_is_given(&call->other) || call->other_channels == call->channels || call->other_channels == 1,
      "`other` has %" PRId64 " columns, but must have 1 or %" PRId64, call->other_channels, call->channels);
  const int kernel = call->normalise != J3D_ROWWISE_NORMALISE_NONE ? BY_ROWS
                     : tensor_is_in_chunks(&call->input) && tensor_is_in_chunks(&call->other) &&
                             tensor_is_in_chunks(&call->output)
                         ? BY_CHUNKS
                         : BY_ELEMENTS;
  const int64_t threads_a_row[] = {[BY_CHUNKS] = chunks_for(call->input.dtype, call->channels),
                                   [BY_ELEMENTS] = call->channels,
                                   [BY_ROWS] = run->context->target.wave};
  const Module *module = run_modules(run)[0];
  return LAUNCH_CHAINED(run->context, module, kernel,
                        blocks_to_fill(run->context, module, kernel, call->rows * threads_a_row[kernel]),
                        *call, run->stream);
}

j3d_hook rowwise_reference;

const Implementation rowwise_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(rowwise), launch, .reference = rowwise_reference}, {0}},
};
