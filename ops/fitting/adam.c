/* Adam: a launch for each ADAM_TENSORS of the lists. */
#include "templates/fitting/adam.h"

#include <inttypes.h>
#include <math.h>

#include <jit3d/ops/adam.h>

#include "ops/core/binding.h"

/* All of them, so that a refused call changes nothing. */
static j3d_status check_lengths(const j3d_adam_call *call) {
  REQUIRE(!tensor_is_given(&call->rates) || call->rates.rows == call->parameters.count,
          "`rates` has %" PRId64 " entries, but there are %" PRId64 " tensors", call->rates.rows,
          call->parameters.count);
  for (int64_t i = 0; tensor_is_given(&call->visible) && i < call->parameters.count; i++) {
    const int64_t length = call->parameters.items[i].rows, rows = call->visible.rows;
    REQUIRE(rows ? length % rows == 0 && length / rows <= INT32_MAX : length == 0,
            "`visible` has %" PRId64 " rows, but item %" PRId64 " of `parameters` has %" PRId64 " elements",
            rows, i, length);
  }
  return J3D_OK;
}

static AdamTensor tensor_at(const j3d_adam_call *call, int64_t i) {
  const float *rates = call->rates.data;
  AdamTensor tensor = {.parameters = call->parameters.items[i].data,
                       .exp_avg = call->exp_avg.items[i].data,
                       .exp_avg_sq = call->exp_avg_sq.items[i].data,
                       .gradients = call->gradients.items[i].data,
                       .rate = rates ? rates + i * tensor_stride(&call->rates) : NULL,
                       .length = call->parameters.items[i].rows};
  const uintptr_t addresses = (uintptr_t)tensor.parameters | (uintptr_t)tensor.exp_avg |
                              (uintptr_t)tensor.exp_avg_sq | (uintptr_t)tensor.gradients;
  tensor.is_aligned = addresses % (ADAM_RUN * sizeof(float)) == 0;
  tensor.width = (unsigned)(tensor.length / max_i64(call->visible.rows, 1));
  return tensor;
}

static AdamDecay decay_of(double beta) {
  return (AdamDecay){(float)beta, (float)(1 - beta), (float)log(beta)};
}

static j3d_status launch(const j3d_run *run) {
  const j3d_adam_call *call = run->call;
  const Module *module = run_modules(run)[0];
  TRY(check_lengths(call));
  AdamArgs args = {.visible = call->visible.data,
                   .device_rows = call->visible.device_rows,
                   .device_step = call->device_step.data,
                   .skip = call->skip.data,
                   .visible_stride = tensor_stride(&call->visible),
                   .visible_is_bytes = call->visible_dtype == J3D_U8,
                   .step = (int)call->step,
                   .first = decay_of(call->beta1),
                   .second = decay_of(call->beta2),
                   .rate = (float)call->rate,
                   .epsilon = (float)call->epsilon};
  for (int64_t first = 0; first < call->parameters.count; first += ADAM_TENSORS) {
    int64_t blocks = 0;
    for (int i = 0; i < ADAM_TENSORS; i++) {
      args.tensors[i] = first + i < call->parameters.count ? tensor_at(call, first + i) : (AdamTensor){0};
      args.first_blocks[i] = (int)blocks;
      blocks += blocks_for(module, 0, ceil_div(args.tensors[i].length, ADAM_RUN));
    }
    TRY(LAUNCH_CHAINED(run->context, module, 0, blocks, args, run->stream));
  }
  return J3D_OK;
}

j3d_hook adam_reference;

const Implementation adam_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(adam), launch, .reference = adam_reference}, {0}},
};
