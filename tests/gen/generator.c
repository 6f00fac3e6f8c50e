/* Templates to source text, and the expressions in them. */
#include "base/expression.h"
#include "tests/support/support.h"

static const char *source;

static j3d_status take_source(void *user, const char *text) {
  (void)user;
  source = text_of("%s", text);
  return J3D_OK;
}

static j3d_status emit(const char *target, const char *name, const char *parameters) {
  open_machine_with(target, (j3d_context_options){.compile_only = true});
  return j3d_emit(context, name, parameters, take_source, NULL);
}

Test(generator, specialises_for_parameters_and_target) {
  OK(emit("sm_90a", "spconv/conv_wgmma", "Element=bf16 IN_CHANNELS=048 TILE_ROWS=192"));
  CONTAINS(source, "using Element = bf16;");
  CONTAINS(source, "constexpr int IN_CHANNELS = 48;");
  CONTAINS(source, "constexpr int OUT_CHANNELS = 64;");
  CONTAINS(source, "constexpr int THREADS = 384");
  CONTAINS(source, "DEFINE_WGMMA(32, \"{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, "
                   "%15}\", \"%16, %17\", \"{%16, %17, %18, %19}, %20\", \"+f\"(d[0]),");
  cr_assert(!strstr(source, "#include") && !strstr(source, "amdgcn"));
  OK(emit("gfx942", "spconv/conv_mma", ""));
  CONTAINS(source, "#define WAVE 64");
  CONTAINS(source, "__builtin_amdgcn_mfma_f32_16x16x16f16");
}

Test(generator, bad_parameters_are_named) {
  FAILS(emit("sm_80", "fps/block", "THREDS=64"), J3D_ERROR_ARGUMENT,
        "no parameter THREDS; it has THREADS POINTS");
  FAILS(emit("sm_80", "fps/block", "THREADS=65"), J3D_ERROR_ARGUMENT, "THREADS is 65, but must be one of");
  FAILS(emit("sm_80", "spconv/conv_mma", "STAGES=9"), J3D_ERROR_ARGUMENT,
        "STAGES is 9, but must be from 2 to 8");
  FAILS(emit("sm_80", "spconv/conv_mma", "STAGES=two"), J3D_ERROR_ARGUMENT, "STAGES is two");
  FAILS(emit("sm_80", "spconv/conv_mma", "STAGES=2;exit"), J3D_ERROR_ARGUMENT, "STAGES is '2;exit'");
  FAILS(emit("sm_80", "spconv/conv_mma", "STAGES=2 STAGES=3"), J3D_ERROR_ARGUMENT, "STAGES is given twice");
  FAILS(emit("sm_80", "spconv/conv_mma", "STAGES"), J3D_ERROR_ARGUMENT, "expected NAME=VALUE");
  FAILS(emit("sm_80", "spconv/nothing", ""), J3D_ERROR_ARGUMENT, "there is no templates/spconv/nothing.cu");
}

Test(generator, what_cannot_be_met_does_not_apply) {
  FAILS(emit("sm_80", "spconv/conv_wgmma", ""), J3D_ERROR_UNSUPPORTED, "HAS_WGMMA is false on sm_80");
  FAILS(emit("sm_80", "spconv/conv_mma", "Element=f64"), J3D_ERROR_UNSUPPORTED, "Element is f64");
  FAILS(emit("gfx942", "spconv/conv_mma", "TILE_ROWS=128 TILE_COLS=128"), J3D_ERROR_UNSUPPORTED,
        "the stages cannot hold 16 rows of sums for every wave");
  FAILS(emit("sm_86", "spconv/conv_mma", "TILE_ROWS=128 TILE_COLS=128 STAGES=8"), J3D_ERROR_UNSUPPORTED,
        "bytes of shared memory, but sm_86 has 101376");
}

Test(generator, broken_templates_give_their_line) {
  static const char *const CASES[][2] = {
      {"\n\nJ3D_CONST(A, B + 1);\n", "t.cu:3: in 'B + 1': B is not a known number"},
      {"J3D_CONST(A,\n  1);\nJ3D_CONSTANT(B, 1);\n", "t.cu:3: unknown directive J3D_CONSTANT"},
      {"J3D_RANGE(A, 1);\n", "cannot take 2 arguments"},
      {"J3D_CONST(A, (1);\n", "closing parenthesis"},
      {"#include <stdint.h>\n", "t.cu:1: a template may only include other templates"},
      {"J3D_OPERAND_LISTS(M, 2000000000);\n", "t.cu:1: the width is 2000000000"},
      {"int nothing;\n", "declares no J3D_KERNEL"},
  };
  setenv("JIT3D_TEMPLATE_DIR", scratch(""), 1);
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    write_scratch("t.cu", CASES[i][0]);
    FAILS(emit("sm_80", "t", ""), J3D_ERROR_CONFIG, CASES[i][1]);
  }
}

Test(generator, a_new_gpu_needs_no_rebuild) {
  OK(emit("sm_103", "spconv/conv_mma", ""));
  cr_assert(same(machine_info().target, "sm_103") && machine_info().shared_bytes == 227 << 10);
  FAILS(emit("sm_91", "spconv/conv_wgmma", ""), J3D_ERROR_UNSUPPORTED, "HAS_WGMMA");
  setenv("JIT3D_CONFIG_DIR", scratch(""), 1);
  write_scratch("targets.yaml",
                text_of("%s  sm_131: {backend: cuda, wave: 32, shared_kib: 300, features: [mma_sync]}\n",
                        read_whole("configs/targets.yaml").data));
  OK(emit("sm_131", "spconv/conv_mma", ""));
  CONTAINS(source, "#define HAS_ASYNC_COPY 0");
}

#define EXPECT_AS_IN_C(expression)                                                                           \
  do {                                                                                                       \
    OK(expression_evaluate(#expression, &scope, &value));                                                    \
    cr_assert_eq(value, (int64_t)(expression), "%s", #expression);                                           \
  } while (0)

Test(generator, expressions_mean_what_they_do_in_c) {
  enum { A = 7, B = 3 };
  typedef uint16_t T;
  Params scope = {0};
  int64_t value;
  OK(params_add(&scope, "A=7 B=3 T=bf16"));
  EXPECT_AS_IN_C(A - B - 1 + A * B / 2 % 4);
  EXPECT_AS_IN_C((A <= B) + (A >= 7) * 2 + (B != 3) + 16 / sizeof(T));
  EXPECT_AS_IN_C(A == 7 || (B == 4 && A < 0));
  EXPECT_AS_IN_C(!(A > B) ? 1 : B > 5 ? 2 : 3);
  OK(params_set(&scope, "Type", "bf16"));
  OK(expression_evaluate("2 * same_type(Type, bf16) + same_type(Type, f16)", &scope, &value));
  cr_assert_eq(value, 2);
  OK(expression_evaluate("1 || 0 && 0", &scope, &value));
  cr_assert_eq(value, 1);
  OK(expression_evaluate("min(A, B) + max(A, 9) * ceil_div(A, B) + round_up(A, 4)", &scope, &value));
  cr_assert_eq(value, 3 + 9 * 3 + 8);
  FAILS(expression_evaluate("A / (B - 3)", &scope, &value), J3D_ERROR_CONFIG, "cannot evaluate 7 / 0");
  FAILS(expression_evaluate("A B", &scope, &value), J3D_ERROR_CONFIG, "unexpected 'B'");
  FAILS(expression_evaluate("4000000000 * 4000000000", &scope, &value), J3D_ERROR_CONFIG, "cannot evaluate");
}
