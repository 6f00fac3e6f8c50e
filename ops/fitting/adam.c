/* Adam: a launch for each ADAM_TENSORS of the lists, or one for the harmonics. */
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

static AdamTensor with_alignment(AdamTensor tensor) {
  const uintptr_t addresses = (uintptr_t)tensor.parameters | (uintptr_t)tensor.exp_avg |
                              (uintptr_t)tensor.exp_avg_sq | (uintptr_t)tensor.gradients;
  tensor.is_aligned = addresses % (ADAM_RUN * sizeof(float)) == 0;
  return tensor;
}

static AdamTensor tensor_at(const j3d_adam_call *call, int64_t i) {
  const float *rates = call->rates.data;
  const int64_t length = call->parameters.items[i].rows;
  return with_alignment((AdamTensor){.parameters = call->parameters.items[i].data,
                                     .exp_avg = call->exp_avg.items[i].data,
                                     .exp_avg_sq = call->exp_avg_sq.items[i].data,
                                     .gradients = call->gradients.items[i].data,
                                     .rate = rates ? rates + i * tensor_stride(&call->rates) : NULL,
                                     .length = length,
                                     .width = (unsigned)(length / max_i64(call->visible.rows, 1))});
}

static AdamDecay decay_of(double beta) {
  return (AdamDecay){(float)beta, (float)(1 - beta), (float)log(beta)};
}

/* The members that both operators have. */
#define RULE_OF(call)                                                                                        \
  ((AdamRule){.visible = (call)->visible.data,                                                               \
              .device_rows = (call)->visible.device_rows,                                                    \
              .device_step = (call)->device_step.data,                                                       \
              .skip = (call)->skip.data,                                                                     \
              .visible_stride = tensor_stride(&(call)->visible),                                             \
              .visible_is_bytes = (call)->visible_dtype == J3D_U8,                                           \
              .step = (int)(call)->step,                                                                     \
              .first = decay_of((call)->beta1),                                                              \
              .second = decay_of((call)->beta2),                                                             \
              .rate = (float)(call)->rate,                                                                   \
              .epsilon = (float)(call)->epsilon})

static j3d_status step_list(const j3d_run *run) {
  const j3d_adam_call *call = run->call;
  const Module *module = run_modules(run)[0];
  TRY(check_lengths(call));
  AdamArgs args = {.rule = RULE_OF(call)};
  for (int64_t first = 0; first < call->parameters.count; first += ADAM_TENSORS) {
    int64_t blocks = 0;
    for (int i = 0; i < ADAM_TENSORS; i++) {
      args.tensors[i] = first + i < call->parameters.count ? tensor_at(call, first + i) : (AdamTensor){0};
      args.first_blocks[i] = (int)blocks;
      blocks += blocks_for(module, ADAM_LIST, ceil_div(args.tensors[i].length, ADAM_RUN));
    }
    TRY(LAUNCH_CHAINED(run->context, module, ADAM_LIST, blocks, args, run->stream));
  }
  return J3D_OK;
}

static j3d_status step_harmonics(const j3d_run *run) {
  const j3d_adam_harmonics_call *call = run->call;
  const int64_t needed = call->degree * (call->degree + 2);
  REQUIRE(call->terms >= needed, "`parameters` has %" PRId64 " terms, but degree %" PRId64 " needs %" PRId64,
          call->terms, call->degree, needed);
  const AdamHarmonicsArgs args = {.tensor =
                                      with_alignment((AdamTensor){.parameters = call->parameters.data,
                                                                  .exp_avg = call->exp_avg.data,
                                                                  .exp_avg_sq = call->exp_avg_sq.data,
                                                                  .rate = call->rates.data,
                                                                  .length = call->rows * call->terms * 3,
                                                                  .width = (unsigned)call->terms * 3}),
                                  .rule = RULE_OF(call),
                                  .means = call->means.data,
                                  .grad_constant = call->grad_constant.data,
                                  .position = call->position.data,
                                  .gaussians = (int)call->rows,
                                  .degree = (int)call->degree};
  return LAUNCH_CHAINED(run->context, run_modules(run)[0], ADAM_HARMONICS,
                        ceil_div(call->rows, ADAM_HARMONICS_ROWS), args, run->stream);
}

j3d_hook adam_reference, adam_harmonics_reference;

const Implementation adam_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(adam), step_list, .reference = adam_reference},
                                        {HOOKS_OF(adam_harmonics), step_harmonics,
                                         .reference = adam_harmonics_reference},
                                        {0}},
};
