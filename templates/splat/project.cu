// Turns Gaussians into splats, and counts each bin's pairs. A thread takes one Gaussian and one camera; its
// wave then loads the colours of those that are on the screen.
J3D_CHOICE(PROJECT_THREADS, 128, 64, 256);
J3D_CONST(THREADS, PROJECT_THREADS);

#include "common/fault.cuh"
#include "splat/harmonics.cuh"
#include "splat/pairs.cuh"
#include "splat/projection.cuh"

J3D_CONST(SHARED_BYTES, (FEATURES ? 1 : THREADS) * 16 * SH_QUADS + THREADS * 4 + BLOCK_PAIRS_BYTES);

struct Shared {
  Coefficients coefficients[FEATURES ? 1 : THREADS];
  u32 has_bad_feature[THREADS];
  BlockPairs pairs;
};

struct Footprint {
  int radii[2]; // 0 if dropped
  SplatBox box;
};

// The convention gives a rectangle of tiles. The box is the part of it where alpha can reach 1 / 255.
DEVICE Footprint find_footprint(const SplatArgs &args, const Projection &projection, float log_opacity) {
  constexpr float TILE = 16, MOST_RADIUS = 1 << 30;
  const float variances[] = {projection.xx + args.low_pass, projection.yy + args.low_pass};
  const float reach =
      quick_square_root(2 * LN_2 * max_number(log_opacity - LEAST_LOG_ALPHA, 0)); // in deviations
  const float half_gap = 0.5f * (projection.xx - projection.yy);
  const float widest = 0.5f * (variances[0] + variances[1]) +
                       square_root(max_number(0.1f, half_gap * half_gap + projection.xy * projection.xy));
  bool is_kept = is_between_planes(args, projection.z) && projection.determinant > 0 && variances[0] > 0 &&
                 is_finite(projection.determinant) && is_finite(widest) && is_finite(projection.opacity) &&
                 (!GSPLAT || projection.opacity >= 1 / 255.0f);
  bool is_large = false, has_pixels = log_opacity >= LEAST_LOG_ALPHA;
  int radii[2], first[2], end[2];
#pragma unroll
  for (int axis = 0; axis < 2; axis++) {
    const float centre = projection.centre[axis], extent = float(axis ? args.height : args.width);
    const float deviation = square_root(variances[axis]);
    const float radius = rounded_up(GSPLAT ? min_number(reach, 3.33f) * deviation : 3 * square_root(widest));
    const float low = centre + (GSPLAT ? 0.5f : 0) - radius, high = centre + (GSPLAT ? 0.5f : 0) + radius;
    const float first_tile = max_number(rounded_down(low / TILE), 0);
    const float end_tile = GSPLAT ? rounded_up(high / TILE) : rounded_down((high + (TILE - 1)) / TILE);
    is_kept &=
        is_finite(centre) && first_tile < end_tile && TILE * first_tile < extent && (!GSPLAT || low < extent);
    is_large |= radius > args.radius_clip;
    radii[axis] = int(min_number(radius, MOST_RADIUS));

    const float half_width = 1.0001f * reach * deviation + 0.01f; // room for rounding
    first[axis] = int(clamped(rounded_up(centre - half_width), TILE * first_tile, extent));
    end[axis] = int(clamped(rounded_down(centre + half_width) + 1, 0, clamped(TILE * end_tile, 0, extent)));
    has_pixels &= first[axis] < end[axis];
  }
  if (!is_kept || !is_large)
    return {};
  return {{radii[0], radii[1]},
          has_pixels ? SplatBox{u16(first[0]), u16(end[0]), u16(first[1]), u16(end[1])} : SplatBox{}};
}

// These two are by the whole wave. They return false for a colour that is not finite, which would spoil every
// pixel that it is blended into.

DEVICE bool check_features(const SplatArgs &args, Shared &shared, const SplatPlace &place, bool is_wanted) {
  const u32 first_row = place.splat - lane_index() - feature_row_offset(args, place.camera);
  u32 *is_bad = shared.has_bad_feature + thread_index() - lane_index();
  is_bad[lane_index()] = false;
  sync_wave();
  visit_wave_rows<COLOURS>(wave_ballot(is_wanted), [&](u32 row, u32 column) {
    if (!is_finite(row_of(args.scene.features, first_row + row)[column]))
      atomic_max(&is_bad[row], true);
  });
  sync_wave();
  return !is_bad[lane_index()];
}

DEVICE bool find_colour(const SplatArgs &args, Shared &shared, const SplatPlace &place, bool is_wanted,
                        Vec3 direction, SplatLook &look) {
  Coefficients *own = shared.coefficients + thread_index();
  sh::load(args.scene, place.index - lane_index(), wave_ballot(is_wanted), own - lane_index());
  if (!is_wanted)
    return false;
  const Vec3 colour = sh::colour(Coefficients(*own), direction);
  Vec3{max_number(colour.x, 0), max_number(colour.y, 0), max_number(colour.z, 0)}.store(look.colour);
  return is_finite(colour);
}

J3D_KERNEL(splat_clear, SplatArgs, 256, 0) {
  follow_previous_launch();
  fill_words<256>(args.state.counters,
                  i64(args.cameras) * args.bin_rows * args.bin_columns * SPLAT_COUNTER_STRIDE / 4, 0);
  if (global_thread_index(256) == 0)
    check_row_count(args.fault, args.device_count, args.gaussians);
}

J3D_KERNEL(splat_project, SplatArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  follow_previous_launch();
  const SplatPlace place(args);
  const Camera camera(args, place.camera);
  const Gaussian gaussian(args, min(place.index, args.gaussians - 1));
  const Projection projection(args, camera, gaussian);
  Splat splat = {projection.shape(args), {{}, projection.z}};
  Footprint footprint = find_footprint(args, projection, splat.shape.log_opacity);
  const bool is_wanted = footprint.radii[0] && place.index < rows_in_use(args.device_count, args.gaussians);
  const Vec3 direction = sh::Sight(camera.position, gaussian.mean).direction;
  const bool has_colour = FEATURES ? check_features(args, shared, place, is_wanted)
                                   : find_colour(args, shared, place, is_wanted, direction, splat.look);
  if (!is_wanted || !has_colour)
    footprint = {};

  splat.shape.box = footprint.box;
  if (place.index < args.gaussians) {
    args.state.boxes[place.splat] = footprint.box;
    args.state.depths[place.splat] = bits_of(projection.z);
    if (!is_empty(footprint.box))
      args.state.splats[place.splat] = splat;
    for (int axis = 0; args.radii.data && axis <= GSPLAT; axis++)
      reinterpret_cast<int *>(row_of(args.radii, place.splat))[axis] = footprint.radii[axis];
  }

  const u32 count = shared.pairs.list(args, place.camera, footprint.box);
  for (u32 first = wave_index() * WAVE; first < count; first += THREADS)
    if (const SharedCounter bin = shared.pairs.find(args, first + lane_index(), count); bin.is_leader())
      atomic_add(bin.counter, u32(popcount(bin.lanes)));
}

J3D_KERNEL(splat_mark_visible, SplatArgs, THREADS, 0) {
  follow_previous_launch();
  const SplatPlace place(args);
  if (place.index < args.gaussians)
    args.visible[place.splat] =
        place.index < rows_in_use(args.device_count, args.gaussians) &&
        is_between_planes(
            args, Camera(args, place.camera).view(Vec3::load(row_of(args.scene.means, place.index))).z);
}
