/* Moving and converting elements. Each operator is one kernel, which takes its struct. */
#include <inttypes.h>

#include <jit3d/ops/rearrange.h>

#include "ops/core/binding.h"

enum { TAKE, PERMUTE, ROW_SAMPLES, FIT_ROWS, TALLY_ROWS };

static j3d_status launch(const j3d_run *run, int kernel, int64_t items) {
  const Module *module = run_modules(run)[0];
  const Launch queued = {.kernel = &module->kernels[kernel],
                         .blocks = blocks_to_fill(run->context, module, kernel, items),
                         .args = run->call,
                         .args_bytes = ((const j3d_call *)run->call)->size,
                         .overlap = true};
  return launch_with(run->context, &queued, run->stream);
}

static j3d_status take(const j3d_run *run) {
  const j3d_take_call *call = run->call;
  REQUIRE(call->channels % call->group == 0, "%" PRId64 " columns do not make groups of %" PRId64,
          call->channels, call->group);
  return launch(run, TAKE, call->output.rows * call->output.cols);
}

static j3d_status permute(const j3d_run *run) {
  const j3d_permute_call *call = run->call;
  unsigned named = 0;
  for (int i = 0; i < call->axes.count; i++)
    named |= 1u << call->axes.at[i];
  REQUIRE(named == (1u << call->axes.count) - 1, "`axes` must name each axis of `shape` once");
  return launch(run, PERMUTE, call->rows * call->output.cols);
}

static j3d_status row_samples(const j3d_run *run) {
  const j3d_row_samples_call *call = run->call;
  if (call->ends.dtype != J3D_I32 && call->ends.dtype != J3D_I64)
    return FAIL_FOR(J3D_CAUSE_DTYPE, J3D_ERROR_ARGUMENT, "`ends` has dtype %s, but must be i32 or i64",
                    j3d_dtype_name(call->ends.dtype));
  return launch(run, ROW_SAMPLES, call->rows);
}

static j3d_status fit_rows(const j3d_run *run) {
  const j3d_fit_rows_call *call = run->call;
  return launch(run, FIT_ROWS, call->rows * call->channels);
}

static j3d_status tally_rows(const j3d_run *run) {
  return launch(run, TALLY_ROWS, ((const j3d_tally_rows_call *)run->call)->entries);
}

j3d_hook take_reference, permute_reference, row_samples_reference, fit_rows_reference, tally_rows_reference;

const Implementation rearrange_implementation = {
    .operators =
        (const j3d_op_hooks[]){{HOOKS_OF(take), take, .reference = take_reference},
                               {HOOKS_OF(permute), permute, .reference = permute_reference},
                               {HOOKS_OF(row_samples), row_samples, .reference = row_samples_reference},
                               {HOOKS_OF(fit_rows), fit_rows, .reference = fit_rows_reference},
                               {HOOKS_OF(tally_rows), tally_rows, .reference = tally_rows_reference},
                               {0}},
};
