// From the splats' sums to the gradients of the inputs. A thread takes a Gaussian through its cameras, and
// writes each gradient once. One that no pixel blended reads nothing but its sums. Each wave leaves its part
// of the cameras' gradients, which a second kernel adds up, a block a camera. A third finds the harmonics'
// gradient from the constant one's, also with a thread a Gaussian.
J3D_CONST(THREADS, 128);

#include "splat/harmonics.cuh"
#include "splat/projection.cuh"
#include "splat/sums.cuh"

J3D_CONST(SHARED_BYTES, THREADS * max(FEATURES ? 0 : 16 * SH_QUADS, 32));
J3D_CONST(POSE_THREADS, 1024);
J3D_CONST(POSE_BYTES, POSE_THREADS * 4);

// The start of a splat's row, with the colours if they come from spherical harmonics.
struct alignas(16) Sums {
  float at[SUM_COLOURS + (FEATURES ? 0 : 4)];

  static DEVICE Sums &of(const SplatArgs &args, int camera, int index) {
    return *reinterpret_cast<Sums *>(args.state.sums + (u64(camera) * args.gaussians + index) * SUMS);
  }
  DEVICE Vec3 colour() const { return FEATURES ? Vec3{} : Vec3::load(at + SUM_COLOURS); }
  DEVICE bool is_zero() const {
    u32 bits = 0;
#pragma unroll
    for (const float sum : at)
      bits |= bits_of(sum);
    return bits << 1 == 0;
  }
};

struct GaussianGradient {
  Vec3 mean;
  float opacity;
  Mat3 shape;
};

enum { POSE_TRANSLATION = 9, POSE_FOCAL = 12, POSE_CENTRE = 14, POSE_POSITION = 16 }; // places in a camera

struct PoseGradient {
  Mat3 rotation;
  Vec3 translation;
  float focal[2], centre[2];
};

struct CentreGradient {
  float at[2], absolute[2];
};

// The gradient of the covariance on the screen, in parts. For a thin Gaussian they would cancel in its
// entries.
struct CovarianceGradient {
  // Half the sum of s k k', where k is the inverse covariance times a pixel's offset: 2 ln 2 (a p, b p + c
  // q).
  float a, b, c, pp, pq, qq;
  // What comes through antialiasing.
  float trace = 0, determinant = 0;

  DEVICE CovarianceGradient(const SplatShape &shape, const Sums &sums, float factor)
      : a(shape.a), b(shape.b), c(shape.c) {
    const float scale = factor * 2 * LN_2 * LN_2;
    pp = scale * sums.at[SUM_SPP], pq = scale * sums.at[SUM_SPQ], qq = scale * sums.at[SUM_SQQ];
  }

  // Inria differentiates the sharpness at the filtered covariance.
  DEVICE void add_antialiasing(const SplatBackwardArgs &args, const Projection &projection,
                               float of_log_opacity) {
    const float filter = args.forward.low_pass, extra = args.inria_gradients ? filter : 0;
    const float before = args.inria_gradients ? projection.determinant : projection.unfiltered_determinant;
    const float added = filter * (projection.xx + projection.yy + 2 * extra + filter),
                inverse = 1 / (before + added);
    const float scale = 0.5f * of_log_opacity / projection.sharpness * inverse * inverse;
    determinant = scale * added;
    trace = determinant * extra - scale * filter * before;
  }

  // Without the determinant's part.
  DEVICE Vec3 row_times(int row, const Vec3 (&vectors)[2]) const {
    const Vec3 p = a * vectors[0] + b * vectors[1], q = c * vectors[1], of_p = pp * p + pq * q;
    return (row ? b * of_p + c * (pq * p + qq * q) : a * of_p) + trace * vectors[row];
  }

  DEVICE Vec3 whole_row_times(int row, const Projection &projection, const Vec3 (&vectors)[2]) const {
    return row_times(row, vectors) + determinant * ((row ? projection.xx : projection.yy) * vectors[row] -
                                                    projection.xy * vectors[1 - row]);
  }
};

// Adds to the gradient of the Gaussian's shape, and gives that of projection.to_screen.
DEVICE void add_shape_gradient(const SplatBackwardArgs &args, const Gaussian &gaussian,
                               const Projection &projection, const SplatShape &shape, const Sums &sums,
                               Mat3 &gradient, Vec3 (&to_screen)[2]) {
  const float squared = projection.determinant * projection.determinant;
  CovarianceGradient covariance(shape, sums, args.inria_gradients ? 1 / (1 + 1e-7f / squared) : 1);
  if (projection.sharpness > Projection::LEAST_SHARPNESS)
    covariance.add_antialiasing(args, projection, sums.at[SUM_S]);
  const Vec3(&spread)[2] = projection.spread;
  const Vec3 normal = covariance.determinant * cross(spread[0], spread[1]);
#pragma unroll
  for (int axis = 0; axis < 2; axis++) {
    if (gaussian.has_covariance) {
      const Vec3 pulled = covariance.whole_row_times(axis, projection, projection.to_screen);
      gradient.add_outer(projection.to_screen[axis], pulled);
      to_screen[axis] = 2 * (gaussian.shape * pulled);
    } else {
      const Vec3 of_spread = 2 * (covariance.row_times(axis, spread) +
                                  (axis ? cross(normal, spread[0]) : cross(spread[1], normal)));
      gradient.add_outer(projection.to_screen[axis], of_spread);
      to_screen[axis] = gaussian.shape * of_spread;
    }
  }
}

// These two go from the gradients of the centre and of projection.to_screen to those of the camera, and of
// the mean in its frame.

DEVICE void add_pinhole_gradients(const SplatBackwardArgs &args, const Camera &camera,
                                  const Projection &projection, const CentreGradient &centre,
                                  const Vec3 (&of_rows)[2], Vec3 &point, PoseGradient &pose) {
  const float inverse_z = projection.inverse_z;
#pragma unroll
  for (int axis = 0; axis < 2; axis++) {
    const Vec3 to_screen = of_rows[axis];
    const float zoom = camera.jacobian_focal(args.forward, axis) * inverse_z,
                limited = projection.limited[axis];
    const float of_limited = -zoom * dot(to_screen, camera.rotation.z),
                of_centre = camera.focal[axis] * centre.at[axis];
    const bool is_free = limited == projection.slope[axis];
    (axis ? point.y : point.x) = inverse_z * (of_centre + (is_free ? of_limited : 0));
    // Inria holds x constant where x / z is limited.
    point.z -= inverse_z * (of_centre * projection.slope[axis] + dot(to_screen, projection.to_screen[axis]) +
                            (is_free || args.inria_gradients ? of_limited * limited : 0));
    (axis ? pose.rotation.y : pose.rotation.x) += zoom * to_screen;
    pose.rotation.z += -zoom * limited * to_screen;
    const float of_limit = is_free ? 0 : of_limited,
                per_pixel = camera.is_loose(args.forward, axis) ? 0 : quick_reciprocal(camera.focal[axis]);
    pose.focal[axis] = centre.at[axis] * projection.slope[axis] +
                       per_pixel * (dot(to_screen, projection.to_screen[axis]) - of_limit * limited);
    pose.centre[axis] = centre.at[axis] - (GSPLAT ? per_pixel * of_limit : 0);
  }
}

DEVICE void add_lens_gradients(const Camera &camera, const Gaussian &gaussian, const CentreGradient &centre,
                               const Vec3 (&of_rows)[2], Vec3 &point, PoseGradient &pose) {
  const auto lens = lens_at(camera.view(gaussian.mean));
  Vec3 of_jacobian[2];
#pragma unroll
  for (int axis = 0; axis < 2; axis++) {
    const Vec3 in_pixels = camera.focal[axis] * lens.jacobian[axis],
               of_pixels = camera.rotation * of_rows[axis];
    of_jacobian[axis] = camera.focal[axis] * of_pixels;
    point += centre.at[axis] * in_pixels;
    pose.rotation.add_outer(in_pixels, of_rows[axis]);
    pose.focal[axis] = centre.at[axis] * lens.place[axis] + dot(of_pixels, lens.jacobian[axis]);
    pose.centre[axis] = centre.at[axis];
  }
  point += lens.through_jacobian(of_jacobian);
}

DEVICE CentreGradient add_projection_gradients(const SplatBackwardArgs &args, const Camera &camera,
                                               const Gaussian &gaussian, const Sums &sums,
                                               GaussianGradient &gradient, PoseGradient &pose) {
  const Projection projection(args.forward, camera, gaussian);
  const SplatShape shape = projection.shape(args.forward);
  Vec3 of_rows[2];
  add_shape_gradient(args, gaussian, projection, shape, sums, gradient.shape, of_rows);
  CentreGradient centre = {{2 * LN_2 * shape.a * sums.at[SUM_SP],
                            2 * LN_2 * (shape.b * sums.at[SUM_SP] + shape.c * sums.at[SUM_SQ])},
                           {}};
  if constexpr (ABSOLUTE)
    centre.absolute[0] = 2 * LN_2 * sums.at[SUM_ABS_U], centre.absolute[1] = 2 * LN_2 * sums.at[SUM_ABS_V];
  gradient.opacity += sums.at[SUM_S] / gaussian.opacity;

  Vec3 point = {}; // the gradient of the mean in the camera's frame
  if constexpr (DEPTH)
    point.z += sums.at[SUM_DEPTH];
  if constexpr (INVERSE_DEPTH)
    point.z -= sums.at[SUM_INVERSE_DEPTH] * projection.inverse_z * projection.inverse_z;
  if constexpr (CAMERA_MODEL == PINHOLE)
    add_pinhole_gradients(args, camera, projection, centre, of_rows, point, pose);
  else
    add_lens_gradients(camera, gaussian, centre, of_rows, point, pose);
  gradient.mean += point * camera.rotation;
  pose.rotation.add_outer(point, gaussian.mean);
  pose.translation = point;
  return centre;
}

// Takes the clamped channels out of a colour's gradient. Returns what is left of it for the mean, which is
// also the opposite of the camera position's gradient.
DEVICE Vec3 sight_gradient(const Coefficients &coefficients, const sh::Sight &sight, float *of_colour) {
  const Vec3 colour = sh::colour(coefficients, sight.direction);
  const auto unless_clamped = [](float value, float &gradient) {
    return value < 0 ? gradient = 0 : gradient;
  };
  const Vec3 upstream = {unless_clamped(colour.x, of_colour[0]), unless_clamped(colour.y, of_colour[1]),
                         unless_clamped(colour.z, of_colour[2])};
  Vec3 turn = {};
#pragma unroll
  for (int k = 1; k < SH_TERMS; k++)
    turn += dot(coefficients.term(k), upstream) * sh::harmonic(k, sight.direction).gradient;
  return SH_DEGREE ? sight.inverse_distance * (turn - dot(turn, sight.direction) * sight.direction) : Vec3{};
}

struct FactorGradient {
  Vec3 scales = {};
  Quat quat = {};

  DEVICE void find(const SplatBackwardArgs &args, const Gaussian &gaussian, const Mat3 &of_shape) {
    const Mat3 rotation = gaussian.quat.matrix();
    const float modifier = args.inria_gradients ? 1 : args.forward.scale_modifier; // Inria leaves it out
    scales = modifier * (of_shape.x * rotation.x + of_shape.y * rotation.y + of_shape.z * rotation.z);
    quat = gaussian.quat.gradient(scale_columns(of_shape, gaussian.scales));
    if (GSPLAT)
      quat = gaussian.inverse_norm * (quat - dot(quat, gaussian.quat) * gaussian.quat);
  }
};

union WaveShared {
  Coefficients coefficients[FEATURES ? 1 : WAVE];
  float rows[6 * WAVE];
};

DEVICE void add_colour_gradient(Coefficients &gradients, Vec3 direction, Vec3 of_colour) {
#pragma unroll
  for (int k = 0; k < SH_TERMS; k++)
    (gradients.term(k) + sh::harmonic(k, direction).value * of_colour).store(gradients.at + 3 * i64(k));
}

// Stores each lane's gradients in its row of the wave's, with zeros above the active degree.
DEVICE void store_coefficients(const SplatScene &to, bool is_split, int first_row, LaneMask rows,
                               const Coefficients &own, WaveShared &shared) {
  shared.coefficients[lane_index()] = own;
  sync_wave();
  sh::move_rows<sh::STORE>(to, is_split, first_row, rows, shared.coefficients);
  const SplatRows &last = is_split ? to.sh_rest : to.sh;
  const int active = SH_FLOATS - (is_split ? 3 : 0), inactive = last.data ? last.cols - active : 0;
  for (int i = lane_index(); i < popcount(rows) * inactive; i += WAVE)
    row_of(last, first_row + i / inactive)[active + i % inactive] = 0;
}

// ---- A wave's Gaussians ----

class WaveRows {
public:
  DEVICE WaveRows(const SplatBackwardArgs &args, WaveShared &shared)
      : args(args), forward(args.forward), shared(shared) {
    const u32 scene_blocks = ceil_div(forward.gaussians, THREADS), scene = block_index() / scene_blocks;
    index = int(block_index() - scene * scene_blocks) * THREADS + thread_index(),
    first = index - lane_index();
    scene_first = int(scene) * forward.gaussians;
    first_camera = int(scene) * forward.scene_cameras;
    const bool exists = index < forward.gaussians;
    rows = wave_ballot(exists);
    for (int camera = first_camera; exists && camera < end_camera(); camera++)
      is_blended |= !Sums(Sums::of(forward, camera, index)).is_zero();
  }

  DEVICE bool is_empty() const { return !rows; }

  DEVICE void store_features() const {
    const SplatRows &to = args.gradients.features;
    for (int camera = first_camera; to.data && camera < end_camera(); camera++) {
      const u32 first_splat = camera * forward.gaussians + first,
                to_row = first_splat - feature_row_offset(forward, camera);
      const bool adds = camera > first_camera && !forward.has_features_per_camera;
      const auto load = [&](u32 row, u32 column) {
        return forward.state.sums[u64(first_splat + row) * SUMS + SUM_COLOURS + column];
      };
      const auto store = [&](u32 row, u32 column, float sum) {
        float &place = row_of(to, to_row + row)[column];
        place = adds ? place + sum : sum;
      };
      copy_wave_rows<COLOURS>(rows, load, store);
    }
  }

  // Returns what the colours add to the gradient of the mean.
  DEVICE Vec3 store_harmonics() const {
    const Vec3 mean = Vec3::load(row_of(forward.scene.means, is_blended ? scene_first + index : 0));
    sh::start_loading(forward.scene, first_row(), wave_ballot(is_blended), shared.coefficients);
    sh::finish_loading();
    Vec3 of_mean = {};
#pragma unroll 1
    for (int camera = first_camera; camera < end_camera(); camera++) {
      Vec3 turn = {};
      if (!sums_for(camera).is_zero())
        turn = sight_gradient(Coefficients(shared.coefficients[lane_index()]),
                              sh::Sight(Camera(forward, camera).position, mean),
                              Sums::of(forward, camera, index).at + SUM_COLOURS);
      of_mean += turn;
      store_pose(camera, POSE_POSITION, -1 * turn);
    }

    Coefficients gradients = {};
#pragma unroll 1
    for (int camera = first_camera; camera < end_camera(); camera++)
      if (const Sums sums = sums_for(camera); !sums.is_zero())
        add_colour_gradient(gradients, sh::Sight(Camera(forward, camera).position, mean).direction,
                            sums.colour());
    store_coefficients(args.gradients, forward.scene.sh_rest.data, first_row(), rows, gradients, shared);
    return of_mean;
  }

  DEVICE void store_geometry(Vec3 of_mean) const {
    const Gaussian gaussian(forward, is_blended ? scene_first + index : 0);
    GaussianGradient gradient = {of_mean, 0, {}};
#pragma unroll 1
    for (int camera = first_camera; camera < end_camera(); camera++) {
      PoseGradient pose = {};
      CentreGradient centre = {};
      if (const Sums sums = sums_for(camera); !sums.is_zero())
        centre = add_projection_gradients(args, Camera(forward, camera), gaussian, sums, gradient, pose);
      store_centre(u32(camera) * forward.gaussians + first, centre);
      store_pose(camera, 0, pose.rotation.x), store_pose(camera, 3, pose.rotation.y),
          store_pose(camera, 6, pose.rotation.z);
      store_pose(camera, POSE_TRANSLATION, pose.translation);
      store_pose(camera, POSE_FOCAL, pose.focal), store_pose(camera, POSE_CENTRE, pose.centre);
      if (FEATURES)
        store_pose(camera, POSE_POSITION, Vec3{});
    }
    FactorGradient factors;
    if (is_blended && !gaussian.has_covariance)
      factors.find(args, gaussian, gradient.shape);
    const SplatScene &to = args.gradients;
    const auto [scales, quat] = factors;
    const auto [mean, opacity, shape] = gradient;
    store_rows(to.means, first_row(), {mean.x, mean.y, mean.z});
    store_rows(to.opacities, first_row(), {opacity});
    store_rows(to.scales, first_row(), {scales.x, scales.y, scales.z});
    store_rows(to.quats, first_row(), {quat.w, quat.axis.x, quat.axis.y, quat.axis.z});
    store_rows(to.covariances, first_row(),
               {shape.x.x, 2 * shape.x.y, 2 * shape.x.z, shape.y.y, 2 * shape.y.z, shape.z.z});
  }

private:
  DEVICE int end_camera() const { return first_camera + forward.scene_cameras; }
  DEVICE int first_row() const { return scene_first + first; }
  DEVICE Sums sums_for(int camera) const { return is_blended ? Sums::of(forward, camera, index) : Sums{}; }

  // Through shared memory, so that whole sectors are written.
  template <int COUNT>
  DEVICE void store_rows(const SplatRows &to, u32 to_row, const float (&own)[COUNT]) const {
    if (!to.data)
      return;
    sync_wave();
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      shared.rows[lane_index() * COUNT + i] = own[i];
    sync_wave();
    visit_wave_rows<COUNT>(rows, [&](u32 row, u32 column) {
      row_of(to, to_row + row)[column] = shared.rows[row * COUNT + column];
    });
  }

  DEVICE void store_centre(u32 first_splat, const CentreGradient &centre) const {
    const float x = GSPLAT ? 1 : 0.5f * float(forward.width), y = GSPLAT ? 1 : 0.5f * float(forward.height);
    store_rows(args.means2d, first_splat, {x * centre.at[0], y * centre.at[1]});
    if constexpr (ABSOLUTE)
      store_rows(args.abs_means2d, first_splat, {x * centre.absolute[0], y * centre.absolute[1]});
  }

  template <int COUNT> DEVICE void store_pose(int camera, int column, const float (&gradient)[COUNT]) const {
    if (!args.gradients.cameras.data)
      return;
    const i64 row = i64(camera) * ceil_div(forward.gaussians, WAVE) + first / WAVE;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (const float sum = wave_sum(gradient[i]); lane_index() == 0)
        forward.state.pose_sums[row * SPLAT_POSE_FLOATS + column + i] = sum;
  }

  DEVICE void store_pose(int camera, int column, Vec3 gradient) const {
    store_pose<3>(camera, column, {gradient.x, gradient.y, gradient.z});
  }

  const SplatBackwardArgs &args;
  const SplatArgs &forward;
  WaveShared &shared;
  int index, first; // the lane's Gaussian in its scene, and the wave's first
  int scene_first, first_camera;
  LaneMask rows;
  bool is_blended = false;
};

// Without async copies, the harmonics pass through registers.
J3D_KERNEL(splat_project_backward, SplatBackwardArgs, THREADS, SHARED_BYTES,
           SH_DEGREE == 3 && !HAS_ASYNC_COPY ? 168 : 0) {
  follow_previous_launch();
  const WaveRows rows(args, shared_memory<WaveShared[THREADS / WAVE], SHARED_BYTES>()[wave_index()]);
  if (rows.is_empty())
    return;
  Vec3 of_mean = {};
  if constexpr (FEATURES)
    rows.store_features();
  else
    of_mean = rows.store_harmonics();
  rows.store_geometry(of_mean);
}

J3D_KERNEL(splat_sum_poses, SplatBackwardArgs, POSE_THREADS, POSE_BYTES) {
  constexpr int ROWS = POSE_THREADS / SPLAT_POSE_FLOATS, STEP = ROWS * SPLAT_POSE_FLOATS;
  constexpr int CAMERA_FLOATS = 20;
  auto &parts = shared_memory<float[POSE_THREADS], POSE_BYTES>();
  const int thread = thread_index();
  const i64 count = i64(ceil_div(args.forward.gaussians, WAVE)) * SPLAT_POSE_FLOATS;
  follow_previous_launch();
  float sum = 0;
#pragma unroll 8
  for (i64 i = thread; thread < STEP && i < count; i += STEP)
    sum += args.forward.state.pose_sums[block_index() * count + i];
  parts[thread] = sum;
  sync_block();
  if (thread >= CAMERA_FLOATS)
    return;
  sum = 0;
  for (int row = 0; thread < SPLAT_POSE_FLOATS && row < ROWS; row++)
    sum += parts[row * SPLAT_POSE_FLOATS + thread];
  row_of(args.gradients.cameras, block_index())[thread] = sum;
}

J3D_KERNEL(splat_spread_harmonics, SplatSpreadArgs, THREADS, SHARED_BYTES) {
  follow_previous_launch();
  if constexpr (!FEATURES) {
    const SplatArgs &forward = args.forward;
    const int index = block_index() * THREADS + thread_index();
    const bool exists = index < forward.gaussians;
    const Vec3 of_colour = exists ? 1 / sh::K0 * Vec3::load(row_of(args.of_constant, index)) : Vec3{};
    Coefficients gradients = {};
    if (of_colour.x != 0 || of_colour.y != 0 || of_colour.z != 0) { // a dropped Gaussian's mean may be NaN
      const sh::Sight sight(Camera(forward, 0).position, Vec3::load(row_of(forward.scene.means, index)));
      add_colour_gradient(gradients, sight.direction, of_colour);
    }
    store_coefficients(args.gradients, false, index - lane_index(), wave_ballot(exists), gradients,
                       shared_memory<WaveShared[THREADS / WAVE], SHARED_BYTES>()[wave_index()]);
  }
}
