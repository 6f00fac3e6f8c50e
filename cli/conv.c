/* jit3d conv: a submanifold convolution from .npy files to a .npy file. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/conv_job.h"
#include "cli/verbs.h"

typedef struct {
  Array coords, features, weight, bias, output;
  ConvCase layer;
  ConvJob job;
  void *result;
} Files;

static bool check_shapes(const Files *files) {
  const Array *weight = &files->weight, *features = &files->features, *bias = &files->bias;
  bool is_weight = weight->rank >= 3 && weight->rank <= 2 + J3D_MAX_DIMS;
  for (int axis = 0; axis < weight->rank; axis++)
    is_weight &= weight->shape[axis] > 0 && weight->shape[axis] <= INT32_MAX;
  if (!is_weight || weight->count > INT32_MAX)
    return FAILED("%s has shape %s, but a weight is [out channels, 1 to 4 kernel sizes, in channels]",
                  weight->name, array_shape_text(weight));
  const int64_t sites = files->coords.shape[0], in_channels = weight->shape[weight->rank - 1];
  if (features->rank != 2 || features->shape[0] != sites || features->shape[1] != in_channels)
    return FAILED("%s has shape %s, but coordinates of %s and a weight of %s need [%" PRId64 ", %" PRId64 "]",
                  features->name, array_shape_text(features), array_shape_text(&files->coords),
                  array_shape_text(weight), sites, in_channels);
  if (bias->name && (bias->rank != 1 || bias->count != weight->shape[0]))
    return FAILED("%s has shape %s, but must be [%" PRId64 "]", bias->name, array_shape_text(bias),
                  weight->shape[0]);
  return true;
}

static bool choose_dtype(const Arguments *arguments, const Array *features, j3d_dtype *dtype) {
  const char *name = option(arguments, "--dtype");
  *dtype = features->kind == 'f' && features->item_bytes == 2 ? J3D_F16 : J3D_F32;
  return !name ||
         (j3d_dtype_parse(name, dtype) == J3D_OK &&
          (*dtype == J3D_F16 || *dtype == J3D_BF16 || *dtype == J3D_F32)) ||
         MISUSED("--dtype is '%s', but must be f16, bf16 or f32", name);
}

static bool read_layer(Files *files, const Arguments *arguments) {
  const char *features, *weight, *bias = option(arguments, "--bias");
  if (!required_option(arguments, "--features", &features) ||
      !required_option(arguments, "--weight", &weight) ||
      !array_read_npy(arguments->positional[0], &files->coords) ||
      !array_read_npy(features, &files->features) || !array_read_npy(weight, &files->weight) ||
      (bias && !array_read_npy(bias, &files->bias)) || !check_shapes(files))
    return false;
  ConvCase *layer = &files->layer;
  const int dims = files->weight.rank - 2;
  layer->out_channels = (int)files->weight.shape[0];
  layer->in_channels = (int)files->weight.shape[1 + dims];
  for (int axis = 0; axis < dims; axis++)
    layer->kernel[axis] = (int32_t)files->weight.shape[1 + axis];
  return choose_dtype(arguments, &files->features, &layer->dtype) &&
         sites_from_array(&files->coords, dims, &layer->sites) &&
         integer_option(arguments, "--dilation", 1, dims, layer->dilation) &&
         integer_option(arguments, "--shape", 1, dims, layer->sites.shape) &&
         array_convert(&files->features, layer->dtype, &layer->input) &&
         array_convert(&files->weight, layer->dtype, &layer->weight) &&
         (!bias || array_convert(&files->bias, layer->dtype, &layer->bias));
}

/* NumPy has no bf16, so that is written as f32, of which it is the upper half. */
static bool write_output(Files *files, const char *path) {
  const ConvCase *layer = &files->layer;
  Array *output = &files->output;
  *output = (Array){.kind = 'f',
                    .item_bytes = layer->dtype == J3D_F16 ? 2 : 4,
                    .rank = 2,
                    .shape = {layer->sites.count, layer->out_channels},
                    .count = layer->sites.count * layer->out_channels};
  if (layer->dtype != J3D_BF16) {
    output->data = files->result;
    files->result = NULL;
  } else if ((output->data = calloc(output->count + 1, sizeof(float)))) {
    for (int64_t i = 0; i < output->count; i++)
      ((uint16_t *)output->data)[2 * i + 1] = ((const uint16_t *)files->result)[i];
  }
  return (output->data || FAILED("out of memory")) && array_write_npy(path, output);
}

static void report(Session *session, const Files *files, const char *path) {
  const j3d_choice *choice = &files->job.choice;
  if (session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_string("output", path);
    json_integer("sites", files->layer.sites.count);
    json_string("variant", choice->variant);
    json_string("origin", choice->origin);
    json_close('}');
  } else {
    printf("%s: %s by %s (%s); ", path, array_shape_text(&files->output), choice->variant, choice->origin);
    session_print_counts(session);
  }
}

bool verb_conv(Session *session, const Arguments *arguments) {
  Files files = {0};
  const char *path;
  const bool fine = required_option(arguments, "-o", &path) && read_layer(&files, arguments) &&
                    conv_job_upload(&files.job, session, &files.layer, NULL) &&
                    conv_job_start(&files.job, session, option(arguments, "--variant")) &&
                    session_fetch(session, &files.job.args.output, &files.result) &&
                    write_output(&files, path);
  if (fine)
    report(session, &files, path);
  conv_job_end(&files.job);
  conv_case_free(&files.layer);
  void *const buffers[] = {files.coords.data, files.features.data, files.weight.data,
                           files.bias.data,   files.output.data,   files.result};
  for (int i = 0; i < COUNT_OF(buffers); i++)
    free(buffers[i]);
  return fine;
}
