// Finding things in the caller's tensors.
#pragma once

#include "splat/splat.h"

using Floats = Vector<float, 4>;

DEVICE float *row_of(const SplatRows &rows, u32 row) { return rows.data + u64(row) * u32(rows.stride); }

DEVICE float *pixel_of(const SplatImage &image, int camera, int channel, int x, int y) {
  return image.data + camera * image.camera_stride + channel * image.channel_stride + y * image.row_stride +
         i64(x) * image.pixel_stride;
}

// Where the Gaussians that a camera sees start in the inputs.
DEVICE u32 scene_row(const SplatArgs &args, int camera) {
  return args.scene_cameras == args.cameras ? 0 : u32(camera) / args.scene_cameras * args.gaussians;
}

// What a splat's number exceeds its row of features by.
DEVICE u32 feature_row_offset(const SplatArgs &args, int camera) {
  return args.has_features_per_camera ? 0 : camera * args.gaussians - scene_row(args, camera);
}

// A wave goes through WAVE rows of WIDTH items in the order of memory, and calls visit(row, column) for the
// rows in a mask.
template <int WIDTH, typename Visit> DEVICE void visit_wave_rows(LaneMask rows, Visit visit) {
#pragma unroll
  for (int i = 0; i < WIDTH; i++)
    if (const u32 item = i * WAVE + lane_index(); rows >> item / WIDTH & 1)
      visit(item / WIDTH, item % WIDTH);
}

// The same with store(row, column, load(row, column)), and many loads in flight.
template <int WIDTH, typename Load, typename Store>
DEVICE void copy_wave_rows(LaneMask rows, Load load, Store store) {
  constexpr int IN_FLIGHT = WIDTH < 16 ? WIDTH : 16;
#pragma unroll 1
  for (u32 first = lane_index(); first < WIDTH * WAVE; first += IN_FLIGHT * WAVE) {
    const auto is_wanted = [&](u32 item) { return item < WIDTH * WAVE && rows >> item / WIDTH & 1; };
    float values[IN_FLIGHT];
#pragma unroll
    for (u32 i = 0, item = first; i < IN_FLIGHT; i++, item += WAVE)
      values[i] = is_wanted(item) ? load(item / WIDTH, item % WIDTH) : 0;
#pragma unroll
    for (u32 i = 0, item = first; i < IN_FLIGHT; i++, item += WAVE)
      if (is_wanted(item))
        store(item / WIDTH, item % WIDTH, values[i]);
  }
}
