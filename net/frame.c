/* Running a frame. */
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "net/declared.h"
#include "net/net.h"
#include "net/steps.h"

/* ---- Steps ---- */

static char *address_of(const Value *value) {
  size_t offset = 0;
  for (; value->parent; value = value->parent)
    offset += value->offset;
  return value->data + offset;
}

static void bind_addresses(const j3d_net_instance *instance, const Step *step, j3d_value *arguments) {
  memcpy(arguments, step->arguments, step->call.declared->argument_count * sizeof *arguments);
  for (const Port *port = step->call.ports; port; port = port->next) {
    const Value *value = port->value;
    j3d_value *argument = &arguments[port->index];
    argument->presence = J3D_GIVEN;
    if (value->kind == HANDLE_VALUE) {
      argument->as.handle = value->handle;
    } else if (value->kind == BUFFER_VALUE) {
      argument->as.buffer = (j3d_buffer){value->data, value->bytes};
    } else if (!step->takes_input || port->is_output) {
      argument->as.array.data = address_of(value);
      if (!port->is_output)
        argument->as.array.device_rows =
            device_rows_of(instance, port->as_matrix ? matrix_count(value) : value->count);
    }
  }
}

/* Every output is given, so only the workspace is asked for. */
static j3d_status lend_workspace(void *step, int32_t index, j3d_value *value) {
  const Value *workspace = ((const Step *)step)->workspace;
  REQUIRE(index == J3D_WORKSPACE && value->as.buffer.bytes <= workspace->bytes,
          "it asks for more memory than it did when it was planned");
  value->as.buffer.data = workspace->data;
  return J3D_OK;
}

static j3d_status queue_step(const j3d_net_instance *instance, Step *step, j3d_stream stream) {
  j3d_value arguments[MOST_ARGUMENTS];
  j3d_request request = {.size = sizeof request,
                         .op = step->call.declared->op,
                         .values = arguments,
                         .stream = stream,
                         .mode = J3D_DISPATCH_QUEUE,
                         .allocate = lend_workspace,
                         .user = step,
                         .problem_size = step->problem.size};
  bind_addresses(instance, step, arguments);
  TRY_IN_NODE(j3d_dispatch(instance->net->dispatcher, &request), &step->call);
  return J3D_OK;
}

static j3d_status queue_in_order(const j3d_net_instance *instance, j3d_stream stream) {
  for (Step *step = instance->graph.steps; step; step = step->next)
    if (!step->takes_input)
      TRY(queue_step(instance, step, stream));
  return J3D_OK;
}

static j3d_status queue_in_lanes(const j3d_net_instance *instance, j3d_stream main, bool has_begun[LANES]) {
  j3d_context *context = instance->context;
  TRY(j3d_event_record(context, instance->started, main));
  for (Step *step = instance->graph.steps; step; step = step->next) {
    j3d_stream stream = step->lane == MAIN_LANE ? main : instance->streams[step->lane];
    if (step->takes_input)
      continue;
    if (step->lane != MAIN_LANE && !has_begun[step->lane]) {
      TRY(j3d_stream_follow(context, stream, instance->started));
      has_begun[step->lane] = true;
    }
    for (int lane = 0; lane < LANES; lane++)
      if (step->waits[lane])
        TRY(j3d_stream_follow(context, stream, step->waits[lane]->done));
    TRY(queue_step(instance, step, stream));
    if (step->done)
      TRY(j3d_event_record(context, step->done, stream));
  }
  return J3D_OK;
}

/* The lanes rejoin even after a failure, or the capture could not end. */
static j3d_status capture_steps(const j3d_net_instance *instance, j3d_stream main) {
  bool has_begun[LANES] = {0};
  const j3d_status status = queue_in_lanes(instance, main, has_begun);
  for (int lane = 0; lane < LANES; lane++)
    if (has_begun[lane]) {
      TRY(j3d_event_record(instance->context, instance->ended[lane], instance->streams[lane]));
      TRY(j3d_stream_follow(instance->context, main, instance->ended[lane]));
    }
  return status;
}

/* ---- Graphs ---- */

static j3d_status record(const j3d_net_instance *instance, j3d_graph *graph) {
  j3d_stream stream = instance->streams[MAIN_LANE];
  TRY(j3d_capture_begin(instance->context, stream));
  const j3d_status status = capture_steps(instance, stream);
  if (status == J3D_OK)
    return j3d_capture_end(instance->context, stream, graph);
  char reason[MESSAGE_BYTES];
  j3d_graph unfinished = NULL;
  FORMAT(reason, "%s", j3d_last_error());
  j3d_capture_end(instance->context, stream, &unfinished);
  j3d_graph_destroy(instance->context, unfinished);
  return FAIL(status, "%s", reason);
}

static j3d_status find_graph(j3d_net_instance *instance, const j3d_buffer *outputs, j3d_graph *graph) {
  Recording wanted = {.last_frame = ++instance->frames}, *oldest = instance->recordings;
  for (int i = 0; i < instance->graph.output_count; i++)
    wanted.outputs[i] = outputs[i].data;
  for (Recording *kept = instance->recordings; kept < instance->recordings + RECORDINGS; kept++) {
    if (kept->graph && !memcmp((void *)kept->outputs, (void *)wanted.outputs, sizeof wanted.outputs)) {
      kept->last_frame = wanted.last_frame;
      *graph = kept->graph;
      return J3D_OK;
    }
    oldest = kept->last_frame < oldest->last_frame ? kept : oldest;
  }
  TRY(record(instance, &wanted.graph));
  j3d_graph_destroy(instance->context, oldest->graph);
  *oldest = wanted;
  *graph = wanted.graph;
  return J3D_OK;
}

/* ---- Overflow ---- */

static j3d_status refuse_rows(const char *kind, const char *name, const Size *count, int64_t needed) {
  if (needed <= count->value)
    return FAIL(J3D_ERROR_DATA, "%s '%s' has a `device_rows` of %" PRId64 ", which is more than its `rows`",
                kind, name, needed);
  return FAIL_FOR(J3D_CAUSE_OVERFLOW, J3D_ERROR_DATA,
                  "%s '%s' has %" PRId64 " rows, but the capacity `%s` is %" PRId64
                  "; set it to at least %" PRId64,
                  kind, name, needed, count->name, count->value, needed);
}

/* Names the earliest step, since the others had too few rows to go by. */
static j3d_status report_overflow(j3d_net_instance *instance) {
  const Graph *graph = &instance->graph;
  int32_t needed[MAX_SIZES];
  bool any = false;
  for (int i = 0; i < graph->size_count; i++) {
    needed[i] = instance->tallies[i].overflowed ? atomic_exchange(&instance->tallies[i].overflowed, 0) : 0;
    any |= needed[i] != 0;
  }
  for (const Step *step = graph->steps; any && step; step = step->next)
    for (int i = 0; i < graph->size_count; i++)
      if (needed[i] && graph->sizes[i].step == step && graph->sizes[i].value != graph->sizes[i].limit)
        return refuse_rows(step->takes_input ? "input" : "node", step->call.name, &graph->sizes[i],
                           needed[i]);
  return J3D_OK;
}

/* ---- The caller's memory ---- */

static j3d_status check_input(const Value *value, const j3d_tensor *given) {
  const int64_t matrix_rows_a_row = value->rank ? value_rows(value) / value->shape[0] : 1;
  if (given->dtype != value->dtype)
    return FAIL_FOR(J3D_CAUSE_DTYPE, J3D_ERROR_ARGUMENT, "it has dtype %s, but must be %s",
                    j3d_dtype_name(given->dtype), VALUE_TEXT(value));
  REQUIRE(given->cols == value_columns(value) && given->rows >= 0 &&
              (value->count ? given->rows % matrix_rows_a_row == 0
                            : given->rows == value_rows(value) && !given->device_rows),
          "it has %" PRId64 " rows of %" PRId64 " columns, but must be %s", given->rows, given->cols,
          VALUE_TEXT(value));
  REQUIRE(!given->row_stride || given->row_stride == given->cols ||
              (given->row_stride > given->cols && value->rank <= 2),
          "it has %" PRId64 " columns, and cannot have a row stride of %" PRId64, given->cols,
          given->row_stride);
  return J3D_OK;
}

static j3d_array *array_of(const Terminal *input) {
  return &input->step->arguments[node_port(&input->step->call, "input")->index].as.array;
}

static j3d_status bind_input(const Graph *graph, int index, const j3d_tensor *given) {
  const Terminal *input = &graph->inputs[index];
  Port *port = node_port(&input->step->call, "input");
  j3d_array *array = array_of(input);
  Size *count = input->value->count;
  TRY_IN(check_input(input->value, given), "input '%s'", input->name);
  port->strides[0] = given->row_stride > given->cols ? given->row_stride : array->shape[1];
  port->strides[1] = 1;
  array->data = given->data;
  array->shape[0] = given->rows / (array->shape[1] / given->cols);
  array->strides = port->strides;
  array->device_rows = given->device_rows;
  for (const Terminal *other = graph->inputs; count && other < input; other++)
    REQUIRE(other->value->count != count || (array_of(other)->shape[0] == array->shape[0] &&
                                             array_of(other)->device_rows == array->device_rows),
            "the inputs '%s' and '%s' must have the same rows and `device_rows`, but have %" PRId64
            " and %" PRId64 " rows",
            other->name, input->name, array_of(other)->shape[0], array->shape[0]);
  if (!count || given->device_rows || array->shape[0] <= count->value)
    return J3D_OK;
  count->refused = max_i64(count->refused, array->shape[0]);
  return refuse_rows("input", input->name, count, array->shape[0]);
}

static j3d_status bind_output(const Graph *graph, int index, const j3d_buffer *given) {
  const Terminal *output = &graph->outputs[index];
  const uintptr_t begin = (uintptr_t)given->data;
  const size_t bytes = value_bytes(output->value);
  REQUIRE(begin && begin % 16 == 0,
          "output '%s' is at %p, but must be device memory that is aligned to 16 bytes", output->name,
          given->data);
  REQUIRE(given->bytes >= bytes, "output '%s' holds %zu bytes, but needs %zu", output->name, given->bytes,
          bytes);
  value_root(output->value)->data = given->data;
  for (const Terminal *other = graph->outputs; other < output; other++) {
    const uintptr_t others = (uintptr_t)address_of(other->value);
    REQUIRE(begin + bytes <= others || others + value_bytes(other->value) <= begin,
            "the outputs '%s' and '%s' overlap", other->name, output->name);
  }
  return J3D_OK;
}

static j3d_status bind_frame(j3d_net_instance *instance, const j3d_tensor *inputs,
                             const j3d_buffer *outputs) {
  REQUIRE(instance && inputs && outputs, "`%s` is NULL",
          !instance ? "instance"
          : inputs  ? "outputs"
                    : "inputs");
  TRY_IN(report_overflow(instance), "in an earlier frame");
  for (int i = 0; i < instance->graph.input_count; i++)
    TRY(bind_input(&instance->graph, i, &inputs[i]));
  for (int i = 0; i < instance->graph.output_count; i++)
    TRY(bind_output(&instance->graph, i, &outputs[i]));
  return J3D_OK;
}

/* ---- The public calls ---- */

j3d_status j3d_net_run(j3d_net_instance *instance, const j3d_tensor *inputs, const j3d_buffer *outputs,
                       j3d_stream stream) {
  int32_t is_capturing;
  j3d_graph graph = NULL;
  TRY(bind_frame(instance, inputs, outputs));
  TRY(j3d_is_capturing(instance->context, stream, &is_capturing));
  if (!is_capturing && !instance->no_graph)
    TRY(find_graph(instance, outputs, &graph));
  for (int i = 0; i < instance->graph.input_count; i++)
    TRY(queue_step(instance, instance->graph.inputs[i].step, stream));
  return graph                ? j3d_graph_launch(instance->context, graph, stream)
         : instance->no_graph ? queue_in_order(instance, stream)
                              : capture_steps(instance, stream);
}

j3d_status j3d_net_wait(j3d_net_instance *instance, j3d_stream stream) {
  REQUIRE_POINTER(instance);
  TRY(j3d_check(instance->context, stream));
  for (int i = 0; i < instance->graph.size_count; i++)
    instance->graph.sizes[i].rows = instance->tallies[i].rows;
  return report_overflow(instance);
}

/* Repeats hide the cost of a launch. A step that adds to a map must find it as it was. */
static j3d_status time_step(const j3d_net_instance *instance, Step *step, int repeats, double *microseconds) {
  j3d_context *context = instance->context;
  j3d_stream stream = instance->streams[MAIN_LANE];
  const Value *map = node_handle(&step->call, false);
  const j3d_handle before = map ? *map->handle : (j3d_handle){0};
  TRY(j3d_event_record(context, instance->started, stream));
  for (int i = 0; i < repeats; i++) {
    if (map)
      *map->handle = before;
    TRY(queue_step(instance, step, stream));
  }
  TRY(j3d_event_record(context, instance->ended[MAIN_LANE], stream));
  TRY(j3d_event_elapsed(context, instance->started, instance->ended[MAIN_LANE], microseconds));
  *microseconds /= repeats;
  return J3D_OK;
}

static j3d_status profile_step(const j3d_net_instance *instance, Step *step, int repeats,
                               j3d_net_step *described) {
  int32_t rows = 0;
  *described = step_describe(&instance->graph, step);
  TRY(time_step(instance, step, repeats, &described->microseconds));
  if (described->count >= 0)
    TRY(j3d_download(instance->context, &rows,
                     device_rows_of(instance, &instance->graph.sizes[described->count]), sizeof rows,
                     instance->streams[MAIN_LANE]));
  described->rows = rows;
  const Port *sites = node_port(&step->call, "out_coords") ?: node_port(&step->call, "coords");
  if (sites && node_handle(&step->call, true))
    described->coords = (j3d_tensor){.data = address_of(sites->value),
                                     .dtype = J3D_I32,
                                     .rows = sites->value->count ? rows : value_rows(sites->value),
                                     .cols = value_columns(sites->value),
                                     .row_stride = sites->strides[0]};
  return J3D_OK;
}

j3d_status j3d_net_profile(j3d_net_instance *instance, const j3d_tensor *inputs, const j3d_buffer *outputs,
                           j3d_net_step_visitor visit, void *user) {
  enum { REPEATS = 20 };
  j3d_context_info info = {.size = sizeof info};
  REQUIRE_POINTER(visit);
  TRY(bind_frame(instance, inputs, outputs));
  TRY(j3d_context_query(instance->context, &info));
  for (Step *step = instance->graph.steps; step; step = step->next) {
    j3d_net_step described;
    TRY(profile_step(instance, step, same(info.backend, "host") ? 1 : REPEATS, &described));
    TRY(visit(user, &described));
  }
  return j3d_net_wait(instance, instance->streams[MAIN_LANE]);
}
