/* The launches and references of probe.yaml. The command's tests load this file as a plugin. */
#include "tests/conformance/probe.h"

#define EMBED(name, path)                                                                                    \
  __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");                    \
  extern __attribute__((visibility("hidden"))) const char(name)[]

EMBED(DECLARATION, "tests/conformance/probe.yaml");
EMBED(TEMPLATE, "tests/conformance/probe.cu");

enum { THREADS = 64 };

static j3d_status launch(const j3d_run *run, const char *kernel, int64_t rows, const void *args,
                         size_t bytes) {
  const j3d_launch queued = {sizeof queued, kernel, (rows + THREADS - 1) / THREADS, args, bytes};
  return j3d_variant_launch(run->variant, &queued, run->stream);
}

static j3d_status launch_double(const j3d_run *run) {
  const DoubleCall *call = run->call;
  return launch(run, "twice", call->input.rows, call, sizeof *call);
}

static j3d_status double_reference(const j3d_run *run) {
  const DoubleCall *call = run->call;
  for (int64_t i = 0; i < call->input.rows * call->channels; i++)
    ((float *)call->output.data)[i] = 2 * ((const float *)call->input.data)[i];
  return J3D_OK;
}

static j3d_status launch_step(const j3d_run *run) {
  const StepCall *call = run->call;
  j3d_status status = launch(run, "count_step", 1, call, sizeof *call);
  for (int i = 0; status == J3D_OK && i < call->weights.count; i++) {
    const struct {
      j3d_tensor weights, changes;
      double rate;
    } item = {call->weights.items[i], call->changes.items[i], call->rate};
    status = launch(run, "update", item.weights.rows, &item, sizeof item);
  }
  return status;
}

static j3d_status step_reference(const j3d_run *run) {
  const StepCall *call = run->call;
  ++*(int32_t *)call->steps.data;
  for (int i = 0; i < call->weights.count; i++)
    for (int64_t at = 0; at < call->weights.items[i].rows; at++)
      ((float *)call->weights.items[i].data)[at] +=
          (float)call->rate * ((const float *)call->changes.items[i].data)[at];
  return J3D_OK;
}

static j3d_status measure_select(const j3d_run *run) {
  ((SelectCall *)run->call)->head.workspace.bytes = sizeof(int32_t);
  return J3D_OK;
}

static j3d_status launch_select(const j3d_run *run) {
  return launch(run, "select_rows", 1, run->call, sizeof(SelectCall));
}

static j3d_status count_selected(const j3d_run *run, int64_t *needed) {
  int32_t found = 0;
  const j3d_status status = j3d_download(run->context, &found, ((SelectCall *)run->call)->head.workspace.data,
                                         sizeof found, run->stream);
  *needed = found;
  return status;
}

static j3d_status select_reference(const j3d_run *run) {
  const SelectCall *call = run->call;
  int32_t *count = call->count.data;
  *count = 0;
  for (int32_t row = 0; row < call->rows && *count < call->capacity; row++)
    if (((const float *)call->values.data)[row] > 0)
      ((int32_t *)call->kept.data)[(*count)++] = row;
  return J3D_OK;
}

static j3d_status launch_gather(const j3d_run *run) {
  const GatherCall *call = run->call;
  return launch(run, "gather", call->capacity, call, sizeof *call);
}

static j3d_status gather_reference(const j3d_run *run) {
  const GatherCall *call = run->call;
  for (int32_t i = 0; i < *call->kept.device_rows; i++)
    ((float *)call->gathered.data)[i] = ((const float *)call->values.data)[((int32_t *)call->kept.data)[i]];
  return J3D_OK;
}

j3d_status jit3d_plugin(void) {
  static const j3d_op_hooks HOOKS[] = {
      {"probe_double", sizeof(DoubleCall), launch_double, .reference = double_reference},
      {"probe_step", sizeof(StepCall), launch_step, .reference = step_reference},
      {"probe_select", sizeof(SelectCall), launch_select, measure_select, count_selected,
       .reference = select_reference},
      {"probe_gather", sizeof(GatherCall), launch_gather, .reference = gather_reference},
      {0}};
  return j3d_operation_register(&(j3d_operation_desc){.size = sizeof(j3d_operation_desc),
                                                      .name = "probe",
                                                      .space = DECLARATION,
                                                      .files = (const char *[]){"probe.cu", TEMPLATE, NULL},
                                                      .operators = HOOKS});
}
