/* The operations `conv_backward` and `conv_grouped_backward`. A plan's `inner` is the forward pass of the
 * adjoint layer. */
#include "ops/spconv/gradient.h"

#include <jit3d/ops/conv_grouped_backward.h>

#include "ops/spconv/derived.h"
#include "ops/spconv/sample.h"

static j3d_status open_plan(j3d_operation_plan *plan, const PlanOptions *options) {
  const j3d_conv_desc *desc = plan->description;
  PlanOptions inner = *options;
  Layer layer;
  Problem problem;
  TRY(layer_from_problem(&plan->problem, &layer));
  Layer adjoint = layer_adjoint(layer);
  adjoint.unsorted = desc && desc->unsorted;
  inner.pinned = desc ? desc->input_gradient_variant : NULL;
  TRY(layer_problem(&adjoint, false, &problem));
  return plan_create(plan->context, &problem, &inner, NULL, &plan->inner);
}

static void bind(j3d_variant *variant) {
  const Layer layer = layer_of(&variant->plan->problem);
  *(GradientKernels *)variant->bound = gradient_bind(variant->plan->context, &layer, variant->loaded);
}

static j3d_status measure(const j3d_run *run) {
  j3d_conv_backward_call *call = run->call;
  const j3d_operation_plan *adjoint = run->variant->plan->inner;
  int64_t partial_row_bytes = 0;
  for (int i = 0; i < adjoint->selection.variant_count; i++)
    partial_row_bytes = max_i64(partial_row_bytes,
                                ((const BoundConv *)adjoint->variants[i].bound)->kernels.partial_row_bytes);
  call->head.workspace.bytes =
      gradient_workspace_bytes(run->variant->bound, call->outputs, partial_row_bytes);
  return J3D_OK;
}

/* The workspace is sized by the outputs, so it has no room for the partial sums of more inputs. Those are a
 * strided layer's, whose inputs have few taps each. */
static ConvKernels pick_adjoint(const j3d_run *run, const Map *map, int direction) {
  const Table *outputs = &map->tables[direction];
  const BoundConv *bound =
      plan_pick(run->variant->plan->inner, outputs->rows, outputs->is_counted_on_device)->bound;
  return map->tables[!direction].rows <= outputs->rows ? bound->kernels
                                                       : conv_without_workspace(bound->kernels);
}

static j3d_status backward(const j3d_run *run) {
  const j3d_conv_backward_call *call = run->call;
  const GradientKernels *kernels = run->variant->bound;
  const int direction = (int)call->inverse;
  Map *map;
  TRY(map_for_layer(call->map, run->context, &kernels->layer.window,
                    (LayerUse){call->inverse, true, call->inputs, call->outputs}, &map));
  const ConvKernels adjoint = pick_adjoint(run, map, direction);
  return gradients_launch(kernels, &adjoint, map, direction, call, run->stream);
}

static j3d_status prepare(const j3d_run *run) {
  const j3d_conv_backward_prepare_call *call = run->call;
  const GradientKernels *kernels = run->variant->bound;
  Map *map;
  TRY(map_for_layer(call->map, run->context, &kernels->layer.window,
                    (LayerUse){call->inverse, true, ANY_EXTENT, call->outputs}, &map));
  TRY(map_check_can_prepare(map, run->stream));
  const ConvKernels adjoint = pick_adjoint(run, map, (int)call->inverse);
  TRY(input_gradient_prepare(&adjoint, map, (int)call->inverse, run->stream));
  return derive_pairs(map, run->stream);
}

j3d_hook conv_backward_judge, conv_grouped_backward_judge, conv_backward_sample;

_Static_assert(sizeof(j3d_conv_grouped_backward_call) == sizeof(j3d_conv_backward_call) &&
                   sizeof(j3d_conv_grouped_backward_prepare_call) == sizeof(j3d_conv_backward_prepare_call),
               "the two operations declare the same arguments");

#define SHARED_MEMBERS                                                                                       \
  .list_requests = gradient_list_requests, .open = open_plan, .bound_bytes = sizeof(GradientKernels),        \
  .bind = bind, .is_layer = true, .is_size_a_bound = conv_has_device_count,                                  \
  .size_of_data = layer_size_of_data, .shape_sample = gradient_shape_sample, .tolerance = gradient_tolerance

const Implementation conv_backward_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(conv_backward), backward, measure,
                                         .verify = conv_backward_judge, .sample = conv_backward_sample},
                                        {HOOKS_OF(conv_backward_prepare), .launch = prepare},
                                        {0}},
    SHARED_MEMBERS,
};

const Implementation conv_grouped_backward_implementation = {
    .operators =
        (const j3d_op_hooks[]){{HOOKS_OF(conv_grouped_backward), backward, measure,
                                .verify = conv_grouped_backward_judge, .sample = conv_backward_sample},
                               {HOOKS_OF(conv_grouped_backward_prepare), .launch = prepare},
                               {0}},
    SHARED_MEMBERS,
};
