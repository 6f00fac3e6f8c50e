/* The overlap of boxes. Each operator is one kernel, which takes its struct. */
#include <jit3d/ops/box_overlap.h>

#include "ops/boxes/boxes.h"

enum { ALL_PAIRS, ALIGNED };

static j3d_status all_pairs(const j3d_run *run) {
  const j3d_box_overlap_call *call = run->call;
  const Module *module = run_modules(run)[0];
  TRY(box_dims_check(call->dims, call->columns));
  const int64_t tiles =
      ceil_div(call->a_count, constant_of(run, "ROWS")) * blocks_for(module, ALL_PAIRS, call->b_count);
  return LAUNCH_CHAINED(run->context, module, ALL_PAIRS, call->batch * tiles, *call, run->stream);
}

static j3d_status aligned(const j3d_run *run) {
  const j3d_box_overlap_aligned_call *call = run->call;
  TRY(box_dims_check(call->dims, call->columns));
  return launch_threads(run, ALIGNED, call->pairs, call, sizeof *call);
}

const Implementation box_overlap_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(box_overlap), all_pairs, .reference = box_overlap_reference,
                                         .sample = box_overlap_sample},
                                        {HOOKS_OF(box_overlap_aligned), aligned,
                                         .reference = box_overlap_aligned_reference,
                                         .sample = box_overlap_aligned_sample},
                                        {0}},
};
