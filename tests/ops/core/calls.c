/* The checks that every declared operator gets, on one of an application's. */
#include "ops/core/declaration.h"
#include "tests/support/ramp.h"

static const char DECLARATION[] = "template: trim/ramp\n"
                                  "operators:\n"
                                  "  trim:\n"
                                  "    arguments:\n"
                                  "      margin: {range: [0, 99], default: 1}\n"
                                  "      rows: {extent: [0, 1000]}\n"
                                  "      input: {in: f32, shape: [2 * rows + 1]}\n"
                                  "      output: {out: f32, shape: [rows - margin, rows - margin]}\n";

typedef struct {
  j3d_call head;
  j3d_integer margin, rows;
  j3d_tensor input, output;
} TrimCall;

static j3d_status succeed(const j3d_run *run) { return run ? J3D_OK : J3D_ERROR_IO; }

static j3d_status measure(const j3d_run *run) {
  TrimCall *call = run->call;
  call->head.workspace.bytes = 16 * call->rows;
  return J3D_OK;
}

static void start(void) {
  static const j3d_op_hooks HOOKS[] = {{"trim", sizeof(TrimCall), succeed, measure, .reference = succeed},
                                       {0}};
  const j3d_operation_desc desc = {sizeof desc, "trim", DECLARATION, ramp_description("trim").files,
                                   .operators = HOOKS};
  OK(j3d_operation_register(&desc));
  open_machine("sm_90a");
}

TestSuite(calls, .init = start);

Test(calls, a_struct_is_measured_and_checked) {
  j3d_operation_plan *plan;
  TrimCall call = {{sizeof call, "trim", {0}}, .margin = 1, .input = tensor_on_device(NULL, J3D_F32, 9, 1)};
  OK(j3d_operation_plan_create(
      context, &(j3d_operation_plan_desc){sizeof(j3d_operation_plan_desc), .operation = "trim"}, &plan));
  OK(j3d_op_measure(plan, &call.head));
  cr_assert(call.output.rows == 3 && call.output.cols == 3 && call.head.workspace.bytes == 64);
  call.output.data = on_device(NULL, sizeof(float[3][3]));
  call.head.workspace.data = on_device(NULL, 64);
  OK(j3d_op_run(plan, &call.head, NULL));

#define RUN j3d_op_run(plan, &bad.head, NULL)
  REFUSED_WITH(call, bad.head.op = "fps", RUN, "fps cannot run on this plan, which is for trim");
  REFUSED_WITH(call, bad.margin = 100, RUN, "`margin` is 100, but must be from 0 to 99");
  REFUSED_WITH(call, bad.input.rows = 10, RUN, "`input` has shape [10, 1], but must be [9, 1]");
  REFUSED_WITH(call, bad.input.rows = INT64_MIN, RUN, "`input` has shape");
  REFUSED_WITH(call, bad.head.workspace.bytes--, RUN, "needs the 64 that j3d_op_measure gives");
  call.margin = 6;
  REFUSED(j3d_op_measure(plan, &call.head), "`output` would have the impossible shape [-2, -2]");
  j3d_operation_plan_destroy(plan);
}

static j3d_status dispatch_shapes(j3d_dispatcher *dispatcher, int64_t input_rows) {
  const j3d_op *op;
  j3d_value values[4] = {0};
  OK(j3d_op_find("trim", &op));
  values[operator_index_of(op, "input")] =
      (j3d_value){J3D_GIVEN, .as.array = {NULL, J3D_F32, 1, .shape = {input_rows}}};
  return j3d_dispatch(dispatcher,
                      &(j3d_request){sizeof(j3d_request), op, values, .mode = J3D_DISPATCH_SHAPES});
}

Test(calls, no_result_has_a_negative_extent) {
  j3d_dispatcher *dispatcher;
  OK(j3d_dispatcher_create(context, &dispatcher));
  OK(dispatch_shapes(dispatcher, 3));
  REFUSED(dispatch_shapes(dispatcher, 1), "`output` would have the impossible shape [-1, -1]");
  j3d_dispatcher_destroy(dispatcher);
}
