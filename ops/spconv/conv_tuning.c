/* Submanifold convolution as the tuner sees it. Its sample is a generated LiDAR sweep. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/spconv/conv.h"
#include "ops/spconv/order.h"
#include "reference/conv.h"
#include "reference/values.h"

enum { ROWS_CHECKED = 256 };

typedef struct {
  Sample base;
  Layer layer;
  ConvCase host;
  j3d_map_args map_args;
  j3d_conv_args args;
  Map map;
} ConvSample;

static bool is_window(const char *value) { return window_parse(value, &(Window){0}) == J3D_OK; }

static const ProblemField FIELDS[] = {
    {"dtype", "f16, bf16 or f32", is_float_dtype, NULL},
    {"in_channels", "from 1 to 65536", is_channel_count, NULL},
    {"out_channels", "from 1 to 65536", is_channel_count, "in_channels"},
    {"kernel", "1 to 4 odd sizes, as in 3x3x3, with up to 4095 taps", is_window, "3x3x3"},
};

static size_t sample_device_bytes(const Params *problem, int64_t size) {
  Layer layer;
  if (layer_from_problem(problem, &layer) != J3D_OK)
    return SIZE_MAX;
  const int64_t values = size * (layer.in_channels + layer.out_channels) +
                         (int64_t)layer.window.taps * layer.in_channels * layer.out_channels;
  return values * j3d_dtype_bytes(layer.dtype) + map_buffer_bytes(&layer.window, size);
}

static j3d_status upload(const Sample *sample, const void *host, j3d_dtype dtype, int64_t rows, int64_t cols,
                         j3d_tensor *tensor) {
  *tensor = (j3d_tensor){.dtype = dtype, .rows = rows, .cols = cols};
  return device_copy_of(sample->context, host, rows * cols * j3d_dtype_bytes(dtype), sample->stream,
                        &tensor->data);
}

static j3d_status open_sample(Sample *base, const Params *problem, int64_t size) {
  ConvSample *sample = (ConvSample *)base;
  const Layer *layer = &sample->layer;
  ConvCase *host = &sample->host;
  Random random = {1};
  TRY(layer_from_problem(problem, &sample->layer));
  *host = (ConvCase){
      .dtype = layer->dtype, .in_channels = layer->in_channels, .out_channels = layer->out_channels};
  memcpy(host->kernel, layer->window.size, sizeof host->kernel);
  if (!sites_generate(&random, layer->window.dims, size, &host->sites) || !conv_case_randomise(host, &random))
    return OUT_OF_MEMORY();

  j3d_map_args *map_args = &sample->map_args;
  map_args->batch = host->sites.batch;
  memcpy(map_args->shape, host->sites.shape, sizeof map_args->shape);
  map_args->buffer_bytes = map_buffer_bytes(&layer->window, size);
  base->output_bytes = size * layer->out_channels * j3d_dtype_bytes(layer->dtype);
  TRY(j3d_malloc(base->context, map_args->buffer_bytes, &map_args->buffer));
  TRY(j3d_malloc(base->context, base->output_bytes, &base->output));
  sample->args.output =
      (j3d_tensor){.data = base->output, .dtype = layer->dtype, .rows = size, .cols = layer->out_channels};
  TRY(upload(base, host->sites.coords, J3D_I32, size, 1 + layer->window.dims, &map_args->coords));
  TRY(upload(base, host->input, layer->dtype, size, layer->in_channels, &sample->args.input));
  TRY(upload(base, host->weight, layer->dtype, layer->out_channels,
             (int64_t)layer->window.taps * layer->in_channels, &sample->args.weight));
  return upload(base, host->bias, layer->dtype, 1, layer->out_channels, &sample->args.bias);
}

static void close_sample(Sample *base) {
  ConvSample *sample = (ConvSample *)base;
  void *const buffers[] = {base->output,
                           sample->map_args.buffer,
                           sample->map_args.coords.data,
                           sample->args.input.data,
                           sample->args.weight.data,
                           sample->args.bias.data};
  for (int i = 0; i < COUNT_OF(buffers); i++)
    j3d_free(base->context, buffers[i]);
  conv_case_free(&sample->host);
}

/* The table is the same for every variant, so only the first call builds it. */
static j3d_status prepare(Sample *base, const LoadedVariant *variant) {
  static const int32_t NO_DILATION[J3D_MAX_DIMS] = {1, 1, 1, 1};
  ConvSample *sample = (ConvSample *)base;
  const ConvKernels kernels = conv_bind(&sample->layer, variant);
  if (!sample->map.magic)
    TRY(map_build(base->context, variant->modules[CONV_MAP], &sample->layer.window, NO_DILATION,
                  &sample->map_args, base->stream, &sample->map));
  sample->map.has_order[kernels.groups - 1] = false;
  return order_ensure(&sample->map, kernels.order, kernels.sort, kernels.groups, base->stream);
}

static j3d_status run(Sample *base, const LoadedVariant *variant) {
  ConvSample *sample = (ConvSample *)base;
  const ConvKernels kernels = conv_bind(&sample->layer, variant);
  return conv_launch(&kernels, &sample->map, &sample->args, base->stream);
}

static j3d_status mismatch(int64_t row, int channel, double actual, double expected) {
  return FAIL(J3D_ERROR_MISMATCH, "output[%" PRId64 "][%d] is %g, not %g", row, channel, actual, expected);
}

static j3d_status check_against_reference(const Sample *base, const void *output) {
  ConvVerdict verdict;
  if (!conv_check(&((const ConvSample *)base)->host, output, ROWS_CHECKED, &verdict))
    return OUT_OF_MEMORY();
  return verdict.worst <= 1 ? J3D_OK
                            : mismatch(verdict.row, verdict.channel, verdict.actual, verdict.expected);
}

static j3d_status compare(const Sample *base, const void *expected, const void *output) {
  const ConvCase *host = &((const ConvSample *)base)->host;
  const int width = host->out_channels;
  const size_t row_bytes = width * j3d_dtype_bytes(host->dtype);
  /* The sample's results are below 2, and typically a third. The second bound catches a small, steady error.
   */
  const double each = conv_tolerance(host, 2, 1.0 / 3), on_average = 2 * conv_tolerance(host, 1.0 / 3, 0);
  double squares = 0;
  for (int64_t row = 0; row < host->sites.count; row++) {
    const char *wanted = (const char *)expected + row * row_bytes,
               *got = (const char *)output + row * row_bytes;
    for (int channel = memcmp(wanted, got, row_bytes) == 0 ? width : 0; channel < width; channel++) {
      const double a = value_load(host->dtype, wanted, channel), b = value_load(host->dtype, got, channel);
      if (!(fabs(a - b) <= each))
        return mismatch(row, channel, b, a);
      squares += (a - b) * (a - b);
    }
  }
  const double error = sqrt(squares / (double)(host->sites.count * width));
  return error <= on_average ? J3D_OK : FAIL(J3D_ERROR_MISMATCH, "the output's RMS error is %g", error);
}

const Operation CONVOLUTION = {
    .name = "conv",
    .fields = FIELDS,
    .field_count = COUNT_OF(FIELDS),
    .typical_size = 100000,
    .largest_size = MAX_SITES,
    .list_requests = conv_list_requests,
    .sample_struct_bytes = sizeof(ConvSample),
    .sample_device_bytes = sample_device_bytes,
    .open_sample = open_sample,
    .close_sample = close_sample,
    .prepare = prepare,
    .run = run,
    .check_against_reference = check_against_reference,
    .compare = compare,
};
