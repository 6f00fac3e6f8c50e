/* The rasterizer as the tuner sees it: the user's scene or a generated one, and with `backward` a whole
 * training step. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/tooling.h>

#include "ops/splat/splat.h"
#include "reference/scene.h"
#include "reference/splat.h"
#include "reference/values.h"

enum { MAX_BUFFERS = 10, CHECKED_TILES = 64, TILE = 16, LEAST_BIN_PIXELS = 16 * 16 };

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
  bool must_count_pairs;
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

static j3d_status size_of_data(const Params *problem, const j3d_tuning_data *data, int64_t *size) {
  (void)problem;
  *size = data->means.rows;
  if (!*size)
    return FAIL(J3D_ERROR_UNSUPPORTED, "the data has no Gaussians");
  TRY(tensor_check("means", &data->means, J3D_F32, *size, 3));
  TRY(tensor_check("scales", &data->scales, J3D_F32, *size, 3));
  TRY(tensor_check("quats", &data->quats, J3D_F32, *size, 4));
  TRY(tensor_check("opacities", &data->opacities, J3D_F32, *size, 1));
  if (tensor_is_given(&data->sh))
    TRY(tensor_check("sh", &data->sh, J3D_F32, *size, ANY_EXTENT));
  if (!tensor_is_given(&data->camera))
    return J3D_OK;
  TRY(tensor_check("camera", &data->camera, J3D_F32, 1, J3D_SPLAT_CAMERA_FLOATS));
  return splat_check_sizes(&(j3d_splat_args){
      .means.rows = *size, .cameras.rows = 1, .width = data->width, .height = data->height});
}

static void copy_columns(const j3d_tensor *from, float *to, int64_t cols) {
  for (int64_t row = 0; from->data && row < from->rows; row++)
    memcpy(to + row * cols, (const float *)from->data + row * tensor_stride(from),
           min_i64(cols, from->cols) * sizeof *to);
}

static bool copy_scene(const j3d_tuning_data *data, int sh_degree, Scene *scene) {
  if (!scene_allocate(scene, data->means.rows, sh_degree))
    return false;
  copy_columns(&data->means, scene->means, 3);
  copy_columns(&data->scales, scene->scales, 3);
  copy_columns(&data->quats, scene->quats, 4);
  copy_columns(&data->opacities, scene->opacities, 1);
  copy_columns(&data->sh, scene->sh, scene_sh_floats(scene));
  return true;
}

/* Also sets the camera, and the size of its image if it is the user's. */
static bool make_scene(SplatSample *sample, int64_t size) {
  const j3d_tuning_data *data = sample->base.data;
  const int sh_degree = sample->rasterizer.desc.sh_degree;
  j3d_splat_args *args = &sample->on_host.args;
  if (!(data ? copy_scene(data, sh_degree, &sample->scene)
             : scene_generate(&sample->scene, 1, size, sh_degree)))
    return false;
  sample->must_count_pairs = data;
  if (data && tensor_is_given(&data->camera)) {
    memcpy(&sample->camera, data->camera.data, sizeof sample->camera);
    args->width = data->width;
    args->height = data->height;
  } else {
    sample->camera = scene_frame(&sample->scene, args->width, args->height);
  }
  return true;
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
  if (!make_scene(sample, size))
    return OUT_OF_MEMORY();
  const int64_t lines = splat_colours(desc) * args->height;
  sample->features = values_random(&random, J3D_F32, size * desc->features + 1, 1);
  sample->upstream = values_random(&random, J3D_F32, lines * args->width, 1);
  if (!sample->features || !sample->upstream)
    return OUT_OF_MEMORY();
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

static j3d_status allocate_for_pairs(SplatSample *sample, int64_t pairs) {
  j3d_context *context = sample->base.context;
  j3d_splat_args *args = &sample->on_device.args;
  j3d_free(context, args->state);
  j3d_free(context, args->workspace);
  args->state = args->workspace = NULL;
  args->pair_capacity = min_i64(pairs, INT32_MAX);
  const SplatBytes buffers = splat_bytes(&sample->rasterizer, NULL, args);
  TRY(j3d_malloc(context, buffers.state, &args->state));
  return j3d_malloc(context, buffers.workspace, &args->workspace);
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
  return allocate_for_pairs(sample, args->pair_capacity);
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

/* The user's scene may need any number of pairs. One variant's count bounds that of the smallest bins. */
static j3d_status count_pairs(SplatSample *sample, const LoadedVariant *variant) {
  const j3d_splat_args *args = &sample->on_device.args;
  const Params *shape = &splat_module(&sample->rasterizer, variant, BLEND)->params;
  uint64_t pairs; /* a workspace begins with their count */
  sample->must_count_pairs = false;
  TRY(splat_launch_forward(&sample->rasterizer, variant, args, false, sample->base.stream));
  TRY(j3d_download(sample->base.context, &pairs, args->workspace, sizeof pairs, sample->base.stream));
  REQUIRE(pairs, "none of the scene's Gaussians is in sight of the camera");
  REQUIRE(pairs <= INT32_MAX, "the scene needs %" PRIu64 " pairs, but a call takes fewer than 2^31", pairs);
  return allocate_for_pairs(sample, (int64_t)pairs * params_number(shape, "BIN_WIDTH") *
                                        params_number(shape, "BIN_HEIGHT") / LEAST_BIN_PIXELS);
}

static j3d_status run(Sample *base, const LoadedVariant *variant) {
  SplatSample *sample = (SplatSample *)base;
  const Job *job = &sample->on_device;
  if (sample->must_count_pairs)
    TRY(count_pairs(sample, variant));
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
    .size_of_data = size_of_data,
    .open_sample = open_sample,
    .close_sample = close_sample,
    .run = run,
    .check_against_reference = check_against_reference,
    .compare = compare,
};
