/* Farthest point sampling as the tuner sees it. Time is proportional to the samples, so it takes few. */
#include <stdlib.h>

#include "ops/fps/fps.h"
#include "reference/fps.h"

enum { CLOUDS = 2, MAX_SAMPLES = 128 };

typedef struct {
  Sample base;
  float *points; /* on the host */
  j3d_fps_args args;
} FpsSample;

static bool is_f32(const char *value) { return same(value, "f32"); }

static const ProblemField FIELDS[] = {{"dtype", "f32", is_f32, "f32"}};

static j3d_status list_requests(const Params *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)problem;
  requests[0] = variant->request;
  *count = 1;
  return J3D_OK;
}

static size_t sample_device_bytes(const Params *problem, int64_t size) {
  (void)problem;
  return CLOUDS * size * 3 * sizeof(float) + fps_workspace_bytes(CLOUDS, size);
}

static j3d_status open_sample(Sample *base, const Params *problem, int64_t size) {
  (void)problem;
  FpsSample *sample = (FpsSample *)base;
  j3d_fps_args *args = &sample->args;
  sample->points = cloud_uniform(1, CLOUDS * size);
  if (!sample->points)
    return OUT_OF_MEMORY();
  args->points = (j3d_tensor){.dtype = J3D_F32, .rows = CLOUDS * size, .cols = 3};
  args->indices = (j3d_tensor){.dtype = J3D_I32, .rows = CLOUDS, .cols = min_i64(size, MAX_SAMPLES)};
  base->output_bytes = CLOUDS * args->indices.cols * sizeof(int32_t);
  TRY(j3d_malloc(base->context, base->output_bytes, &base->output));
  args->indices.data = base->output;
  TRY(j3d_malloc(base->context, fps_workspace_bytes(CLOUDS, size), &args->workspace));
  return device_copy_of(base->context, sample->points, CLOUDS * size * 3 * sizeof(float), base->stream,
                        &args->points.data);
}

static void close_sample(Sample *base) {
  FpsSample *sample = (FpsSample *)base;
  j3d_free(base->context, base->output);
  j3d_free(base->context, sample->args.workspace);
  j3d_free(base->context, sample->args.points.data);
  free(sample->points);
}

static j3d_status run(Sample *base, const LoadedVariant *variant) {
  return fps_launch(base->context, variant, &((FpsSample *)base)->args, base->stream);
}

static j3d_status compare(const Sample *base, const void *expected, const void *output) {
  const int32_t *wanted = expected, *got = output;
  for (size_t i = 0; i < base->output_bytes / sizeof *got; i++)
    if (got[i] != wanted[i])
      return FAIL(J3D_ERROR_MISMATCH, "index %zu is %d, not %d", i, got[i], wanted[i]);
  return J3D_OK;
}

static j3d_status check_against_reference(const Sample *base, const void *output) {
  const FpsSample *sample = (const FpsSample *)base;
  const int64_t size = sample->args.points.rows / CLOUDS, samples = sample->args.indices.cols;
  int32_t expected[CLOUDS * MAX_SAMPLES];
  for (int cloud = 0; cloud < CLOUDS; cloud++)
    if (!fps_reference(sample->points + cloud * size * 3, size, 3, samples, expected + cloud * samples))
      return OUT_OF_MEMORY();
  return compare(base, expected, output);
}

const Operation FPS = {
    .name = "fps",
    .fields = FIELDS,
    .field_count = COUNT_OF(FIELDS),
    .typical_size = 4096,
    .largest_size = MAX_POINTS,
    .list_requests = list_requests,
    .sample_struct_bytes = sizeof(FpsSample),
    .sample_device_bytes = sample_device_bytes,
    .open_sample = open_sample,
    .close_sample = close_sample,
    .run = run,
    .check_against_reference = check_against_reference,
    .compare = compare,
};
