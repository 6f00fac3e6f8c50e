// Tells the caller what the forward pass made of each splat. A thread takes one, and projects it again, since
// the state holds only those with pairs.
J3D_CONST(THREADS, 256);

#include "splat/describe.h"
#include "splat/projection.cuh"

struct Description {
  float centre[2], depth[1], conic[3], opacity[1];
};

DEVICE Description describe(const SplatArgs &args, u32 splat) {
  const Projection projection(args, Camera(args, int(splat / args.gaussians)),
                              Gaussian(args, int(splat % args.gaussians)));
  const float inverse = 1 / projection.determinant;
  return {{projection.centre[0] + 0.5f, projection.centre[1] + 0.5f},
          {projection.z},
          {(projection.yy + args.low_pass) * inverse, -projection.xy * inverse,
           (projection.xx + args.low_pass) * inverse},
          {projection.opacity}};
}

template <int COUNT> DEVICE void store(const SplatRows &to, u32 splat, const float (&values)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    if (to.data)
      row_of(to, splat)[i] = values[i];
}

J3D_KERNEL(splat_describe, SplatDescribeArgs, THREADS, 0) {
  const SplatArgs &forward = args.forward;
  const u32 splat = u32(global_thread_index(THREADS));
  follow_previous_launch();
  if (splat >= u32(forward.cameras * forward.gaussians))
    return;
  const bool is_kept = *reinterpret_cast<const int *>(row_of(forward.radii, splat));
  const Description description = is_kept ? describe(forward, splat) : Description{};
  store(args.means2d, splat, description.centre);
  store(args.depths, splat, description.depth);
  store(args.conics, splat, description.conic);
  store(args.opacities, splat, description.opacity);
}
