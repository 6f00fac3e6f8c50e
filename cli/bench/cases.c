/* The benchmarks that declarations list, which need no code of their own. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/bench/bench.h"

enum { EMULATED_SIZE = 1000 };

j3d_case bench_name_case(Bench *bench, const j3d_case *declared) {
  j3d_case each = *declared;
  if (session_is_emulated(bench->session))
    each.problem.size = min_i64(each.problem.size, EMULATED_SIZE);
  snprintf(bench->name, sizeof bench->name, "cases/%s/%s/n%" PRId64, each.problem.operation, each.name,
           each.problem.size);
  return each;
}

static bool check_and_time(const Bench *bench, const j3d_case *each, const j3d_operation_plan *plan) {
  Measurement result = {0};
  j3d_timing timing;
  if (!ok(j3d_operation_plan_choice(plan, each->problem.size, &result.choice)) ||
      !ok(j3d_case_run(bench->session->context, each,
                       &(j3d_case_options){.size = sizeof(j3d_case_options),
                                           .variant = result.choice.variant,
                                           .timing = &timing})))
    return false;
  result.microseconds = timing.run_us;
  bench_open_line(bench, &result);
  json_number("prepare_us", timing.prepare_us);
  bench_close_line(bench);
  return true;
}

bool bench_case(const Bench *bench, const j3d_case *each) {
  const int64_t size = each->problem.size;
  const j3d_operation_plan_desc desc = {.size = sizeof desc,
                                        .operation = each->problem.operation,
                                        .parameters = each->problem.parameters,
                                        .sizes = {size, size, size},
                                        .variant = bench->variant};
  j3d_operation_plan *plan;
  const j3d_status status = j3d_operation_plan_create(bench->session->context, &desc, &plan);
  if (bench->variant && (status == J3D_ERROR_UNSUPPORTED || status == J3D_ERROR_ARGUMENT)) {
    note("%s skips %s: %s", bench->name, bench->variant, j3d_last_error());
    return true;
  }
  const bool fine = ok(status) && check_and_time(bench, each, plan);
  j3d_operation_plan_destroy(plan);
  return fine;
}
