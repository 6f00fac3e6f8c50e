/* What a convolution's kernels are specialised for. */
#pragma once

#include "ops/spconv/map.h"

typedef struct {
  j3d_dtype dtype;
  bool tf32, unsorted;
  int in_channels, out_channels; /* of all groups together */
  int channel_groups;
  Window window;
} Layer;

static inline int group_inputs(const Layer *layer) { return layer->in_channels / layer->channel_groups; }
static inline int group_outputs(const Layer *layer) { return layer->out_channels / layer->channel_groups; }

/* Of a `conv`, a `conv_grouped` or the gradients of either. The second is for a problem that the first has
 * passed. */
j3d_status layer_from_problem(const Problem *problem, Layer *layer);
Layer layer_of(const Problem *problem);

j3d_status layer_problem(const Layer *layer, bool is_backward, Problem *problem);

/* The layer whose forward pass is this one's input gradient. */
Layer layer_adjoint(Layer layer);

j3d_status layer_request(const Layer *layer, const char *name, bool aligned, Request *request);
j3d_status layer_request_for_any_width(const Layer *layer, const char *name, Request *request);

/* The same for a variant's own template, which sees all of its tuning parameters but `host_parameter`. */
j3d_status layer_variant_request(const Layer *layer, const Variant *variant, const char *host_parameter,
                                 Request *request);
