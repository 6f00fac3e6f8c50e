/* The activations, and a training step's settings and record. */
#include <jit3d/ops/train_step.h>

#include "ops/train/launch.h"

enum { ACTIVATE, ACTIVATE_BACKWARD, BEGIN_STEP, RECORD_STEP };

static j3d_status activate(const j3d_run *run) {
  const j3d_activate_call *call = run->call;
  return LAUNCH_CALL(run, ACTIVATE, call->gaussians, call);
}

static j3d_status activate_backward(const j3d_run *run) {
  const j3d_activate_backward_call *call = run->call;
  return LAUNCH_CALL(run, ACTIVATE_BACKWARD, call->gaussians, call);
}

static j3d_status begin_step(const j3d_run *run) {
  const j3d_begin_step_call *call = run->call;
  return LAUNCH_CALL(run, BEGIN_STEP, call->pixels, call);
}

static j3d_status record_step(const j3d_run *run) {
  const j3d_record_step_call *call = run->call;
  return LAUNCH_CALL(run, RECORD_STEP, 1, call);
}

j3d_hook activate_reference, activate_backward_reference, begin_step_reference, record_step_reference;

const Implementation train_step_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(activate), activate, .reference = activate_reference},
            {HOOKS_OF(activate_backward), activate_backward, .reference = activate_backward_reference},
            {HOOKS_OF(begin_step), begin_step, .reference = begin_step_reference},
            {HOOKS_OF(record_step), record_step, .reference = record_step_reference},
            {0}},
};
