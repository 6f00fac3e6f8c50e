#include "cli/conv_job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS_CHECKED = 1024 };

bool sites_from_array(const Array *coords, int dims, Sites *sites) {
  if (coords->rank != 2 || (coords->shape[1] != dims && coords->shape[1] != 1 + dims))
    return FAILED("%s has shape %s, but a %d-D kernel needs [sites, %d]: the sample, then each axis",
                  coords->name, array_shape_text(coords), dims, 1 + dims);
  const int64_t count = coords->shape[0], given = coords->shape[1];
  int32_t *values = NULL, extent[1 + J3D_MAX_DIMS] = {1, 1, 1, 1, 1};
  *sites = (Sites){.dims = dims, .count = count, .coords = calloc(count + 1, (1 + dims) * sizeof(int32_t))};
  const bool fine =
      (sites->coords || FAILED("out of memory")) && array_convert(coords, J3D_I32, (void **)&values);
  for (int64_t i = 0; fine && i < coords->count; i++) {
    const int64_t column = i % given + 1 + dims - given;
    sites->coords[i / given * (1 + dims) + column] = values[i];
    if (values[i] >= extent[column])
      extent[column] = values[i] + (values[i] < INT32_MAX);
  }
  sites->batch = extent[0];
  memcpy(sites->shape, extent + 1, sizeof sites->shape);
  free(values);
  return fine;
}

static bool sites_from_cloud(const Array *cloud, Sites *sites) {
  if (cloud->rank != 2 || cloud->shape[1] < 3)
    return FAILED("%s has shape %s, but points must be [count, 3 or more]", cloud->name,
                  array_shape_text(cloud));
  void *points = NULL;
  const bool fine =
      array_convert(cloud, J3D_F32, &points) &&
      (sites_from_points(points, cloud->shape[0], (int)cloud->shape[1], sites) || FAILED("out of memory"));
  free(points);
  return fine;
}

bool conv_case_for_timing(const char *path, int64_t count, j3d_dtype dtype, int channels, ConvCase *layer) {
  *layer = (ConvCase){.kernel = {3, 3, 3}, .dtype = dtype, .in_channels = channels, .out_channels = channels};
  Random random = {2}; /* not the tuner's sweep */
  Array file = {0};
  const bool fine =
      path ? array_read_cloud(path, &file) && (file.kind == 'f' ? sites_from_cloud(&file, &layer->sites)
                                                                : sites_from_array(&file, 3, &layer->sites))
           : sites_generate(&random, 3, count, &layer->sites) || FAILED("out of memory");
  free(file.data);
  return fine && (conv_case_randomise(layer, &random) || FAILED("out of memory"));
}

bool conv_job_upload(ConvJob *job, Session *session, const ConvCase *layer) {
  const Sites *sites = &layer->sites;
  const int64_t fan_in = (int64_t)conv_case_taps(layer) * layer->in_channels;
  *job = (ConvJob){.layer = layer,
                   .map_args = {.size = sizeof job->map_args, .batch = sites->batch},
                   .args = {.size = sizeof job->args, .map = &job->map}};
  memcpy(job->map_args.shape, sites->shape, sizeof sites->shape);
  return session_tensor(session, sites->coords, J3D_I32, sites->count, 1 + sites->dims,
                        &job->map_args.coords) &&
         session_tensor(session, layer->input, layer->dtype, sites->count, layer->in_channels,
                        &job->args.input) &&
         session_tensor(session, layer->weight, layer->dtype, layer->out_channels, fan_in,
                        &job->args.weight) &&
         (!layer->bias ||
          session_tensor(session, layer->bias, layer->dtype, 1, layer->out_channels, &job->args.bias)) &&
         session_tensor(session, NULL, layer->dtype, sites->count, layer->out_channels, &job->args.output);
}

bool conv_job_start(ConvJob *job, Session *session, const char *variant) {
  const ConvCase *layer = job->layer;
  const int64_t count = layer->sites.count;
  j3d_map_desc map_desc = {.size = sizeof map_desc, .dims = layer->sites.dims};
  j3d_conv_desc desc = {.size = sizeof desc,
                        .dtype = layer->dtype,
                        .in_channels = layer->in_channels,
                        .out_channels = layer->out_channels,
                        .dims = layer->sites.dims,
                        .sites = {.min = count, .max = count ? count : 1},
                        .variant = variant};
  memcpy(map_desc.kernel, layer->kernel, sizeof layer->kernel);
  memcpy(map_desc.dilation, layer->dilation, sizeof layer->dilation);
  memcpy(desc.kernel, layer->kernel, sizeof layer->kernel);
  j3d_map_args *map_args = &job->map_args;
  /* The convolution's plan first: it compiles the map's kernels along with its own. */
  return ok(j3d_conv_plan_create(session->context, &desc, &job->plan)) &&
         ok(j3d_conv_plan_choice(job->plan, count, &job->choice)) &&
         ok(j3d_map_plan_create(session->context, &map_desc, &job->map_plan)) &&
         ok(j3d_map_bytes(job->map_plan, count, &map_args->buffer_bytes)) &&
         (map_args->buffer || session_allocate(session, map_args->buffer_bytes, &map_args->buffer)) &&
         ok(conv_job_build_map(job)) && ok(conv_job_convolve(job));
}

j3d_status conv_job_build_map(void *state) {
  ConvJob *job = state;
  const j3d_status status = j3d_map_build(job->map_plan, &job->map_args, NULL, &job->map);
  return status == J3D_OK ? j3d_conv_prepare(job->plan, &job->map, NULL) : status;
}

j3d_status conv_job_convolve(void *state) {
  const ConvJob *job = state;
  return j3d_conv_forward(job->plan, &job->args, NULL);
}

bool conv_job_check(ConvJob *job, Session *session, ConvVerdict *verdict) {
  void *output;
  const bool fine = session_fetch(session, &job->args.output, &output) &&
                    (conv_check(job->layer, output, ROWS_CHECKED, verdict) || FAILED("out of memory"));
  free(output);
  return fine && (verdict->worst <= 1 ||
                  FAILED("%s gave %g at [%" PRId64 ", %d], where the reference has %g", job->choice.variant,
                         verdict->actual, verdict->row, verdict->channel, verdict->expected));
}

void conv_job_end(ConvJob *job) {
  j3d_conv_plan_destroy(job->plan);
  j3d_map_plan_destroy(job->map_plan);
  job->plan = NULL;
  job->map_plan = NULL;
}
