/* What a whole network knows of its maps, and a single call cannot. */
#include <string.h>

#include "net/declared.h"
#include "net/passes.h"
#include "net/steps.h"

static bool is_inverse(const Node *layer) {
  const json_t *inverse = json_object_get(layer->with, "inverse");
  return json_is_true(inverse) || json_integer_value(inverse);
}

static j3d_status check_side(const char *argument, const Value *value, const Size *count) {
  REQUIRE(value->count == count, "`%s` is %s, but its map has %s%s", argument, VALUE_TEXT(value),
          count ? "the row count " : "fixed rows", count ? count->name : "");
  return J3D_OK;
}

j3d_status map_check_layer(const Node *node) {
  if (!is_convolution(node) && !same(node->op, "pool"))
    return J3D_OK;
  const Value *map = node_value(node, "map");
  REQUIRE(is_among(map->writer->op, "submanifold_map strided_map"), "'%s' is no submanifold or strided map",
          map->name);
  REQUIRE(!json_is_string(json_object_get(node->with, "inverse")), "`inverse` must be 0 or 1");
  REQUIRE(!is_inverse(node) || same(map->writer->op, "strided_map"),
          "an inverse convolution needs a strided map");
  TRY(check_side("input", node_value(node, "input"), is_inverse(node) ? map->count : map->input_count));
  return check_side("output", node_value(node, "output"), is_inverse(node) ? map->input_count : map->count);
}

static Value *map_of_conv(const Step *step) {
  return is_convolution(&step->call) ? node_value(&step->call, "map") : NULL;
}

/* Sorting a map's rows pays unless it serves only one or two light layers. Going back through a stride, most
 * taps of a row are empty, and there is always time to sort beforehand. */
static bool is_worth_sorting(const Node *conv) {
  enum { FEW_LAYERS = 2, LIGHT_WEIGHT = 64 * 27 * 64 };
  const Value *weight = node_value(conv, "weight");
  const int64_t elements = value_rows(weight) * value_columns(weight),
                taps = elements / weight->shape[0] / value_columns(weight);
  return taps > 1 &&
         (is_inverse(conv) || node_value(conv, "map")->layers[0] > FEW_LAYERS || elements > LIGHT_WEIGHT);
}

static j3d_status set_up_map(Node *map) {
  TRY(node_set(map, "serial", json_true()));
  if (same(map->op, "row_map"))
    return J3D_OK;
  TRY(node_set(map, "lean", json_true()));
  TRY(node_set(map, "backward", json_false()));
  return node_set(map, "inverse", json_boolean(node_handle(map, true)->layers[1]));
}

/* It has the layer's own problem, and so its variant. Each makes only what the map still lacks. */
static j3d_status open_preparation(Graph *graph, const Node *conv, Step **step) {
  Value *weight = node_value(conv, "weight");
  TRY(step_open(graph, conv->name, same(conv->op, "conv") ? "conv_prepare" : "conv_grouped_prepare", step));
  Node *call = &(*step)->call;
  TRY(node_set(call, "dtype", json_integer(weight->dtype)));
  TRY(node_set(call, "in_channels", json_integer(value_columns(node_value(conv, "input")))));
  TRY(node_set(call, "out_channels", json_integer(weight->shape[0])));
  TRY(node_set(call, "lean", json_true()));
  TRY(node_set(call, "kernel", json_array()));
  for (int axis = 1; axis < weight->rank - 1; axis++)
    if (json_array_append_new(json_object_get(call->with, "kernel"), json_integer(weight->shape[axis])))
      return OUT_OF_MEMORY();
  static const char *const SHARED[] = {"dtype", "unsorted", "groups", "outputs", "inverse", "one_group"};
  for (int i = 0; i < COUNT_OF(SHARED); i++)
    TRY(step_copy_scalar(*step, SHARED[i], conv, SHARED[i]));
  return step_read(graph, *step, "map", node_value(conv, "map"));
}

static bool is_alike(const Step *a, const Step *b) { return json_equal(a->call.with, b->call.with); }

/* Inserts, ahead of the first layer that goes one way through a map, what all such layers want of it. */
static j3d_status prepare_map(Graph *graph, Step **place) {
  Step *first = *place, **start = place;
  for (const Step *layer = first; layer; layer = layer->next) {
    if (map_of_conv(layer) != map_of_conv(first) || is_inverse(&layer->call) != is_inverse(&first->call) ||
        (json_is_true(json_object_get(layer->call.with, "unsorted")) && !is_inverse(&layer->call)))
      continue;
    Step *step, *earlier = *start;
    TRY(open_preparation(graph, &layer->call, &step));
    while (earlier != first && !is_alike(earlier, step))
      earlier = earlier->next;
    if (earlier != first)
      continue;
    step->next = first;
    *place = step;
    place = &step->next;
    graph->step_count++;
  }
  return J3D_OK;
}

j3d_status graph_prepare_maps(Graph *graph) {
  for (const Step *step = graph->steps; step; step = step->next)
    if (map_of_conv(step))
      map_of_conv(step)->layers[is_inverse(&step->call)]++;
  for (Step *step = graph->steps; step; step = step->next) {
    if (same(step->call.declared->operation, "map"))
      TRY(set_up_map(&step->call));
    if (map_of_conv(step) && !json_object_get(step->call.with, "unsorted"))
      TRY(node_set(&step->call, "unsorted", json_boolean(!is_worth_sorting(&step->call))));
  }
  for (Step **place = &graph->steps; *place;) {
    Step *step = *place;
    int *layers = map_of_conv(step) ? &map_of_conv(step)->layers[is_inverse(&step->call)] : NULL;
    if (layers && *layers) {
      TRY(prepare_map(graph, place));
      *layers = 0;
    }
    place = &step->next;
  }
  return J3D_OK;
}
