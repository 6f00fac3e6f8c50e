/* What a convolution's kernels are specialised for. */
#pragma once

#include "ops/spconv/map.h"

typedef struct {
  j3d_dtype dtype;
  bool tf32, unsorted;
  int in_channels, out_channels;
  Window window;
} Layer;

/* The problem of a convolution. That of its weight gradient lacks the last field. */
enum { LAYER_FIELD_COUNT = 5 };
extern const ProblemField LAYER_FIELDS[LAYER_FIELD_COUNT];

j3d_status layer_from_problem(const Params *problem, Layer *layer);
j3d_status layer_problem(const Layer *layer, const Operation *operation, Problem *problem);

/* The layer whose forward pass is this one's input gradient. */
Layer layer_adjoint(const Layer *layer);

j3d_status layer_request(const Layer *layer, const char *name, bool aligned, Request *request);

/* The same for a variant's own template, which sees all of its tuning parameters but `host_parameter`. */
j3d_status layer_variant_request(const Layer *layer, const Variant *variant, const char *host_parameter,
                                 Request *request);
