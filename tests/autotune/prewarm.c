/* Record a run, warm its manifest, and run other frames from that cache alone, with no compiler. */
#include <math.h>

#include "autotune/selection.h"
#include "ops/core/registry.h"
#include "tests/ops/bev/bev_job.h"
#include "tests/ops/fps/fps_job.h"
#include "tests/ops/sparse/sparse_oracles.h"
#include "tests/ops/spconv/layers.h"
#include "tests/ops/splat/splat_job.h"
#include "tests/ops/voxelize/voxelize_jobs.h"

/* Plans for a frame of this size, runs it, and holds the results against the reference. */
typedef void (*Program)(int64_t size);

static void convolve(int64_t size) {
  Random random = {size};
  const ConvCase layer = usual_layer(&random, J3D_REGULAR, size);
  conv_verify(&layer, NULL);
  const PoolRun pool = pool_set_up(&layer, J3D_POOL_MAX);
  pool_verify_run(&layer, &pool);
}

static void voxelize_and_combine(int64_t size) {
  const j3d_voxelize_desc desc = cubic_grid(3, 0.25f, -2, 2, 3);
  const j3d_voxelize_args args =
      voxelize_args(&desc, random_points(1, size, 4, 2.5f, true), size, 4, size, 0);
  voxelize_both_ways(&desc, &args);
  setting = (Setting){.dtype = J3D_F16, .channels = 72, .margin = (int)(size % 2)};
  verify_all(random_sparse(3, size, 2));
}

/* An odd size also puts the tensors off their alignment. */
static void pool_into_bev(int64_t size) {
  Random random = {size};
  const BevSpacing spacing = {.lead = (int)(size % 2)};
  j3d_bev_map map = {.batch = 1, .z = 1, .x = 7, .y = 5, .points = 6 * size};
  for (int fused = 0; fused < 2; fused++) {
    const BevGeometry geometry = bev_scattered(&random, map);
    const j3d_bev_desc desc = {.dtype = J3D_F32, .channels = 4, .fused = fused};
    bev_verify_job(bev_set_up(desc, &geometry, bev_describe(&random, &geometry, FROM_COORDS), spacing));
    map.depths = 3, map.height = 2, map.width = (int32_t)size;
  }
}

static void sample(int64_t size) { fps_verify(&(FpsCase){.rows = size, .samples = 5}); }

static void rasterize(int64_t size) {
  splat_verify(
      splat_random_case((j3d_splat_desc){.size = sizeof(j3d_splat_desc), .backward = 1},
                        (SplatShape){.count = (int)size, .width = 40, .height = 30, .most_size = 4}));
}

/* Frames that would take the host minutes are at least planned, and must not have to make do. */
static void expect_every_size_warm(const char *path) {
  j3d_manifest *manifest;
  const j3d_problem *problems;
  size_t count;
  OK(j3d_manifest_load(path, &manifest));
  OK(j3d_manifest_problems(manifest, &problems, &count));
  cr_assert_gt(count, 0);
  for (size_t i = 0; i < count; i++) {
    Problem problem;
    Selection selection;
    int64_t size;
    OK(problem_resolve(&problems[i], &problem, &size));
    OK(selection_create(context, &problem, &(PlanOptions){0}, &selection));
    for (int bucket = FIRST_BUCKET; bucket <= LAST_BUCKET; bucket++)
      cr_assert_str_neq(selection.buckets[bucket].origin, "cached", "%s, bucket %d", problem.text, bucket);
    selection_free(&selection);
  }
  j3d_manifest_destroy(manifest);
}

static void hide_compilers(void) {
  setenv("JIT3D_CXX", "/nonexistent/c++", 1);
  setenv("JIT3D_NVRTC", "/nonexistent/libnvrtc.so", 1);
}

/* The recording is the host's even for a GPU, so that this process has never had a reason to load NVRTC. */
static void expect_promise(Program program, const char *machine, bool deterministic, int64_t large) {
  const char *manifest = scratch("run.yaml"), *cache = scratch("shipped/cache.db");
  open_machine(machine);
  const char *backend = text_of("%s", machine_info().backend), *target = text_of("%s", machine_info().target);
  open_machine_with(target, (j3d_context_options){.record = manifest, .deterministic = deterministic});
  program(300);
  cr_assert_eq(warnings.length, 0, "%s", warnings.data);

  const Run warm = shell("CUDA_VISIBLE_DEVICES= jit3d warm run.yaml --backend %s --target %s --cache %s && "
                         "cp %s before.db && chmod -R a-w shipped",
                         backend, target, cache, cache);
  cr_assert_eq(warm.exit_code, 0, "%s", warm.err);

  hide_compilers();
  setenv("JIT3D_FROZEN", "1", 1);
  open_machine_with(machine, (j3d_context_options){.cache = cache, .deterministic = deterministic});
  program(7);
  program(large);
  expect_every_size_warm(manifest);
  cr_assert(machine_info().compiled == 0 && machine_info().cache_hits > 0);
  cr_assert_eq(warnings.length, 0, "%s", warnings.data);
  cr_assert_null(strstr(read_whole("/proc/self/maps").data, "libnvrtc"));
  cr_assert_eq(shell("chmod -R u+w shipped && cmp before.db %s", cache).exit_code, 0);
}

Test(prewarm, convolution_host) { expect_promise(convolve, "sm_90a", false, 3001); }
Test(prewarm, sparse_operators_host) { expect_promise(voxelize_and_combine, "sm_90a", false, 3001); }
Test(prewarm, bev_host) { expect_promise(pool_into_bev, "sm_90a", false, 9001); }
Test(prewarm, sampling_host) { expect_promise(sample, "sm_90a", false, 9001); }
/* Here the first defaults do not fit, which must not be taken for their missing from the cache. */
Test(prewarm, deterministic_rasterizer_in_64_kib_host) { expect_promise(rasterize, "gfx942", true, 3001); }

Test(prewarm, convolution_gpu) { expect_promise(convolve, "gpu", false, 70001); }
Test(prewarm, deterministic_convolution_gpu) { expect_promise(convolve, "gpu", true, 70001); }
Test(prewarm, sparse_operators_gpu) { expect_promise(voxelize_and_combine, "gpu", false, 60001); }
Test(prewarm, bev_gpu) { expect_promise(pool_into_bev, "gpu", false, 9001); }
Test(prewarm, deterministic_bev_gpu) { expect_promise(pool_into_bev, "gpu", true, 9001); }
Test(prewarm, sampling_gpu) { expect_promise(sample, "gpu", false, 1000001); }
Test(prewarm, rasterizer_gpu) { expect_promise(rasterize, "gpu", false, 9001); }
Test(prewarm, deterministic_rasterizer_gpu) { expect_promise(rasterize, "gpu", true, 9001); }

/* Ground around the sensor, as a KITTI scan. */
static void write_scan(const char *name, int count) {
  Random random = {count};
  float(*points)[4] = keep(calloc(count, sizeof *points));
  const double side = 0.06 * sqrt(count);
  for (int i = 0; i < count; i++) {
    points[i][0] = (float)(5 + side * random_unit(&random));
    points[i][1] = (float)(side * (random_unit(&random) - 0.5));
    points[i][2] = (float)(-1.65 + 0.02 * random_unit(&random));
    points[i][3] = (float)random_unit(&random);
  }
  write_bytes(scratch(name), points, count * sizeof *points);
}

/* As a user does it, a process a step. The loader's own log tells which of them opened NVRTC. */
Test(prewarm, an_application_never_loads_nvrtc_gpu) {
  open_machine("gpu");
  write_scan("scan.bin", 400);
  setenv("JIT3D_TUNE", "off", 1);
  setenv("JIT3D_TARGET", machine_info().target, 1);
  const char *network = "$ROOT/tests/fixtures/network-version-1.safetensors";
  const char *backbone = text_of("LD_DEBUG=files $JIT3D_TEST_BUILD/examples/backbone %s", network);
  const char *frames = "scan.bin bev.bin && cksum bev.bin";
  const Run wanted = shell("JIT3D_CACHE=cold.db %s %s", backbone, frames);
  cr_assert_eq(wanted.exit_code, 0, "%s", wanted.out);
  CONTAINS(wanted.err, "libnvrtc");

  const Run warm = shell("CUDA_VISIBLE_DEVICES= jit3d warm %s --target %s --cache app.db && chmod a-w app.db",
                         network, machine_info().target);
  cr_assert_eq(warm.exit_code, 0, "%s", warm.err);
  hide_compilers();
  const Run frozen =
      shell("JIT3D_CACHE=empty.db JIT3D_SHIPPED_CACHE=app.db JIT3D_FROZEN=1 %s %s", backbone, frames);
  cr_assert_eq(frozen.exit_code, 0, "%s", frozen.out);
  CONTAINS(frozen.err, "libcuda.so");
  cr_assert_null(strstr(frozen.err, "libnvrtc"));
  cr_assert_str_eq(frozen.out, wanted.out);
}
