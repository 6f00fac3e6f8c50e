#include "ops/spconv/layer.h"

static bool is_arithmetic(const char *value) { return is_float_dtype(value) || same(value, "tf32"); }

const ProblemField LAYER_FIELDS[] = {
    {"dtype", "f16, bf16, f32 or tf32", is_arithmetic, NULL},
    CHANNELS_FIELD("in_channels", NULL),
    CHANNELS_FIELD("out_channels", "in_channels"),
    KERNEL_FIELD,
    FLAG_FIELD("unsorted"),
};

static const char *element_name(const Layer *layer) {
  return layer->tf32 ? "tf32" : j3d_dtype_name(layer->dtype);
}

j3d_status layer_from_problem(const Params *problem, Layer *layer) {
  const char *dtype = params_get(problem, "dtype");
  layer->tf32 = same(dtype, "tf32");
  layer->unsorted = params_number(problem, "unsorted");
  layer->in_channels = (int)params_number(problem, "in_channels");
  layer->out_channels = (int)params_number(problem, "out_channels");
  TRY(j3d_dtype_parse(layer->tf32 ? "f32" : dtype, &layer->dtype));
  return window_parse(params_get(problem, "kernel"), &layer->window);
}

j3d_status layer_problem(const Layer *layer, const Operation *operation, Problem *problem) {
  Params given = {0};
  TRY(params_add(&given, "dtype=%s in_channels=%d out_channels=%d kernel=%s", element_name(layer),
                 layer->in_channels, layer->out_channels, WINDOW_TEXT(&layer->window)));
  if (operation->field_count == LAYER_FIELD_COUNT)
    TRY(params_set_number(&given, "unsorted", layer->unsorted));
  return problem_make(operation, &given, problem);
}

Layer layer_adjoint(const Layer *layer) {
  Layer adjoint = *layer;
  adjoint.in_channels = layer->out_channels;
  adjoint.out_channels = layer->in_channels;
  return adjoint;
}

j3d_status layer_request(const Layer *layer, const char *name, bool aligned, Request *request) {
  *request = (Request){0};
  FORMAT(request->name, "%s", name);
  return params_add(&request->params, "Element=%s IN_CHANNELS=%d OUT_CHANNELS=%d TAPS=%d ALIGNED=%d",
                    element_name(layer), layer->in_channels, layer->out_channels, layer->window.taps,
                    aligned);
}

j3d_status layer_variant_request(const Layer *layer, const Variant *variant, const char *host_parameter,
                                 Request *request) {
  const Params *tuning = &variant->request.params;
  TRY(layer_request(layer, variant->request.name, true, request));
  for (int i = 0; i < tuning->count; i++)
    if (!same(tuning->items[i].name, host_parameter))
      TRY(params_add(&request->params, "%s=%s", tuning->items[i].name, tuning->items[i].value));
  return J3D_OK;
}
