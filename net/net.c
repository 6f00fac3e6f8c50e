/* Loading a network, and asking about it. */
#include "net/net.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "net/declared.h"
#include "net/passes.h"

enum { FORMAT_VERSION = 1 };

static const char DESCRIPTION_KEY[] = "jit3d.network";

j3d_status net_build_graph(const j3d_net *net, const j3d_net_options *options, Graph *graph,
                           size_t *weight_bytes) {
  TRY(graph_read(graph, net->description, &net->file, options));
  TRY(graph_infer(graph));
  TRY(graph_lower(graph));
  TRY(graph_prepare_maps(graph));
  for (Step *step = graph->steps; step; step = step->next)
    TRY_IN_NODE(declared_find_problem(graph, step), &step->call);
  *weight_bytes = graph_place_constants(graph);
  return J3D_OK;
}

/* The version comes first, since a later one may change all the rest. */
static j3d_status read_description(j3d_net *net) {
  const char *text = safetensors_metadata(&net->file, DESCRIPTION_KEY);
  REQUIRE(text, "it holds tensors but no network, as its metadata lacks `%s`; write one with jit3d.export",
          DESCRIPTION_KEY);
  TRY(parse_json_object("its description", text, strlen(text), &net->description));
  const json_int_t version = json_integer_value(json_object_get(net->description, "version"));
  REQUIRE(version >= 1, "its description has no `version`");
  REQUIRE(version <= FORMAT_VERSION,
          "it has version %lld, but jit3d %s reads only up to version %d; use a later jit3d", version,
          J3D_VERSION, FORMAT_VERSION);
  return J3D_OK;
}

static j3d_status list_problems(j3d_net *net) {
  TRY(graph_allocate(&net->graph, net->graph.step_count * sizeof *net->problems, (void *)&net->problems));
  for (const Step *step = net->graph.steps; step; step = step->next) {
    const j3d_problem *problem = &step->problem, *other = net->problems, *end = other + net->problem_count;
    while (other < end && !(other->size == problem->size && same(other->operation, problem->operation) &&
                            same(other->parameters, problem->parameters)))
      other++;
    if (other == end)
      net->problems[net->problem_count++] = *problem;
  }
  return J3D_OK;
}

static j3d_status read_file(j3d_net *net, const void *file, size_t bytes) {
  TRY(safetensors_read_header(file, bytes, &net->file));
  TRY(read_description(net));
  TRY(safetensors_list_weights(&net->file));
  TRY(net_build_graph(net, &(j3d_net_options){0}, &net->graph, &net->weight_bytes));
  return list_problems(net);
}

/* It takes about as long as the weights' upload. An instance may have other sizes, so it is left to report
 * what cannot be planned. */
static j3d_status plan_usual_sizes(j3d_net *net) {
  j3d_stream stream;
  TRY(j3d_stream_create(net->context, &stream));
  const j3d_status status = net_plan_steps(net, &net->graph, stream);
  j3d_stream_destroy(net->context, stream);
  return only_lack_of_memory(status);
}

static j3d_status load(j3d_net *net, j3d_context *context, const void *file, size_t bytes) {
  j3d_context_info info = {.size = sizeof info, .device = ""};
  const j3d_status status = read_file(net, file, bytes);
  TRY(status == J3D_ERROR_ARGUMENT ? J3D_ERROR_CONFIG : status);
  if (context)
    TRY(j3d_context_query(context, &info));
  if (!*info.device)
    return J3D_OK;
  net->context = context;
  TRY(j3d_dispatcher_create(context, &net->dispatcher));
  TRY(j3d_malloc(context, net->weight_bytes, (void **)&net->weights));
  Upload upload = {context, file, net->weights, .status = J3D_OK};
  TRY(upload_begin(&net->graph, &upload));
  const j3d_status planned = plan_usual_sizes(net);
  TRY(upload_finish(&upload));
  return planned;
}

j3d_status j3d_net_load_memory(j3d_context *context, const void *file, size_t bytes, j3d_net **net) {
  REQUIRE_POINTER(net);
  *net = NULL;
  REQUIRE(file || !bytes, "%s: `file` is NULL", __func__);
  j3d_net *loaded = calloc(1, sizeof *loaded);
  if (!loaded)
    return OUT_OF_MEMORY();
  const j3d_status status = load(loaded, context, file, bytes);
  if (status == J3D_OK)
    *net = loaded;
  else
    j3d_net_destroy(loaded);
  return status;
}

/* A mapping reads only the header of a file that is refused, and spares the weights a copy. */
static j3d_status load_open_file(j3d_context *context, int descriptor, j3d_net **net) {
  struct stat file;
  if (descriptor < 0 || fstat(descriptor, &file) != 0)
    return FAIL(status_of_errno(errno), "%s", strerror(errno));
  if (!S_ISREG(file.st_mode))
    return FAIL(J3D_ERROR_IO, "it is not a regular file");
  if (!file.st_size)
    return j3d_net_load_memory(context, NULL, 0, net);
  void *bytes = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (bytes == MAP_FAILED)
    return FAIL(status_of_errno(errno), "%s", strerror(errno));
  const j3d_status status = j3d_net_load_memory(context, bytes, file.st_size, net);
  munmap(bytes, file.st_size);
  return status;
}

j3d_status j3d_net_load(j3d_context *context, const char *path, j3d_net **net) {
  REQUIRE_POINTER(net);
  *net = NULL;
  REQUIRE_POINTER(path);
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const j3d_status status = load_open_file(context, descriptor, net);
  if (descriptor >= 0)
    close(descriptor);
  return status == J3D_OK ? J3D_OK : FAIL_IN(status, "%s", path);
}

void j3d_net_destroy(j3d_net *net) {
  if (!net)
    return;
  j3d_free(net->context, net->weights);
  j3d_dispatcher_destroy(net->dispatcher);
  graph_close(&net->graph);
  json_decref(net->description);
  safetensors_close(&net->file);
  free(net);
}

j3d_status j3d_net_query(const j3d_net *net, j3d_net_info *info) {
  REQUIRE_POINTER(net);
  const Graph *graph = &net->graph;
  const j3d_net_info known = {.description = safetensors_metadata(&net->file, DESCRIPTION_KEY),
                              .inputs = graph->input_count,
                              .outputs = graph->output_count,
                              .sizes = graph->size_count,
                              .nodes = graph->node_count,
                              .steps = graph->step_count,
                              .weight_bytes = net->weight_bytes};
  return WRITE_SIZED(j3d_net_info, info, &known);
}

j3d_status j3d_net_problems(const j3d_net *net, const j3d_problem **problems, size_t *count) {
  REQUIRE_POINTER(net);
  REQUIRE_POINTER(problems);
  REQUIRE_POINTER(count);
  *problems = net->problems;
  *count = net->problem_count;
  return J3D_OK;
}

j3d_net_step step_describe(const Graph *graph, const Step *step) {
  const Size *count = graph_find_count((Graph *)graph, json_object_get(step->call.with, "outputs"));
  for (const Port *port = step->call.ports; port; port = port->next)
    count = port->is_output && port->value->count ? port->value->count : count;
  return (j3d_net_step){.size = sizeof(j3d_net_step),
                        .name = step->call.name,
                        .op = step->call.op,
                        .folded = step->folded,
                        .problem = step->problem,
                        .count = count ? (int32_t)(count - graph->sizes) : -1};
}

j3d_status j3d_net_steps(const j3d_net *net, j3d_net_step_visitor visit, void *user) {
  REQUIRE_POINTER(net);
  REQUIRE_POINTER(visit);
  for (const Step *step = net->graph.steps; step; step = step->next) {
    const j3d_net_step described = step_describe(&net->graph, step);
    TRY(visit(user, &described));
  }
  return J3D_OK;
}
