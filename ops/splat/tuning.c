/* The rasterizer as the tuner sees it: a generated scene, and with `backward` a whole training step. */
#include <math.h>
#include <stdlib.h>

#include "ops/splat/splat.h"
#include "reference/scene.h"
#include "reference/splat.h"
#include "reference/values.h"

enum { MAX_BUFFERS = 10, CHECKED_TILES = 64, TILE = 16 };

typedef struct {
  j3d_splat_args args;
  j3d_splat_gradients gradients;
} Job;

typedef struct {
  Sample base;
  Rasterizer rasterizer;
  Scene scene;
  j3d_splat_camera camera;
  float *features, *upstream;
  Job on_host, on_device; /* the first has no outputs */
  int tile_step;
  void *buffers[MAX_BUFFERS];
  int buffer_count;
} SplatSample;

/* Full HD for a scene of a real size, and less for few Gaussians or many colours. */
static Job sized_job(const j3d_splat_desc *desc, int64_t gaussians) {
  const int64_t pixels = min_i64(8 * gaussians, 1920L * 1080 * 16 / max_i64(splat_colours(desc), 16));
  const int height = (int)fmax(sqrt((double)pixels * 9 / 16), TILE);
  return (Job){{.size = sizeof(j3d_splat_args),
                .means.rows = gaussians,
                .cameras.rows = 1,
                .width = height * 16 / 9,
                .height = height,
                .pair_capacity = 4 * gaussians + 2 * pixels + 4096},
               {.size = sizeof(j3d_splat_gradients)}};
}

enum { IMAGES = 4, OUTPUTS = 9 };

/* Makes every output a piece of one buffer, and lists where they end. NULL `buffer` only measures. */
static void place_outputs(const j3d_splat_desc *desc, Job *job, float *buffer, int64_t ends[OUTPUTS]) {
  j3d_splat_args *args = &job->args;
  j3d_splat_gradients *gradients = &job->gradients;
  const int64_t height = args->height, width = args->width, trained = desc->backward ? args->means.rows : 0;
  const struct {
    j3d_tensor *tensor;
    int64_t rows, cols;
  } outputs[OUTPUTS] = {{&args->image, splat_colours(desc) * height, width},
                        {&args->alpha, desc->alpha * height, width},
                        {&args->depth, desc->depth * height, width},
                        {&args->inverse_depth, desc->inverse_depth * height, width},
                        {&gradients->means, trained, 3},
                        {&gradients->scales, trained, 3},
                        {&gradients->opacities, trained, 1},
                        {&gradients->abs_means2d, desc->absolute_gradient * trained, 2},
                        {desc->features ? &gradients->features : &gradients->sh, trained,
                         desc->features ? desc->features : splat_sh_floats(desc)}};
  for (int i = 0; i < OUTPUTS; i++) {
    const int64_t start = i ? ends[i - 1] : 0;
    if (outputs[i].rows)
      *outputs[i].tensor = floats_at(buffer ? buffer + start : NULL, outputs[i].rows, outputs[i].cols);
    ends[i] = start + outputs[i].rows * outputs[i].cols;
  }
}

static size_t sample_device_bytes(const Params *problem, int64_t size) {
  Rasterizer rasterizer;
  int64_t ends[OUTPUTS];
  if (rasterizer_of(NULL, problem, &rasterizer) != J3D_OK)
    return 0;
  const j3d_splat_desc *desc = &rasterizer.desc;
  Job job = sized_job(desc, size);
  place_outputs(desc, &job, NULL, ends);
  const int64_t inputs = size * (11 + desc->features + splat_sh_floats(desc)) + ends[0];
  const SplatBytes buffers = splat_bytes(&rasterizer, NULL, &job.args);
  return (inputs + ends[OUTPUTS - 1]) * sizeof(float) + buffers.state + buffers.workspace;
}

/* The reference renders only some tiles. Elsewhere the upstream gradient is too small to count, yet as
 * costly. */
static void fade_unchecked_tiles(SplatSample *sample) {
  const j3d_splat_args *args = &sample->on_host.args;
  const int64_t columns = ceil_div(args->width, TILE);
  for (int64_t line = 0; line < sample->on_host.gradients.image.rows; line++)
    for (int64_t x = 0; x < args->width; x++)
      if ((line % args->height / TILE * columns + x / TILE) % sample->tile_step)
        sample->upstream[line * args->width + x] *= 0x1p-30f;
}

static j3d_status make_inputs(SplatSample *sample, int64_t size) {
  const j3d_splat_desc *desc = &sample->rasterizer.desc;
  const Scene *scene = &sample->scene;
  Random random = {1};
  sample->on_host = sized_job(desc, size);
  j3d_splat_args *args = &sample->on_host.args;
  const int64_t lines = splat_colours(desc) * args->height;
  sample->features = values_random(&random, J3D_F32, size * desc->features + 1, 1);
  sample->upstream = values_random(&random, J3D_F32, lines * args->width, 1);
  if (!scene_generate(&sample->scene, 1, size, desc->sh_degree) || !sample->features || !sample->upstream)
    return OUT_OF_MEMORY();
  sample->camera = scene_frame(scene, args->width, args->height);
  sample->tile_step = (int)(ceil_div(args->width, TILE) * ceil_div(args->height, TILE) / CHECKED_TILES) | 1;
  const int64_t pair_capacity = args->pair_capacity;
  *args = scene_args(scene, &sample->camera, args->width, args->height);
  args->pair_capacity = pair_capacity;
  if (desc->features) {
    args->sh = (j3d_tensor){0};
    args->features = floats_at(sample->features, size, desc->features);
  }
  sample->on_host.gradients.image = floats_at(sample->upstream, desc->backward * lines, args->width);
  fade_unchecked_tiles(sample);
  return J3D_OK;
}

static j3d_status open_sample(Sample *base, const Params *problem, int64_t size) {
  SplatSample *sample = (SplatSample *)base;
  TRY(rasterizer_of(base->context, problem, &sample->rasterizer));
  TRY(make_inputs(sample, size));
  Job *job = &sample->on_device;
  *job = sample->on_host;
  j3d_splat_args *args = &job->args;
  j3d_tensor *const inputs[] = {&args->means,   &args->scales,   &args->quats, &args->opacities,
                                &args->cameras, &args->features, &args->sh,    &job->gradients.image};
  for (int i = 0; i < COUNT_OF(inputs); i++) {
    void **buffer = &sample->buffers[sample->buffer_count++];
    TRY(device_copy_of(base->context, inputs[i]->data, inputs[i]->rows * inputs[i]->cols * sizeof(float),
                       base->stream, buffer));
    inputs[i]->data = *buffer;
  }
  int64_t ends[OUTPUTS];
  place_outputs(&sample->rasterizer.desc, job, NULL, ends);
  base->output_bytes = ends[OUTPUTS - 1] * sizeof(float);
  TRY(j3d_malloc(base->context, base->output_bytes, &base->output));
  place_outputs(&sample->rasterizer.desc, job, base->output, ends);
  const SplatBytes buffers = splat_bytes(&sample->rasterizer, NULL, args);
  TRY(j3d_malloc(base->context, buffers.state, &args->state));
  return j3d_malloc(base->context, buffers.workspace, &args->workspace);
}

static void close_sample(Sample *base) {
  SplatSample *sample = (SplatSample *)base;
  while (sample->buffer_count)
    j3d_free(base->context, sample->buffers[--sample->buffer_count]);
  j3d_free(base->context, base->output);
  j3d_free(base->context, sample->on_device.args.state);
  j3d_free(base->context, sample->on_device.args.workspace);
  scene_free(&sample->scene);
  free(sample->features);
  free(sample->upstream);
}

static j3d_status run(Sample *base, const LoadedVariant *variant) {
  const SplatSample *sample = (SplatSample *)base;
  const Job *job = &sample->on_device;
  TRY(splat_launch_forward(&sample->rasterizer, variant, &job->args, false, base->stream));
  return sample->rasterizer.desc.backward
             ? splat_launch_backward(&sample->rasterizer, variant, &job->args, &job->gradients, base->stream)
             : J3D_OK;
}

/* By relative L2 error, leaving out what the reference did not render. A pixel on the edge of a splat may
 * round to either side of it. */
static j3d_status compare(const Sample *base, const void *expected, const void *output) {
  const SplatSample *sample = (const SplatSample *)base;
  const j3d_splat_desc *desc = &sample->rasterizer.desc;
  const float *wanted = expected, *got = output;
  Job job = sample->on_host;
  int64_t ends[OUTPUTS], at = 0;
  place_outputs(desc, &job, NULL, ends);
  for (int i = 0; i < OUTPUTS; i++) {
    const double bound = desc->fast ? 5e-3 : i < IMAGES ? 1e-4 : 1e-3;
    double error = 0, norm = 0;
    for (; at < ends[i]; at++)
      if (!isnan(wanted[at])) {
        error += ((double)got[at] - wanted[at]) * ((double)got[at] - wanted[at]);
        norm += (double)wanted[at] * wanted[at];
      }
    if (!(error <= bound * bound * norm))
      return FAIL(J3D_ERROR_MISMATCH, "output %d has a relative error of %g, above %g", i, sqrt(error / norm),
                  bound);
  }
  return J3D_OK;
}

static j3d_status check_against_reference(const Sample *base, const void *output) {
  const SplatSample *sample = (const SplatSample *)base;
  const j3d_splat_desc *desc = &sample->rasterizer.desc;
  float *expected = malloc(base->output_bytes);
  Job job = sample->on_host;
  int64_t ends[OUTPUTS];
  place_outputs(desc, &job, expected, ends);
  const bool has_expected =
      expected && splat_reference(desc, &job.args, desc->backward ? &job.gradients : NULL, sample->tile_step);
  const j3d_status status = has_expected ? compare(base, expected, output) : OUT_OF_MEMORY();
  free(expected);
  return status;
}

const Operation SPLAT = {
    .name = "splat",
    .fields = SPLAT_FIELDS,
    .field_count = SPLAT_FIELD_COUNT,
    .typical_size = 1000000,
    .largest_size = 1 << 28,
    .list_requests = splat_requests,
    .tunes_every_request = true,
    .sample_struct_bytes = sizeof(SplatSample),
    .sample_device_bytes = sample_device_bytes,
    .open_sample = open_sample,
    .close_sample = close_sample,
    .run = run,
    .check_against_reference = check_against_reference,
    .compare = compare,
};
