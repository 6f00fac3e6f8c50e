/* jit3d/splat.h */
#include <inttypes.h>
#include <math.h>

#include "ops/splat/splat.h"
#include "runtime/trace.h"

j3d_status j3d_splat_plan_create(j3d_context *context, const j3d_splat_desc *desc, j3d_splat_plan **plan) {
  j3d_splat_desc known;
  Problem problem;
  TRY(READ_DESCRIPTION(j3d_splat_desc, &known, desc, plan));
  TRY(context_require_device(context));
  REQUIRE((unsigned)known.convention <= J3D_SPLAT_GSPLAT,
          "`convention` is %d, which is none of j3d_splat_convention", (int)known.convention);
  static const char *const CAMERA_MODELS[] = {"pinhole", "ortho", "fisheye"};
  REQUIRE((unsigned)known.camera_model < COUNT_OF(CAMERA_MODELS),
          "`camera_model` is %d, which is none of j3d_splat_camera_model", (int)known.camera_model);
  TRY(problem_of(
      "splat", &problem,
      "convention=%s features=%d sh_degree=%d alpha=%d depth=%d inverse_depth=%d fast=%d backward=%d "
      "absolute_gradient=%d deterministic=%d camera_model=%s",
      known.convention == J3D_SPLAT_GSPLAT ? "gsplat" : "inria", known.features, known.sh_degree,
      !!known.alpha, !!known.depth, !!known.inverse_depth, !!known.fast, !!known.backward,
      !!known.absolute_gradient, known.backward && context->deterministic,
      CAMERA_MODELS[known.camera_model]));
  return TYPED_PLAN_CREATE(context, &problem, &PLAN_OPTIONS(known, gaussians), NULL, plan);
}

void j3d_splat_plan_destroy(j3d_splat_plan *plan) { j3d_operation_plan_destroy(untyped(plan)); }

j3d_status j3d_splat_plan_choice(const j3d_splat_plan *plan, int64_t gaussians, j3d_choice *choice) {
  return j3d_operation_plan_choice(untyped(plan), gaussians, choice);
}

static const Spelling SPELLINGS[] = {{"workspace", .query = "j3d_splat_workspace_bytes"},
                                     {"state", .query = "j3d_splat_state_bytes"},
                                     {"tan_x", .typed = "tan_half_fov[0]"},
                                     {"tan_y", .typed = "tan_half_fov[1]"},
                                     {"colors", .typed = "features"},
                                     {"alpha_image", .typed = "alpha"},
                                     {"depth_image", .typed = "depth"},
                                     {"inverse_depth_image", .typed = "inverse_depth"},
                                     {"grad_image", .typed = "gradients->image"},
                                     {"grad_alpha_image", .typed = "gradients->alpha"},
                                     {"grad_depth_image", .typed = "gradients->depth"},
                                     {"grad_inverse_depth_image", .typed = "gradients->inverse_depth"},
                                     {"grad_means", .typed = "gradients->means"},
                                     {"grad_scales", .typed = "gradients->scales"},
                                     {"grad_quats", .typed = "gradients->quats"},
                                     {"grad_covariances", .typed = "gradients->covariances"},
                                     {"grad_opacities", .typed = "gradients->opacities"},
                                     {"grad_sh", .typed = "gradients->sh"},
                                     {"grad_sh_rest", .typed = "gradients->sh_rest"},
                                     {"grad_colors", .typed = "gradients->features"},
                                     {"grad_cameras", .typed = "gradients->cameras"},
                                     {"grad_means2d", .typed = "gradients->means2d"},
                                     {"abs_grad_means2d", .typed = "gradients->abs_means2d"},
                                     {"means2d", .typed = "description->means2d"},
                                     {"depths", .typed = "description->depths"},
                                     {"conics", .typed = "description->conics"},
                                     {"drawn_opacities", .typed = "description->opacities"},
                                     {0}};

static double or_default(float value, double fallback) {
  return value == 0 && !signbit(value) ? fallback : value;
}

static j3d_status read_args(const j3d_splat_plan *plan, const j3d_splat_args *args, j3d_splat_args *known,
                            j3d_splat_call *call) {
  REQUIRE(plan, "`plan` is NULL");
  TRY(READ_SIZED(j3d_splat_args, known, args));
  const bool is_gsplat =
      ((const j3d_splat_problem *)untyped(plan)->problem.values)->convention == J3D_SPLAT_GSPLAT;
  static const j3d_splat_call USUAL = J3D_SPLAT_CALL_INIT;
  *call = (j3d_splat_call){CALL_HEAD(splat, *known),
                           .width = known->width,
                           .height = known->height,
                           .means = known->means,
                           .scales = known->scales,
                           .quats = known->quats,
                           .covariances = known->covariances,
                           .opacities = known->opacities,
                           .sh = known->sh,
                           .sh_rest = known->sh_rest,
                           .colors_per_view = known->features.rows > known->means.rows,
                           .colors = known->features,
                           .cameras = known->cameras,
                           .background_per_view = known->background.rows != 1,
                           .background = known->background,
                           .channels_last = !!known->channels_last,
                           .antialiasing = !!known->antialiasing,
                           .scale_modifier = or_default(known->scale_modifier, USUAL.scale_modifier),
                           .low_pass = or_default(known->low_pass, USUAL.low_pass),
                           .near_plane = or_default(known->near_plane, is_gsplat ? 0.01 : USUAL.near_plane),
                           .far_plane = or_default(known->far_plane, is_gsplat ? 1e10 : USUAL.far_plane),
                           .max_alpha = or_default(known->max_alpha, USUAL.max_alpha),
                           .radius_clip = known->radius_clip,
                           .tan_x = known->tan_half_fov[0],
                           .tan_y = known->tan_half_fov[1],
                           .pair_capacity = known->pair_capacity,
                           .image = known->image,
                           .alpha_image = known->alpha,
                           .depth_image = known->depth,
                           .inverse_depth_image = known->inverse_depth,
                           .radii = known->radii,
                           .pairs = column_at(known->pairs, J3D_I64, 2),
                           .state = {known->state, known->state_bytes}};
  return J3D_OK;
}

static j3d_status check_timings(const j3d_splat_timings *timings) {
  REQUIRE(!timings || timings->size >= sizeof *timings,
          "j3d_splat_timings.size is %zu; set it to sizeof(j3d_splat_timings)", timings->size);
  return J3D_OK;
}

static j3d_status measure(const j3d_splat_plan *plan, const j3d_splat_args *args, j3d_splat_call *call) {
  j3d_splat_args known;
  REQUIRE(plan, "`plan` is NULL");
  TRY(READ_SIZED(j3d_splat_args, &known, args));
  *call = (j3d_splat_call)J3D_SPLAT_CALL_INIT;
  call->means = known.means;
  call->cameras = known.cameras;
  call->width = known.width;
  call->height = known.height;
  call->channels_last = !!known.channels_last;
  call->pair_capacity = known.pair_capacity;
  return j3d_op_measure(untyped(plan), &call->head);
}

j3d_status j3d_splat_state_bytes(const j3d_splat_plan *plan, const j3d_splat_args *args, size_t *bytes) {
  j3d_splat_call call;
  REQUIRE_POINTER(bytes);
  TRY(measure(plan, args, &call));
  *bytes = call.state.bytes;
  return J3D_OK;
}

j3d_status j3d_splat_workspace_bytes(const j3d_splat_plan *plan, const j3d_splat_args *args, size_t *bytes) {
  j3d_splat_call call;
  REQUIRE_POINTER(bytes);
  TRY(measure(plan, args, &call));
  *bytes = call.head.workspace.bytes;
  return J3D_OK;
}

/* With `needed` it waits, and counts the pairs. */
static j3d_status forward(const j3d_splat_plan *plan, const j3d_splat_args *args, j3d_stream stream,
                          int64_t *needed) {
  j3d_splat_args known;
  j3d_splat_call call;
  TRY(read_args(plan, args, &known, &call));
  TRY(check_timings(known.timings));
  return op_run(untyped(plan), &call.head, stream, &(CallOptions){SPELLINGS, known.timings, needed});
}

j3d_status j3d_splat_forward(const j3d_splat_plan *plan, const j3d_splat_args *args, j3d_stream stream) {
  TRACE_CALL();
  return forward(plan, args, stream, NULL);
}

/* All of the scene but the head. */
static void copy_scene(void *to, const j3d_splat_call *from) {
  memcpy((char *)to + sizeof from->head, (const char *)from + sizeof from->head,
         SCENE_BYTES - sizeof from->head);
}

j3d_status j3d_splat_backward(const j3d_splat_plan *plan, const j3d_splat_args *args,
                              const j3d_splat_gradients *gradients, j3d_stream stream) {
  TRACE_CALL();
  j3d_splat_args known;
  j3d_splat_call scene;
  j3d_splat_gradients of;
  TRY(read_args(plan, args, &known, &scene));
  TRY(check_timings(known.timings));
  TRY(READ_SIZED(j3d_splat_gradients, &of, gradients));
  j3d_splat_backward_call call = {CALL_HEAD(splat_backward, known),
                                  .pair_capacity = scene.pair_capacity,
                                  .state = scene.state,
                                  .inria_gradients = !!of.inria_gradients,
                                  .grad_image = of.image,
                                  .grad_alpha_image = of.alpha,
                                  .grad_depth_image = of.depth,
                                  .grad_inverse_depth_image = of.inverse_depth,
                                  .grad_means = of.means,
                                  .grad_scales = of.scales,
                                  .grad_quats = of.quats,
                                  .grad_covariances = of.covariances,
                                  .grad_opacities = of.opacities,
                                  .grad_sh = of.sh,
                                  .grad_sh_rest = of.sh_rest,
                                  .grad_colors = of.features,
                                  .grad_cameras = of.cameras,
                                  .grad_means2d = of.means2d,
                                  .grad_abs_means2d = of.abs_means2d};
  copy_scene(&call, &scene);
  return op_run(untyped(plan), &call.head, stream, &(CallOptions){SPELLINGS, .extra = known.timings});
}

j3d_status j3d_splat_describe(const j3d_splat_plan *plan, const j3d_splat_args *args,
                              const j3d_splat_description *description, j3d_stream stream) {
  TRACE_CALL();
  j3d_splat_args known;
  j3d_splat_call scene;
  j3d_splat_description wanted;
  TRY(read_args(plan, args, &known, &scene));
  TRY(READ_SIZED(j3d_splat_description, &wanted, description));
  j3d_splat_describe_call call = {BARE_HEAD(splat_describe),
                                  .radii = known.radii,
                                  .means2d = wanted.means2d,
                                  .depths = wanted.depths,
                                  .conics = wanted.conics,
                                  .drawn_opacities = wanted.opacities,
                                  .tile_size = 1};
  copy_scene(&call, &scene);
  return op_run(untyped(plan), &call.head, stream, SPELT(SPELLINGS));
}

j3d_status j3d_splat_mark_visible(const j3d_splat_plan *plan, const j3d_splat_args *args, uint8_t *visible,
                                  j3d_stream stream) {
  TRACE_CALL();
  j3d_splat_args known;
  j3d_splat_call scene;
  TRY(read_args(plan, args, &known, &scene));
  const j3d_splat_visible_call call = {
      BARE_HEAD(splat_visible),
      .means = known.means,
      .cameras = known.cameras,
      .near_plane = scene.near_plane,
      .far_plane = scene.far_plane,
      .visible = {visible, J3D_U8, known.cameras.rows, known.means.rows, 0, NULL}};
  return op_run(untyped(plan), &call.head, stream, NULL);
}

j3d_status j3d_splat_pack_camera(const j3d_splat_plan *plan, const j3d_splat_matrices *matrices,
                                 j3d_stream stream) {
  TRACE_CALL();
  j3d_splat_matrices known;
  REQUIRE_POINTER(plan);
  TRY(READ_SIZED(j3d_splat_matrices, &known, matrices));
  j3d_splat_camera_call call = {BARE_HEAD(splat_camera),
                                .width = known.width,
                                .height = known.height,
                                .view = known.view,
                                .projection = known.projection,
                                .position = known.position,
                                .view_is_transposed = !!known.view_is_transposed,
                                .projection_is_transposed = !!known.projection_is_transposed,
                                .tan_half_fov = {2, {known.tan_half_fov[0], known.tan_half_fov[1]}},
                                .camera = known.camera,
                                .misfit = column_at(known.misfit, J3D_I32, 1)};
  if (call.position.rows == 1 && call.position.cols == 3)
    call.position = (j3d_tensor){call.position.data, call.position.dtype, 3, 1, 0, NULL};
  return op_run(untyped(plan), &call.head, stream, NULL);
}

/* ---- Growing ---- */

static j3d_status grow(j3d_context *context, const j3d_allocator *allocator, j3d_stream stream, size_t needed,
                       void **buffer, size_t *bytes) {
  if (*buffer && *bytes >= needed)
    return J3D_OK;
  if (*buffer) {
    TRY(j3d_stream_wait(context, stream));
    if (allocator)
      allocator->release(allocator->user, *buffer);
    else
      j3d_free(context, *buffer);
  }
  *buffer = NULL;
  *bytes = 0;
  if (!allocator)
    TRY(j3d_malloc(context, needed, buffer));
  else if (!(*buffer = allocator->allocate(allocator->user, needed)))
    return FAIL(J3D_ERROR_MEMORY, "the allocator has no %zu bytes for the rasterizer", needed);
  *bytes = needed;
  return J3D_OK;
}

j3d_status j3d_splat_forward_growing(const j3d_splat_plan *plan, j3d_splat_args *args,
                                     const j3d_allocator *allocator, j3d_stream stream) {
  TRACE_CALL();
  j3d_splat_call sized;
  uint64_t capture;
  int64_t pairs;
  TRY(measure(plan, args, &sized));
  REQUIRE(args->size >= offsetof(j3d_splat_args, timings), "`args` is too small to hold the buffers");
  REQUIRE(!allocator || (allocator->allocate && allocator->release), "the allocator lacks a function");
  j3d_context *context = untyped(plan)->context;
  TRY(context_capture_id(context, stream, &capture));
  REQUIRE(!capture, "j3d_splat_forward_growing waits, so it cannot be captured");

  for (;;) {
    TRY(grow(context, allocator, stream, sized.state.bytes, &args->state, &args->state_bytes));
    TRY(grow(context, allocator, stream, sized.head.workspace.bytes, &args->workspace,
             &args->workspace_bytes));
    TRY(forward(plan, args, stream, &pairs));
    if (pairs <= args->pair_capacity)
      return J3D_OK;
    if (pairs > INT32_MAX)
      return FAIL_FOR(J3D_CAUSE_OVERFLOW, J3D_ERROR_DATA,
                      "the Gaussians need %" PRId64
                      " pairs, but a call takes fewer than 2^31; render fewer or smaller images",
                      pairs);
    args->pair_capacity = min_i64(with_headroom(pairs), INT32_MAX);
    TRY(measure(plan, args, &sized));
  }
}
