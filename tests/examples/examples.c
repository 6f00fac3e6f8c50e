/* examples/backbone.c and examples/fit_image.c, as a user runs them. */
#include "tests/support/support.h"

#define NETWORK "$ROOT/tests/fixtures/network-version-1.safetensors"

static const char ON_HOST[] = "JIT3D_BACKEND=host";

static const char *on_gpu(void) {
  open_machine("gpu");
  return "JIT3D_BACKEND=cuda";
}

static Run run_backbone(const char *settings, const char *scan) {
  return shell("%s JIT3D_TUNE=off $JIT3D_TEST_BUILD/examples/backbone " NETWORK " %s bev.bin", settings,
               scan);
}

/* Points in a square of `side` metres. */
static void write_scan(const char *name, int count, double side) {
  Random random = {count};
  float *points = keep(calloc(count + 1, sizeof(float[4])));
  const double corner[] = {0, -side / 2, -3, 0}, extent[] = {side, side, 4, 1};
  for (int i = 0; i < count * 4; i++)
    points[i] = (float)(corner[i % 4] + extent[i % 4] * random_unit(&random));
  write_bytes(scratch(name), points, count * sizeof(float[4]));
}

/* tests/net/ holds the same file against an oracle. */
static void expect_backbone_like_the_command(const char *backend) {
  write_scan("scan.bin", 300, 15);
  const Run run = run_backbone(backend, "scan.bin");
  cr_assert_eq(run.exit_code, 0, "%s", run.err);
  cr_assert_str_eq(run.out, "300 points to bev, f16 1 x 16 x 20 x 18\n");
  const Run same_bytes = shell("%s JIT3D_TUNE=off jit3d net run " NETWORK
                               " scan.bin bev=bev.npy && tail -c 11520 bev.npy | cmp - bev.bin",
                               backend);
  cr_assert_eq(same_bytes.exit_code, 0, "%s%s", same_bytes.out, same_bytes.err);

  write_scan("scattered.bin", 1500, 70);
  const Run overflowing = run_backbone(backend, "scattered.bin");
  cr_assert_eq(overflowing.exit_code, 1);
  CONTAINS(overflowing.err, "node 'voxelize' has");
}

Test(examples, backbone_agrees_with_the_command_host) { expect_backbone_like_the_command(ON_HOST); }
Test(examples, backbone_agrees_with_the_command_gpu) { expect_backbone_like_the_command(on_gpu()); }

Test(examples, backbone_runs_frozen_after_warming_host) {
  write_scan("scan.bin", 30, 5);
  const Run warm = shell("%s jit3d warm " NETWORK " --target gfx942 --cache warm.db", ON_HOST);
  cr_assert_eq(warm.exit_code, 0, "%s", warm.err);
  const Run run =
      run_backbone(text_of("%s JIT3D_TARGET=gfx942 JIT3D_CACHE=warm.db JIT3D_FROZEN=1", ON_HOST), "scan.bin");
  cr_assert_eq(run.exit_code, 0, "%s", run.err);
}

Test(examples, backbone_refuses_bad_files) {
  write_scratch("short.bin", "half a point");
  const Run cut = run_backbone(ON_HOST, "short.bin"), absent = run_backbone(ON_HOST, "absent.bin");
  cr_assert(cut.exit_code == 1 && absent.exit_code == 1);
  CONTAINS(cut.err, "short.bin: does not hold whole points");
  CONTAINS(absent.err, "absent.bin: cannot be read");
}

static Run fit_image(const char *backend, int steps) {
  return shell("%s JIT3D_TUNE=off $JIT3D_TEST_BUILD/examples/fit_image %d", backend, steps);
}

static double loss_at(Run run, int step) {
  const char *label = text_of("step %d: loss ", step);
  CONTAINS(run.out, label);
  return strtod(strstr(run.out, label) + strlen(label), NULL);
}

static void expect_loss_to_fall(const char *backend, int steps, double factor) {
  const Run run = fit_image(backend, steps);
  cr_assert_eq(run.exit_code, 0, "%s", run.err);
  cr_assert_lt(loss_at(run, steps), loss_at(run, 1) / factor, "%s", run.out);
}

Test(examples, fit_image_lowers_its_loss_host) { expect_loss_to_fall(ON_HOST, 20, 10); }
Test(examples, fit_image_lowers_its_loss_gpu) { expect_loss_to_fall(on_gpu(), 200, 100); }

Test(examples, fit_image_fails_unless_its_loss_falls) {
  const Run run = fit_image(ON_HOST, 1);
  cr_assert_eq(run.exit_code, 1);
  CONTAINS(run.err, "did not fall");
}
