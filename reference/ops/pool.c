/* Judging pooling over a map, and its gradient. */
#include "reference/pool.h"

#include <jit3d/ops/pool.h>

#include "reference/ops/map.h"

j3d_hook pool_judge, pool_backward_judge;

/* `forward` is the run of `pool`, and `call` that of its gradient or NULL. */
static j3d_status judge(const j3d_run *forward, const j3d_pool_backward_call *call) {
  const j3d_pool_problem *problem = forward->problem;
  const j3d_pool_call *pooled = forward->call;
  ConvCase layer = case_on_map(forward);
  ConvVerdict of_output, of_gradient;
  layer.dtype = problem->dtype;
  layer.in_channels = layer.out_channels = (int)problem->channels;
  layer.input = pooled->input.data;
  layer.grad_output = call ? call->grad_output.data : NULL;
  const bool has_memory = pool_check(&layer, problem->mode, call ? NULL : pooled->output.data,
                                     call ? call->grad_input.data : NULL, &of_output, &of_gradient);
  return report_verdict(call ? "grad_input" : "output", has_memory, call ? &of_gradient : &of_output);
}

j3d_status pool_judge(const j3d_run *run) { return judge(run, NULL); }

j3d_status pool_backward_judge(const j3d_run *run) { return judge(run->earlier, run->call); }
