/* The loss between images, and its gradient. */
#include "templates/fitting/image_loss.h"

#include <inttypes.h>

#include <jit3d/ops/image_loss.h>

#include "ops/core/binding.h"

/* What the two operators' structs have in common. */
typedef struct {
  int64_t batch, channels, width, height;
  bool is_valid;
} Extents;

#define EXTENTS_OF(call)                                                                                     \
  ((Extents){(call)->batch, (call)->channels, (call)->width, (call)->height,                                 \
             (call)->padding == J3D_IMAGE_LOSS_PADDING_VALID})

static j3d_status read_images(const j3d_tensor *tensor, Extents extents, bool channels_last, Images *images) {
  const int64_t stride = tensor_stride(tensor), row = channels_last ? extents.width * stride : stride;
  const int64_t plane = extents.height * row;
  REQUIRE(row <= INT32_MAX / 4, "an image's rows are %" PRId64 " elements apart, which must be under 2^29",
          row);
  *images = channels_last ? (Images){tensor->data, plane, 1, row, stride}
                          : (Images){tensor->data, extents.channels * plane, plane, row, 1};
  return J3D_OK;
}

static j3d_status divide(const j3d_run *run, Extents extents, ImageLossArgs *args) {
  const int border = extents.is_valid ? SSIM_RADIUS : 0;
  const int64_t inner_width = extents.width - 2L * border, inner_height = extents.height - 2L * border;
  REQUIRE(inner_width > 0 && inner_height > 0,
          "the images are %" PRId64 " x %" PRId64 ", but `valid` padding needs 11 x 11", extents.width,
          extents.height);
  int64_t rows, columns;
  TRY(j3d_variant_constant(run->variant, "ROWS", &rows));
  TRY(j3d_variant_constant(run->variant, "COLUMNS", &columns));
  const int64_t across = ceil_div(extents.width, columns), down = ceil_div(extents.height, rows);
  const int64_t planes = extents.batch * extents.channels;
  REQUIRE(planes * across * down <= INT32_MAX, "%" PRId64 " planes of this size are too many", planes);
  const float share = (float)(1 / (double)(planes * extents.width * extents.height));
  *args =
      (ImageLossArgs){.channels = (int)extents.channels,
                      .width = (int)extents.width,
                      .height = (int)extents.height,
                      .tiles_across = (int)across,
                      .tiles_down = (int)down,
                      .tiles = (int)(planes * across * down),
                      .border = border,
                      .shares = {share, (float)(1 / (double)(planes * inner_width * inner_height)), share}};
  return J3D_OK;
}

static j3d_status measure(const j3d_run *run) {
  const j3d_image_loss_problem *problem = run->problem;
  j3d_image_loss_call *call = run->call;
  ImageLossArgs args;
  TRY(divide(run, EXTENTS_OF(call), &args));
  call->head.workspace.bytes = sizeof(float) * LOSS_TERMS * args.tiles;
  if (problem->backward)
    call->slopes.bytes =
        sizeof(float) * SSIM_SLOPES * call->batch * call->channels * call->height * call->width;
  return J3D_OK;
}

static j3d_status measure_backward(const j3d_run *run) {
  const j3d_image_loss_problem *problem = run->problem;
  j3d_image_loss_backward_call *call = run->call;
  REQUIRE(problem->backward, "a gradient needs a plan with backward=1");
  TRY(divide(run, EXTENTS_OF(call), &(ImageLossArgs){0}));
  call->slopes.bytes =
      sizeof(float) * SSIM_SLOPES * call->batch * call->channels * call->height * call->width;
  return J3D_OK;
}

static j3d_status forward(const j3d_run *run) {
  const j3d_image_loss_call *call = run->call;
  const Module *module = run_modules(run)[0];
  const Extents extents = EXTENTS_OF(call);
  ImageLossArgs args;
  TRY(divide(run, extents, &args));
  TRY(read_images(&call->image, extents, call->channels_last, &args.image));
  TRY(read_images(&call->target, extents, call->target_channels_last, &args.target));
  args.target_is_bytes = call->target_dtype == J3D_U8;
  TRY(read_images(&call->ssim_map, extents, false, &args.ssim_map));
  args.loss = call->loss.data;
  args.terms[TERM_L1] = call->l1.data;
  args.terms[TERM_SSIM] = call->ssim.data;
  args.terms[TERM_MSE] = call->mse.data;
  args.slopes = call->slopes.data;
  args.partials = call->head.workspace.data;
  args.ssim_weight = (float)call->ssim_weight;
  args.c1 = (float)call->c1;
  args.c2 = (float)call->c2;
  TRY(LAUNCH_CHAINED(run->context, module, IMAGE_LOSS_FORWARD, args.tiles, args, run->stream));
  return LAUNCH_CHAINED(run->context, module, IMAGE_LOSS_FINISH, 1, args, run->stream);
}

static j3d_status backward(const j3d_run *run) {
  const j3d_image_loss_backward_call *call = run->call;
  const Extents extents = EXTENTS_OF(call);
  ImageLossArgs args;
  TRY(divide(run, extents, &args));
  TRY(read_images(&call->image, extents, call->channels_last, &args.image));
  TRY(read_images(&call->grad_image, extents, call->channels_last, &args.grad_image));
  TRY(read_images(&call->target, extents, call->target_channels_last, &args.target));
  args.target_is_bytes = call->target_dtype == J3D_U8;
  TRY(read_images(&call->grad_ssim_map, extents, false, &args.ssim_map));
  args.loss = call->grad_loss.data;
  args.terms[TERM_L1] = call->grad_l1.data;
  args.terms[TERM_SSIM] = call->grad_ssim.data;
  args.terms[TERM_MSE] = call->grad_mse.data;
  args.slopes = call->slopes.data;
  args.ssim_weight = (float)call->ssim_weight;
  return LAUNCH_CHAINED(run->context, run_modules(run)[0], IMAGE_LOSS_BACKWARD, args.tiles, args,
                        run->stream);
}

j3d_hook image_loss_reference, image_loss_backward_reference, image_loss_sample;

const Implementation image_loss_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(image_loss), forward, measure,
                                         .reference = image_loss_reference, .sample = image_loss_sample},
                                        {HOOKS_OF(image_loss_backward), backward, measure_backward,
                                         .reference = image_loss_backward_reference},
                                        {0}},
};
