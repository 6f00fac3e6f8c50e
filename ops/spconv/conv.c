/* The operations `conv` and `conv_grouped`: a layer's forward pass on a map. */
#include "ops/spconv/conv.h"

#include <jit3d/ops/conv_grouped.h>

#include "ops/spconv/derived.h"
#include "ops/spconv/sample.h"

static void bind(j3d_variant *variant) {
  BoundConv *bound = variant->bound;
  bound->layer = layer_of(&variant->plan->problem);
  bound->kernels = conv_bind(&bound->layer, variant->loaded);
}

/* Both operators begin as this one does. */
static ConvKernels kernels_of(const j3d_run *run) {
  const ConvKernels kernels = ((const BoundConv *)run->variant->bound)->kernels;
  return ((const j3d_conv_prepare_call *)run->call)->one_group ? conv_without_workspace(kernels) : kernels;
}

static j3d_status measure(const j3d_run *run) {
  j3d_conv_call *call = run->call;
  call->head.workspace.bytes = call->outputs * kernels_of(run).partial_row_bytes;
  return J3D_OK;
}

static j3d_status forward(const j3d_run *run) {
  const j3d_conv_call *call = run->call;
  const ConvKernels kernels = kernels_of(run);
  const LayerUse use = {call->inverse, false, call->inputs, call->outputs};
  Map *map;
  TRY(map_for_layer(call->map, run->context, &((const BoundConv *)run->variant->bound)->layer.window, use,
                    &map));
  if (map->convolutions < UNSORTED_LAYERS)
    map->convolutions++;
  return conv_launch(&kernels, map, (int)call->inverse, call, NULL, run->stream);
}

static j3d_status measure_preparing(const j3d_run *run) {
  j3d_conv_prepare_call *call = run->call;
  const int groups = kernels_of(run).groups;
  call->head.workspace.bytes = call->lean && groups ? order_scratch_bytes(call->outputs * groups) : 0;
  return J3D_OK;
}

static j3d_status prepare(const j3d_run *run) {
  const j3d_conv_prepare_call *call = run->call;
  const LayerUse use = {call->inverse, false, ANY_EXTENT, call->outputs};
  Map *map;
  TRY(map_for_layer(call->map, run->context, &((const BoundConv *)run->variant->bound)->layer.window, use,
                    &map));
  TRY(map_check_can_prepare(map, run->stream));
  char *own_scratch = map->scratch;
  map->scratch = own_scratch ? own_scratch : call->head.workspace.data;
  const j3d_status status = derive_table(map, (int)call->inverse, kernels_of(run).groups, run->stream);
  map->scratch = own_scratch;
  return status;
}

/* Sorting a map's rows costs more than it saves its first few layers, if their weights are light. In a
 * deterministic context, a map's past must not choose the kernel. */
static void choose(const j3d_context *context, const j3d_call *call, void *fields) {
  enum { LIGHT_WEIGHT = 64 * 27 * 64 };
  j3d_conv_problem *problem = fields;
  const Map *map = (const Map *)((const j3d_conv_prepare_call *)call)->map;
  double weight = (double)(problem->in_channels * problem->out_channels);
  for (int axis = 0; axis < problem->kernel.count; axis++)
    weight *= problem->kernel.at[axis];
  problem->unsorted = map->convolutions < UNSORTED_LAYERS && !map->backward && weight <= LIGHT_WEIGHT &&
                      !context->deterministic;
}

bool conv_has_device_count(const j3d_call *head) {
  const j3d_conv_prepare_call *call = (const j3d_conv_prepare_call *)head;
  return call->map && ((const Map *)call->map)->tables[call->inverse].is_counted_on_device;
}

j3d_hook conv_judge, conv_grouped_judge, conv_sample;

_Static_assert(sizeof(j3d_conv_grouped_call) == sizeof(j3d_conv_call) &&
                   sizeof(j3d_conv_grouped_prepare_call) == sizeof(j3d_conv_prepare_call),
               "the two operations declare the same arguments");

#define SHARED_MEMBERS                                                                                       \
  .list_requests = conv_list_requests, .cluster_parameter = "SPLIT", .bound_bytes = sizeof(BoundConv),       \
  .bind = bind, .is_layer = true, .choose = choose, .is_size_a_bound = conv_has_device_count,                \
  .size_of_data = layer_size_of_data, .shape_sample = conv_shape_sample, .tolerance = conv_tolerance

const Implementation conv_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(conv), forward, measure, .verify = conv_judge,
                                         .sample = conv_sample},
                                        {HOOKS_OF(conv_prepare), prepare, .measure = measure_preparing},
                                        {0}},
    SHARED_MEMBERS,
};

const Implementation conv_grouped_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(conv_grouped), forward, measure, .verify = conv_grouped_judge, .sample = conv_sample},
            {HOOKS_OF(conv_grouped_prepare), prepare, .measure = measure_preparing},
            {0}},
    SHARED_MEMBERS,
};
