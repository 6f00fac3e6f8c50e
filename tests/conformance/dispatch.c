/* What j3d_dispatch promises, on the probes. */
#include <pthread.h>

#include "tests/conformance/probe.h"
#include "tests/support/support.h"

enum { FLAW, AXES, CHANNELS, INPUT, OUTPUT };
enum { ROWS = 1, VALUES, CAPACITY, KEPT, COUNT };
enum { MOST_VALUES = 8, MOST_ALLOCATIONS = 16 };

typedef struct {
  j3d_value values[MOST_VALUES];
  j3d_request request;
  void *memory[MOST_ALLOCATIONS];
  int allocations, blockings;
} Call;

static j3d_dispatcher *dispatcher;

static void set_up(void) {
  open_machine("sm_90a");
  OK(jit3d_plugin());
  OK(j3d_dispatcher_create(context, &dispatcher));
}

static void tear_down(void) { j3d_dispatcher_destroy(dispatcher); }

#define DISPATCH_TEST(name)                                                                                  \
  static void name(void);                                                                                    \
  Test(dispatch, name) {                                                                                     \
    set_up();                                                                                                \
    name();                                                                                                  \
    tear_down();                                                                                             \
  }                                                                                                          \
  static void name(void)

/* No result here is larger than this. The host backend's memory is the host's too. */
static j3d_status allocate(void *user, int32_t index, j3d_value *value) {
  enum { BYTES = 1 << 16 };
  Call *call = user;
  (void)index;
  if (call->allocations == MOST_ALLOCATIONS)
    return J3D_ERROR_MEMORY;
  const j3d_status status = j3d_malloc(context, BYTES, &call->memory[call->allocations]);
  value->as.array.data = call->memory[call->allocations++];
  return status;
}

static void count_blocking(void *user, int32_t is_blocking) { ((Call *)user)->blockings += is_blocking; }

static void call_close(Call *call) {
  while (call->allocations)
    j3d_free(context, call->memory[--call->allocations]);
}

static void call_open(Call *call, const char *name, j3d_dispatch_mode mode, int index, j3d_array input) {
  call_close(call);
  *call = (Call){.request = {.size = sizeof(j3d_request),
                             .values = call->values,
                             .mode = mode,
                             .allocate = allocate,
                             .blocking = count_blocking,
                             .user = call}};
  j3d_op_find(name, &call->request.op);
  call->values[index] = (j3d_value){J3D_GIVEN, .as.array = input};
}

/* 1, 2, 3 and so on, but for those after `positive`, which are 0. */
static float *rising(int count, int positive) {
  float *values = keep(calloc(count, sizeof *values));
  for (int i = 0; i < positive; i++)
    values[i] = (float)(i + 1);
  return on_device(values, count * sizeof *values);
}

#define ARRAY(values, ...)                                                                                   \
  ((j3d_array){values, J3D_F32, COUNT_OF(((int[]){__VA_ARGS__})), {__VA_ARGS__}, NULL, NULL})

static const char *shape_of(const j3d_value *value) {
  const char *text = "";
  for (int axis = 0; axis < value->as.array.rank; axis++)
    text = text_of("%s%s%d", text, axis ? "x" : "", (int)value->as.array.shape[axis]);
  return text;
}

DISPATCH_TEST(each_mode_gives_a_result_of_any_rank) {
  Call call = {0};
  for (j3d_dispatch_mode mode = J3D_DISPATCH_EXACT; mode <= J3D_DISPATCH_HOST; mode++) {
    const bool runs = mode != J3D_DISPATCH_SHAPES;
    call_open(&call, "probe_double", mode, INPUT, ARRAY(runs ? rising(24, 24) : NULL, 2, 3, 4));
    OK(j3d_dispatch(mode == J3D_DISPATCH_HOST ? NULL : dispatcher, &call.request));
    cr_assert_str_eq(shape_of(&call.values[OUTPUT]), "2x3x4");
    cr_assert(call.values[AXES].as.integers.count == 2 && call.values[CHANNELS].as.integer == 4);
    cr_assert_eq(call.allocations, runs);
    cr_assert(!runs || ((float *)on_host(call.values[OUTPUT].as.array.data, 24 * sizeof(float)))[23] == 48);
  }
  call_open(&call, "probe_select", J3D_DISPATCH_HOST, VALUES, ARRAY(rising(8, 8), 8));
  REFUSED(j3d_dispatch(NULL, &call.request), "runs only on a device");
}

DISPATCH_TEST(a_struct_may_leave_its_axes_to_the_rows) {
  j3d_operation_plan *plan;
  const j3d_operation_plan_desc desc = {.size = sizeof desc, .operation = "probe"};
  DoubleCall call = {.head = {sizeof call, "probe_double", {0}},
                     .input = {rising(6, 6), J3D_F32, 3, 2, 0, NULL}};
  OK(j3d_operation_plan_create(context, &desc, &plan));
  OK(j3d_op_measure(plan, &call.head));
  cr_assert(call.output.rows == 3 && call.output.cols == 2);
  call.output.data = on_device(NULL, 6 * sizeof(float));
  OK(j3d_op_run(plan, &call.head, NULL));
  cr_assert_eq(((float *)on_host(call.output.data, 6 * sizeof(float)))[5], 12);
  j3d_operation_plan_destroy(plan);
}

DISPATCH_TEST(a_capacity_grows_and_is_remembered) {
  enum { EACH_TRY = 3 }; /* two results and the workspace */
  Call call = {0};
  for (int tries = 2; tries > 0; tries--) {
    call_open(&call, "probe_select", J3D_DISPATCH_EXACT, VALUES, ARRAY(rising(800, 500), 800));
    OK(j3d_dispatch(dispatcher, &call.request));
    cr_assert_eq(call.allocations, tries * EACH_TRY);
    cr_assert_str_eq(shape_of(&call.values[KEPT]), "500");
    cr_assert(call.values[CAPACITY].as.integer == 500 && !call.values[KEPT].as.array.device_rows);
    cr_assert_eq(((int32_t *)on_host(call.values[KEPT].as.array.data, 500 * sizeof(int32_t)))[499], 499);
  }
  call_open(&call, "probe_select", J3D_DISPATCH_EXACT, VALUES, ARRAY(rising(800, 0), 800));
  OK(j3d_dispatch(dispatcher, &call.request));
  cr_assert_str_eq(shape_of(&call.values[KEPT]), "0");
  call_close(&call);
}

DISPATCH_TEST(a_queued_result_keeps_its_count_on_the_device) {
  Call call = {0};
  for (int round = 0; round < 2; round++) {
    call_open(&call, "probe_select", J3D_DISPATCH_QUEUE, VALUES, ARRAY(rising(800, 30), 800));
    OK(j3d_dispatch(dispatcher, &call.request));
    cr_assert_eq(call.blockings, round == 0);
    cr_assert_str_eq(shape_of(&call.values[KEPT]), "100");
    cr_assert_eq(*(int32_t *)on_host(call.values[KEPT].as.array.device_rows, sizeof(int32_t)), 30);
  }

  j3d_graph graph;
  call_open(&call, "probe_select", J3D_DISPATCH_EXACT, VALUES, ARRAY(rising(800, 30), 800));
  OK(j3d_stream_create(context, &call.request.stream));
  OK(j3d_capture_begin(context, call.request.stream));
  REFUSED(j3d_dispatch(dispatcher, &call.request), "cannot be captured");
  OK(j3d_capture_end(context, call.request.stream, &graph));
  j3d_graph_destroy(context, graph);
  j3d_stream_destroy(context, call.request.stream);
}

DISPATCH_TEST(failures_have_causes) {
  Call call = {0};
  call_open(&call, "probe_select", J3D_DISPATCH_EXACT, VALUES, ARRAY(rising(2000, 1001), 2000));
  FAILS(j3d_dispatch(dispatcher, &call.request), J3D_ERROR_DATA, "of 1001, but may have at most 1000");
  cr_assert_eq(j3d_last_cause(), J3D_CAUSE_OVERFLOW);

  call_open(&call, "probe_select", J3D_DISPATCH_EXACT, VALUES, ARRAY(rising(20, 11), 20));
  call.values[CAPACITY] = (j3d_value){J3D_GIVEN, .as.integer = 10};
  FAILS(j3d_dispatch(dispatcher, &call.request), J3D_ERROR_DATA, "of 11, but has 10");
  cr_assert_eq(j3d_last_cause(), J3D_CAUSE_OVERFLOW);

  call_open(&call, "probe_double", J3D_DISPATCH_EXACT, INPUT, ARRAY(rising(24, 24), 4, 3));
  call.values[INPUT].as.array.strides = (int64_t[]){1, 4};
  REFUSED(j3d_dispatch(dispatcher, &call.request), "strides [1, 4]");
  cr_assert(j3d_last_cause() == J3D_CAUSE_LAYOUT && call.request.culprit == INPUT);

  call.values[INPUT].as.array.dtype = J3D_F16;
  REFUSED(j3d_dispatch(dispatcher, &call.request), "`input` has dtype f16");
  cr_assert_eq(j3d_last_cause(), J3D_CAUSE_DTYPE);

  call.values[INPUT].presence = J3D_ABSENT;
  REFUSED(j3d_dispatch(dispatcher, &call.request), "needs `input`");
  cr_assert_eq(j3d_last_cause(), J3D_CAUSE_OTHER);

  call_open(&call, "probe_double", J3D_DISPATCH_EXACT, INPUT, ARRAY(rising(24, 24), 4, 3));
  call.values[INPUT].as.array.strides = (int64_t[]){6, 1};
  OK(j3d_dispatch(dispatcher, &call.request));
  cr_assert_eq(((float *)on_host(call.values[OUTPUT].as.array.data, 12 * sizeof(float)))[3], 14);
  call_close(&call);
}

DISPATCH_TEST(a_plan_serves_a_power_of_two) {
  static const int SIZES[][2] = {{300, true}, {512, false}, {513, true}, {1024, false}, {257, false}};
  Call call = {0};
  for (int i = 0; i < COUNT_OF(SIZES); i++) {
    call_open(&call, "probe_double", J3D_DISPATCH_SHAPES, INPUT, ARRAY(NULL, SIZES[i][0], 1));
    OK(j3d_dispatch(dispatcher, &call.request));
    cr_assert_eq(call.blockings, SIZES[i][1], "at %d rows", SIZES[i][0]);
  }
}

enum { MOST_ROWS = 4096 };

/* Gives NULL if every result was right. */
static void *double_at_each_size(void *input) {
  Call call = {0};
  bool is_right = true;
  for (int rows = 1; is_right && rows <= MOST_ROWS; rows *= 2) {
    float last;
    call_open(&call, "probe_double", J3D_DISPATCH_EXACT, INPUT, ARRAY(input, rows, 1));
    is_right = j3d_dispatch(dispatcher, &call.request) == J3D_OK &&
               j3d_download(context, &last, (float *)call.values[OUTPUT].as.array.data + rows - 1,
                            sizeof last, NULL) == J3D_OK &&
               last == 2 * (float)rows;
  }
  call_close(&call);
  return is_right ? NULL : input;
}

DISPATCH_TEST(threads_share_a_dispatcher) {
  pthread_t threads[4];
  float *input = rising(MOST_ROWS, MOST_ROWS);
  for (int i = 0; i < COUNT_OF(threads); i++)
    cr_assert_eq(pthread_create(&threads[i], NULL, double_at_each_size, input), 0);
  for (int i = 0; i < COUNT_OF(threads); i++) {
    void *failure;
    cr_assert(pthread_join(threads[i], &failure) == 0 && !failure);
  }
}
