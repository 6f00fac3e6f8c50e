/* What the checks share. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/selftest/check.h"
#include "reference/values.h"

void trial_record(Trial *trial, bool passed) {
  const size_t used = strlen(trial->failures);
  if (!passed && !strstr(trial->failures, failure_message()))
    snprintf(trial->failures + used, sizeof trial->failures - used, "%s%s", used ? "; " : "",
             failure_message());
}

bool trial_has(const Trial *trial, const char *setting) {
  return strstr(trial->check->problem.parameters, setting);
}

int trial_number(const Trial *trial, const char *name) {
  const char *setting = strstr(trial->check->problem.parameters, name);
  return setting ? (int)strtol(strchr(setting, '=') + 1, NULL, 10) : 0;
}

j3d_dtype trial_dtype(const Trial *trial) {
  return trial_has(trial, "dtype=f16") ? J3D_F16 : trial_has(trial, "dtype=bf16") ? J3D_BF16 : J3D_F32;
}

static bool poison(j3d_context *context, const j3d_tensor *const *outputs, j3d_stream stream) {
  for (; *outputs; outputs++) {
    const j3d_tensor *tensor = *outputs;
    if (!ok(j3d_fill(context, tensor->data, 0xff,
                     tensor->rows * tensor->cols * j3d_dtype_bytes(tensor->dtype), stream)))
      return false;
  }
  return true;
}

static bool capture(j3d_context *context, Queue queue, void *state, j3d_stream stream, j3d_graph *graph) {
  if (!ok(j3d_capture_begin(context, stream)))
    return false;
  const bool is_queued = ok(queue(state, stream));
  const j3d_status ending = j3d_capture_end(context, stream, graph);
  return is_queued && ok(ending);
}

bool trial_run(const Trial *trial, Queue queue, void *state, const j3d_tensor *const *outputs) {
  j3d_context *context = trial->session->context;
  j3d_stream stream = NULL;
  j3d_graph graph = NULL;
  const bool fine =
      ok(j3d_check(context, NULL)) && ok(j3d_stream_create(context, &stream)) &&
      (!(trial->check->twists & IN_A_GRAPH) || capture(context, queue, state, stream, &graph)) &&
      poison(context, outputs, stream) &&
      ok(graph ? j3d_graph_launch(context, graph, stream) : queue(state, stream)) &&
      ok(j3d_check(context, stream));
  j3d_graph_destroy(context, graph);
  j3d_stream_destroy(context, stream);
  return fine;
}

static double element(j3d_dtype dtype, const void *values, int64_t index) {
  return dtype == J3D_I32 ? ((const int32_t *)values)[index] : value_load(dtype, values, index);
}

bool trial_expect(const Trial *trial, const char *name, const j3d_tensor *tensor, const void *expected,
                  int64_t rows) {
  const size_t bytes = j3d_dtype_bytes(tensor->dtype);
  char *values;
  bool fine = session_fetch(trial->session, tensor, (void **)&values);
  for (int64_t i = 0; fine && i < rows * tensor->cols; i++)
    if (memcmp(values + i * bytes, (const char *)expected + i * bytes, bytes) != 0)
      fine = FAILED("`%s` has %.9g at [%" PRId64 ", %" PRId64 "], where the reference has %.9g", name,
                    element(tensor->dtype, values, i), i / tensor->cols, i % tensor->cols,
                    element(tensor->dtype, expected, i));
  free(values);
  return fine;
}
