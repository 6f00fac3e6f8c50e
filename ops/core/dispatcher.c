#include "ops/core/dispatcher.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/core/registry.h"

enum { CHAINS = 256, SIZE_CLASSES = 34 };

struct KeptPlan {
  struct KeptPlan *next;
  j3d_operation_plan *plan;
  int bucket;
  bool has_spares;
  _Atomic float factors[][SIZE_CLASSES]; /* by the guess and then by `alike`, if the operation guesses */
};

/* Plans are only ever put in front of a chain, so finding one takes no lock. */
struct j3d_dispatcher {
  j3d_context *context;
  pthread_mutex_t planning;
  KeptPlan *_Atomic chains[CHAINS];
};

j3d_status j3d_dispatcher_create(j3d_context *context, j3d_dispatcher **dispatcher) {
  REQUIRE_POINTER(dispatcher);
  *dispatcher = NULL;
  TRY(context_require_device(context));
  if (!(*dispatcher = calloc(1, sizeof **dispatcher)))
    return OUT_OF_MEMORY();
  (*dispatcher)->context = context;
  pthread_mutex_init(&(*dispatcher)->planning, NULL);
  return J3D_OK;
}

void j3d_dispatcher_destroy(j3d_dispatcher *dispatcher) {
  if (!dispatcher)
    return;
  for (int i = 0; i < CHAINS; i++)
    for (KeptPlan *kept = dispatcher->chains[i], *next; kept; kept = next) {
      next = kept->next;
      j3d_operation_plan_destroy(kept->plan);
      free(kept);
    }
  pthread_mutex_destroy(&dispatcher->planning);
  free(dispatcher);
}

j3d_context *dispatcher_context(const j3d_dispatcher *dispatcher) { return dispatcher->context; }

const j3d_operation_plan *kept_plan(const KeptPlan *kept) { return kept->plan; }

/* ---- Plans ---- */

static int chain_of(const Binding *binding, int bucket) {
  const Declaration *declaration = binding->op->declaration;
  uint64_t hash = (uintptr_t)declaration + bucket, word;
  for (size_t at = 0; at <= declaration->problem_bytes; at += sizeof word) {
    word = at < declaration->problem_bytes ? *(const uint64_t *)(binding->storage + at) : 0;
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
  }
  return (int)(hash >> 56) % CHAINS;
}

static KeptPlan *find_in(KeptPlan *kept, const Binding *binding, int bucket, bool needs_spares) {
  const Declaration *declaration = binding->op->declaration;
  while (kept && !(kept->bucket == bucket && kept->has_spares >= needs_spares &&
                   plan_declaration(kept->plan) == declaration &&
                   !memcmp(kept->plan->problem.values, binding->storage, declaration->problem_bytes)))
    kept = kept->next;
  return kept;
}

static bool guesses(const Declaration *declaration) {
  for (int i = 0; i < declaration->operator_count; i++)
    if (declaration->operators[i].growth.argument >= 0)
      return true;
  return false;
}

static j3d_status add_plan(j3d_context *context, const Binding *binding, const PlanOptions *options,
                           KeptPlan *_Atomic *chain, KeptPlan **added) {
  const Declaration *declaration = binding->op->declaration;
  Problem problem;
  j3d_operation_plan *plan;
  TRY(binding_problem(binding, &problem));
  TRY(plan_create(context, &problem, options, NULL, &plan));
  if (!(*added = calloc(1, sizeof **added +
                               (guesses(declaration) ? SIZE_CLASSES * sizeof *(*added)->factors : 0)))) {
    j3d_operation_plan_destroy(plan);
    return OUT_OF_MEMORY();
  }
  **added = (KeptPlan){*chain, plan, size_bucket(options->sizes.max), !options->defers_spares};
  *chain = *added;
  return J3D_OK;
}

j3d_status planned_size(const Binding *binding, int64_t given, int64_t *size) {
  *size = binding->op->size.root ? given : 1;
  if (*size <= 0)
    TRY(binding_evaluate(binding, &binding->op->size, size));
  *size = max_i64(*size, max_i64(binding->op->declaration->least_size, 1));
  return J3D_OK;
}

j3d_status dispatcher_find(j3d_dispatcher *dispatcher, const Binding *binding, const j3d_request *request,
                           bool needs_spares, KeptPlan **kept) {
  int64_t size;
  TRY(planned_size(binding, request->problem_size, &size));
  const int bucket = size_bucket(size);
  KeptPlan *_Atomic *chain = &dispatcher->chains[chain_of(binding, bucket)];
  if ((*kept = find_in(*chain, binding, bucket, needs_spares)))
    return J3D_OK;

  /* For this size alone, so that it compiles no variant that the data does not call for. */
  const PlanOptions options = {.sizes = {size, size, size},
                               .stream = request->stream,
                               .defers_spares = !needs_spares,
                               .skips_auto_tuning = binding->op->declaration->implementation->is_layer};
  j3d_status status = J3D_OK;
  announce_blocking(request, true);
  pthread_mutex_lock(&dispatcher->planning);
  if (!(*kept = find_in(*chain, binding, bucket, needs_spares)))
    status = add_plan(dispatcher->context, binding, &options, chain, kept);
  pthread_mutex_unlock(&dispatcher->planning);
  announce_blocking(request, false);
  return status;
}

static j3d_status add_expected(j3d_context *context, const j3d_problem *given, RequestList *list) {
  Problem problem;
  int64_t size;
  const j3d_status status = problem_resolve(given, &problem, &size);
  if (status != J3D_OK)
    return only_lack_of_memory(status);
  size = given->size ? max_i64(size, declaration_of(problem.operation)->least_size) : 0;
  return only_lack_of_memory(selection_add_requests(context, &problem, &(j3d_sizes){size, size, size}, list));
}

/* What is invalid or cannot be had is left for the call that needs it to report. */
j3d_status j3d_dispatcher_expect(j3d_dispatcher *dispatcher, const j3d_problem *problems, size_t count) {
  REQUIRE_POINTER(dispatcher);
  REQUIRE(problems || !count, "%s: `problems` is NULL", __func__);
  RequestList list = {0};
  j3d_status status = J3D_OK;
  for (size_t i = 0; status == J3D_OK && i < count; i++)
    status = add_expected(dispatcher->context, &problems[i], &list);
  if (status == J3D_OK && list.count)
    status = only_lack_of_memory(modules_load(dispatcher->context, list.items, list.count, NULL));
  free(list.items);
  return status;
}

/* ---- Capacities ---- */

static int size_class(int64_t size) { return (int)min_i64(ceil_log2(size), SIZE_CLASSES - 1); }

j3d_status capacity_suggest(KeptPlan *kept, const Binding *binding, Capacity *capacity) {
  const Growth *growth = &binding->op->growth;
  const Implementation *implementation = binding->op->declaration->implementation;
  int64_t least = 0, alike = 0;
  TRY(binding_evaluate(binding, &growth->guess, &capacity->guess));
  if (growth->least.root)
    TRY(binding_evaluate(binding, &growth->least, &least));
  if (growth->alike.root)
    TRY(binding_evaluate(binding, &growth->alike, &alike));
  capacity->guess = max_i64(capacity->guess, 1);
  capacity->most = binding->op->arguments[growth->argument].field.most.integer;
  if (implementation->most_capacity)
    capacity->most =
        min_i64(capacity->most, implementation->most_capacity(binding->storage, binding_call(binding)));
  capacity->factor = &kept->factors[size_class(capacity->guess)][size_class(alike)];
  const double learnt = ceil(fmax(*capacity->factor, 1) * (double)capacity->guess);
  capacity->capacity = (int64_t)fmin(fmax(learnt, (double)least), (double)capacity->most);
  return J3D_OK;
}

/* Shrinking lets go of what one freak frame took. */
void capacity_learn(Capacity *capacity, int64_t needed) {
  if (needed > capacity->capacity) {
    capacity->capacity = min_i64(with_headroom(needed), capacity->most);
    *capacity->factor = (float)capacity->capacity / (float)capacity->guess;
  } else if (needed < capacity->capacity / 8) {
    *capacity->factor = *capacity->factor / 2;
  }
}
