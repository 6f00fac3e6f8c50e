/* Wrong calls of BEV pooling. */
#include <math.h>

#include "tests/ops/bev/bev_job.h"

static const j3d_bev_desc PLAIN = {.size = sizeof PLAIN, .dtype = J3D_F32, .channels = 4},
                          FUSED = {.size = sizeof FUSED, .dtype = J3D_F32, .channels = 4, .fused = true};

/* 48 points of 16 pixels in 30 cells, with the map built. */
static BevJob good_job(j3d_bev_desc desc, BevOrigin origin) {
  const j3d_bev_map map = {
      .batch = 2, .z = 1, .x = 3, .y = 5, .points = 48, .depths = 3, .height = 2, .width = 4};
  Random random = {1};
  const BevGeometry scattered = bev_scattered(&random, map), geometry = bev_grouped(&random, &scattered);
  BevJob job = bev_set_up_from(desc, &geometry, origin);
  OK(bev_build(&job));
  return job;
}

static void *shifted(void *memory, int bytes) { return (char *)memory + bytes; }

Test(bev_errors, descriptions) {
  open_machine("sm_90a");
  j3d_bev_plan *plan;
#define PLAN j3d_bev_plan_create(context, &bad, &plan)
  REFUSED_WITH(PLAIN, bad.size = 0, PLAN, "j3d_bev_desc.size is 0");
  REFUSED_WITH(PLAIN, bad.dtype = J3D_I32, PLAN, "i32");
  REFUSED_WITH(FUSED, bad.dtype = J3D_F64, PLAN, "f64");
  REFUSED_WITH(PLAIN, bad.dtype = 0, PLAN, "dtype");
  REFUSED_WITH(PLAIN, bad.channels = 0, PLAN, "channels is 0");
  REFUSED_WITH(FUSED, bad.channels = 65537, PLAN, "channels is 65537");
  REFUSED_WITH(PLAIN, bad.points.min = -1, PLAN, "the sizes are min -1");
  REFUSED_WITH(PLAIN, bad.variant = "nonesuch", PLAN, "'nonesuch' is none of the variants");
  cr_assert_null(plan);
  REFUSED(j3d_bev_plan_create(NULL, &PLAIN, &plan), "context");
  REFUSED(j3d_bev_plan_create(context, NULL, &plan), "the j3d_bev_desc is NULL");
  REFUSED(j3d_bev_plan_create(context, &PLAIN, NULL), "`plan` is NULL");
  REFUSED(j3d_bev_plan_choice(NULL, 1, &(j3d_choice){0}), "`plan` is NULL");
  j3d_bev_plan_destroy(NULL);
}

/* Every call that takes a map checks it. */
static void expect_bad_map(const BevJob *job, j3d_bev_map *map, const char *fragment) {
  REFUSED(j3d_bev_map_bytes(job->plan, map, &(size_t){0}), fragment);
  REFUSED(j3d_bev_workspace_bytes(job->plan, map, &(size_t){0}), fragment);
  REFUSED(j3d_bev_map_build(job->plan, &job->source, map, NULL), fragment);
  REFUSED(j3d_bev_forward(job->plan, map, &job->args, NULL), fragment);
  REFUSED(j3d_bev_backward(job->plan, map, &job->args, &job->gradients, NULL), fragment);
}

#define BAD_MAP(change, fragment)                                                                            \
  do {                                                                                                       \
    j3d_bev_map map = job.map;                                                                               \
    (change);                                                                                                \
    expect_bad_map(&job, &map, fragment);                                                                    \
  } while (0)

Test(bev_errors, maps) {
  open_machine("sm_90a");
  BevJob job = good_job(FUSED, FROM_COORDS);
  expect_bad_map(&job, NULL, "the j3d_bev_map is NULL");
  expect_bad_map(&(BevJob){0}, &job.map, "`plan` is NULL");
  BAD_MAP(map.size = 0, "j3d_bev_map.size is 0");
  BAD_MAP(map.batch = 0, "`batch` 0");
  BAD_MAP(map.z = -1, "`z` -1");
  BAD_MAP(map.x = map.y = 1 << 15, "fewer than 2^31");
  BAD_MAP(map.batch = map.z = map.x = map.y = 1 << 16, "fewer than 2^31");
  BAD_MAP(map.points = -1, "`points` is -1");
  BAD_MAP(map.points = 1 << 28, "`points` is 268435456");
  BAD_MAP(map.passes = 3, "`passes` is 3");
  BAD_MAP(map.depths = 0, "`depths` 0");
  BAD_MAP(map.height = 5, "48 points are not whole images");
  BAD_MAP(map.height = map.width = 1 << 16, "not whole images");
  REFUSED(j3d_bev_map_bytes(job.plan, &job.map, NULL), "`bytes` is NULL");
  REFUSED(j3d_bev_workspace_bytes(job.plan, &job.map, NULL), "`bytes` is NULL");

#define BUILD_INTO j3d_bev_map_build(job.plan, &job.source, &bad, NULL)
  REFUSED_WITH(job.map, bad.memory = NULL, BUILD_INTO, "`memory` is NULL");
  REFUSED_WITH(job.map, bad.memory_bytes--, BUILD_INTO, "that j3d_bev_map_bytes gives");
  REFUSED_WITH(job.map, bad.memory = shifted(bad.memory, 8), BUILD_INTO, "aligned to 16 bytes");
  REFUSED_WITH(job.map, bad.memory = job.source.coords.data, BUILD_INTO, "`memory` overlaps `coords`");
#define POOL_BY j3d_bev_forward(job.plan, &bad, &job.args, NULL)
  REFUSED_WITH(job.map, bad.contents = 0, POOL_BY, "has not been built");
  REFUSED_WITH(job.map, bad.memory_bytes = 16, POOL_BY, "`memory` holds 16 bytes");
  bev_verify_job(job);
}

Test(bev_errors, a_map_from_another_kind_of_plan) {
  open_machine("sm_90a");
  j3d_bev_desc deterministic = PLAIN;
  deterministic.deterministic = true;
  const BevJob jobs[] = {good_job(FUSED, FROM_COORDS), good_job(PLAIN, FROM_COORDS),
                         good_job(deterministic, FROM_COORDS)};
  for (int i = 1; i < COUNT_OF(jobs); i++)
    REFUSED(j3d_bev_forward(jobs[i].plan, &jobs[i - 1].map, &jobs[i].args, NULL),
            "another `fused` or `deterministic`");
  for (int i = 0; i < COUNT_OF(jobs); i++)
    bev_tear_down(&jobs[i]);
}

Test(bev_errors, a_map_serves_the_passes_that_it_was_built_for) {
  open_machine("sm_90a");
  BevJob job = good_job(PLAIN, FROM_COORDS);
  job.map.passes = J3D_BEV_FORWARD_ONLY;
  OK(bev_build(&job));
  job.map.passes = 0;
  REFUSED(j3d_bev_backward(job.plan, &job.map, &job.args, &job.gradients, NULL), "built for other `passes`");
  bev_tear_down(&job);
}

#define BAD_SOURCE(change, fragment)                                                                         \
  REFUSED_WITH(job.source, change, j3d_bev_map_build(job.plan, &bad, &job.map, NULL), fragment)

Test(bev_errors, sources) {
  open_machine("sm_90a");
  BevJob job = good_job(PLAIN, FROM_COORDS);
  const j3d_tensor coords = job.source.coords, none = {0};
  REFUSED(j3d_bev_map_build(job.plan, NULL, &job.map, NULL), "the j3d_bev_source is NULL");
  BAD_SOURCE(bad.size = 0, "j3d_bev_source.size is 0");
  BAD_SOURCE(bad.coords = none, "0 sources were given");
  BAD_SOURCE(bad.coords.dtype = J3D_I64, "`coords` has dtype i64");
  BAD_SOURCE(bad.coords.cols = 3, "`coords` has shape [48, 3], but must be [48, 4]");
  BAD_SOURCE(bad.coords.rows = 47, "`coords` has shape [47, 4]");
  BAD_SOURCE(bad.coords.data = NULL, "`coords` has 48 rows, but its data is NULL");
  BAD_SOURCE(bad.workspace = NULL, "`workspace` is NULL");
  BAD_SOURCE(bad.workspace_bytes = 16, "that j3d_bev_workspace_bytes gives");
  BAD_SOURCE(bad.workspace = job.map.memory, "`memory` overlaps `workspace`");
  bev_verify_job(job);

  job = good_job(PLAIN, FROM_POSITIONS);
  BAD_SOURCE(bad.coords = coords, "2 sources were given");
  BAD_SOURCE(bad.positions.dtype = J3D_F16, "`positions` has dtype f16");
  BAD_SOURCE(bad.positions.cols = 2, "`positions` has shape [48, 2]");
  BAD_SOURCE(bad.step[1] = 0, "`step` is 0.3,0,20");
  BAD_SOURCE(bad.step[2] = INFINITY, "`step` is 0.3,0.8,inf");
  BAD_SOURCE(bad.lower[0] = NAN, "`lower` is nan,2,-10");
  REFUSED_WITH(job.map, (bad.batch = 5, bad.y = 2), BUILD_INTO, "48 `positions` do not make 5 equal samples");
  bev_verify_job(job);

  job = good_job(PLAIN, FROM_INTERVALS);
  BAD_SOURCE(bad.coords = none, "`coords`");
  BAD_SOURCE(bad.starts = none, "`starts`");
  BAD_SOURCE(bad.lengths = none, "`lengths`");
  BAD_SOURCE(bad.lengths.rows--, "`lengths` has shape");
  BAD_SOURCE(bad.starts.dtype = J3D_I64, "`starts` has dtype i64");
  bev_verify_job(job);

  job = good_job(FUSED, FROM_RANKS);
  BAD_SOURCE(bad.coords = coords, "2 sources were given");
  BAD_SOURCE(bad.ranks_bev = none, "`ranks_bev`");
  BAD_SOURCE(bad.ranks_depth = none, "`ranks_depth`");
  BAD_SOURCE(bad.ranks_depth.rows--, "`ranks_depth` has shape");
  BAD_SOURCE(bad.ranks_feat.rows--, "`ranks_feat` has shape");
  BAD_SOURCE(bad.starts = bad.ranks_bev, "`lengths`");
  BAD_SOURCE((bad.starts = bad.lengths = bad.ranks_bev, bad.workspace = NULL), "`workspace` is NULL");
  BAD_SOURCE((bad.starts = bad.lengths = bad.ranks_bev, bad.ranks_feat = none,
              bad.ranks_bev.rows = bad.ranks_depth.rows = 49),
             "the ranks have 49 rows, but there are 48 points");
  BAD_SOURCE(bad.ranks_bev.dtype = J3D_F32, "`ranks_bev` has dtype f32");
  bev_verify_job(job);
}

#define BAD_ARGS(change, fragment)                                                                           \
  REFUSED_WITH(job.args, change, j3d_bev_forward(job.plan, &job.map, &bad, NULL), fragment)
#define BAD_GRADIENTS(change, fragment)                                                                      \
  REFUSED_WITH(job.gradients, change, j3d_bev_backward(job.plan, &job.map, &job.args, &bad, NULL), fragment)

Test(bev_errors, plain_passes) {
  open_machine("sm_90a");
  const BevJob job = good_job(PLAIN, FROM_COORDS);
  const j3d_tensor depth = tensor_on_device(NULL, J3D_F32, 48, 1);
  REFUSED(j3d_bev_forward(job.plan, &job.map, NULL, NULL), "the j3d_bev_args is NULL");
  BAD_ARGS(bad.size = 0, "j3d_bev_args.size is 0");
  BAD_ARGS(bad.features.dtype = J3D_F16, "`features` has dtype f16, but must be f32");
  BAD_ARGS(bad.features.rows = 47, "`features` has shape [47, 4], but must be [48, 4]");
  BAD_ARGS(bad.features.row_stride = 3, "`features` has a row stride of 3");
  BAD_ARGS(bad.features.data = shifted(bad.features.data, 2), "not aligned for f32");
  BAD_ARGS(bad.depth = depth, "`depth` is given, but the plan is not `fused`");
  BAD_ARGS(bad.grid.rows = 15, "`grid` has shape [15, 4], but must be [30, 4]");
  BAD_ARGS(bad.grid.data = NULL, "`grid` has 30 rows, but its data is NULL");
  BAD_ARGS(bad.grid.data = bad.features.data, "`grid` overlaps `features`");
  BAD_ARGS(bad.grid.data = job.map.memory, "`grid` overlaps `memory`");
  BAD_ARGS(bad.workspace_bytes = 0, "that j3d_bev_workspace_bytes gives");
  BAD_ARGS(bad.workspace = shifted(bad.workspace, 4), "aligned to 16 bytes");

  REFUSED(j3d_bev_backward(job.plan, &job.map, &job.args, NULL, NULL), "the j3d_bev_gradients is NULL");
  BAD_GRADIENTS(bad.size = 0, "j3d_bev_gradients.size is 0");
  BAD_GRADIENTS(bad.grid.cols = 3, "`gradients.grid` has shape [30, 3]");
  BAD_GRADIENTS(bad.features = (j3d_tensor){0}, "`gradients.features`");
  BAD_GRADIENTS(bad.depth = depth, "`gradients.depth` is given, but the plan is not `fused`");
  BAD_GRADIENTS(bad.grid.data = bad.features.data, "`gradients.features` overlaps `gradients.grid`");
  bev_verify_job(job);
}

Test(bev_errors, fused_passes) {
  open_machine("sm_90a");
  const BevJob job = good_job(
      (j3d_bev_desc){.dtype = J3D_F16, .channels = 10, .channels_first = true, .fused = true}, FROM_RANKS);
  BAD_ARGS(bad.features.rows = 48, "`features` has shape [48, 10], but must be [16, 10]");
  BAD_ARGS(bad.depth = (j3d_tensor){0}, "`depth`");
  BAD_ARGS(bad.depth.dtype = J3D_F32, "`depth` has dtype f32, but must be f16");
  BAD_ARGS(bad.depth.row_stride = 2, "`depth` has a row stride of 2, but must be dense");
  BAD_ARGS((bad.grid.rows = 30, bad.grid.cols = 10), "`grid` has shape [30, 10], but must be [20, 15]");
  BAD_ARGS(bad.depth.data = bad.grid.data, "`grid` overlaps `depth`");

  BAD_GRADIENTS(bad.features = bad.depth = (j3d_tensor){0}, "`gradients.features`");
  BAD_GRADIENTS(bad.depth.rows = 16, "`gradients.depth` has shape [16, 1], but must be [48, 1]");
  BAD_GRADIENTS(bad.depth.data = job.args.depth.data, "`gradients.depth` overlaps `depth`");
  BAD_GRADIENTS(bad.features.data = job.args.features.data, "`gradients.features` overlaps `features`");
#define BACKWARD_FROM j3d_bev_backward(job.plan, &job.map, &bad, &job.gradients, NULL)
  REFUSED_WITH(job.args, bad.features = (j3d_tensor){0}, BACKWARD_FROM, "`features`");
  REFUSED_WITH(job.args, bad.workspace = NULL, BACKWARD_FROM, "`workspace` is NULL");
  bev_verify_job(job);
}
