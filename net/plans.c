/* Planning a graph's steps, which loads their kernels. */
#include <string.h>

#include "net/declared.h"
#include "net/net.h"

/* For its expected rows, with memory for its capacities. */
static j3d_status plan_step(const j3d_net *net, Graph *graph, Step *step, j3d_stream stream) {
  const size_t bytes = step->call.declared->argument_count * sizeof *step->arguments;
  j3d_value results[MOST_ARGUMENTS];
  j3d_request request = {.size = sizeof request,
                         .op = step->call.declared->op,
                         .values = results,
                         .stream = stream,
                         .mode = J3D_DISPATCH_SHAPES,
                         .problem_size = step->problem.size};
  TRY(graph_allocate(graph, bytes, (void *)&step->arguments));
  TRY(declared_bind(graph, &step->call, false, step->arguments));
  memcpy(results, step->arguments, bytes);
  TRY(j3d_dispatch(net->dispatcher, &request));
  for (const Port *port = step->call.ports; port; port = port->next) {
    if (port->is_output && port->value->kind == BUFFER_VALUE)
      port->value->bytes = results[port->index].as.buffer.bytes;
    if (port->is_output && port->value->kind == HANDLE_VALUE)
      TRY(GRAPH_NEW(graph, &port->value->handle));
  }
  return graph_add_value(graph,
                         (Value){.name = "workspace", .kind = BUFFER_VALUE, .bytes = request.workspace_bytes},
                         &step->workspace);
}

static int64_t compiled_so_far(j3d_context *context) {
  j3d_context_info info = {.size = sizeof info};
  j3d_context_query(context, &info);
  return info.compiled;
}

/* Once a step has found the cache cold, the others' kernels are compiled side by side. */
j3d_status net_plan_steps(const j3d_net *net, Graph *graph, j3d_stream stream) {
  const int64_t compiled = compiled_so_far(net->context);
  bool is_cold = false;
  for (Step *step = graph->steps; step; step = step->next) {
    TRY_IN_NODE(plan_step(net, graph, step, stream), &step->call);
    if (is_cold || compiled_so_far(net->context) == compiled)
      continue;
    is_cold = true;
    TRY(j3d_dispatcher_expect(net->dispatcher, net->problems, net->problem_count));
  }
  return J3D_OK;
}
