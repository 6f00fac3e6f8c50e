#include "ops/common/sort.h"
#include "ops/spconv/conv.h"
#include "ops/spconv/order.h"
#include "templates/spconv/conv.h"

j3d_status layer_from_problem(const Params *problem, Layer *layer) {
  layer->in_channels = (int)params_number(problem, "in_channels");
  layer->out_channels = (int)params_number(problem, "out_channels");
  TRY(j3d_dtype_parse(params_get(problem, "dtype"), &layer->dtype));
  return window_parse(params_get(problem, "kernel"), &layer->window);
}

static j3d_status specialise(const Layer *layer, bool aligned, Request *request) {
  return params_add(&request->params, "Element=%s IN_CHANNELS=%d OUT_CHANNELS=%d TAPS=%d ALIGNED=%d",
                    j3d_dtype_name(layer->dtype), layer->in_channels, layer->out_channels, layer->window.taps,
                    aligned);
}

/* GROUPS is the one tuning parameter that the template does not see: it sets the order and the launches. */
j3d_status conv_list_requests(const Params *problem, const Variant *variant, Request *requests, int *count) {
  Layer layer;
  const Params *tuning = &variant->request.params;
  const int64_t groups = params_number(tuning, "GROUPS");
  TRY(layer_from_problem(problem, &layer));
  REQUIRE(groups >= 1 && groups <= MAX_TAP_GROUPS, "GROUPS is %lld, but must be from 1 to %d",
          (long long)groups, MAX_TAP_GROUPS);
  if (groups > layer.window.taps)
    return FAIL(J3D_ERROR_UNSUPPORTED, "%d taps do not make %d groups", layer.window.taps, (int)groups);

  FORMAT(requests[CONV_OWN].name, "%s", variant->request.name);
  for (int i = 0; i < tuning->count; i++)
    if (!same(tuning->items[i].name, "GROUPS"))
      TRY(params_set(&requests[CONV_OWN].params, tuning->items[i].name, tuning->items[i].value));
  TRY(specialise(&layer, true, &requests[CONV_OWN]));
  FORMAT(requests[CONV_UNALIGNED].name, "spconv/conv_portable");
  TRY(specialise(&layer, false, &requests[CONV_UNALIGNED]));
  TRY(map_request(&layer.window, &requests[CONV_MAP]));
  TRY(order_request(&layer.window, &requests[CONV_ORDER]));
  *count = CONV_REQUESTS;
  return sort_request(4, &requests[CONV_SORT]);
}

static ConvKernel bind_kernel(const Layer *layer, const Module *module) {
  return (ConvKernel){module->kernels, (int)params_number(&module->params, "TILE_ROWS"),
                      (int)ceil_div(layer->out_channels, params_number(&module->params, "TILE_COLS"))};
}

ConvKernels conv_bind(const Layer *layer, const LoadedVariant *loaded) {
  return (ConvKernels){bind_kernel(layer, loaded->modules[CONV_OWN]),
                       bind_kernel(layer, loaded->modules[CONV_UNALIGNED]), loaded->modules[CONV_ORDER],
                       loaded->modules[CONV_SORT],
                       (int)params_number(&loaded->variant.request.params, "GROUPS")};
}

j3d_status conv_launch(const ConvKernels *kernels, Map *map, const j3d_conv_args *args, j3d_stream stream) {
  const int64_t in_channels = args->input.cols, out_channels = args->output.cols;
  const bool aligned =
      tensor_is_aligned(&args->input, in_channels) && tensor_is_aligned(&args->weight, in_channels) &&
      tensor_is_aligned(&args->output, out_channels) && tensor_is_aligned(&args->bias, out_channels);
  const ConvKernel *kernel = aligned ? &kernels->aligned : &kernels->unaligned;
  const int groups = kernels->groups, taps = map->window.taps;
  TRY(order_ensure(map, kernels->order, kernels->sort, groups, stream));

  ConvArgs conv = {.input = args->input.data,
                   .weight = args->weight.data,
                   .bias = args->bias.data,
                   .output = args->output.data,
                   .neighbours = map->neighbours,
                   .order = map->orders[groups - 1],
                   .is_ordered = &map->state->is_ordered[groups - 1],
                   .fault = map->context->fault,
                   .device_rows = map->is_counted_on_device ? &map->state->rows : NULL,
                   .rows = map->capacity,
                   .input_stride = (int)tensor_stride_bytes(&args->input),
                   .output_stride = (int)tensor_stride_bytes(&args->output)};
  const Launch launch = {.kernel = kernel->kernel,
                         .blocks = ceil_div(map->capacity, kernel->tile_rows) * kernel->column_tiles,
                         .args = &conv,
                         .args_bytes = sizeof conv,
                         .overlap = true};
  /* The middle group goes first: every row has its centre tap, so every row gets written. */
  for (int i = 0; i < groups; i++) {
    conv.group = (groups / 2 + i) % groups;
    conv.first_tap = group_begin(taps, groups, conv.group);
    conv.end_tap = group_begin(taps, groups, conv.group + 1);
    conv.is_first = i == 0;
    TRY(launch_with(map->context, &launch, stream));
  }
  return J3D_OK;
}
