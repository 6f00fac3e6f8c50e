/* The statistics of densification, and cloning, splitting and pruning. */
#include "templates/train/densify.h"

#include <inttypes.h>

#include <jit3d/ops/densify.h>

#include "ops/train/launch.h"

static j3d_status tally(const j3d_run *run) {
  const j3d_densify_tally_call *call = run->call;
  return LAUNCH_CALL(run, DENSIFY_TALLY, call->gaussians, call);
}

/* Even with no Gaussians, a block writes the count. */
static int64_t listing_threads(const j3d_densify_choose_call *call) { return max_i64(call->gaussians, 1); }

static size_t choice_bytes(const j3d_run *run) {
  return sizeof(DensifyCounts) +
         sizeof(uint32_t) * blocks_for(run_modules(run)[0], DENSIFY_LIST, listing_threads(run->call));
}

static j3d_status measure_choice(const j3d_run *run) {
  j3d_densify_choose_call *call = run->call;
  call->head.workspace.bytes = choice_bytes(run);
  return J3D_OK;
}

static j3d_status choose(const j3d_run *run) {
  const j3d_densify_choose_call *call = run->call;
  REQUIRE(call->capacity >= call->gaussians, "`capacity` is %" PRId64 ", but there are %" PRId64 " Gaussians",
          call->capacity, call->gaussians);
  TRY(j3d_fill(run->context, call->head.workspace.data, 0, choice_bytes(run), run->stream));
  TRY(LAUNCH_CALL(run, DENSIFY_COUNT, call->gaussians, call));
  TRY(LAUNCH_CALL(run, DENSIFY_FIND_CUTOFF, 1, call));
  return LAUNCH_CALL(run, DENSIFY_LIST, listing_threads(call), call);
}

static j3d_status gather(const j3d_run *run) {
  const j3d_densify_gather_call *call = run->call;
  return LAUNCH_CALL(run, DENSIFY_GATHER, call->rows * call->columns, call);
}

static j3d_status split(const j3d_run *run) {
  const j3d_densify_split_call *call = run->call;
  return LAUNCH_CALL(run, DENSIFY_SPLIT, call->rows, call);
}

j3d_hook densify_tally_reference, densify_choose_reference, densify_gather_reference, densify_split_reference;

const Implementation densify_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(densify_tally), tally, .reference = densify_tally_reference},
            {HOOKS_OF(densify_choose), choose, measure_choice, .reference = densify_choose_reference},
            {HOOKS_OF(densify_gather), gather, .reference = densify_gather_reference},
            {HOOKS_OF(densify_split), split, .reference = densify_split_reference},
            {0}},
};
