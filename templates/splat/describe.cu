// Tells the caller what the forward pass made of each splat. A thread takes one, and projects it again, since
// the state holds only those with pairs.
J3D_CONST(THREADS, 256);

#include "splat/describe.h"
#include "splat/projection.cuh"

struct Description {
  float centre[2], depth[1], conic[3], opacity[1];
  int major_radius[1], tiles[1];
};

// As gsplat 1.4 has it.
DEVICE float major_radius(const Projection &projection, float low_pass) {
  const float half_gap = 0.5f * (projection.xx - projection.yy);
  const float widest = 0.5f * (projection.xx + projection.yy) + low_pass +
                       square_root(max_number(0.01f, half_gap * half_gap + projection.xy * projection.xy));
  return min_number(rounded_up(3 * square_root(widest)), 0x1p30f);
}

DEVICE int tiles_along(float centre, float radius, int extent, int tile_size) {
  const float tile = float(tile_size), tiles = float(ceil_div(extent, tile_size));
  return int(clamped(rounded_up((centre + radius) / tile), 0, tiles) -
             clamped(rounded_down((centre - radius) / tile), 0, tiles));
}

DEVICE Description describe(const SplatDescribeArgs &args, u32 splat, const int *radii) {
  const SplatArgs &forward = args.forward;
  const int camera = int(splat / forward.gaussians);
  const Projection projection(forward, Camera(forward, camera),
                              Gaussian(forward, int(scene_row(forward, camera) + splat % forward.gaussians)));
  const float x = projection.centre[0] + 0.5f, y = projection.centre[1] + 0.5f;
  const float inverse = 1 / projection.determinant, major = major_radius(projection, forward.low_pass);
  const auto radius = [&](int axis) { return args.major_radii.data ? major : float(radii[axis]); };
  return {{x, y},
          {projection.z},
          {(projection.yy + forward.low_pass) * inverse, -projection.xy * inverse,
           (projection.xx + forward.low_pass) * inverse},
          {projection.opacity},
          {int(major)},
          {tiles_along(x, radius(0), forward.width, args.tile_size) *
           tiles_along(y, radius(1), forward.height, args.tile_size)}};
}

template <class Value, int COUNT>
DEVICE void store(const SplatRows &to, u32 splat, const Value (&values)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    if (to.data)
      reinterpret_cast<Value *>(row_of(to, splat))[i] = values[i];
}

J3D_KERNEL(splat_describe, SplatDescribeArgs, THREADS, 0) {
  const SplatArgs &forward = args.forward;
  const u32 splat = u32(global_thread_index(THREADS));
  follow_previous_launch();
  if (splat >= u32(forward.cameras * forward.gaussians))
    return;
  const int *radii = reinterpret_cast<const int *>(row_of(forward.radii, splat));
  const Description description = *radii ? describe(args, splat, radii) : Description{};
  store(args.means2d, splat, description.centre);
  store(args.depths, splat, description.depth);
  store(args.conics, splat, description.conic);
  store(args.opacities, splat, description.opacity);
  store(args.major_radii, splat, description.major_radius);
  store(args.tiles, splat, description.tiles);
}
