/* jit3d net: shows, checks, runs and times a network file. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/jobs/net_job.h"
#include "cli/library_files.h"
#include "cli/operators.h"
#include "cli/verbs.h"
#include "formats/io/outputs.h"

static double mebibytes(size_t bytes) { return (double)bytes / (1 << 20); }

/* ---- Steps ---- */

typedef struct {
  bool json, is_timed;
  double total_us;
} Table;

static j3d_status print_step(void *user, const j3d_net_step *step) {
  Table *table = user;
  table->total_us += step->microseconds;
  if (table->json) {
    json_open(NULL, '{');
    json_text("name", step->name);
    json_text("op", step->op);
    json_text("folded", step->folded);
    json_text("problem", step->problem.parameters);
    if (table->is_timed) {
      json_int("rows", step->rows);
      json_number("us", step->microseconds);
    }
    json_close('}');
    return J3D_OK;
  }
  if (table->is_timed)
    printf("%9.1f %9" PRId64 "  ", step->microseconds, step->rows);
  printf("%-28s %-16s %-22s %s\n", step->name, step->op, step->folded, step->problem.parameters);
  return J3D_OK;
}

static void open_table(const Table *table) {
  if (table->json)
    json_open("steps", '[');
  else
    printf("%s%-28s %-16s %-22s problem\n", table->is_timed ? "       us      rows  " : "", "step",
           "operator", "folded");
}

/* ---- show ---- */

static void print_part(const json_t *description, const char *key) {
  char *text = json_dumps(json_object_get(description, key), 0);
  printf("%s: %s\n", key, text ? text : "none");
  free(text);
}

static bool show(Session *session, const char *path) {
  static const char *const PARTS[] = {"sizes", "inputs", "outputs"};
  j3d_net *net = NULL;
  j3d_net_info info = {.size = sizeof info};
  Table table = {.json = session->json};
  if (!ok(j3d_net_load(NULL, path, &net)))
    return false;
  j3d_net_query(net, &info);
  json_t *description = json_loads(info.description, 0, NULL);
  if (session->json) {
    json_open(NULL, '{');
    json_copy_of("description", description);
    json_int("weight_bytes", (int64_t)info.weight_bytes);
  } else {
    printf("%s: %d nodes in %d steps, with %.1f MiB of weights\n", path, info.nodes, info.steps,
           mebibytes(info.weight_bytes));
    for (int i = 0; i < COUNT_OF(PARTS); i++)
      print_part(description, PARTS[i]);
  }
  open_table(&table);
  j3d_net_steps(net, print_step, &table);
  if (session->json) {
    json_close(']');
    json_close('}');
  }
  json_decref(description);
  j3d_net_destroy(net);
  return true;
}

/* ---- The others ---- */

static Array shape_of(const j3d_net_port *port, bool at_capacity) {
  Array array = {.rank = port->rank, .count = 1};
  for (int axis = 0; axis < port->rank; axis++)
    array.count *= array.shape[axis] = axis || at_capacity ? port->shape[axis] : port->rows;
  return array;
}

static void report_outputs(const NetJob *job, bool at_capacity) {
  for (int i = 0; i < job->info.outputs; i++) {
    const j3d_net_port port = net_job_output(job, i);
    const Array array = shape_of(&port, at_capacity);
    if (!job->session->json) {
      printf("%s: %s %s\n", port.name, j3d_dtype_name(port.dtype), array_shape_text(&array));
      continue;
    }
    json_open(NULL, '{');
    json_text("name", port.name);
    json_text("dtype", j3d_dtype_name(port.dtype));
    json_open("shape", '[');
    for (int axis = 0; axis < array.rank; axis++)
      json_int(NULL, array.shape[axis]);
    json_close(']');
    json_close('}');
  }
}

/* Ends the report, whose JSON object is open. */
static void report(const NetJob *job, bool at_capacity) {
  size_t arena_bytes = 0;
  j3d_net_arena_bytes(job->instance, &arena_bytes);
  if (job->session->json) {
    json_open("outputs", '[');
    report_outputs(job, at_capacity);
    json_close(']');
    json_int("weight_bytes", (int64_t)job->info.weight_bytes);
    json_int("arena_bytes", (int64_t)arena_bytes);
    session_describe(job->session);
    json_close('}');
    return;
  }
  report_outputs(job, at_capacity);
  printf("%.1f MiB of weights and %.1f of arena; ", mebibytes(job->info.weight_bytes),
         mebibytes(arena_bytes));
  session_print_counts(job->session);
}

static bool run_frame(NetJob *job) { return ok(net_job_run(job)) && ok(j3d_net_wait(job->instance, NULL)); }

static bool time_frame(NetJob *job) {
  Table table = {.json = job->session->json, .is_timed = true};
  double frame_us;
  if (!session_time(job->session, net_job_run, job, &frame_us) || !ok(j3d_net_wait(job->instance, NULL)))
    return false;
  open_table(&table);
  if (!ok(j3d_net_profile(job->instance, job->inputs, job->outputs, print_step, &table)))
    return false;
  if (table.json) {
    json_close(']');
    json_number("frame_us", frame_us);
  } else {
    printf("%9.1f one step at a time\n%9.1f as one graph\n", table.total_us, frame_us);
  }
  return true;
}

/* Of the words with a name that an input and an output share, the first is the input's. */
static bool gives_an_input(const NetJob *job, const Arguments *arguments, int index) {
  for (int i = 2; job->info.inputs == 1 && i < arguments->count; i++)
    if (!strchr(arguments->positional[i], '='))
      return i == index;
  for (int input = 0; input < job->info.inputs; input++) {
    int first = 2;
    while (first <= index && !file_for(net_job_input(job, input).name, arguments->positional[first]))
      first++;
    if (first == index)
      return true;
  }
  return false;
}

/* Sorts the words into the outputs' files and the rest. Only the network can tell which are which, so main
 * could not open them. */
static bool open_outputs(NetJob *job, const Arguments *arguments, const char **paths, const char **rest,
                         int *rest_count) {
  for (int i = 2; i < arguments->count; i++) {
    const char *word = arguments->positional[i];
    int output = 0;
    while (output < job->info.outputs && (paths[output] || !file_for(net_job_output(job, output).name, word)))
      output++;
    if (output == job->info.outputs || gives_an_input(job, arguments, i))
      rest[(*rest_count)++] = word;
    else if (!outputs_add(word, paths[output] = file_for(net_job_output(job, output).name, word)))
      return false;
  }
  return outputs_hold_streams() && library_files_are_spared(job->session) &&
         outputs_spare_path(arguments->positional[1], "the network");
}

static bool write_output(const NetJob *job, int index, const char *path) {
  const j3d_net_port port = net_job_output(job, index);
  Array array = shape_of(&port, false);
  const j3d_tensor column = {
      .data = job->outputs[index].data, .dtype = port.dtype, .rows = array.count, .cols = 1};
  const bool fine = session_fetch_array(job->session, &column, &array) && array_write_npy(path, &array);
  free(array.data);
  return fine;
}

static bool perform(NetJob *job, const char *action, const Arguments *arguments) {
  const char *paths[MAX_NET_PORTS] = {0}, *inputs[MAX_ARGUMENTS];
  int input_count = 0;
  if (!open_outputs(job, arguments, paths, inputs, &input_count))
    return false;
  const bool is_empty = !strcmp(action, "check") && !input_count;
  bool fine = (is_empty ? net_job_clear_inputs(job) : net_job_read_inputs(job, inputs, input_count)) &&
              run_frame(job);
  for (int i = 0; fine && i < job->info.outputs; i++)
    fine = !paths[i] || write_output(job, i, paths[i]);
  if (fine && job->session->json)
    json_open(NULL, '{');
  fine = fine && (strcmp(action, "time") != 0 || time_frame(job));
  if (fine)
    report(job, is_empty);
  return fine;
}

static bool verb_net(Session *session, const Arguments *arguments) {
  const char *action = arguments->positional[0], *path = arguments->positional[1];
  if (!strcmp(action, "show"))
    return arguments->count == 2 ? show(session, path)
                                 : MISUSED("unexpected argument '%s'", arguments->positional[2]);
  if (strcmp(action, "check") != 0 && strcmp(action, "run") != 0 && strcmp(action, "time") != 0)
    return MISUSED("unknown action '%s'", action);
  NetJob job;
  const bool fine = net_job_open(&job, session, path, arguments) && perform(&job, action, arguments);
  net_job_close(&job);
  return fine;
}

const Verb VERB_NET = {
    .name = "net",
    .run = verb_net,
    .need = NEEDS_DEVICE,
    .least_positional = 2,
    .most_positional = MAX_ARGUMENTS,
    .options = "--target= --set=+",
    .usage = " show|check|run|time NETWORK [INPUT=FILE]... [OUTPUT=FILE.npy]... [--set SIZE=N]...",
    .summary = "list a network's steps, try it on an empty frame, run it on files, or time each step",
};
