/* Making steps. */
#pragma once

#include "net/graph.h"

/* A call of a declared operator, with no arguments yet. It is not appended. */
j3d_status step_open(Graph *graph, const char *name, const char *op, Step **step);

/* An absent value adds nothing. */
j3d_status step_read(Graph *graph, Step *step, const char *argument, Value *value);
j3d_status step_write(Graph *graph, Step *step, const char *argument, Value *value);
j3d_status step_read_matrix(Graph *graph, Step *step, const char *argument, Value *value);
j3d_status step_write_matrix(Graph *graph, Step *step, const char *argument, Value *value);

/* A new map that the step builds, with its buffer. */
j3d_status step_write_map(Graph *graph, Step *step, Value **map);

/* Copies a scalar, if the node has it. */
j3d_status step_copy_scalar(Step *step, const char *argument, const Node *node, const char *key);

/* Gives the step the rows of a value's matrix: in terms of its row count, if it has one. */
j3d_status step_set_rows(Step *step, const char *argument, const Value *value);

/* The row count of a value's matrix. One with more than two axes is worked on in full. */
static inline Size *matrix_count(const Value *value) { return value->rank <= 2 ? value->count : NULL; }
