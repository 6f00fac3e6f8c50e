/* The public calls of the rasterizer. */
#include <inttypes.h>
#include <stdlib.h>

#include "autotune/selection.h"
#include "ops/splat/splat.h"

struct j3d_splat_plan {
  Rasterizer rasterizer;
  Selection selection;
};

static j3d_status make_plan(j3d_context *context, const j3d_splat_desc *desc, j3d_splat_plan *plan) {
  Problem problem;
  TRY(context_require_device(context));
  TRY(splat_problem(context, desc, &problem));
  TRY(rasterizer_of(context, &problem.params, &plan->rasterizer));
  return selection_create(context, &problem, &(Wishes){desc->gaussians, desc->variant, desc->stream},
                          &plan->selection);
}

j3d_status j3d_splat_plan_create(j3d_context *context, const j3d_splat_desc *desc, j3d_splat_plan **plan) {
  REQUIRE_POINTER(plan);
  *plan = NULL;
  j3d_splat_desc known;
  TRY(READ_SIZED(j3d_splat_desc, &known, desc));
  j3d_splat_plan *made = calloc(1, sizeof *made);
  const j3d_status status = made ? make_plan(context, &known, made) : OUT_OF_MEMORY();
  if (status == J3D_OK)
    *plan = made;
  else
    j3d_splat_plan_destroy(made);
  return status;
}

void j3d_splat_plan_destroy(j3d_splat_plan *plan) {
  if (plan)
    selection_free(&plan->selection);
  free(plan);
}

j3d_status j3d_splat_plan_choice(const j3d_splat_plan *plan, int64_t gaussians, j3d_choice *choice) {
  REQUIRE_POINTER(plan);
  return selection_describe(&plan->selection, gaussians, choice);
}

static const LoadedVariant *variant_for(const j3d_splat_plan *plan, const j3d_splat_args *args) {
  return &plan->selection
              .variants[selection_pick(&plan->selection, args->means.rows, args->means.device_rows)];
}

static j3d_status read_args(const j3d_splat_plan *plan, const j3d_splat_args *args, j3d_splat_args *known,
                            size_t *state_bytes) {
  REQUIRE(plan, "`plan` is NULL");
  TRY(READ_SIZED(j3d_splat_args, known, args));
  TRY(splat_check_sizes(known));
  *state_bytes = 0;
  for (int i = 0; i < plan->selection.variant_count; i++) { /* so that fewer Gaussians never need more */
    const size_t bytes = splat_state_bytes(&plan->rasterizer, &plan->selection.variants[i].variant, known);
    *state_bytes = bytes > *state_bytes ? bytes : *state_bytes;
  }
  return J3D_OK;
}

static j3d_status read_whole_args(const j3d_splat_plan *plan, const j3d_splat_args *args,
                                  j3d_splat_args *known, size_t *state_bytes) {
  TRY(read_args(plan, args, known, state_bytes));
  TRY(buffer_check("state", known->state, known->state_bytes, *state_bytes, "j3d_splat_state_bytes"));
  return splat_check_forward(&plan->rasterizer.desc, known, *state_bytes);
}

j3d_status j3d_splat_state_bytes(const j3d_splat_plan *plan, const j3d_splat_args *args, size_t *bytes) {
  REQUIRE_POINTER(bytes);
  j3d_splat_args known;
  return read_args(plan, args, &known, bytes);
}

static j3d_status forward(const j3d_splat_plan *plan, const j3d_splat_args *args, bool is_overflow_a_fault,
                          j3d_stream stream) {
  j3d_splat_args known;
  size_t state_bytes;
  TRY(read_whole_args(plan, args, &known, &state_bytes));
  return splat_launch_forward(&plan->rasterizer, variant_for(plan, &known), &known, is_overflow_a_fault,
                              stream);
}

j3d_status j3d_splat_forward(const j3d_splat_plan *plan, const j3d_splat_args *args, j3d_stream stream) {
  return forward(plan, args, true, stream);
}

j3d_status j3d_splat_backward(const j3d_splat_plan *plan, const j3d_splat_args *args,
                              const j3d_splat_gradients *gradients, j3d_stream stream) {
  j3d_splat_args known;
  j3d_splat_gradients known_gradients;
  size_t state_bytes;
  TRY(read_whole_args(plan, args, &known, &state_bytes));
  TRY(READ_SIZED(j3d_splat_gradients, &known_gradients, gradients));
  TRY(splat_check_backward(&plan->rasterizer.desc, &known, &known_gradients, state_bytes));
  return splat_launch_backward(&plan->rasterizer, variant_for(plan, &known), &known, &known_gradients,
                               stream);
}

j3d_status j3d_splat_mark_visible(const j3d_splat_plan *plan, const j3d_splat_args *args, uint8_t *visible,
                                  j3d_stream stream) {
  REQUIRE_POINTER(plan);
  j3d_splat_args known;
  TRY(READ_SIZED(j3d_splat_args, &known, args));
  TRY(splat_check_view(&known));
  REQUIRE(visible || !known.means.rows, "`visible` is NULL");
  return splat_launch_marking(&plan->rasterizer, variant_for(plan, &known), &known, visible, stream);
}

/* ---- Growing ---- */

/* The stream has finished with the old state. */
static j3d_status replace_state(j3d_context *context, const j3d_allocator *allocator, size_t bytes,
                                j3d_splat_args *args) {
  if (allocator && args->state)
    allocator->release(allocator->user, args->state);
  else
    j3d_free(context, args->state);
  args->state = NULL;
  args->state_bytes = 0;
  if (!allocator)
    TRY(j3d_malloc(context, bytes, &args->state));
  else if (!(args->state = allocator->allocate(allocator->user, bytes)))
    return FAIL(J3D_ERROR_MEMORY, "the allocator has no %zu bytes for a state of %" PRId64 " pairs", bytes,
                args->pair_capacity);
  args->state_bytes = bytes;
  return J3D_OK;
}

j3d_status j3d_splat_forward_growing(const j3d_splat_plan *plan, j3d_splat_args *args,
                                     const j3d_allocator *allocator, j3d_stream stream) {
  j3d_splat_args known;
  size_t bytes;
  uint64_t capture;
  TRY(read_args(plan, args, &known, &bytes));
  TRY(splat_check_forward(&plan->rasterizer.desc, &known, known.state_bytes));
  REQUIRE(args->size >= offsetof(j3d_splat_args, timings), "`args` is too small to hold a state");
  REQUIRE(!allocator || (allocator->allocate && allocator->release), "the allocator lacks a function");
  j3d_context *context = plan->rasterizer.context;
  TRY(context_capture_id(context, stream, &capture));
  REQUIRE(!capture, "j3d_splat_forward_growing waits, so it cannot be captured");

  for (;;) {
    TRY(j3d_splat_state_bytes(plan, args, &bytes));
    if (!args->state || args->state_bytes < bytes) {
      TRY(j3d_stream_wait(context, stream));
      TRY(replace_state(context, allocator, bytes, args));
    }
    SplatTotals count; /* a state begins with it */
    TRY(forward(plan, args, false, stream));
    TRY(j3d_download(context, &count, args->state, sizeof count, stream));
    if (count.needed <= (uint64_t)args->pair_capacity)
      return J3D_OK;
    if (count.needed > INT32_MAX)
      return FAIL(
          J3D_ERROR_DATA,
          "the Gaussians need %llu pairs, but a call takes fewer than 2^31; render fewer or smaller images",
          count.needed);
    args->pair_capacity =
        min_i64((int64_t)(count.needed + count.needed / 4), INT32_MAX); /* room for the next views */
  }
}
