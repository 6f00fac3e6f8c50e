// What is computed for each Gaussian on its own. The kernels are small, so they share one module.
J3D_CONST(THREADS, 256);
#include "fitting/gaussians.h"
#include "ops/gaussians.h"

// clang-format off
#include "fitting/covariances.cuh"
#include "fitting/harmonics.cuh"
#include "fitting/mcmc.cuh"
// clang-format on

// A thread takes a point.
J3D_KERNEL(neighbour_scales, j3d_neighbour_scales_call, THREADS, 0) {
  follow_previous_launch();
  const i64 row = global_thread_index(THREADS);
  if (row >= args.gaussians)
    return;
  float sum = 0, count = 0;
#pragma unroll
  for (int neighbour = 1; neighbour <= 3; neighbour++)
    if (const float square = tensor_row<float>(args.squared_distances, row)[neighbour]; is_finite(square)) {
      sum += square;
      count++;
    }
  const float mean = sum / max_number(count, 1);
  *tensor_row<float>(args.mean_squares, row) = mean;
  const float log_scale = LN_2 * (quick_log2(max_number(mean, 1e-7f)) / 2 + quick_log2(float(args.factor)));
  if (args.log_scales.data)
    Vec3{log_scale, log_scale, log_scale}.store(tensor_row<float>(args.log_scales, row));
}
