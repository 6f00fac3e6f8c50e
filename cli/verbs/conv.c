/* jit3d conv: a submanifold convolution from .npy files to a .npy file. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/jobs/conv_job.h"
#include "cli/verbs.h"
#include "cli/verbs/features.h"

typedef struct {
  Array coords, features, weight, bias, output;
  ConvCase layer;
  ConvJob job;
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
  return features_choose_dtype(arguments, &files->features, &layer->dtype) &&
         sites_from_array(&files->coords, dims, &layer->sites) &&
         integer_option(arguments, "--dilation", 1, dims, layer->dilation) &&
         integer_option(arguments, "--shape", 1, dims, layer->sites.shape) &&
         array_convert(&files->features, layer->dtype, &layer->input) &&
         array_convert(&files->weight, layer->dtype, &layer->weight) &&
         (!bias || array_convert(&files->bias, layer->dtype, &layer->bias));
}

static bool write_output(Files *files, Session *session, const char *path) {
  const j3d_tensor *output = &files->job.args.output;
  files->output = (Array){.rank = 2, .shape = {output->rows, output->cols}};
  const bool is_finite = features_are_finite(&files->features) && features_are_finite(&files->weight) &&
                         features_are_finite(&files->bias);
  return features_write(session, output, files->output, is_finite, path);
}

static void report(Session *session, const Files *files, const char *path) {
  const j3d_choice *choice = &files->job.choice;
  if (session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_text("output", path);
    json_int("sites", files->layer.sites.count);
    json_text("variant", choice->variant);
    json_text("origin", choice->origin);
    json_close('}');
  } else {
    printf("%s: %s by %s (%s); ", path, array_shape_text(&files->output), choice->variant, choice->origin);
    session_print_counts(session);
  }
}

static bool verb_conv(Session *session, const Arguments *arguments) {
  Files files = {0};
  const char *path;
  const bool fine = required_option(arguments, "-o", &path) && read_layer(&files, arguments) &&
                    conv_job_upload(&files.job, session, &files.layer) &&
                    conv_job_start(&files.job, session, option(arguments, "--variant")) &&
                    write_output(&files, session, path);
  if (fine)
    report(session, &files, path);
  conv_job_end(&files.job);
  conv_case_free(&files.layer);
  void *const buffers[] = {files.coords.data, files.features.data, files.weight.data, files.bias.data};
  for (int i = 0; i < COUNT_OF(buffers); i++)
    free(buffers[i]);
  return fine;
}

const Verb VERB_CONV = {
    .name = "conv",
    .run = verb_conv,
    .need = NEEDS_DEVICE,
    .least_positional = 1,
    .most_positional = 1,
    .options = "--target= --features= --weight= --bias= --dtype= --dilation= --shape= --variant= -o=>",
    .usage = " COORDS.npy --features F.npy --weight W.npy [--bias B.npy] [--dtype f16|bf16|f32]\n"
             "             [--dilation D,...] [--shape S,...] [--variant V] -o OUT.npy",
    .summary = "submanifold convolution",
};
