/* jit3d run: any operators, one after another, from .npy files to .npy files. */
#include <stdlib.h>

#include "cli/library_files.h"
#include "cli/verbs.h"
#include "cli/verbs/chain.h"
#include "formats/io/outputs.h"

typedef struct {
  Session *session;
  Chain chain;
  Step *step;                  /* the one that is running */
  j3d_tensor items[MAX_FILES]; /* of lists, each list's together */
  int item_count;
} Run;

/* Only the declarations tell which files are outputs, so main could not open them. */
static bool open_outputs(Run *run) {
  const Chain *chain = &run->chain;
  int outputs = 0;
  for (const ChainFile *file = chain->files; file < chain->files + chain->file_count; file++) {
    outputs += file->is_output;
    if (file->is_output && !outputs_add(file->word, file->path))
      return false;
  }
  const char *last = chain->steps[chain->step_count - 1].name;
  return (outputs || MISUSED("no output has a file; `jit3d ops %s` lists them", last)) &&
         outputs_hold_streams() && library_files_are_spared(run->session);
}

/* ---- Inputs ---- */

/* The declared one. Where that is a scalar which is not given, the first file sets it. */
static j3d_dtype choose_dtype(Step *step, const json_t *argument, const Array *array) {
  const json_t *declared = json_object_get(argument, "dtype");
  const int index = index_where(step->arguments, "name", text_at(argument, "dtype"));
  const j3d_dtype own = array_dtype(array);
  if (index < 0)
    return json_is_integer(declared) ? (j3d_dtype)json_integer_value(declared) : own;
  j3d_value *value = &step->values[index];
  const j3d_dtype narrower = array->kind == 'f' ? J3D_F32 : J3D_I32;
  if (!value->presence && j3d_op_parse(step->op, index, j3d_dtype_name(own), value) != J3D_OK &&
      j3d_op_parse(step->op, index, j3d_dtype_name(narrower), value) != J3D_OK)
    return own; /* which the operator will refuse */
  return value->as.integer == J3D_TF32 ? J3D_F32 : (j3d_dtype)value->as.integer;
}

static bool upload(Run *run, ChainFile *file, j3d_tensor *column) {
  Array *array = &file->array;
  void *values = NULL;
  bool fine = array_read_npy(file->path, array);
  if (fine) {
    const j3d_dtype dtype = choose_dtype(file->step, step_argument(file->step, file->index), array);
    fine = array_convert(array, dtype, &values) &&
           session_tensor(run->session, values, dtype, array->count, 1, column);
  }
  free(values);
  free(array->data);
  array->data = NULL;
  return fine;
}

static bool read_input(Run *run, int index) {
  j3d_value *value = &run->step->values[index];
  j3d_tensor *first = &run->items[run->item_count];
  ChainFile *file;
  for (int item = 0; (file = chain_find_file(&run->chain, run->step, index, item, false)); item++) {
    if (!upload(run, file, &run->items[run->item_count++]))
      return false;
    value->presence = J3D_GIVEN;
    if (text_is(step_argument(run->step, index), "kind", "list")) {
      value->as.list = (j3d_tensor_list){first, item + 1};
    } else {
      value->as.array = (j3d_array){.data = first->data, .dtype = first->dtype, .rank = file->array.rank};
      memcpy(value->as.array.shape, file->array.shape, sizeof file->array.shape);
    }
  }
  return true;
}

/* ---- Running ---- */

static j3d_status allocate(void *user, int32_t index, j3d_value *value) {
  Run *run = user;
  const json_t *argument = index == J3D_WORKSPACE ? NULL : step_argument(run->step, index);
  if (text_is(argument, "kind", "handle")) {
    value->as.handle = &run->step->handles[index];
    return J3D_OK;
  }
  const bool is_tensor = text_is(argument, "kind", "tensor");
  size_t bytes = is_tensor ? j3d_dtype_bytes(value->as.array.dtype) : value->as.buffer.bytes;
  for (int axis = 0; is_tensor && axis < value->as.array.rank; axis++)
    bytes *= value->as.array.shape[axis];
  return session_allocate(run->session, bytes, is_tensor ? &value->as.array.data : &value->as.buffer.data)
             ? J3D_OK
             : J3D_ERROR_MEMORY;
}

static bool run_step(Run *run, j3d_dispatcher *dispatcher) {
  Step *step = run->step;
  const int count = (int)json_array_size(step->arguments);
  for (int i = 0; i < count; i++)
    if (step->sources[i])
      step->values[i] = *step->sources[i];
  for (int i = 0; i < count; i++)
    if (!read_input(run, i))
      return false;
  j3d_request request = {
      .size = sizeof request, .op = step->op, .values = step->values, .allocate = allocate, .user = run};
  return ok(j3d_dispatch(dispatcher, &request)) && ok(j3d_check(run->session->context, NULL));
}

/* ---- Outputs ---- */

static bool write_output(Run *run, ChainFile *file) {
  const j3d_value *value = &file->step->values[file->index];
  const bool is_list = text_is(step_argument(file->step, file->index), "kind", "list");
  const ChainFile *input = chain_find_file(&run->chain, file->step, file->index, file->item, false);
  Array *array = &file->array;
  if (!value->presence || (is_list && file->item >= value->as.list.count))
    return MISUSED("there is nothing to write for %s", file->word);
  j3d_tensor column = {.data = value->as.array.data, .dtype = value->as.array.dtype, .rows = 1, .cols = 1};
  if (is_list) {
    column = value->as.list.items[file->item];
    *array = input ? input->array : (Array){.rank = 1, .shape = {column.rows}};
  } else {
    for (array->rank = 0; array->rank < value->as.array.rank; array->rank++)
      column.rows *= array->shape[array->rank] = value->as.array.shape[array->rank];
  }
  const bool fine = session_fetch_array(run->session, &column, array) && array_write_npy(file->path, array);
  free(array->data);
  return fine;
}

/* Outputs are staged at once, since a later step may write over an `inout`. */
static bool run_chain(Run *run, j3d_dispatcher *dispatcher) {
  Chain *chain = &run->chain;
  for (run->step = chain->steps; run->step < chain->steps + chain->step_count; run->step++) {
    if (!run_step(run, dispatcher))
      return chain->step_count > 1 && FAILED("%s: %s", run->step->name, failure_message());
    for (ChainFile *file = chain->files; file < chain->files + chain->file_count; file++)
      if (file->step == run->step && file->is_output && !write_output(run, file))
        return false;
  }
  return true;
}

static void report_output(const Session *session, const ChainFile *file) {
  if (!session->json) {
    printf("%s: %s; ", file->path, array_shape_text(&file->array));
    return;
  }
  json_open(NULL, '{');
  json_text("operator", file->step->name);
  json_text("name", text_at(step_argument(file->step, file->index), "name"));
  json_text("output", file->path);
  json_open("shape", '[');
  for (int axis = 0; axis < file->array.rank; axis++)
    json_int(NULL, file->array.shape[axis]);
  json_close(']');
  json_close('}');
}

static void report(Session *session, const Chain *chain) {
  if (session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_open("outputs", '[');
  }
  for (const ChainFile *file = chain->files; file < chain->files + chain->file_count; file++)
    if (file->is_output)
      report_output(session, file);
  if (session->json) {
    json_close(']');
    json_close('}');
  } else {
    session_print_counts(session);
  }
}

static bool verb_run(Session *session, const Arguments *arguments) {
  Run *run = calloc(1, sizeof *run);
  j3d_dispatcher *dispatcher = NULL;
  if (!run)
    return FAILED("out of memory");
  run->session = session;
  const bool fine = chain_parse(arguments, &run->chain) && open_outputs(run) &&
                    ok(j3d_dispatcher_create(session->context, &dispatcher)) && run_chain(run, dispatcher);
  if (fine)
    report(session, &run->chain);
  j3d_dispatcher_destroy(dispatcher);
  free(run);
  return fine;
}

const Verb VERB_RUN = {
    .name = "run",
    .run = verb_run,
    .need = NEEDS_DEVICE,
    .least_positional = 1,
    .most_positional = MAX_ARGUMENTS,
    .options = "--target=",
    .usage = " OPERATOR [NAME=VALUE|NAME=FILE.npy|NAME=@EARLIER]... [OPERATOR ...]...",
    .summary = "run any operator, or several in a row, on .npy files",
};
