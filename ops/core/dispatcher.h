/* The plans that a j3d_dispatcher keeps, and what it has learnt about capacities. */
#pragma once

#include "ops/core/binding.h"

typedef struct KeptPlan KeptPlan;

/* The plan for the binding's fields and size, which is made if it is the first such. */
j3d_status dispatcher_find(j3d_dispatcher *dispatcher, const Binding *binding, const j3d_request *request,
                           bool needs_spares, KeptPlan **kept);

j3d_context *dispatcher_context(const j3d_dispatcher *dispatcher);
const j3d_operation_plan *kept_plan(const KeptPlan *kept);

/* A capacity that is being looked for. */
typedef struct {
  int64_t capacity, guess, most;
  _Atomic float *factor; /* what calls like this one have needed of their guess */
} Capacity;

j3d_status capacity_suggest(KeptPlan *kept, const Binding *binding, Capacity *capacity);

/* Raises the capacity if that was too small, and remembers it for later calls. */
void capacity_learn(Capacity *capacity, int64_t needed);

static inline void announce_blocking(const j3d_request *request, bool is_blocking) {
  if (request->blocking)
    request->blocking(request->user, is_blocking);
}

/* The size that a call's plan is for: `given`, or if that is 0 the call's own. */
j3d_status planned_size(const Binding *binding, int64_t given, int64_t *size);
