/* An application that calls its own operator. docs/adding-an-operator.md builds and runs it. */
#include <stdio.h>
#include <stdlib.h>

#include <jit3d/jit3d.h>

#include "acme_interpolate.h"

static void require(j3d_status status) {
  if (status != J3D_OK) {
    fprintf(stderr, "%s\n", j3d_last_error());
    exit(1);
  }
}

static j3d_tensor upload(j3d_context *context, const void *values, j3d_dtype dtype, int rows, int cols) {
  j3d_tensor tensor = {.dtype = dtype, .rows = rows, .cols = cols};
  const size_t bytes = j3d_dtype_bytes(dtype) * rows * cols;
  require(j3d_malloc(context, bytes, &tensor.data));
  require(j3d_upload(context, tensor.data, values, bytes, NULL));
  return tensor;
}

int main(void) {
  const float features[] = {10, 20, 40}, weights[] = {0.5f, 0.5f, 0.25f, 0.75f};
  const int32_t indices[] = {0, 1, 1, 2};
  float output[2];

  j3d_context *context;
  j3d_operation_plan *plan;
  const j3d_operation_plan_desc desc = {
      .size = sizeof desc, .operation = "acme_interpolate", .parameters = "dtype=f32 neighbors=2"};
  require(jit3d_plugin());
  require(j3d_context_open(NULL, &context));
  require(j3d_operation_plan_create(context, &desc, &plan));

  acme_interpolate_call call = ACME_INTERPOLATE_CALL_INIT;
  call.features = upload(context, features, J3D_F32, 3, 1);
  call.indices = upload(context, indices, J3D_I32, 2, 2);
  call.weights = upload(context, weights, J3D_F32, 2, 2);
  require(j3d_op_measure(plan, &call.head));
  require(j3d_malloc(context, sizeof(float) * call.output.rows * call.output.cols, &call.output.data));
  require(j3d_op_run(plan, &call.head, NULL));

  require(j3d_download(context, output, call.output.data, sizeof output, NULL));
  printf("%g %g\n", output[0], output[1]);

  j3d_free(context, call.features.data);
  j3d_free(context, call.indices.data);
  j3d_free(context, call.weights.data);
  j3d_free(context, call.output.data);
  j3d_operation_plan_destroy(plan);
  j3d_context_close(context);
  return 0;
}
