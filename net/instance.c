/* Making an instance, and asking about it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "net/net.h"
#include "net/passes.h"

/* Its constants are the net's, unless a parameter has changed the width of some layer. */
static j3d_status share_weights(Graph *graph, const j3d_net *net) {
  const Value *shared = net->graph.values;
  for (Value *value = graph->values; value; value = value->next) {
    if (!value->recipe || !value->bytes)
      continue;
    while (shared && !(shared->recipe && shared->bytes))
      shared = shared->next;
    REQUIRE(shared && shared->bytes == value->bytes, "these settings change the shape of a weight");
    value->data = net->weights + shared->offset;
    shared = shared->next;
  }
  return J3D_OK;
}

static j3d_status allocate_arena(j3d_net_instance *instance) {
  const j3d_allocator *allocator = &instance->allocator;
  TRY(graph_place_values(&instance->graph, &instance->arena_bytes));
  if (!allocator->allocate)
    TRY(j3d_malloc(instance->context, instance->arena_bytes, &instance->arena));
  else if (!(instance->arena = allocator->allocate(allocator->user, instance->arena_bytes)))
    return FAIL(J3D_ERROR_MEMORY, "the allocator has no %zu bytes for the arena", instance->arena_bytes);
  for (Value *value = instance->graph.values; value; value = value->next)
    if (!value->is_external && !value->parent && value->bytes)
      value->data = (char *)instance->arena + value->offset;
  return J3D_OK;
}

/* Apart from the arena, which an allocator may lend in the order of a stream that is not known yet. */
static j3d_status allocate_counts(j3d_net_instance *instance) {
  j3d_context *context = instance->context;
  const size_t sizes = instance->graph.size_count + 1;
  TRY(j3d_malloc_mapped(context, sizes * sizeof *instance->tallies, (void **)&instance->tallies));
  memset(instance->tallies, 0, sizes * sizeof *instance->tallies);
  TRY(j3d_malloc(context, sizes * sizeof *instance->counters, (void **)&instance->counters));
  instance->graph.tallies->data = (char *)instance->tallies;
  instance->graph.counters->data = (char *)instance->counters;
  TRY(j3d_fill(context, instance->counters, 0, sizes * sizeof *instance->counters,
               instance->streams[MAIN_LANE]));
  return j3d_stream_wait(context, instance->streams[MAIN_LANE]);
}

static j3d_status set_up(j3d_net_instance *instance, const j3d_net_options *options) {
  j3d_context *context = instance->context;
  Graph *graph = &instance->graph;
  graph->operators = instance->net->graph.operators; /* to be read, and not parsed again */
  TRY(net_build_graph(instance->net, options, graph, &(size_t){0}));
  TRY(share_weights(graph, instance->net));
  TRY(j3d_event_create(context, &instance->started));
  for (int lane = 0; lane < LANES; lane++) {
    TRY(j3d_stream_create(context, &instance->streams[lane]));
    TRY(j3d_event_create(context, &instance->ended[lane]));
  }
  TRY(net_plan_steps(instance->net, graph, instance->streams[MAIN_LANE]));
  graph_schedule(graph);
  for (Step *step = graph->steps; step; step = step->next)
    if (step->is_awaited)
      TRY(j3d_event_create(context, &step->done));
  TRY(allocate_arena(instance));
  return allocate_counts(instance);
}

j3d_status j3d_net_instance_create(const j3d_net *net, const j3d_net_options *options,
                                   j3d_net_instance **instance) {
  j3d_net_options known = {0};
  REQUIRE_POINTER(instance);
  *instance = NULL;
  REQUIRE_POINTER(net);
  REQUIRE(net->context, "the network was loaded without a device, so it cannot run");
  if (options)
    TRY(READ_SIZED(j3d_net_options, &known, options));
  REQUIRE(known.setting_count >= 0 && (known.settings || !known.setting_count),
          "there are %d `settings`, at %p", known.setting_count, (const void *)known.settings);
  REQUIRE(known.capacity_scale >= 0 && isfinite(known.capacity_scale), "`capacity_scale` is %g",
          known.capacity_scale);
  REQUIRE(!known.allocator.allocate == !known.allocator.release,
          "the allocator needs both `allocate` and `release`");
  j3d_net_instance *made = calloc(1, sizeof *made);
  if (!made)
    return OUT_OF_MEMORY();
  made->net = net;
  made->context = net->context;
  made->allocator = known.allocator;
  made->no_graph = known.no_graph;
  const j3d_status status = set_up(made, &known);
  if (status == J3D_OK)
    *instance = made;
  else
    j3d_net_instance_destroy(made);
  return status;
}

void j3d_net_instance_destroy(j3d_net_instance *instance) {
  if (!instance)
    return;
  j3d_context *context = instance->context;
  for (int i = 0; i < RECORDINGS; i++)
    j3d_graph_destroy(context, instance->recordings[i].graph);
  for (const Step *step = instance->graph.steps; step; step = step->next)
    j3d_event_destroy(context, step->done);
  for (int lane = 0; lane < LANES; lane++) {
    j3d_stream_destroy(context, instance->streams[lane]);
    j3d_event_destroy(context, instance->ended[lane]);
  }
  j3d_event_destroy(context, instance->started);
  if (!instance->allocator.release)
    j3d_free(context, instance->arena);
  else if (instance->arena)
    instance->allocator.release(instance->allocator.user, instance->arena);
  j3d_free(context, instance->counters);
  j3d_free_mapped(context, instance->tallies);
  graph_close(&instance->graph);
  free(instance);
}

/* ---- Asking ---- */

j3d_status j3d_net_arena_bytes(const j3d_net_instance *instance, size_t *bytes) {
  REQUIRE_POINTER(instance);
  REQUIRE_POINTER(bytes);
  *bytes = instance->arena_bytes;
  return J3D_OK;
}

static j3d_status describe_port(const j3d_net_instance *instance, const Terminal *terminal,
                                j3d_net_port *port) {
  const Value *value = terminal->value;
  j3d_net_port known = {.name = terminal->name,
                        .dtype = value->dtype,
                        .rank = value->rank,
                        .bytes = value_bytes(value),
                        .count = value->count ? (int32_t)(value->count - instance->graph.sizes) : -1,
                        .rows = value->count  ? value->count->rows
                                : value->rank ? value->shape[0]
                                              : 1,
                        .device_rows = device_rows_of(instance, value->count)};
  memcpy(known.shape, value->shape, value->rank * sizeof *known.shape);
  return WRITE_SIZED(j3d_net_port, port, &known);
}

static j3d_status check_index(const char *what, int32_t index, int count) {
  REQUIRE(index >= 0 && index < count, "there is no %s %d: the network has %d", what, index, count);
  return J3D_OK;
}

j3d_status j3d_net_input(const j3d_net_instance *instance, int32_t index, j3d_net_port *port) {
  REQUIRE_POINTER(instance);
  TRY(check_index("input", index, instance->graph.input_count));
  return describe_port(instance, &instance->graph.inputs[index], port);
}

j3d_status j3d_net_output(const j3d_net_instance *instance, int32_t index, j3d_net_port *port) {
  REQUIRE_POINTER(instance);
  TRY(check_index("output", index, instance->graph.output_count));
  return describe_port(instance, &instance->graph.outputs[index], port);
}

j3d_status j3d_net_size_query(const j3d_net_instance *instance, int32_t index, j3d_net_size *size) {
  REQUIRE_POINTER(instance);
  TRY(check_index("size", index, instance->graph.size_count));
  const Size *own = &instance->graph.sizes[index];
  const j3d_net_size known = {.name = own->name,
                              .is_count = own->is_count,
                              .value = own->value,
                              .expected = own->expected,
                              .rows = own->rows,
                              .needed = max_i64(instance->tallies[index].needed, own->refused)};
  return WRITE_SIZED(j3d_net_size, size, &known);
}
