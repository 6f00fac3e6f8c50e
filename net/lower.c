/* From nodes to steps. Most nodes on rows become `rowwise` or `take`, and some need no step at all. */
#include <string.h>

#include "net/fold.h"
#include "net/passes.h"
#include "net/steps.h"

static j3d_status add_take(Graph *graph, const char *name, Value *input, Value *output, Step **step) {
  TRY(step_open(graph, name, "take", step));
  TRY(node_set(&(*step)->call, "out_dtype", json_integer(output->dtype)));
  TRY(step_read_matrix(graph, *step, "input", input));
  TRY(step_write_matrix(graph, *step, "output", output));
  graph_append_step(graph, *step);
  return J3D_OK;
}

/* ---- Declared operators ---- */

static bool is_weight_or_absent(const Value *value) { return !value || value->recipe; }

/* Otherwise the file has used the convolution's own stages. */
static bool is_plain_conv(const Node *node) {
  return is_convolution(node) && is_weight_or_absent(node_value(node, "scale")) &&
         is_weight_or_absent(node_value(node, "bias")) && !node_port(node, "residual") &&
         !node_port(node, "affine") && !json_object_get(node->with, "activation");
}

static j3d_status lower_declared(Graph *graph, Node *node) {
  const bool folds = is_plain_conv(node);
  Step *step;
  TRY(GRAPH_NEW(graph, &step));
  step->call = (Node){.name = node->name, .op = node->op, .with = node->with, .declared = node->declared};
  for (const Port *port = node->ports; port; port = port->next)
    if (!folds || !is_among(port->argument, "scale bias output"))
      TRY(graph_add_port(graph, &step->call, *port));
  if (folds)
    return fold_into(graph, step, node);
  node->completed = step;
  return J3D_OK;
}

/* ---- Arithmetic ---- */

static j3d_status lower_arithmetic(Graph *graph, Node *node) {
  Step *step;
  int64_t is_log = false;
  TRY(step_open(graph, node->name, "rowwise", &step));
  TRY(step_read_matrix(graph, step, "input", node_value(node, "input")));
  TRY(step_copy_scalar(step, "epsilon", node, "epsilon"));
  if (json_object_get(node->with, "log"))
    TRY(graph_evaluate(graph, json_object_get(node->with, "log"), &is_log));
  if (!is_stage(node))
    TRY(node_set(&step->call, "normalise",
                 json_string(same(node->op, "layer_norm") ? "layer"
                             : is_log                     ? "log_softmax"
                                                          : "softmax")));
  return fold_into(graph, step, node);
}

static j3d_status read_count(Graph *graph, Step *step, const Size *count) {
  Value *counter = NULL;
  if (count)
    TRY(graph_add_counter(graph, count, ROWS_IN_USE, &counter));
  return step_read(graph, step, "count", counter);
}

/* Linear layers on the same rows share one. */
static j3d_status find_row_map(Graph *graph, const char *name, const Value *rows, Value **map) {
  Step *step;
  for (step = graph->steps; step; step = step->next)
    if (same(step->call.op, "row_map") &&
        (*map = node_handle(&step->call, true))->count == matrix_count(rows) &&
        (*map)->shape[0] == value_rows(rows))
      return J3D_OK;
  TRY(step_open(graph, name, "row_map", &step));
  TRY(node_set(&step->call, "kernel", json_integer(1)));
  TRY(step_set_rows(step, "rows", rows));
  TRY(read_count(graph, step, matrix_count(rows)));
  TRY(step_write_map(graph, step, map));
  (*map)->count = matrix_count(rows);
  (*map)->shape[0] = value_rows(rows);
  graph_append_step(graph, step);
  return J3D_OK;
}

static j3d_status lower_linear(Graph *graph, Node *node) {
  Value *input = node_value(node, "input"), *weight = node_value(node, "weight"), *map;
  Step *step;
  TRY(find_row_map(graph, node->name, input, &map));
  TRY(graph_add_view(graph, weight, 3, (int64_t[]){weight->shape[0], 1, weight->shape[1]}, &weight));
  TRY(step_open(graph, node->name, "conv", &step));
  TRY(step_copy_scalar(step, "dtype", node, "dtype"));
  TRY(step_set_rows(step, "outputs", input));
  TRY(step_read(graph, step, "map", map));
  TRY(step_read_matrix(graph, step, "input", input));
  TRY(step_read(graph, step, "weight", weight));
  return fold_into(graph, step, node);
}

/* ---- Moving elements ---- */

static j3d_status lower_take(Graph *graph, const Node *node) {
  const json_t *columns = json_object_get(node->with, "indices");
  Step *step;
  TRY(add_take(graph, node->name, node_value(node, "input"), node_value(node, "output"), &step));
  FORMAT(step->folded, "%s", node->op);
  TRY(step_copy_scalar(step, "group", node, "group"));
  if (is_among(node->op, "max_columns argmax_columns"))
    TRY(node_set(&step->call, "reduce", json_stringn(node->op, strcspn(node->op, "_"))));
  TRY(step_read_matrix(graph, step, "row_indices", node_value(node, "indices")));
  if (!columns)
    return J3D_OK;
  Recipe *recipe;
  Value *indices;
  TRY(GRAPH_NEW(graph, &recipe));
  recipe->indices = columns;
  TRY(graph_add_value(graph,
                      (Value){.name = "indices",
                              .dtype = J3D_I32,
                              .rank = 1,
                              .shape = {(int64_t)json_array_size(columns)},
                              .recipe = recipe,
                              .is_external = true},
                      &indices));
  return step_read(graph, step, "column_indices", indices);
}

/* Whether the node that writes `part` can write straight into the columns of `whole`, at full speed. */
static bool can_lie_in(const Value *part, const Value *whole, size_t offset) {
  const size_t row_bytes = value_columns(whole) * j3d_dtype_bytes(whole->dtype);
  return part->writer && !part->parent && !part->must_be_dense && part->rank == 2 && offset % 16 == 0 &&
         row_bytes % 16 == 0;
}

static j3d_status lower_concat(Graph *graph, const Node *node) {
  Value *whole = node_value(node, "output");
  size_t offset = 0;
  for (const Port *port = node->ports; port; port = port->next) {
    Value *part = port->value, *slice = part;
    if (port->is_output)
      continue;
    if (!can_lie_in(part, whole, offset)) {
      Step *step;
      TRY(graph_add_view(graph, whole, part->rank, part->shape, &slice));
      TRY(add_take(graph, node->name, part, slice, &step));
      FORMAT(step->folded, "%s", node->op);
    }
    slice->parent = whole;
    slice->is_slice = true;
    slice->offset = offset;
    offset += value_columns(part) * j3d_dtype_bytes(part->dtype);
  }
  return J3D_OK;
}

static j3d_status lower_row_samples(Graph *graph, const Node *node) {
  Value *samples = node_value(node, "output");
  Step *step;
  TRY(step_open(graph, node->name, "row_samples", &step));
  TRY(step_set_rows(step, "rows", samples));
  TRY(step_read(graph, step, "ends", node_value(node, "ends")));
  TRY(step_write(graph, step, "samples", samples));
  graph_append_step(graph, step);
  return J3D_OK;
}

/* Runs of the input's axes that stay together, in the order of the output. An axis of one element is in none.
 */
typedef struct {
  int count, first_axes[J3D_MAX_RANK];
  int64_t extents[J3D_MAX_RANK];
} Runs;

static Runs runs_of(const Value *input, const int *axes) {
  Runs runs = {0};
  for (int i = 0, next = -1; i < input->rank; i++) {
    const int axis = axes[i];
    if (input->shape[axis] == 1)
      continue;
    if (axis != next) {
      runs.first_axes[runs.count] = axis;
      runs.extents[runs.count++] = 1;
    }
    runs.extents[runs.count - 1] *= input->shape[axis];
    for (next = axis + 1; next < input->rank && input->shape[next] == 1;)
      next++;
  }
  return runs;
}

static int place_in_input(const Runs *runs, int run) {
  int place = 0;
  for (int other = 0; other < runs->count; other++)
    place += runs->first_axes[other] < runs->first_axes[run];
  return place;
}

static int leading_runs(const Runs *runs) { return place_in_input(runs, 0) == 0; }

static j3d_status add_permute(Graph *graph, const char *name, Value *input, const int *axes, Value *output) {
  const Runs runs = runs_of(input, axes);
  if (runs.count <= 1) {
    output->parent = input;
    return J3D_OK;
  }
  const int leading = leading_runs(&runs);
  const int64_t rows = leading ? runs.extents[0] : 1,
                matrix[] = {rows, value_rows(input) * value_columns(input) / rows};
  Step *step;
  TRY(step_open(graph, name, "permute", &step));
  TRY(node_set(&step->call, "shape", json_array()));
  TRY(node_set(&step->call, "axes", json_array()));
  int64_t shape[J3D_MAX_RANK] = {0};
  for (int run = 0; run < runs.count; run++)
    shape[place_in_input(&runs, run)] = runs.extents[run];
  for (int i = leading; i < runs.count; i++)
    if (json_array_append_new(json_object_get(step->call.with, "shape"), json_integer(shape[i])) ||
        json_array_append_new(json_object_get(step->call.with, "axes"),
                              json_integer(place_in_input(&runs, i) - leading)))
      return OUT_OF_MEMORY();
  TRY(graph_add_view(graph, input, 2, matrix, &input));
  TRY(graph_add_view(graph, output, 2, matrix, &output));
  TRY(step_read(graph, step, "input", input));
  TRY(step_write(graph, step, "output", output));
  graph_append_step(graph, step);
  return J3D_OK;
}

/* While there are too many runs for one step, a step of its own brings the next axis to its place. */
static j3d_status lower_permute(Graph *graph, const Node *node) {
  Value *input = node_value(node, "input"), *moved;
  int axes[J3D_MAX_RANK] = {0};
  for (int i = 0; i < input->rank; i++)
    axes[i] = (int)json_integer_value(json_array_get(json_object_get(node->with, "axes"), i));
  for (int place = 0;; place++, input = moved) {
    const Runs runs = runs_of(input, axes);
    if (runs.count - leading_runs(&runs) <= J3D_MAX_AXES)
      return add_permute(graph, node->name, input, axes, node_value(node, "output"));
    const int next = axes[place];
    int early[J3D_MAX_RANK] = {0};
    TRY(graph_add_value(graph, (Value){.name = input->name, .dtype = input->dtype, .rank = input->rank},
                        &moved));
    for (int i = 0; i < input->rank; i++) {
      early[i] = i == place ? next : i - (i > place && i <= next);
      moved->shape[i] = input->shape[early[i]];
      axes[i] = i == place ? place : axes[i] + (i > place && axes[i] < next);
    }
    TRY(add_permute(graph, node->name, input, early, moved));
  }
}

static j3d_status lower_node(Graph *graph, Node *node) {
  return node->declared                                               ? lower_declared(graph, node)
         : is_stage(node) || is_among(node->op, "layer_norm softmax") ? lower_arithmetic(graph, node)
         : same(node->op, "linear")                                   ? lower_linear(graph, node)
         : same(node->op, "concat")                                   ? lower_concat(graph, node)
         : same(node->op, "row_samples")                              ? lower_row_samples(graph, node)
         : same(node->op, "permute")                                  ? lower_permute(graph, node)
         : same(node->op, "reshape")                                  ? J3D_OK
                                                                      : lower_take(graph, node);
}

/* ---- The ends of a frame ---- */

/* The graph reads a copy of each input, so that the caller's may move and change its rows. */
static j3d_status take_input(Graph *graph, Terminal *input) {
  Value *value = input->value, *copy, *given, *counter;
  const int64_t rows = value->rank ? value->shape[0] : 1,
                matrix[] = {rows, value_rows(value) * value_columns(value) / rows};
  TRY(graph_add_view(graph, value, 2, matrix, &copy));
  TRY(graph_add_view(graph, value, 2, matrix, &given));
  given->parent = NULL;
  given->is_external = true;
  if (!value->count)
    return add_take(graph, input->name, given, copy, &input->step);
  TRY(step_open(graph, input->name, "fit_rows", &input->step));
  TRY(step_set_rows(input->step, "capacity", copy));
  TRY(step_read(graph, input->step, "input", given));
  TRY(step_write(graph, input->step, "output", copy));
  TRY(graph_add_counter(graph, value->count, ROWS_IN_USE, &counter));
  TRY(step_write(graph, input->step, "count", counter));
  TRY(graph_add_counter(graph, value->count, ROWS_UNCAPPED, &counter));
  TRY(step_write(graph, input->step, "uncapped_count", counter));
  graph_append_step(graph, input->step);
  return J3D_OK;
}

/* Steps write straight into the caller's buffer, unless the value is an input, a weight or another output. */
static j3d_status give_output(Graph *graph, Terminal *output) {
  Value *value = output->value, *root = value_root(value);
  if (!root->writer || root->is_external) {
    TRY(graph_add_view(graph, value, value->rank, value->shape, &root));
    root->parent = NULL;
    output->value = root;
    TRY(add_take(graph, output->name, value, root, &(Step *){NULL}));
  }
  root->is_external = true;
  return J3D_OK;
}

static j3d_status tally_rows(Graph *graph) {
  Step *step;
  TRY(graph_add_value(graph,
                      (Value){.name = "tallies",
                              .dtype = J3D_I32,
                              .rank = 2,
                              .shape = {graph->size_count, 3},
                              .is_external = true},
                      &graph->tallies));
  TRY(step_open(graph, "row counts", "tally_rows", &step));
  TRY(step_read(graph, step, "counts", graph->counters));
  TRY(step_write(graph, step, "record", graph->tallies));
  graph_append_step(graph, step);
  return J3D_OK;
}

j3d_status graph_lower(Graph *graph) {
  for (Terminal *input = graph->inputs; input < graph->inputs + graph->input_count; input++) {
    TRY(take_input(graph, input));
    input->step->takes_input = true;
  }
  for (Node *node = graph->nodes; node; node = node->next) {
    if (node->is_live && !node->is_folded)
      TRY_IN_NODE(lower_node(graph, node), node);
    if (node->completed)
      graph_append_step(graph, node->completed);
  }
  for (int i = 0; i < graph->output_count; i++)
    TRY(give_output(graph, &graph->outputs[i]));
  return tally_rows(graph);
}
