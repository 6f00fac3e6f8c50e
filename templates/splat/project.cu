// Turns Gaussians into splats, and lists their pairs. A thread takes one Gaussian and one camera. Its wave
// loads the colours of those that are on the screen, and meanwhile its block lists the pairs.
J3D_CHOICE(PROJECT_THREADS, 128, 256);
J3D_CONST(THREADS, PROJECT_THREADS);

#include "common/fault.cuh"
#include "splat/harmonics.cuh"
#include "splat/projection.cuh"
#include "splat/reach.cuh"

J3D_CONST(SHARED_BYTES, THREADS * max(FEATURES ? 0 : 16 * SH_QUADS, 48) + BLOCK_PAIRS_BYTES);

union WaveShared {
  Coefficients coefficients[FEATURES ? 1 : WAVE];
  u32 has_bad_feature[WAVE];
  Splat splats[WAVE];
};

struct Shared {
  WaveShared waves[THREADS / WAVE];
  BlockPairs pairs;
};

struct Footprint {
  int radii[2]; // 0 if dropped
  Box box;
};

// The convention gives a rectangle of tiles. The box is the part of it where alpha can reach 1 / 255.
DEVICE Footprint find_footprint(const SplatArgs &args, const Projection &projection, float log_opacity) {
  constexpr float TILE = 16, MOST_RADIUS = 0x1p30f;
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
          has_pixels ? Box{u16(first[0]), u16(end[0]), u16(first[1]), u16(end[1])} : Box{}};
}

// These two are by the whole wave.

DEVICE bool has_finite_features(const SplatArgs &args, WaveShared &shared, const SplatPlace &place,
                                bool is_wanted) {
  const u32 first_row = place.splat - lane_index() - feature_row_offset(args, place.camera);
  shared.has_bad_feature[lane_index()] = false;
  sync_wave();
  copy_wave_rows<COLOURS>(
      wave_ballot(is_wanted),
      [&](u32 row, u32 column) { return row_of(args.scene.features, first_row + row)[column]; },
      [&](u32 row, u32, float feature) {
        if (!is_finite(feature))
          atomic_max(&shared.has_bad_feature[row], true);
      });
  sync_wave();
  return !shared.has_bad_feature[lane_index()];
}

// Two splats fill three sectors, and a sector that is written in part has to be read first.
DEVICE void store_splats(const SplatArgs &args, WaveShared &shared, const SplatPlace &place,
                         const Splat &splat, bool is_needed) {
  const bool is_paired = wave_ballot(is_needed) >> (lane_index() & ~1) & 3;
  sync_wave();
  shared.splats[lane_index()] = splat;
  sync_wave();
  Floats *splats = reinterpret_cast<Floats *>(args.state.splats + (place.splat - lane_index()));
  constexpr u32 PIECES = sizeof(Splat) / sizeof(Floats);
  visit_wave_rows<PIECES>(wave_ballot(is_paired && place.index < args.gaussians), [&](u32 row, u32 piece) {
    splats[row * PIECES + piece] = reinterpret_cast<const Floats *>(shared.splats)[row * PIECES + piece];
  });
}

// By one block.
DEVICE void check_cameras(const SplatArgs &args, int threads, bool needs_position) {
  for (int camera = thread_index(); camera < args.cameras; camera += threads)
    if (!Camera(args, camera).is_valid(needs_position))
      record_fault(args.fault, {FAULT_CAMERA, 0, camera, 0, 0});
}

J3D_KERNEL(splat_clear, SplatArgs, 256, 0) {
  follow_previous_launch();
  if (block_index() == block_count() - 1)
    check_cameras(args, 256, SH_DEGREE > 0);
  fill_words<256>(args.state.lists, bin_count(args) * i64(sizeof(SplatList) / 16), 0);
  if (block_index() > 0)
    return;
  for (u32 word = thread_index(); word < sizeof(SplatTotals) / sizeof(u32); word += 256)
    reinterpret_cast<u32 *>(args.state.totals)[word] = 0;
  for (int segment = thread_index(); segment < args.segment_capacity; segment += 256)
    args.state.bins[segment] = {};
  if (thread_index() == 0)
    check_row_count(args.fault, args.device_count, args.gaussians);
}

// A colour that is not finite would spoil every pixel of the patches that it reaches, so its splat is
// dropped.
J3D_KERNEL(splat_project, SplatArgs, THREADS, SHARED_BYTES, FEATURES > 8 || SH_DEGREE > 3 ? 128 : 0) {
  Shared &shared = *wave_uniform(&shared_memory<Shared, SHARED_BYTES>());
  WaveShared &own = shared.waves[wave_index()];
  follow_previous_launch();
  const SplatPlace place(args);
  const Camera camera(args, place.camera);
  const int first_row = int(scene_row(args, place.camera));
  const Gaussian gaussian(args, first_row + min(place.index, args.gaussians - 1));
  const Projection projection(args, camera, gaussian);
  Splat splat = {projection.shape(args), {}, projection.z};
  SplatShape &shape = splat.shape;
  const Footprint footprint = find_footprint(args, projection, shape.log_opacity);
  bool is_kept = footprint.radii[0] && place.index < rows_in_use(args.device_count, args.gaussians);
  if constexpr (FEATURES)
    is_kept &= has_finite_features(args, own, place, is_kept);
  else
    sh::start_loading(args.scene, first_row + place.index - lane_index(),
                      wave_ballot(is_kept && place.sharer == 0), own.coefficients);

  const Box box = is_kept ? footprint.box : Box{};
  shape.left = box.left, shape.u = projection.centre_from(box.left, 0, camera, gaussian.mean);
  shape.top = box.top, shape.v = projection.centre_from(box.top, 1, camera, gaussian.mean);
  const Vec3 direction = sh::Sight(camera.position, gaussian.mean).direction;
  shared.pairs.list(args, place, {shape.u, shape.v, shape.a, shape.b, shape.c, shape.log_opacity, box},
                    splat.z);
  if (place.sharer > 0)
    return;

  if constexpr (!FEATURES) {
    sh::finish_loading();
    const Vec3 colour =
        is_kept ? sh::colour(Coefficients(own.coefficients[lane_index()]), direction) : Vec3{};
    if (is_finite(colour))
      Vec3{max_number(colour.x, 0), max_number(colour.y, 0), max_number(colour.z, 0)}.store(splat.colour);
    else
      is_kept = false, shape.log_opacity = INVISIBLE; // its pairs are listed already
  }
  store_splats(args, own, place, splat, box.right);
  for (int axis = 0; args.radii.data && place.index < args.gaussians && axis <= GSPLAT; axis++)
    reinterpret_cast<int *>(row_of(args.radii, place.splat))[axis] = is_kept ? footprint.radii[axis] : 0;
}

J3D_KERNEL(splat_mark_visible, SplatArgs, THREADS, 0) {
  follow_previous_launch();
  if (block_index() == 0)
    check_cameras(args, THREADS, false);
  const SplatPlace place(args);
  if (place.index < args.gaussians)
    args.visible[place.splat] =
        place.index < rows_in_use(args.device_count, args.gaussians) &&
        is_between_planes(
            args, Camera(args, place.camera).view(Vec3::load(row_of(args.scene.means, place.index))).z);
}
