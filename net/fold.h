/* Folding. The operators `conv` and `rowwise` both end in function(combine(x * scale + bias, other)), so a
 * step of either takes in the nodes after it that fit those stages. */
#pragma once

#include "net/graph.h"

/* Whether the node can be one or more of the stages. */
bool is_stage(const Node *node);

/* Completes a step that does the first part of `head`, with its `scale`, `bias` and output, and with as many
 * later nodes as fit. The step is appended when the last of those has its turn, since a residual may be
 * computed in between. */
j3d_status fold_into(Graph *graph, Step *step, Node *head);
