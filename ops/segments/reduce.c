/* Sums, means, minima and maxima over segments. */
#include "templates/segments/reduce.h"

#include <jit3d/ops/segment_reduce.h>

#include "ops/segments/integers.h"
#include "ops/sparse/features.h"

static bool is_extreme(const j3d_segment_reduce_problem *problem) {
  return problem->reduce == J3D_SEGMENT_REDUCE_REDUCE_MIN || problem->reduce == J3D_SEGMENT_REDUCE_REDUCE_MAX;
}

/* A sum shares its kernels with a mean, and a minimum with a maximum. */
static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  *count = 1;
  *requests = variant->request;
  TRY(problem_add_parameters(problem, requests));
  return params_set_number(&requests->params, "EXTREME", is_extreme((const void *)problem->values));
}

static int64_t places_of(const j3d_tensor *order, int64_t places, int64_t rows) {
  return tensor_is_given(order) ? places : rows;
}

static bool moves_in_chunks(const j3d_tensor *tensor) {
  const int64_t row_bytes = tensor->cols * (int64_t)j3d_dtype_bytes(tensor->dtype);
  return ((uintptr_t)tensor->data | row_bytes | tensor_stride_bytes(tensor)) % 16 == 0;
}

/* What both directions need. */
static SegmentReduceArgs args_for(const j3d_run *run, const j3d_tensor *features, const j3d_tensor *reduced,
                                  const j3d_tensor *winners, const j3d_tensor *offsets,
                                  const j3d_tensor *order) {
  const j3d_segment_reduce_problem *problem = run->problem;
  const bool in_chunks = moves_in_chunks(features) && moves_in_chunks(reduced) && moves_in_chunks(winners);
  return (SegmentReduceArgs){.features = matrix_of(features),
                             .reduced = matrix_of(reduced),
                             .winners = matrix_of(winners),
                             .offsets = integer_array_of(offsets),
                             .order = integer_array_of(order),
                             .fault = run->context->fault,
                             .rows = (int)features->rows,
                             .places = (int)places_of(order, order->rows, features->rows),
                             .segments = (int)reduced->rows,
                             .channels = (int)features->cols,
                             .parts = (int)(in_chunks ? chunks_per_row(features) : features->cols),
                             .is_mean = problem->reduce == J3D_SEGMENT_REDUCE_REDUCE_MEAN,
                             .sign = problem->reduce == J3D_SEGMENT_REDUCE_REDUCE_MIN ? -1 : 1};
}

/* Gives each of `items` a row's threads, in one of a pair of kernels. */
static j3d_status launch_parts(const j3d_run *run, int chunk_kernel, int64_t items,
                               const SegmentReduceArgs *args) {
  const int kernel = chunk_kernel + (args->parts == args->channels);
  return LAUNCH_OVER(run, run_modules(run)[0], kernel, items * args->parts, *args);
}

static size_t lay_out(const j3d_run *run, void *workspace, SegmentReduceArgs *args) {
  const j3d_segment_reduce_call *call = run->call;
  const int64_t slots = ceil_div(places_of(&call->order, call->places, call->rows), PIECE_PLACES);
  Arena arena = {workspace, 0};
  args->slots = (int)slots;
  args->pieces = arena_take(&arena, slots, sizeof *args->pieces);
  args->partial_values = arena_take(&arena, slots * call->channels, sizeof *args->partial_values);
  if (is_extreme(run->problem))
    args->partial_winners = arena_take(&arena, slots * call->channels, sizeof *args->partial_winners);
  return arena.used;
}

static j3d_status measure_forward(const j3d_run *run) {
  ((j3d_call *)run->call)->workspace.bytes = lay_out(run, NULL, &(SegmentReduceArgs){0});
  return J3D_OK;
}

static j3d_status forward(const j3d_run *run) {
  const j3d_segment_reduce_call *call = run->call;
  REQUIRE(call->rows || !call->order.rows, "`order` lists rows, but `features` has none");
  if (!call->segments)
    return J3D_OK;
  SegmentReduceArgs args =
      args_for(run, &call->features, &call->reduced, &call->winners, &call->offsets, &call->order);
  lay_out(run, call->head.workspace.data, &args);
  TRY(launch_parts(run, REDUCE_CHUNKS, args.slots + call->segments, &args));
  for (args.folded = 1; args.folded < args.places / PIECE_PLACES; args.folded *= FOLDED_AT_ONCE)
    TRY(launch_parts(run, FOLD_CHUNKS, args.slots, &args));
  return J3D_OK;
}

static j3d_status measure_backward(const j3d_run *run) {
  j3d_segment_reduce_backward_call *call = run->call;
  call->head.workspace.bytes = tensor_is_given(&call->index) ? 0 : call->rows * sizeof(int);
  return J3D_OK;
}

static j3d_status backward(const j3d_run *run) {
  const j3d_segment_reduce_backward_call *call = run->call;
  if (!call->rows)
    return J3D_OK;
  SegmentReduceArgs args =
      args_for(run, &call->grad_features, &call->grad_reduced, &call->winners, &call->offsets, &call->order);
  args.index = integer_array_of(&call->index);
  if (!args.index.data) {
    args.labels = call->head.workspace.data;
    TRY(j3d_fill(run->context, args.labels, 0xff, call->rows * sizeof *args.labels, run->stream));
    if (call->segments)
      TRY(LAUNCH_OVER(run, run_modules(run)[0], LABEL_ROWS, args.places, args));
  }
  return launch_parts(run, SPREAD_CHUNKS, call->rows, &args);
}

j3d_hook segment_reduce_reference, segment_reduce_backward_reference;

const Implementation segment_reduce_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(segment_reduce), forward, measure_forward,
                                         .reference = segment_reduce_reference},
                                        {HOOKS_OF(segment_reduce_backward), backward, measure_backward,
                                         .reference = segment_reduce_backward_reference},
                                        {0}},
    .list_requests = list_requests,
    .is_exact = true,
};
