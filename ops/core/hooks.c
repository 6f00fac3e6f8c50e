/* Pairing a declaration with the code behind it, and what that code may call on the host. */
#include "ops/core/trial.h"
#include "reference/values.h"

static j3d_status attach_hooks(Operator *op, const j3d_op_hooks *hooks) {
  while (hooks && hooks->op && !same(hooks->op, op->name))
    hooks++;
  REQUIRE(hooks && hooks->op && hooks->launch, "the operator %s has no `launch` hook", op->name);
  REQUIRE(hooks->call_bytes == op->call_bytes,
          "%s's struct has %zu bytes, but its declaration makes %zu; generate its header again", op->name,
          hooks->call_bytes, op->call_bytes);
  REQUIRE(hooks->count || op->growth.argument < 0, "%s has a capacity to guess, so it needs a `count` hook",
          op->name);
  REQUIRE(hooks->reference || !op->runs_on_host, "%s runs on the host, so it needs a `reference` hook",
          op->name);
  FOR_EACH_ARGUMENT(argument, op)
    REQUIRE(hooks->reference || hooks->verify || !(argument->direction & OUT) || argument->kind >= BUFFER,
            "%s writes `%s`, so it needs a `reference` or a `verify` hook", op->name, argument->name);
  op->hooks = hooks;
  return J3D_OK;
}

j3d_status declaration_implement(Declaration *declaration, const Implementation *implementation) {
  Operation *operation = &declaration->operation;
  for (int i = 0; i < declaration->operator_count; i++)
    TRY(attach_hooks(&declaration->operators[i], implementation->operators));
  declaration->implementation = implementation;
  operation->list_requests = implementation->list_requests;
  operation->cluster_parameter = implementation->cluster_parameter;
  operation->tunes_every_request = implementation->tunes_every_request;
  operation->is_exact = implementation->is_exact;
  if (node_get(node_get(declaration->root, "cases"), "tune").yaml)
    operation->sampler = &TRIAL_SAMPLER;
  return J3D_OK;
}

double j3d_element(const j3d_tensor *tensor, int64_t row, int64_t column) {
  return element_load(tensor, row, column);
}

void j3d_element_store(const j3d_tensor *tensor, int64_t row, int64_t column, double value) {
  element_store(tensor, row, column, value);
}
