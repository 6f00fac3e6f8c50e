#include "ops/spconv/layer.h"

#include <jit3d/ops/conv.h>

static const char *element_name(const Layer *layer) {
  return layer->tf32 ? "tf32" : j3d_dtype_name(layer->dtype);
}

j3d_status layer_from_problem(const Problem *problem, Layer *layer) {
  const j3d_conv_problem *fields =
      (const j3d_conv_problem *)problem->values; /* all begin as this, up to `kernel` */
  *layer = (Layer){.dtype = stored_dtype(fields->dtype),
                   .tf32 = fields->dtype == J3D_TF32,
                   .unsorted = params_number(&problem->params, "unsorted"),
                   .in_channels = (int)fields->in_channels,
                   .out_channels = (int)fields->out_channels,
                   .channel_groups = (int)max_i64(params_number(&problem->params, "groups"), 1)};
  REQUIRE(layer->in_channels % layer->channel_groups == 0 && layer->out_channels % layer->channel_groups == 0,
          "`groups` is %d, but must divide both the %d input and the %d output channels",
          layer->channel_groups, layer->in_channels, layer->out_channels);
  return window_make((int)fields->kernel.count, fields->kernel.at, &layer->window);
}

Layer layer_of(const Problem *problem) {
  Layer layer;
  layer_from_problem(problem, &layer);
  return layer;
}

j3d_status layer_problem(const Layer *layer, bool is_backward, Problem *problem) {
  static const char *const OPERATIONS[2][2] = {{"conv", "conv_backward"},
                                               {"conv_grouped", "conv_grouped_backward"}};
  const bool is_grouped = layer->channel_groups != 1;
  char groups[WORD_BYTES] = "";
  if (is_grouped)
    FORMAT(groups, " groups=%d", layer->channel_groups);
  return problem_of(OPERATIONS[is_grouped][is_backward], problem,
                    "dtype=%s in_channels=%d out_channels=%d kernel=%s%s%s", element_name(layer),
                    layer->in_channels, layer->out_channels, WINDOW_TEXT(&layer->window),
                    layer->unsorted && !is_backward ? " unsorted=1" : "", groups);
}

Layer layer_adjoint(Layer layer) {
  Layer adjoint = layer;
  adjoint.in_channels = layer.out_channels;
  adjoint.out_channels = layer.in_channels;
  return adjoint;
}

j3d_status layer_request(const Layer *layer, const char *name, bool aligned, Request *request) {
  *request = (Request){0};
  FORMAT(request->name, "%s", name);
  if (layer->channel_groups > 1)
    TRY(params_set_number(&request->params, "CHANNEL_GROUPS", layer->channel_groups));
  return params_add(&request->params, "Element=%s IN_CHANNELS=%d OUT_CHANNELS=%d TAPS=%d ALIGNED=%d",
                    element_name(layer), group_inputs(layer), group_outputs(layer), layer->window.taps,
                    aligned);
}

j3d_status layer_request_for_any_width(const Layer *layer, const char *name, Request *request) {
  *request = (Request){0};
  FORMAT(request->name, "%s", name);
  return params_add(&request->params, "Element=%s TAPS=%d", element_name(layer), layer->window.taps);
}

j3d_status layer_variant_request(const Layer *layer, const Variant *variant, const char *host_parameter,
                                 Request *request) {
  TRY(layer_request(layer, variant->request.name, true, request));
  return params_add_others(&request->params, &variant->request.params, host_parameter);
}
