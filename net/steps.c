#include "net/steps.h"

#include "net/declared.h"

j3d_status step_open(Graph *graph, const char *name, const char *op, Step **step) {
  TRY(GRAPH_NEW(graph, step));
  Node *call = &(*step)->call;
  *call = (Node){.name = name, .op = op};
  TRY(graph_keep(graph, json_object(), &call->with));
  return declared_find(graph, call);
}

static j3d_status add_port(Graph *graph, Step *step, Port port) {
  return port.value ? graph_add_port(graph, &step->call, port) : J3D_OK;
}

j3d_status step_read(Graph *graph, Step *step, const char *argument, Value *value) {
  return add_port(graph, step, (Port){.argument = argument, .value = value});
}

j3d_status step_write(Graph *graph, Step *step, const char *argument, Value *value) {
  return add_port(graph, step, (Port){.argument = argument, .value = value, .is_output = true});
}

j3d_status step_read_matrix(Graph *graph, Step *step, const char *argument, Value *value) {
  return add_port(graph, step, (Port){.argument = argument, .value = value, .as_matrix = true});
}

j3d_status step_write_matrix(Graph *graph, Step *step, const char *argument, Value *value) {
  return add_port(graph, step,
                  (Port){.argument = argument, .value = value, .is_output = true, .as_matrix = true});
}

j3d_status step_write_map(Graph *graph, Step *step, Value **map) {
  Value *buffer;
  TRY(graph_add_value(graph, (Value){.name = "buffer", .kind = BUFFER_VALUE}, &buffer));
  TRY(graph_add_value(graph, (Value){.name = "map", .kind = HANDLE_VALUE}, map));
  TRY(step_write(graph, step, "buffer", buffer));
  return step_write(graph, step, "map", *map);
}

j3d_status step_copy_scalar(Step *step, const char *argument, const Node *node, const char *key) {
  json_t *scalar = json_object_get(node->with, key);
  return scalar ? node_set(&step->call, argument, json_incref(scalar)) : J3D_OK;
}

j3d_status step_set_rows(Step *step, const char *argument, const Value *value) {
  if (!value->count)
    return node_set(&step->call, argument, json_integer(value_rows(value)));
  step->call.rows_each = value_rows(value) / value->shape[0];
  return node_set(&step->call, argument, json_string(value->count->name));
}
