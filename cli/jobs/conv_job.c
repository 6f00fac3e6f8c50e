#include "cli/jobs/conv_job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS_CHECKED = 1024, CHANNELS_CHECKED = 6 };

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

static bool take_inputs(ConvJob *job, Session *session) {
  const ConvCase *layer = job->layer;
  const Sites *sites = &layer->sites;
  return session_tensor(session, sites->coords, J3D_I32, sites->count, 1 + sites->dims,
                        &job->map_args.coords) &&
         session_tensor(session, layer->input, layer->dtype, sites->count, layer->in_channels,
                        &job->args.input);
}

static bool make_outputs(ConvJob *job, Session *session) {
  const ConvCase *layer = job->layer;
  j3d_map_args *map = &job->map_args;
  int64_t rows = map->coords.rows;
  if (layer->kind != J3D_SUBMANIFOLD) {
    rows = layer->out_sites.count + layer->out_sites.count / 4;
    if (!session_tensor(session, NULL, J3D_I32, rows, map->coords.cols, &map->out_coords) ||
        !session_allocate(session, sizeof *map->out_rows, (void **)&map->out_rows))
      return false;
    map->out_coords.device_rows = map->out_rows;
  }
  return session_tensor(session, NULL, layer->dtype, rows, layer->out_channels, &job->args.output);
}

static bool tensor_like(Session *session, const j3d_tensor *model, j3d_tensor *tensor) {
  return session_tensor(session, NULL, model->dtype, model->rows, model->cols, tensor);
}

static bool make_gradients(ConvJob *job, Session *session) {
  const j3d_conv_args *args = &job->args;
  j3d_conv_backward_args *backward = &job->backward;
  *backward = (j3d_conv_backward_args){
      .size = sizeof *backward, .map = args->map, .input = args->input, .weight = args->weight};
  const size_t bytes_in_use =
      conv_case_outputs(job->layer)->count * args->output.cols * j3d_dtype_bytes(args->output.dtype);
  return tensor_like(session, &args->output, &backward->grad_output) &&
         ok(j3d_upload(session->context, backward->grad_output.data, job->layer->grad_output, bytes_in_use,
                       NULL)) &&
         tensor_like(session, &args->input, &backward->grad_input) &&
         tensor_like(session, &args->weight, &backward->grad_weight) &&
         tensor_like(session, &args->bias, &backward->grad_bias);
}

bool conv_job_upload(ConvJob *job, Session *session, const ConvCase *layer) {
  const int64_t fan_in = (int64_t)conv_case_taps(layer) * conv_case_group_inputs(layer);
  *job = (ConvJob){.layer = layer,
                   .map_args = {.size = sizeof job->map_args, .batch = layer->sites.batch},
                   .args = {.size = sizeof job->args,
                            .map = &job->map,
                            .activation = layer->activation,
                            .slope = layer->slope}};
  memcpy(job->map_args.shape, layer->sites.shape, sizeof layer->sites.shape);
  return take_inputs(job, session) && make_outputs(job, session) &&
         session_tensor(session, layer->weight, layer->dtype, layer->out_channels, fan_in,
                        &job->args.weight) &&
         (!layer->bias ||
          session_tensor(session, layer->bias, layer->dtype, 1, layer->out_channels, &job->args.bias)) &&
         (!layer->scale ||
          session_tensor(session, layer->scale, layer->dtype, 1, layer->out_channels, &job->args.scale)) &&
         (!layer->backward || make_gradients(job, session));
}

static bool plan_map(ConvJob *job, Session *session) {
  const j3d_map_desc desc = conv_case_map_desc(job->layer);
  j3d_map_args *args = &job->map_args;
  return ok(j3d_map_plan_create(session->context, &desc, &job->map_plan)) &&
         ok(j3d_map_bytes(job->map_plan, args->coords.rows, args->out_coords.rows, &args->buffer_bytes)) &&
         (args->buffer || session_allocate(session, args->buffer_bytes, &args->buffer));
}

bool conv_job_start(ConvJob *job, Session *session, const char *variant) {
  const ConvCase *layer = job->layer;
  const int64_t outputs = conv_case_outputs(layer)->count;
  j3d_conv_backward_args *backward = &job->backward;
  j3d_conv_desc desc = conv_case_desc(layer);
  *(layer->backward ? &desc.weight_gradient_variant : &desc.variant) = variant;
  /* The convolution's plan first: it compiles a submanifold map's kernels along with its own. */
  return ok(j3d_conv_plan_create(session->context, &desc, &job->plan)) &&
         ok(j3d_conv_plan_choice(job->plan, layer->backward ? J3D_WEIGHT_GRADIENT : J3D_FORWARD, outputs,
                                 &job->choice)) &&
         plan_map(job, session) &&
         ok(j3d_conv_forward_workspace_bytes(job->plan, job->args.output.rows, &job->args.workspace_bytes)) &&
         session_allocate(session, job->args.workspace_bytes, &job->args.workspace) &&
         (!layer->backward ||
          (ok(j3d_conv_workspace_bytes(job->plan, job->args.output.rows, &backward->workspace_bytes)) &&
           session_allocate(session, backward->workspace_bytes, &backward->workspace))) &&
         ok(conv_job_build_and_convolve(job));
}

j3d_status conv_job_build_map(void *state) {
  ConvJob *job = state;
  const j3d_status status = j3d_map_build(job->map_plan, &job->map_args, NULL, &job->map);
  return status == J3D_OK ? j3d_conv_prepare(job->plan, job->args.map, NULL) : status;
}

j3d_status conv_job_convolve(void *state) {
  const ConvJob *job = state;
  const j3d_status status = j3d_conv_forward(job->plan, &job->args, NULL);
  return status == J3D_OK && job->layer->backward ? j3d_conv_backward(job->plan, &job->backward, NULL)
                                                  : status;
}

j3d_status conv_job_build_and_convolve(void *state) {
  const j3d_status status = conv_job_build_map(state);
  return status == J3D_OK ? conv_job_convolve(state) : status;
}

static bool check_sites(const ConvJob *job, Session *session) {
  if (job->layer->kind == J3D_SUBMANIFOLD)
    return true;
  const Sites *expected = &job->layer->out_sites;
  void *coords = NULL;
  int32_t rows;
  const bool fine = session_fetch(session, &job->map_args.out_coords, &coords) &&
                    ok(j3d_download(session->context, &rows, job->map_args.out_rows, sizeof rows, NULL)) &&
                    ((rows == expected->count &&
                      memcmp(coords, expected->coords, rows * sizeof rows * (1 + expected->dims)) == 0) ||
                     FAILED("the map's %d outputs are not the reference's %" PRId64, rows, expected->count));
  free(coords);
  return fine;
}

typedef enum { OUTPUT, INPUT_GRADIENT, WEIGHT_GRADIENT, BIAS_GRADIENT, RESULTS } Result;

static bool find_verdict(const ConvCase *layer, Result result, const void *values, ConvVerdict *verdict) {
  if (result == OUTPUT)
    return conv_check(layer, values, ROWS_CHECKED, verdict);
  if (result == INPUT_GRADIENT)
    return conv_check_input_gradient(layer, values, ROWS_CHECKED, verdict);
  if (result == WEIGHT_GRADIENT)
    return conv_check_weight_gradient(layer, values, layer->dtype, CHANNELS_CHECKED, verdict);
  conv_check_bias_gradient(layer, values, layer->dtype, verdict);
  return true;
}

static bool check_result(const ConvJob *job, Session *session, Result result) {
  static const char *const NAMES[] = {"output", "input gradient", "weight gradient", "bias gradient"};
  const j3d_tensor *const tensors[] = {&job->args.output, &job->backward.grad_input,
                                       &job->backward.grad_weight, &job->backward.grad_bias};
  ConvVerdict verdict;
  void *values;
  const bool fine = session_fetch(session, tensors[result], &values) &&
                    (find_verdict(job->layer, result, values, &verdict) || FAILED("out of memory"));
  free(values);
  return fine && (verdict.worst <= 1 ||
                  FAILED("with %s the %s has %g at [%" PRId64 ", %d], where the reference has %g",
                         job->choice.variant, NAMES[result], verdict.actual, verdict.row, verdict.channel,
                         verdict.expected));
}

bool conv_output_check(const ConvCase *layer, Session *session, const j3d_tensor *output) {
  const ConvJob job = {layer, .args.output = *output, .choice.variant = "its kernel"};
  return check_result(&job, session, OUTPUT);
}

bool conv_job_check(const ConvJob *job, Session *session) {
  bool fine = check_sites(job, session);
  for (Result result = 0; fine && result < (job->layer->backward ? RESULTS : 1); result++)
    fine = check_result(job, session, result);
  return fine;
}

void conv_job_end(ConvJob *job) {
  j3d_conv_plan_destroy(job->plan);
  j3d_map_plan_destroy(job->map_plan);
  job->plan = NULL;
  job->map_plan = NULL;
}
