/* Nodes that call a declared operator. All that is known of one comes from j3d_op_describe. */
#pragma once

#include "net/graph.h"

enum { MOST_ARGUMENTS = 96 };

struct Declared {
  Declared *next;
  const j3d_op *op;
  const char *name, *operation;
  const json_t *arguments;
  const char *argument_names[MOST_ARGUMENTS];
  int argument_count;
};

/* Sets the node's `declared` from its `op`. */
j3d_status declared_find(Graph *graph, Node *node);

/* Adds the outputs that the node leaves out, converts its weights, and gives each output a shape. */
j3d_status declared_infer(Graph *graph, Node *node);

/* The arguments of j3d_dispatch, with no addresses. Row counts are at their capacities, or as expected. */
j3d_status declared_bind(Graph *graph, const Node *node, bool as_expected, j3d_value *arguments);

/* What the step is planned for. */
j3d_status declared_find_problem(Graph *graph, Step *step);
