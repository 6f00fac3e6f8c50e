/* What j3d_splat_describe says of the splats, against the reference's projection. */
#include "reference/splat_stages.h"
#include "tests/ops/splat/splat_job.h"

enum { DESCRIBED_FLOATS = 7 };

/* The outputs are columns of one matrix. */
static j3d_splat_description columns_of(j3d_tensor matrix) {
#define COLUMNS(first, count)                                                                                \
  { (float *)matrix.data + (first), J3D_F32, matrix.rows, count, matrix.cols, NULL }
  return (j3d_splat_description){sizeof(j3d_splat_description), COLUMNS(0, 2), COLUMNS(2, 1), COLUMNS(3, 3),
                                 COLUMNS(6, 1)};
#undef COLUMNS
}

static j3d_tensor new_matrix(const SplatJob *job) {
  return tensor_on_device(NULL, J3D_F32, job->host.args.radii.rows, DESCRIBED_FLOATS);
}

static OracleView view_of(const j3d_splat_args *args, int64_t camera) {
  return (OracleView){.args = args,
                      .camera = (const j3d_splat_camera *)row_of(args->cameras, camera),
                      .gsplat = true,
                      .size = {args->width, args->height},
                      .tiles = {(args->width + 15) / ORACLE_TILE, (args->height + 15) / ORACLE_TILE},
                      .scale_modifier = 1,
                      .low_pass = args->low_pass,
                      .near_plane = 0.01f,
                      .far_plane = 1e10f};
}

/* Returns whether the splat is kept. */
static bool expect_row(const j3d_splat_args *args, int64_t row, const float *got) {
  const OracleView view = view_of(args, row / args->means.rows);
  OracleSplat splat = {.gaussian = row % args->means.rows};
  const bool is_kept = oracle_project(&view, &splat);
  const OracleShape shape = splat.shape;
  const double wanted[] = {shape.centre[0] + 0.5, shape.centre[1] + 0.5, shape.z,      shape.conic[0],
                           shape.conic[1],        shape.conic[2],        shape.opacity};
  for (int i = 0; i < DESCRIBED_FLOATS; i++)
    cr_assert(is_kept ? fabs(got[i] - wanted[i]) <= 1e-4 * (fabs(wanted[i]) + (i < 2 ? 1 : 0.01))
                      : got[i] == 0,
              "value %d of row %d is %g, not %g", i, (int)row, got[i], is_kept * wanted[i]);
  return is_kept;
}

static void verify(SplatShape shape, bool antialiasing, bool overflows) {
  SplatCase splat = splat_random_case(GSPLAT_PLAN, shape);
  splat.args.antialiasing = antialiasing;
  splat.args.low_pass = 0.5f;
  SplatJob job = splat_set_up(&splat);
  if (overflows)
    splat_set_capacity(&job, 1);
  const j3d_tensor matrix = new_matrix(&job);
  const j3d_splat_description description = columns_of(matrix);
  OK(j3d_splat_forward(job.plan, &job.device.args, NULL));
  job.device.args.state = job.device.args.workspace = NULL;
  OK(j3d_splat_describe(job.plan, &job.device.args, &description, NULL));

  const float *got = on_host(matrix.data, element_count(matrix) * sizeof *got);
  int kept = 0;
  for (int64_t row = 0; row < matrix.rows; row++)
    kept += expect_row(&splat.args, row, got + row * DESCRIBED_FLOATS);
  cr_assert(kept > 20 && kept < matrix.rows, "%d are kept", kept);
}

ON_GPU_AND_HOST(splat_describe, matches_the_reference) {
  verify((SplatShape){.count = 131, .cameras = 3}, false, false);
  verify((SplatShape){.covariances = true, .most_size = 12}, true, false);
}

ON_GPU_AND_HOST(splat_describe, is_the_same_after_an_overflow) { verify((SplatShape){0}, true, true); }

static SplatJob finished_job(j3d_splat_desc desc) {
  const SplatCase splat = splat_random_case(desc, (SplatShape){.count = 10, .width = 20, .height = 6});
  const SplatJob job = splat_set_up(&splat);
  splat_run(&job);
  return job;
}

ON_GPU_AND_HOST(splat_describe, outputs_are_optional) {
  const SplatJob job = finished_job(GSPLAT_PLAN);
  const j3d_tensor matrix = new_matrix(&job);
  const j3d_splat_description depths = {.size = sizeof depths, .depths = columns_of(matrix).depths};
  OK(j3d_splat_describe(job.plan, &job.device.args, &depths, NULL));
  const float *got = on_host(matrix.data, element_count(matrix) * sizeof *got);
  for (int64_t i = 0; i < element_count(matrix); i++)
    cr_assert_eq(!isnan(got[i]), i % DESCRIBED_FLOATS == 2);
}

Test(splat_describe, refusals) {
  open_machine("sm_90a");
  SplatJob job = finished_job(GSPLAT_PLAN);
  const j3d_splat_args args = job.device.args;
  const j3d_splat_description good = columns_of(new_matrix(&job));
#define WITH_ARGS j3d_splat_describe(job.plan, &bad, &good, NULL)
#define WITH_OUTPUTS j3d_splat_describe(job.plan, &args, &bad, NULL)
  REFUSED(j3d_splat_describe(NULL, &args, &good, NULL), "`plan` is NULL");
  REFUSED(j3d_splat_describe(job.plan, &args, NULL, NULL), "j3d_splat_description is NULL");
  REFUSED_WITH(args, bad.radii = (j3d_tensor){0}, WITH_ARGS, "`radii` is missing");
  REFUSED_WITH(args, bad.quats.rows--, WITH_ARGS, "quats");
  REFUSED_WITH(good, bad.conics.cols = 2, WITH_OUTPUTS, "description->conics");
  REFUSED_WITH(good, bad.means2d.rows--, WITH_OUTPUTS, "description->means2d");
  REFUSED_WITH(good, bad.opacities = args.opacities, WITH_OUTPUTS, "overlap");
  job = finished_job(INRIA_PLAN);
  REFUSED(j3d_splat_describe(job.plan, &job.device.args, &good, NULL), "needs gsplat's convention");
}
