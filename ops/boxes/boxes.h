/* What the launches of the operators on boxes share. */
#pragma once

#include "ops/core/binding.h"
#include "reference/ops/boxes.h"
#include "templates/boxes/scene.h"

static inline Rows rows_of(const j3d_tensor *tensor) { return (Rows){tensor->data, tensor_stride(tensor)}; }

static inline int64_t constant_of(const j3d_run *run, const char *name) {
  return params_number(&run_modules(run)[0]->params, name);
}

/* Of any call with the arguments of points_in_boxes. */
#define BOX_SCENE(run, call)                                                                                 \
  ((BoxScene){.boxes = rows_of(&(call)->boxes),                                                              \
              .points = rows_of(&(call)->points),                                                            \
              .offsets = (call)->offsets.data,                                                               \
              .batch = (int)(call)->batch,                                                                   \
              .box_count = (int)(call)->box_count,                                                           \
              .rows = (int)(call)->rows,                                                                     \
              .z_is_bottom = (int)(call)->z_is_bottom,                                                       \
              .margin = (float)(call)->margin,                                                               \
              .fault = (run)->context->fault})

/* A chained launch of one of the operation's own kernels, with so many threads. */
static inline j3d_status launch_threads(const j3d_run *run, int kernel, int64_t threads, const void *args,
                                        size_t args_bytes) {
  const Module *module = run_modules(run)[0];
  const Launch launch = {.kernel = &module->kernels[kernel],
                         .blocks = blocks_for(module, kernel, threads),
                         .args = args,
                         .args_bytes = args_bytes,
                         .overlap = true};
  return launch_with(run->context, &launch, run->stream);
}
