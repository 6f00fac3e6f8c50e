/* When a dispatched call waits for its pairs. A stand-in runs no kernel, like a device that is far behind. */
#include "ops/core/declaration.h"
#include "runtime/context.h"
#include "tests/support/standins.h"

enum { MOST_ALLOCATIONS = 4 };

typedef struct {
  j3d_value values[MAX_ARGUMENTS];
  void *memory[MOST_ALLOCATIONS];
  int allocations;
} Call;

static j3d_status allocate(void *user, int32_t index, j3d_value *value) {
  Call *call = user;
  (void)index;
  cr_assert_lt(call->allocations, MOST_ALLOCATIONS);
  const j3d_status status = j3d_malloc(context, 1 << 24, &call->memory[call->allocations]);
  value->as.array.data = call->memory[call->allocations++];
  return status;
}

static j3d_status render(j3d_dispatcher *dispatcher, void *inputs, int64_t gaussians) {
  const struct {
    const char *name;
    int rank;
    int64_t rows, cols;
  } tensors[] = {{"means", 2, gaussians, 3},     {"scales", 2, gaussians, 3}, {"quats", 2, gaussians, 4},
                 {"opacities", 1, gaussians, 0}, {"colors", 2, gaussians, 3}, {"cameras", 2, 1, 20}};
  Call call = {0};
  j3d_request request = {.size = sizeof request, .values = call.values, .allocate = allocate, .user = &call};
  OK(j3d_op_find("splat", &request.op));
  for (int i = 0; i < COUNT_OF(tensors); i++)
    call.values[operator_index_of(request.op, tensors[i].name)] =
        (j3d_value){J3D_GIVEN, .as.array = {inputs, J3D_F32, tensors[i].rank,
                                            .shape = {tensors[i].rows, tensors[i].cols}}};
  call.values[operator_index_of(request.op, "features")] = (j3d_value){J3D_GIVEN, .as.integer = 3};
  call.values[operator_index_of(request.op, "width")] = (j3d_value){J3D_GIVEN, .as.integer = 320};
  call.values[operator_index_of(request.op, "height")] = (j3d_value){J3D_GIVEN, .as.integer = 200};
  const j3d_status status = j3d_dispatch(dispatcher, &request);
  while (call.allocations)
    j3d_free(context, call.memory[--call.allocations]);
  return status;
}

ON_BOTH_STANDINS(splat_waiting, only_a_scene_that_may_overflow_waits) {
  j3d_dispatcher *dispatcher;
  void *inputs;
  OK(open_standin((j3d_context_options){0}));
  OK(j3d_dispatcher_create(context, &dispatcher));
  OK(j3d_malloc(context, 1 << 16, &inputs));
  OK(render(dispatcher, inputs, 256));
  OK(render(dispatcher, inputs, 100));

  /* Kernels are yet to write to the first two mailboxes. */
  context->mailboxes[1].count = 7;
  Mailbox *filled = mailbox_take(context), *unused = mailbox_take(context);
  cr_assert(filled == &context->mailboxes[1] && unused == &context->mailboxes[2]);
  mailbox_return(context, filled);
  mailbox_return(context, unused);

  FAILS(render(dispatcher, inputs, 257), J3D_ERROR_DEVICE, "did not report its count");
  j3d_free(context, inputs);
  j3d_dispatcher_destroy(dispatcher);
}
