#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "reference/links.h"
#include "reference/values.h"

int conv_case_taps(const ConvCase *layer) {
  int taps = 1;
  for (int axis = 0; axis < layer->sites.dims; axis++)
    taps *= layer->kernel[axis];
  return taps;
}

int conv_case_group_inputs(const ConvCase *layer) {
  return layer->in_channels / (layer->groups ? layer->groups : 1);
}

static const Sites *reached(const ConvCase *layer) {
  return layer->kind == J3D_SUBMANIFOLD ? &layer->sites : &layer->out_sites;
}

const Sites *conv_case_inputs(const ConvCase *layer) {
  return layer->inverse ? reached(layer) : &layer->sites;
}
const Sites *conv_case_outputs(const ConvCase *layer) {
  return layer->inverse ? &layer->sites : reached(layer);
}

j3d_map_desc conv_case_map_desc(const ConvCase *layer) {
  j3d_map_desc desc = {.size = sizeof desc,
                       .dims = layer->sites.dims,
                       .kind = layer->kind,
                       .inverse = layer->inverse,
                       .backward = layer->backward};
  memcpy(desc.kernel, layer->kernel, sizeof desc.kernel);
  memcpy(desc.dilation, layer->dilation, sizeof desc.dilation);
  memcpy(desc.stride, layer->stride, sizeof desc.stride);
  memcpy(desc.padding, layer->padding, sizeof desc.padding);
  memcpy(desc.output_padding, layer->output_padding, sizeof desc.output_padding);
  return desc;
}

j3d_conv_desc conv_case_desc(const ConvCase *layer) {
  const int64_t outputs = conv_case_outputs(layer)->count;
  j3d_conv_desc desc = {.size = sizeof desc,
                        .dtype = layer->dtype,
                        .in_channels = layer->in_channels,
                        .out_channels = layer->out_channels,
                        .dims = layer->sites.dims,
                        .sites = {.min = outputs, .max = outputs ? outputs : 1},
                        .tf32 = layer->tf32,
                        .inverse = layer->inverse,
                        .backward = layer->backward,
                        .unsorted = layer->unsorted,
                        .forward_workspace = true,
                        .groups = layer->groups};
  memcpy(desc.kernel, layer->kernel, sizeof desc.kernel);
  return desc;
}

bool conv_case_randomise(ConvCase *layer, Random *random) {
  if (layer->kind != J3D_SUBMANIFOLD && !links_reach(layer, &layer->out_sites))
    return false;
  const int64_t fan_in = (int64_t)conv_case_taps(layer) * conv_case_group_inputs(layer);
  layer->input = values_random(random, layer->dtype, conv_case_inputs(layer)->count * layer->in_channels, 1);
  layer->weight = values_random(random, layer->dtype, layer->out_channels * fan_in, 1 / sqrt((double)fan_in));
  layer->bias = values_random(random, layer->dtype, layer->out_channels, 0.25); /* too large to miss */
  if (layer->backward)
    layer->grad_output =
        values_random(random, layer->dtype, conv_case_outputs(layer)->count * layer->out_channels, 1);
  return layer->input && layer->weight && layer->bias && (layer->grad_output || !layer->backward);
}

void conv_case_free(ConvCase *layer) {
  void *const arrays[] = {
      layer->sites.coords, layer->out_sites.coords, layer->input,      layer->weight, layer->bias,
      layer->scale,        layer->residual,         layer->grad_output};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
    free(arrays[i]);
}
