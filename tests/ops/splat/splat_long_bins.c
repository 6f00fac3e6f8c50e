/* Views that put most of a scene in a few bins, which are then sorted and blended by many blocks. */
#include <math.h>

#include "tests/ops/splat/splat_job.h"

/* A scene as from far away: a heap of specks across two bins, faint enough that many pixels last through
 * several segments, and a few elsewhere. */
static SplatCase far_case(j3d_splat_desc desc, int cameras) {
  enum { COUNT = 9700 }; /* a long bin has more than 8,192 pairs */
  const SplatShape shape = {
      .count = COUNT, .width = 100, .height = 37, .cameras = cameras, .least_size = 0.05, .most_size = 0.6};
  SplatCase splat = splat_random_case(desc, shape);
  Random random = {1};
  for (int i = 200; i < COUNT; i++) {
    const double distance = 9 * pow(random_unit(&random), 2), angle = random_between(&random, 0, 2 * M_PI);
    splat_place(&splat, i, 27 + distance * cos(angle), 12 + distance * sin(angle),
                random_between(&random, 2, 5));
    *row_of(splat.args.opacities, i) = (float)random_between(&random, 0.004, i % 64 ? 0.03 : 0.9);
  }
  return splat;
}

ON_EVERY_MACHINE(splat_long_bins, match_the_reference) { splat_verify(far_case(GSPLAT_PLAN, 1)); }

ON_GPU_AND_HOST(splat_long_bins, match_it_for_several_cameras) {
  SplatCase splat = far_case(INRIA_PLAN, 2);
  j3d_splat_camera *cameras = splat.args.cameras.data;
  cameras[1] = cameras[0];
  cameras[1].cy += 22;
  splat_verify(splat);
}

/* There, several blocks also share the listing of each splat's pairs. */
Test(splat_long_bins, match_it_on_a_large_device_sm_90a) {
  setenv("JIT3D_HOST_MULTIPROCESSORS", "64", 1);
  open_machine("sm_90a");
  splat_verify(far_case(INRIA_PLAN, 1));
}

ON_GPU_AND_HOST(splat_long_bins, give_the_same_bits_at_any_capacity) {
  const SplatCase splat = far_case(INRIA_PLAN, 1);
  SplatJob job = splat_set_up(&splat);
  const SplatCase roomy = splat_run(&job);
  splat_set_capacity(&job, splat_pairs(&job).needed);
  const SplatCase tight = splat_run(&job);
  splat_expect_same_bits(&tight, &roomy, SPLAT_IMAGE);
}

ON_GPU_AND_HOST(splat_long_bins, match_it_in_slices_of_features) {
  splat_verify(
      far_case((j3d_splat_desc){.features = 128, .depth = 1, .backward = 1, .absolute_gradient = 1}, 1));
}

ON_GPU_AND_HOST(splat_long_bins, stay_near_it_in_the_fast_mode) {
  const SplatCase splat = far_case((j3d_splat_desc){.sh_degree = 3, .fast = 1}, 1);
  const SplatJob job = splat_set_up(&splat);
  cr_assert_lt(relative_error(splat_run(&job).args.image, splat_oracle(&splat).args.image), 5e-3);
}
