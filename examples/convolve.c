/* A submanifold convolution on four sites along a line: each output sums a site and its neighbours.
 * Without a GPU, run it with JIT3D_BACKEND=host. */
#include <stdio.h>
#include <stdlib.h>

#include <jit3d/jit3d.h>

static void check(j3d_status status) {
  if (status != J3D_OK) {
    fprintf(stderr, "%s\n", j3d_last_error());
    exit(1);
  }
}

static j3d_tensor upload(j3d_context *context, const void *values, j3d_dtype dtype, int rows, int cols) {
  j3d_tensor tensor = {.dtype = dtype, .rows = rows, .cols = cols};
  const size_t bytes = j3d_dtype_bytes(dtype) * rows * cols;
  check(j3d_malloc(context, bytes, &tensor.data));
  check(j3d_upload(context, tensor.data, values, bytes, NULL));
  return tensor;
}

int main(void) {
  const int32_t coords[4][2] = {{0, 10}, {0, 11}, {0, 12}, {0, 50}}; /* sample, position */
  const float features[4] = {1, 2, 3, 4}, weight[3] = {1, 1, 1};
  float result[4] = {0};

  /* Once: this compiles, or finds the kernels in the cache. */
  j3d_context *context;
  j3d_map_plan *map_plan;
  j3d_conv_plan *plan;
  const j3d_map_desc map_desc = {.size = sizeof map_desc, .dims = 1, .kernel = {3}};
  const j3d_conv_desc desc = {.size = sizeof desc,
                              .dtype = J3D_F32,
                              .in_channels = 1,
                              .out_channels = 1,
                              .dims = 1,
                              .kernel = {3},
                              .sites.max = 4};
  check(j3d_context_open(NULL, &context));
  check(j3d_map_plan_create(context, &map_desc, &map_plan));
  check(j3d_conv_plan_create(context, &desc, &plan));

  j3d_map map;
  j3d_map_args map_args = {
      .size = sizeof map_args, .coords = upload(context, coords, J3D_I32, 4, 2), .batch = 1, .shape = {64}};
  const j3d_conv_args args = {.size = sizeof args,
                              .map = &map,
                              .input = upload(context, features, J3D_F32, 4, 1),
                              .weight = upload(context, weight, J3D_F32, 1, 3),
                              .output = upload(context, result, J3D_F32, 4, 1)};
  check(j3d_map_bytes(map_plan, 4, 4, &map_args.buffer_bytes));
  check(j3d_malloc(context, map_args.buffer_bytes, &map_args.buffer));

  /* Each frame: these only queue work. */
  check(j3d_map_build(map_plan, &map_args, NULL, &map));
  check(j3d_conv_forward(plan, &args, NULL));

  check(j3d_check(context, NULL));
  check(j3d_download(context, result, args.output.data, sizeof result, NULL));
  printf("%g %g %g %g\n", result[0], result[1], result[2], result[3]);

  void *const buffers[] = {map_args.buffer, map_args.coords.data, args.input.data, args.weight.data,
                           args.output.data};
  for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
    j3d_free(context, buffers[i]);
  j3d_conv_plan_destroy(plan);
  j3d_map_plan_destroy(map_plan);
  j3d_context_close(context);
  return 0;
}
