/* The operation `splat`: the checks that its declaration cannot express, and its hooks. */
#include <inttypes.h>

#include "ops/splat/splat.h"

enum { MAX_TILES = 1 << 24, TILE = 16 };

static j3d_status check_product(int64_t gaussians, int64_t views) {
  REQUIRE(gaussians <= (INT32_MAX - 1024) / views,
          "cannot render %" PRId64 " Gaussians for %" PRId64 " cameras; the product must be under 2^31",
          gaussians, views);
  return J3D_OK;
}

static j3d_status check_sizes(const j3d_splat_call *call) {
  TRY(check_product(call->gaussians, call->views));
  REQUIRE(!call->scenes || call->views % call->scenes == 0,
          "%" PRId64 " cameras cannot be shared equally among %" PRId64 " scenes", call->views, call->scenes);
  REQUIRE(call->views * ceil_div(call->width, TILE) * ceil_div(call->height, TILE) <= MAX_TILES,
          "%" PRId64 " images of %" PRId64 " x %" PRId64 " are more than 2^32 pixels; render fewer at a time",
          call->views, call->width, call->height);
  return J3D_OK;
}

static j3d_status check_coefficients(const j3d_splat_problem *problem, int64_t coefficients) {
  const int64_t needed = (problem->sh_degree + 1) * (problem->sh_degree + 1);
  REQUIRE(problem->features || coefficients >= needed,
          "the spherical harmonics have %" PRId64 " coefficients, but degree %" PRId64 " needs %" PRId64,
          coefficients, problem->sh_degree, needed);
  return J3D_OK;
}

static j3d_status check_scene(const j3d_run *run) {
  const j3d_splat_problem *problem = run->problem;
  const j3d_splat_call *call = run->call;
  REQUIRE(!tensor_is_given(&call->sh_rest) || call->coefficients == 1,
          "`sh` has %" PRId64 " coefficients, but beside `sh_rest` must have 1", call->coefficients);
  TRY(check_coefficients(problem, call->coefficients + call->more_coefficients));
  REQUIRE(!call->inria_shapes || (call->views == 1 && problem->convention == J3D_SPLAT_INRIA),
          "`inria_shapes` needs one camera, and Inria's convention");
  REQUIRE(problem->convention == J3D_SPLAT_INRIA || (call->tan_x == 0 && call->tan_y == 0),
          "a field of view apart from the camera's needs Inria's convention");
  REQUIRE(!problem->fast || (float)call->max_alpha == 0.99f,
          "`max_alpha` is %g, but `fast` does not limit alpha", call->max_alpha);
  return J3D_OK;
}

static j3d_status require_convention(const j3d_run *run, const char *what, int64_t convention) {
  REQUIRE(((const j3d_splat_problem *)run->problem)->convention == convention, "%s needs %s convention", what,
          convention == J3D_SPLAT_INRIA ? "Inria's" : "gsplat's");
  return J3D_OK;
}

/* Its workspace serves the backward call too. */
static j3d_status measure_forward(const j3d_run *run) {
  j3d_splat_call *call = run->call;
  TRY(check_sizes(call));
  const SplatBytes bytes = splat_bytes(run, call);
  call->state.bytes = bytes.state;
  call->head.workspace.bytes =
      bytes.forward_workspace > bytes.backward_workspace ? bytes.forward_workspace : bytes.backward_workspace;
  return J3D_OK;
}

static j3d_status forward(const j3d_run *run) {
  TRY(check_scene(run));
  return splat_launch_forward(run);
}

/* Room for the worst case of a few Gaussians takes about as much as the bins and their pixels do anyway. */
static int64_t ample_pairs(const j3d_run *run) {
  enum { FEW_GAUSSIANS = 256, FEW_PAIRS = 1 << 22 };
  const j3d_splat_call *call = run->call;
  const int64_t most = splat_most_pairs(run, call);
  return call->gaussians <= FEW_GAUSSIANS && most <= FEW_PAIRS ? most : 0;
}

/* A workspace begins with their count. Where they must fit, a wait only lets this call report a bad camera,
 * and is not worth a busy device's queue. */
static j3d_status count_pairs(const j3d_run *run, int64_t *needed) {
  const j3d_splat_call *call = run->call;
  Mailbox *mailbox = call->pairs.data ? NULL : run_mailbox(run);
  if (!mailbox)
    TRY(j3d_download(run->context, needed, call->head.workspace.data, sizeof *needed, run->stream));
  else if (call->pair_capacity >= splat_most_pairs(run, call) && !mailbox_is_prompt(mailbox))
    *needed = call->pair_capacity;
  else
    TRY(mailbox_wait(run->context, mailbox, run->stream, needed));
  REQUIRE(*needed || !run->variant->plan->is_for_sample,
          "none of the scene's Gaussians is in sight of the camera");
  return J3D_OK;
}

static j3d_status measure_backward(const j3d_run *run) {
  j3d_splat_backward_call *call = run->call;
  const j3d_splat_call sized = splat_forward_of(call);
  REQUIRE(((const j3d_splat_problem *)run->problem)->backward, "the plan was made without `backward`");
  TRY(check_sizes(&sized));
  const SplatBytes bytes = splat_bytes(run, &sized);
  call->state.bytes = bytes.state;
  call->head.workspace.bytes = bytes.backward_workspace;
  return J3D_OK;
}

static j3d_status backward(const j3d_run *run) {
  TRY(check_scene(run));
  if (((const j3d_splat_backward_call *)run->call)->inria_gradients)
    TRY(require_convention(run, "`inria_gradients`", J3D_SPLAT_INRIA));
  return splat_launch_backward(run);
}

static j3d_status measure_spreading(const j3d_run *run) {
  const j3d_splat_problem *problem = run->problem;
  const j3d_splat_harmonics_gradient_call *call = run->call;
  REQUIRE(problem->backward && !problem->features, "the plan needs `backward`, and no `features`");
  TRY(check_coefficients(problem, call->coefficients));
  return check_product(call->gaussians, 1);
}

static j3d_status measure_description(const j3d_run *run) {
  TRY(require_convention(run, "splat_describe", J3D_SPLAT_GSPLAT));
  return check_sizes(run->call);
}

static j3d_status describe(const j3d_run *run) {
  TRY(check_scene(run));
  return splat_launch_describing(run);
}

static j3d_status measure_marks(const j3d_run *run) {
  const j3d_splat_visible_call *call = run->call;
  return check_product(call->gaussians, call->views);
}

static j3d_status pack_camera(const j3d_run *run) {
  TRY(require_convention(run, "splat_camera", J3D_SPLAT_INRIA));
  return splat_launch_packing(run);
}

static j3d_status open_plan(j3d_operation_plan *plan, const PlanOptions *options) {
  (void)options;
  return splat_check_problem((const j3d_splat_problem *)plan->problem.values);
}

static void bind(j3d_variant *variant) {
  const Params *tuning = &variant->loaded->variant.request.params;
  *(BinShape *)variant->bound =
      (BinShape){params_number(tuning, "BIN_WIDTH"), params_number(tuning, "BIN_HEIGHT")};
}

static void choose(const j3d_context *context, const j3d_call *call, void *fields) {
  j3d_splat_problem *problem = fields;
  (void)call;
  problem->deterministic = problem->backward && context->deterministic;
}

/* A trainer raises the degree as it goes, and its Gaussians multiply. */
static Forecast foresee(const void *fields) {
  enum { MOST_DEGREE = 4 };
  const j3d_splat_problem *problem = fields;
  const int64_t last = problem->features ? 0 : MOST_DEGREE;
  return (Forecast){"sh_degree", problem->sh_degree, problem->backward ? last + 1 : 0};
}

j3d_hook splat_sample, splat_backward_sample, splat_camera_sample, splat_pinholes_sample,
    splat_visible_sample;
j3d_hook splat_forward_reference, splat_backward_reference, splat_describe_reference, splat_visible_reference,
    splat_camera_reference, splat_pinholes_reference, splat_harmonics_gradient_reference;

const Implementation splat_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(splat), forward, measure_forward, count_pairs, .reference = splat_forward_reference,
             .sample = splat_sample},
            {HOOKS_OF(splat_backward), backward, measure_backward, .reference = splat_backward_reference,
             .sample = splat_backward_sample},
            {HOOKS_OF(splat_harmonics_gradient), splat_launch_spreading, measure_spreading,
             .reference = splat_harmonics_gradient_reference},
            {HOOKS_OF(splat_describe), describe, measure_description, .reference = splat_describe_reference},
            {HOOKS_OF(splat_visible), splat_launch_marking, measure_marks,
             .reference = splat_visible_reference, .sample = splat_visible_sample},
            {HOOKS_OF(splat_camera), pack_camera, .reference = splat_camera_reference,
             .sample = splat_camera_sample},
            {HOOKS_OF(splat_pinholes), splat_launch_pinholes, .reference = splat_pinholes_reference,
             .sample = splat_pinholes_sample},
            {0}},
    .list_requests = splat_requests,
    .tunes_every_request = true,
    .open = open_plan,
    .bound_bytes = sizeof(BinShape),
    .bind = bind,
    .choose = choose,
    .ample_capacity = ample_pairs,
    .foresee = foresee,
    .size_of_data = splat_size_of_data,
    .shape_sample = splat_shape_sample,
    .tolerance = splat_tolerance,
};
