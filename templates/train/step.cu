// The activations, and a training step's settings and record. A thread takes a Gaussian, or a pixel.
#include "ops/train_step.h"

J3D_CONST(THREADS, 256);

J3D_KERNEL(activate, j3d_activate_call, THREADS, 0) {
  follow_previous_launch();
  const i64 row = global_thread_index(THREADS);
  if (row >= args.gaussians)
    return;
#pragma unroll
  for (int axis = 0; axis < 3; axis++)
    tensor_row<f32>(args.scales, row)[axis] = quick_exp(tensor_row<f32>(args.log_scales, row)[axis]);
  *tensor_row<f32>(args.opacities, row) = 1 / (1 + quick_exp(-*tensor_row<f32>(args.logit_opacities, row)));
}

J3D_KERNEL(activate_backward, j3d_activate_backward_call, THREADS, 0) {
  follow_previous_launch();
  const i64 row = global_thread_index(THREADS);
  if (row >= args.gaussians)
    return;
#pragma unroll
  for (int axis = 0; axis < 3; axis++)
    tensor_row<f32>(args.grad_log_scales, row)[axis] =
        (tensor_row<f32>(args.grad_scales, row)[axis] + f32(args.scale_penalty)) *
        tensor_row<f32>(args.scales, row)[axis];
  const f32 opacity = *tensor_row<f32>(args.opacities, row);
  *tensor_row<f32>(args.grad_logit_opacities, row) =
      (*tensor_row<f32>(args.grad_opacities, row) + f32(args.opacity_penalty)) * opacity * (1 - opacity);
}

DEVICE u32 over_background(u32 pixel, const f32 *background) {
  const f32 clearness = f32(255 - (pixel >> 24));
  u32 blended = 255u << 24;
#pragma unroll
  for (int channel = 0; channel < 3; channel++) {
    const u32 behind = u32(multiply_add(saturated(background[channel]), clearness, 0.5f));
    blended |= min((pixel >> 8 * channel & 255) + behind, 255u) << 8 * channel;
  }
  return blended;
}

J3D_KERNEL(begin_step, j3d_begin_step_call, THREADS, 0) {
  follow_previous_launch();
  const i64 pixel = global_thread_index(THREADS);
  const u32 row = *tensor_row<u32>(args.step, 0) % u32(args.rows);
  const f32 *settings = tensor_row<f32>(args.schedule, row);
  if (pixel < args.columns)
    tensor_row<f32>(args.settings, 0)[pixel] = settings[pixel];
  if (pixel >= args.pixels)
    return;
  const u64 source = *tensor_row<u64>(args.starts, row) + pixel;
  static_cast<u32 *>(args.target.data)[pixel] = over_background(
      source < u64(args.stored) ? static_cast<const u32 *>(args.photos.data)[source] : 0, settings);
}

J3D_KERNEL(record_step, j3d_record_step_call, WAVE, 0) {
  follow_previous_launch();
  if (thread_index())
    return;
  const i64 *pairs = tensor_row<i64>(args.pairs, 0);
  i64 &most_pairs = *tensor_row<i64>(args.most_pairs, 0);
  u32 &step = *tensor_row<u32>(args.step, 0), &skipped = *tensor_row<u32>(args.skipped, 0);
  *tensor_row<f32>(args.losses, step++ % u32(args.rows)) = *tensor_row<f32>(args.loss, 0);
  most_pairs = max(most_pairs, pairs[0]);
  skipped += skipped || pairs[1];
}
