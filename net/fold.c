#include "net/fold.h"

#include <float.h>
#include <string.h>

#include "net/steps.h"

typedef enum { NO_STAGE, AFFINE, COMBINE, FUNCTION } Stage;

typedef struct {
  Graph *graph;
  Step *step;
  bool is_conv;
  Stage reached;
  const Recipe *affine;
} Chain;

static Stage stage_of(const Node *node) {
  return same(node->op, "affine")                                     ? AFFINE
         : is_among(node->op, "add subtract multiply divide maximum") ? COMBINE
         : same(node->op, "activation")                               ? FUNCTION
                                                                      : NO_STAGE;
}

bool is_stage(const Node *node) { return stage_of(node) != NO_STAGE; }

static Value *other_operand(const Node *node, const Value *own) {
  return node_value(node, node_value(node, "input") == own ? "other" : "input");
}

/* The one node that reads the value, if it fits the chain. Several affine maps make one. */
static Node *next_link(const Chain *chain, const Value *value) {
  Node *node = value->readers == 1 ? value->reader : NULL;
  const Stage stage = node && !node->is_folded ? stage_of(node) : NO_STAGE;
  if (stage == NO_STAGE || stage < chain->reached || (stage == chain->reached && stage != AFFINE))
    return NULL;
  if (stage == FUNCTION)
    return !chain->is_conv || is_among(string_at(node->with, "function"), "relu leaky_relu sigmoid") ? node
                                                                                                     : NULL;
  if (stage == AFFINE)
    return node;
  const bool are_alike = value_columns(other_operand(node, value)) == value_columns(value);
  if (chain->is_conv)
    return are_alike && same(node->op, "add") ? node : NULL;
  return node_value(node, "input") == value || (are_alike && is_among(node->op, "add multiply maximum"))
             ? node
             : NULL;
}

static j3d_status take_affine(Chain *chain, const Node *node) {
  const Value *scale = node_value(node, "scale"), *bias = node_value(node, "bias");
  Recipe *recipe;
  if (!scale && !bias)
    return J3D_OK;
  TRY(GRAPH_NEW(chain->graph, &recipe));
  *recipe = (Recipe){.scale = scale ? scale->recipe->weight : NULL,
                     .bias = bias ? bias->recipe->weight : NULL,
                     .earlier = chain->affine};
  chain->affine = recipe;
  return J3D_OK;
}

static j3d_status take_function(const Chain *chain, const Node *node) {
  Step *step = chain->step;
  const char *function = string_at(node->with, "function");
  if (same(function, "clamp")) { /* JSON has no infinities, but these round to them in f32 */
    TRY(node_set(&step->call, "alpha", json_real(-DBL_MAX)));
    TRY(node_set(&step->call, "beta", json_real(DBL_MAX)));
  }
  TRY(step_copy_scalar(step, chain->is_conv ? "activation" : "function", node, "function"));
  TRY(step_copy_scalar(step, chain->is_conv ? "slope" : "alpha", node, "alpha"));
  return chain->is_conv ? J3D_OK : step_copy_scalar(step, "beta", node, "beta");
}

/* `input` is the chain's own operand. */
static j3d_status take(Chain *chain, const Node *node, const Value *input) {
  chain->reached = stage_of(node);
  if (chain->reached == FUNCTION)
    return take_function(chain, node);
  if (chain->reached != COMBINE)
    return take_affine(chain, node);
  TRY(step_read_matrix(chain->graph, chain->step, chain->is_conv ? "residual" : "other",
                       other_operand(node, input)));
  return chain->is_conv ? J3D_OK : node_set(&chain->step->call, "combine", json_string(node->op));
}

static void note_folded(Step *step, const Node *node) {
  const size_t used = strlen(step->folded);
  format_into(step->folded + used, sizeof step->folded - used, "%s%s", used ? " " : "",
              stage_of(node) == FUNCTION ? string_at(node->with, "function") : node->op);
}

j3d_status fold_into(Graph *graph, Step *step, Node *head) {
  Chain chain = {graph, step, .is_conv = is_convolution(&step->call)};
  Node *last = head;
  Value *result = node_value(head, "output"), *affine;
  TRY(take(&chain, head, node_value(head, "input")));
  if (!same(head->op, step->call.op))
    note_folded(step, head);
  for (Node *next; (next = next_link(&chain, result)); result = node_value(last, "output")) {
    TRY(take(&chain, next, result));
    note_folded(step, next);
    next->is_folded = true;
    last = next;
  }
  if (chain.affine) {
    const Value pairs = {.name = "affine",
                         .dtype = J3D_F32,
                         .rank = 2,
                         .shape = {value_columns(result), 2},
                         .recipe = chain.affine,
                         .is_external = true};
    TRY(graph_add_value(graph, pairs, &affine));
    TRY(step_read(graph, step, "affine", affine));
  }
  last->completed = step;
  return step_write_matrix(graph, step, "output", result);
}
