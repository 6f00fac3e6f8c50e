/* The vendors' compilers, which need no GPU, and what happens without them. */
#include <unistd.h>

#include "tests/ops/spconv/jobs.h"
#include "tests/support/probes.h"

static const j3d_problem CONV = {"conv", "dtype=f16 in_channels=64", 0};

static void open_compiler(const char *backend, const char *target, const char *cache) {
  const char *name;
  open_machine_with(target, (j3d_context_options){.backend = backend, .compile_only = true, .cache = cache});
  if (j3d_context_compiler(context, &name) != J3D_OK)
    skip_for_lack_of(starts_with(target, "sm_") ? "NVRTC" : "hipRTC");
}

static j3d_status warm_template(const char *name) {
  Request request = {0};
  FORMAT(request.name, "%s", name);
  return modules_warm(context, &request, 1);
}

static j3d_status warm_if_it_applies(void *left_out, const char *name) {
  const j3d_status status = warm_template(name);
  *(int *)left_out += status == J3D_ERROR_UNSUPPORTED;
  return status == J3D_ERROR_UNSUPPORTED ? J3D_OK : status;
}

/* Every template as it stands, and each dtype's defaults from narrow to wide. */
static void compile_defaults(const char *target, int templates_left_out, const char *f16_variant) {
  static const j3d_problem PROBLEMS[] = {
      {"conv", "dtype=f16 in_channels=5 out_channels=16", 0},
      {"conv", "dtype=bf16 in_channels=256", 0},
      {"conv", "dtype=f32 in_channels=64", 0},
      {"conv", "dtype=f16 in_channels=128", 0},
      {"conv", "dtype=tf32 in_channels=64", 0},
      {"conv_backward", "dtype=f16 in_channels=5 out_channels=16", 0},
      {"conv_backward", "dtype=bf16 in_channels=256", 0},
      {"conv_backward", "dtype=tf32 in_channels=64", 0},
      {"bev", "dtype=bf16 channels=10 channels_first=1 deterministic=1", 0},
      {"bev_fused", "dtype=f16 channels=80 channels_first=1", 0},
      {"bev_fused", "dtype=f32 channels=1030 deterministic=1", 0},
      {"fps", "", 1000},
      {"fps", "dtype=f16 few_samples=1", 16384},
      {"fps", "dtype=f64 dims=7", 100000},
      {"splat",
       "convention=gsplat features=40 alpha=1 depth=1 backward=1 absolute_gradient=1 deterministic=1", 0}};
  int left_out = 0;
  open_compiler(NULL, target, NULL);
  OK(j3d_templates(warm_if_it_applies, &left_out));
  cr_assert_eq(left_out, templates_left_out, "%d templates were left out", left_out);
  for (int i = 0; i < COUNT_OF(PROBLEMS); i++)
    OK(j3d_compile(context, &PROBLEMS[i], list_variants(&PROBLEMS[i], J3D_VARIANTS_DEFAULT)->items[0]));
  cr_assert(starts_with(list_variants(&CONV, J3D_VARIANTS_DEFAULT)->items[0], f16_variant));
}

Test(compilers, defaults_for_sm_75) { compile_defaults("sm_75", 8, "mma"); }
Test(compilers, defaults_for_sm_80) { compile_defaults("sm_80", 8, "mma"); }
Test(compilers, defaults_for_sm_90a) { compile_defaults("sm_90a", 0, "persistent"); }
Test(compilers, defaults_for_sm_120) { compile_defaults("sm_120", 7, "mma"); }
Test(compilers, defaults_for_gfx942) { compile_defaults("gfx942", 8, "mma"); }
Test(compilers, defaults_for_gfx1100) { compile_defaults("gfx1100", 8, "mma"); }

static void use_old_nvrtc(void) {
  static const char PATH[] = ".toolchains/nvrtc-11.8/nvidia/cuda_nvrtc/lib/libnvrtc.so.11.2";
  if (access(PATH, F_OK) != 0)
    skip_for_lack_of("NVRTC 11.8");
  setenv("JIT3D_NVRTC", keep(realpath(PATH, NULL)), 1);
}

Test(compilers, one_command_warms_for_both_vendors_without_a_gpu) {
  open_compiler("hip", "gfx942", "");
  open_compiler("cuda", "sm_80", "");
  write_scratch("m.yaml", "problems: [{operation: sparse_add, dtype: f16, channels: 8}]");
  const Run run =
      shell("env -u JIT3D_BACKEND CUDA_VISIBLE_DEVICES= jit3d warm m.yaml --target sm_80 --target gfx942 "
            "--cache app.db && jit3d cache list --cache app.db");
  cr_assert_eq(run.exit_code, 0, "%s", run.err);
  CONTAINS(run.out, "binary  cuda sm_80");
  CONTAINS(run.out, "binary  hip  gfx942");
}

Test(compilers, an_old_nvrtc_leaves_wgmma_out) {
  use_old_nvrtc();
  compile_defaults("sm_90a", 6, "mma");
  FAILS(warm_template("spconv/conv_wgmma"), J3D_ERROR_UNSUPPORTED, "version 12.0 or later, not NVRTC 11.8");
  FAILS(warm_template("fps/cluster"), J3D_ERROR_UNSUPPORTED, "version 12.1 or later, not NVRTC 11.8");
}

Test(compilers, an_old_nvrtc_runs_on_gpu) {
  open_machine_with("gpu", (j3d_context_options){.cache = ""});
  use_old_nvrtc();
  const ConvCase layer = random_layer(&(Random){1}, J3D_BF16, 64, 64, "3x3x3", 1000);
  const ConvRun run = conv_set_up(&layer, NULL);
  j3d_choice choice;
  OK(j3d_conv_plan_choice(run.plan, J3D_FORWARD, 1000, &choice));
  cr_assert(starts_with(choice.variant, "mma"));
  conv_expect_right(&layer, conv_execute(&run), choice.variant);
}

Test(compilers, warming_rebuilds_what_another_compiler_made) {
  open_compiler(NULL, "sm_80", scratch("cache.db"));
  OK(warm_template("fps/block"));
  OK(warm_template("fps/block"));
  cr_assert(machine_info().compiled == 1 && machine_info().cache_hits == 1);
  use_old_nvrtc();
  open_compiler(NULL, "sm_80", scratch("cache.db"));
  OK(warm_template("fps/block"));
  cr_assert_eq(machine_info().compiled, 1);
}

static void expect_error_in_template(const char *backend, const char *target, const char *place) {
  setenv("JIT3D_TEMPLATE_DIR", scratch(""), 1);
  write_scratch("mine/broken.cu", "#include \"common/hash.cuh\"\nJ3D_CONST(THREADS,\n          "
                                  "64);\nJ3D_KERNEL(broken, HashTable, THREADS, 0) {\n  misspelt();\n}\n");
  open_compiler(backend, target, NULL);
  FAILS(warm_template("mine/broken"), J3D_ERROR_COMPILE, place);
}

Test(compilers, nvrtc_errors_point_at_the_template) {
  expect_error_in_template(NULL, "sm_80", "templates/mine/broken.cu(5)");
}
Test(compilers, hiprtc_errors_point_at_the_template) {
  expect_error_in_template(NULL, "gfx942", "templates/mine/broken.cu:5");
}
Test(compilers, host_errors_point_at_the_template) {
  expect_error_in_template("host", "sm_80", "templates/mine/broken.cu:5");
}

Test(compilers, hiprtc_never_sees_a_target_that_would_crash_it) {
  setenv("JIT3D_CONFIG_DIR", scratch(""), 1);
  write_scratch("targets.yaml", text_of("%s  gfx9999: {backend: hip, wave: 64, shared_kib: 64}\n",
                                        read_whole("configs/targets.yaml").data));
  open_compiler(NULL, "gfx9999", NULL);
  FAILS(warm_template("fps/block"), J3D_ERROR_UNAVAILABLE, "cannot compile for gfx9999");
}

Test(compilers, a_missing_one_is_named_with_its_cure) {
  static const char *const CASES[][4] = {{"cuda", "sm_80", "JIT3D_NVRTC", "cannot load NVRTC"},
                                         {"hip", "gfx942", "JIT3D_HIPRTC", "cannot load hipRTC"},
                                         {"host", "sm_80", "JIT3D_CXX", "needs a C++ compiler"}};
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    setenv(CASES[i][2], scratch("absent"), 1);
    open_machine_with(CASES[i][1], (j3d_context_options){.backend = CASES[i][0], .compile_only = true});
    FAILS(warm_template("fps/block"), J3D_ERROR_UNAVAILABLE, CASES[i][3]);
    CONTAINS(j3d_last_error(), text_of("set %s to", CASES[i][2]));
  }
}

Test(compilers, a_missing_driver_is_named_with_its_cure) {
  setenv("JIT3D_CUDA_DRIVER", scratch("absent"), 1);
  FAILS(j3d_context_open(NULL, &context), J3D_ERROR_UNAVAILABLE, "no CUDA driver");
  CONTAINS(j3d_last_error(), "JIT3D_BACKEND=host");
  cr_assert_null(context);
  setenv("JIT3D_CUDA_DRIVER", "libm.so.6", 1);
  FAILS(j3d_context_open(NULL, &context), J3D_ERROR_UNAVAILABLE, "lacks cuInit");
}
