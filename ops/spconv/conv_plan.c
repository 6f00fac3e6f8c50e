/* The public calls of submanifold convolution. */
#include <stdlib.h>
#include <string.h>

#include "autotune/selection.h"
#include "ops/spconv/conv.h"
#include "ops/spconv/order.h"

struct j3d_conv_plan {
  j3d_context *context;
  Layer layer;
  Selection selection;
  ConvKernels kernels[LAST_BUCKET + 1]; /* one for each of the selection's variants */
};

static j3d_status make_plan(j3d_context *context, const j3d_conv_desc *desc, j3d_conv_plan *plan) {
  Window window;
  Params given = {0};
  Problem problem;
  plan->context = context;
  TRY(window_make(desc->dims, desc->kernel, &window));
  TRY(params_add(&given, "dtype=%s in_channels=%d out_channels=%d kernel=%s", j3d_dtype_name(desc->dtype),
                 desc->in_channels, desc->out_channels, window_format(&window, (char[WORD_BYTES]){0})));
  TRY(problem_make(&CONVOLUTION, &given, &problem));
  TRY(layer_from_problem(&problem.params, &plan->layer));
  TRY(selection_create(context, &problem, &(Wishes){desc->sites, desc->variant, desc->stream},
                       &plan->selection));
  for (int i = 0; i < plan->selection.variant_count; i++)
    plan->kernels[i] = conv_bind(&plan->layer, &plan->selection.variants[i]);
  return J3D_OK;
}

j3d_status j3d_conv_plan_create(j3d_context *context, const j3d_conv_desc *desc, j3d_conv_plan **plan) {
  REQUIRE_POINTER(plan);
  *plan = NULL;
  j3d_conv_desc known;
  TRY(READ_SIZED(j3d_conv_desc, &known, desc));
  j3d_conv_plan *made = calloc(1, sizeof *made);
  const j3d_status status = made ? make_plan(context, &known, made) : OUT_OF_MEMORY();
  if (status == J3D_OK)
    *plan = made;
  else
    j3d_conv_plan_destroy(made);
  return status;
}

void j3d_conv_plan_destroy(j3d_conv_plan *plan) {
  if (plan)
    selection_free(&plan->selection);
  free(plan);
}

j3d_status j3d_conv_plan_choice(const j3d_conv_plan *plan, int64_t sites, j3d_choice *choice) {
  REQUIRE_POINTER(plan);
  return selection_describe(&plan->selection, sites, choice);
}

static j3d_status match_map(const j3d_conv_plan *plan, j3d_map *handle, Map **map,
                            const ConvKernels **kernels) {
  TRY(map_from_handle(handle, map));
  REQUIRE((*map)->context == plan->context, "the map was built in another context than the plan");
  REQUIRE(memcmp(&(*map)->window, &plan->layer.window, sizeof(Window)) == 0,
          "the map was built for a %s kernel, but the plan's is %s",
          window_format(&(*map)->window, (char[WORD_BYTES]){0}),
          window_format(&plan->layer.window, (char[WORD_BYTES]){0}));
  *kernels = &plan->kernels[selection_pick(&plan->selection, (*map)->capacity, (*map)->is_counted_on_device)];
  return J3D_OK;
}

j3d_status j3d_conv_prepare(const j3d_conv_plan *plan, j3d_map *map, j3d_stream stream) {
  REQUIRE_POINTER(plan);
  Map *built;
  const ConvKernels *kernels;
  TRY(match_map(plan, map, &built, &kernels));
  return order_ensure(built, kernels->order, kernels->sort, kernels->groups, stream);
}

static j3d_status check_tensors(const Layer *layer, int64_t sites, const j3d_conv_args *args) {
  const int64_t fan_in = (int64_t)layer->window.taps * layer->in_channels;
  TRY(tensor_check("input", &args->input, layer->dtype, sites, layer->in_channels));
  TRY(tensor_check("output", &args->output, layer->dtype, sites, layer->out_channels));
  TRY(tensor_check("weight", &args->weight, layer->dtype, layer->out_channels, fan_in));
  REQUIRE(tensor_stride(&args->weight) == fan_in, "`weight` has a row stride of %lld, but must be dense",
          (long long)args->weight.row_stride);
  if (args->bias.data || args->bias.cols)
    TRY(tensor_check("bias", &args->bias, layer->dtype, 1, layer->out_channels));
  REQUIRE(!tensors_overlap(&args->input, &args->output),
          "`output` overlaps `input`; a convolution cannot run in place");
  return J3D_OK;
}

j3d_status j3d_conv_forward(const j3d_conv_plan *plan, const j3d_conv_args *args, j3d_stream stream) {
  REQUIRE_POINTER(plan);
  j3d_conv_args known;
  Map *map;
  const ConvKernels *kernels;
  TRY(READ_SIZED(j3d_conv_args, &known, args));
  TRY(match_map(plan, known.map, &map, &kernels));
  TRY(check_tensors(&plan->layer, map->capacity, &known));
  return conv_launch(kernels, map, &known, stream);
}
