/* Many threads and contexts in one process. `make check-threads` runs these under ThreadSanitizer. */
#include <pthread.h>

#include "ops/core/declaration.h"
#include "tests/ops/fps/fps_job.h"
#include "tests/support/ramp.h"
#include "tests/support/standins.h"

enum { THREADS = 4, ROUNDS = 3 };

typedef struct {
  j3d_status (*work)(int thread);
  pthread_barrier_t *start;
  pthread_t handle;
  int index;
  j3d_status status;
  char message[MESSAGE_BYTES];
} Worker;

static void *work(void *state) {
  Worker *worker = state;
  pthread_barrier_wait(worker->start);
  worker->status = worker->work(worker->index);
  FORMAT(worker->message, "%s", j3d_last_error());
  return NULL;
}

static void run_together(j3d_status (*each)(int thread)) {
  pthread_barrier_t start;
  Worker workers[THREADS];
  pthread_barrier_init(&start, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (Worker){.work = each, .start = &start, .index = i};
    cr_assert_eq(pthread_create(&workers[i].handle, NULL, work, &workers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++)
    pthread_join(workers[i].handle, NULL);
  pthread_barrier_destroy(&start);
  for (int i = 0; i < THREADS; i++)
    cr_assert_eq(workers[i].status, J3D_OK, "thread %d: %s", i, workers[i].message);
}

static j3d_context_options options;
static atomic_int warned, logged;

static void count_warning(void *user, const char *message) {
  (void)user;
  warned += !strstr(message, "wrong SLIP=1");
}

static void count_log(void *user, const char *message) {
  (void)user, (void)message;
  logged++;
}

/* Opens the test's context anew, on a cache of the test's own, with callbacks that threads can share. */
static void reopen(j3d_tune_mode tune) {
  options = (j3d_context_options){.size = sizeof options,
                                  .backend = text_of("%s", machine_info().backend),
                                  .cache = scratch("cache.db"),
                                  .record = scratch("used.yaml"),
                                  .tune = tune,
                                  .warn = count_warning,
                                  .log = count_log};
  close_machine();
  OK(j3d_context_open(&options, &context));
}

static void register_ramp(void) {
  const j3d_operation_desc desc = ramp_description("ramp");
  OK(j3d_operation_register(&desc));
}

static j3d_status plan_one_of_two(int thread) {
  for (int round = 0; round < ROUNDS; round++)
    TRY(ramp_plan_and_verify(context, "ramp", (thread + round) % 2 + 1, 100 + thread));
  return J3D_OK;
}

ON_GPU_AND_HOST(threads, plan_cold_and_warm) {
  register_ramp();
  reopen(J3D_TUNE_OFF);
  run_together(plan_one_of_two);
  cr_assert_eq(machine_info().compiled, 2);
  reopen(J3D_TUNE_OFF);
  run_together(plan_one_of_two);
  cr_assert(machine_info().compiled == 0 && machine_info().cache_hits == 2 && logged && !warned);
}

static FpsJob jobs[THREADS];

static j3d_status sample_on(j3d_stream stream, const j3d_fps_args *args) {
  j3d_graph graph;
  for (int round = 0; round < ROUNDS; round++)
    TRY(j3d_fps(jobs[0].plan, args, stream));
  TRY(j3d_capture_begin(context, stream));
  TRY(j3d_fps(jobs[0].plan, args, stream));
  TRY(j3d_capture_end(context, stream, &graph));
  j3d_status status = j3d_graph_launch(context, graph, stream);
  if (status == J3D_OK)
    status = j3d_check(context, stream);
  j3d_graph_destroy(context, graph);
  return status;
}

static j3d_status sample_with_the_first_plan(int thread) {
  j3d_stream stream;
  TRY(j3d_stream_create(context, &stream));
  const j3d_status status = sample_on(stream, &jobs[thread].args);
  j3d_stream_destroy(context, stream);
  return status;
}

ON_GPU_AND_HOST(threads, share_a_plan) {
  for (int i = 0; i < THREADS; i++)
    jobs[i] = fps_set_up(&(FpsCase){.points = fps_uniform(i + 1, 600), .rows = 200, .samples = 20});
  run_together(sample_with_the_first_plan);
  for (int i = 0; i < THREADS; i++)
    fps_expect_right(&jobs[i]);
}

static j3d_dispatcher *dispatcher;

/* Each thread looks the operator up, and wants the plan of one of two sizes. */
static j3d_status dispatch_sampling(int thread) {
  const j3d_op *op;
  TRY(j3d_op_find("fps", &op));
  for (int round = 0; round < ROUNDS; round++) {
    j3d_value values[MAX_ARGUMENTS] = {0};
    values[operator_index_of(op, "samples")] = (j3d_value){J3D_GIVEN, .as.integer = 20};
    values[operator_index_of(op, "points")] = (j3d_value){
        J3D_GIVEN, .as.array = {NULL, J3D_F32, 2, .shape = {(thread + round) % 2 ? 200 : 400, 3}}};
    TRY(j3d_dispatch(dispatcher,
                     &(j3d_request){sizeof(j3d_request), op, values, .mode = J3D_DISPATCH_SHAPES}));
    REQUIRE(values[operator_index_of(op, "indices")].as.array.shape[1] == 20, "`indices` is not described");
  }
  return J3D_OK;
}

ON_GPU_AND_HOST(threads, share_a_dispatcher) {
  reopen(J3D_TUNE_OFF);
  OK(j3d_dispatcher_create(context, &dispatcher));
  run_together(dispatch_sampling);
  j3d_dispatcher_destroy(dispatcher);
}

static j3d_status tune_one_of_two_sizes(int thread) {
  return ramp_plan_and_verify(context, "ramp", 3, thread % 2 ? 200 : 400);
}

ON_GPU_AND_HOST(threads, tune) {
  register_ramp();
  reopen(J3D_TUNE_FULL);
  run_together(tune_one_of_two_sizes);
  for (int size = 200; size <= 400; size += 200) {
    int tuned;
    OK(j3d_is_tuned(context, &(j3d_problem){.operation = "ramp", .parameters = "step=3", .size = size},
                    &tuned));
    cr_assert(tuned);
  }
  cr_assert(machine_info().compiled == 3 && ramp_samples_opened == ramp_samples_closed && !warned);
}

static j3d_operation_desc contested, uncontested[THREADS][ROUNDS];
static atomic_int contests_won;

static j3d_status count_variant(void *count, const char *variant) {
  *(int *)count += starts_with(variant, "right");
  return J3D_OK;
}

/* A neighbour's operation is either unknown or whole. */
static j3d_status register_and_look_around(int thread) {
  contests_won += j3d_operation_register(&contested) == J3D_OK;
  for (int round = 0; round < ROUNDS; round++) {
    TRY(j3d_operation_register(&uncontested[thread][round]));
    for (int other = 0; other < THREADS; other++) {
      const j3d_problem problem = {.operation = uncontested[other][round].name, .parameters = "step=1"};
      int count = 0;
      const j3d_status status = j3d_variants(context, &problem, J3D_VARIANTS_ALL, count_variant, &count);
      if (status == J3D_OK ? count != 2 : other == thread || !strstr(j3d_last_error(), "unknown operation"))
        return FAIL_IN(J3D_ERROR_MISMATCH, "%s has %d variants", problem.operation, count);
    }
  }
  return ramp_plan_and_verify(context, "ramp", 3, 100);
}

ON_GPU_AND_HOST(threads, register_operations) {
  contested = ramp_description("ramp");
  for (int i = 0; i < THREADS * ROUNDS; i++)
    uncontested[i / ROUNDS][i % ROUNDS] = ramp_description(text_of("ramp%d", i));
  run_together(register_and_look_around);
  cr_assert_eq(contests_won, 1);
}

static j3d_status open_use_and_close(int thread) {
  for (int round = 0; round < ROUNDS; round++) {
    j3d_context *own;
    TRY(j3d_context_open(&options, &own));
    const j3d_status status = ramp_plan_and_verify(own, "ramp", (thread + round) % 2 + 1, 100);
    j3d_context_close(own);
    TRY(status);
  }
  return J3D_OK;
}

ON_GPU_AND_HOST(threads, open_and_close_contexts_on_one_cache) {
  register_ramp();
  reopen(J3D_TUNE_OFF);
  run_together(open_use_and_close);
  cr_assert(!warned);
  OK(plan_one_of_two(0));
  cr_assert_eq(machine_info().compiled, 0);
}

enum { DEVICES = 3 };

/* A stand-in runs no kernel, but refuses memory, a stream or a function of another device. */
static j3d_status launch_once(j3d_context *own) {
  j3d_operation_plan *plan;
  const j3d_variant *variant;
  void *values;
  TRY(ramp_plan(own, "ramp", 3, 100, &plan));
  TRY(j3d_operation_plan_pick(plan, 100, &variant));
  TRY(j3d_malloc(own, 100 * sizeof(int), &values));
  TRY(j3d_fill(own, values, 0, 100 * sizeof(int), NULL));
  TRY(ramp_launch(variant, values, 100, NULL));
  j3d_free(own, values);
  j3d_operation_plan_destroy(plan);
  return J3D_OK;
}

static j3d_status visit_each_device(int thread) {
  for (int round = 0; round < DEVICES; round++) {
    j3d_context_options elsewhere = options;
    j3d_context *own;
    elsewhere.device = J3D_DEVICE((thread + round) % DEVICES);
    TRY(j3d_context_open(&elsewhere, &own));
    TRY(launch_once(own));
    TRY(launch_once(context));
    j3d_context_close(own);
  }
  return J3D_OK;
}

ON_BOTH_STANDINS(threads, use_several_devices) {
  standin->gpus[1] = standin->gpus[2] = standin->gpus[0];
  OK(open_standin((j3d_context_options){0}));
  register_ramp();
  reopen(J3D_TUNE_OFF);
  run_together(visit_each_device);
  for (int device = 0; device < DEVICES; device++)
    cr_assert_eq(standin->launches[device].all, THREADS + (device == 0 ? THREADS * DEVICES : 0));
  cr_assert(!warned);
}
