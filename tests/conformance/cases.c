/* Every declared case against its reference, and proof that a wrong result would not pass. */
#include "ops/core/registry.h"
#include "reference/values.h"
#include "tests/conformance/trials.h"

#define CASE_OPTIONS(...) (&(j3d_case_options){.size = sizeof(j3d_case_options), __VA_ARGS__})

static j3d_status run_case(void *options, const j3d_case *each) {
  cr_expect_eq(j3d_case_run(context, each, options), J3D_OK, "%s/%s: %s", each->problem.operation, each->name,
               j3d_last_error());
  return J3D_OK;
}

ON_EVERY_MACHINE(conformance, cases_pass) {
  OK(jit3d_plugin());
  OK(j3d_cases("test", run_case, CASE_OPTIONS()));
  OK(j3d_cases("test", run_case, CASE_OPTIONS(.padded = true)));
  OK(j3d_cases("test", run_case, CASE_OPTIONS(.in_graph = true)));
}

static j3d_status run_shrunk(void *options, const j3d_case *each) {
  j3d_case shrunk = *each;
  shrunk.problem.size = min_i64(each->problem.size, 300);
  return run_case(options, &shrunk);
}

static void conformance_bench_cases_pass(void) { OK(j3d_cases("bench", run_shrunk, CASE_OPTIONS())); }
ON_MACHINE(conformance, bench_cases_pass, gfx942)
ON_MACHINE(conformance, bench_cases_pass, gpu)

/* ---- Coverage ---- */

static Text operators_run;

static void note_operators(Trial *trial, const char *name) {
  (void)name;
  FOR_EACH_STEP(step, trial)
    text_printf(&operators_run, " %s ", step->host.op->name);
}

static j3d_status expect_run(void *user, const char *op) {
  (void)user;
  cr_expect(strstr(text_string(&operators_run), text_of(" %s ", op)), "no `test` case runs %s", op);
  return J3D_OK;
}

/* ---- Spoilt results ---- */

/* Floats become 5% larger, and integers 2. */
static void spoil(const j3d_tensor *tensor) {
  for (int64_t i = 0; i < tensor->rows * tensor->cols; i++) {
    const double value = value_load(tensor->dtype, tensor->data, i);
    value_store(tensor->dtype, tensor->data, i, value_rounding(tensor->dtype) ? 1.05 * value : value + 2);
  }
}

/* Other steps are left out, for their references take time and would read the spoilt values. */
static void expect_caught(Trial *trial, const Step *step, const Slot *slot, const char *name) {
  const size_t bytes = tensor_bytes(&slot->host);
  void *right = keep(memcpy(malloc(bytes), slot->host.data, bytes));
  for (int is_unwritten = 0; is_unwritten < 2; is_unwritten++) {
    spoil(&slot->host);
    OK(is_unwritten ? slot_poison(trial, slot) : slot_upload(trial, slot, slot->host.data));
    cr_expect_eq(trial_check_step(trial, step), J3D_ERROR_MISMATCH, "%s passes with `%s` %s", name,
                 slot->argument->name, is_unwritten ? "unwritten" : "spoilt");
  }
  OK(slot_upload(trial, slot, right));
  memcpy(slot->host.data, right, bytes);
}

static bool is_compared(const Argument *argument) {
  const Node compare = node_get(argument->node, "compare");
  const char *word = "";
  if (compare.yaml && compare.yaml->type == YAML_SCALAR_NODE)
    OK(node_string(compare, &word));
  return argument->direction & OUT && argument->kind < BUFFER && !same(word, "none");
}

static void spoil_each_output(Trial *trial, const char *name) {
  note_operators(trial, name);
  FOR_EACH_STEP(step, trial) {
    FOR_EACH_ARGUMENT(argument, step->host.op) {
      const Slot *slot = step->slots[index_of(&step->host, argument)];
      if (!slot || !is_compared(argument))
        continue;
      OK(slot_download(trial, slot));
      expect_caught(trial, step, slot, name);
    }
    OK(trial_check_step(trial, step));
  }
}

static void conformance_every_operator_and_output_is_checked(void) {
  for_each_trial(spoil_each_output);
  OK(j3d_ops(expect_run, NULL));
  text_free(&operators_run);
}
ON_MACHINE(conformance, every_operator_and_output_is_checked, gfx942)

ON_GPU_AND_HOST(conformance, planted_kernels_fail) {
  static const char *const MESSAGES[] = {"output[69][", "a gap beside the rows of `output`",
                                         "output[69][0] is ", "the input `input` was written", "nan"};
  OK(jit3d_plugin());
  for (int i = 0; i < COUNT_OF(MESSAGES); i++) {
    const j3d_case flawed = {"test", "rank_two", {"probe", text_of("flaw=%d", 1 + i), 0}};
    FAILS(j3d_case_run(context, &flawed, CASE_OPTIONS(.padded = true)), J3D_ERROR_MISMATCH, MESSAGES[i]);
    FAILS(j3d_case_run(context, &flawed, CASE_OPTIONS(.padded = true, .in_graph = true)), J3D_ERROR_MISMATCH,
          MESSAGES[i]);
  }
}

/* The probes list these as benchmarks, so that the other tests pass them by. */
Test(conformance, mistakes_in_a_case_are_named) {
  static const char *const CASES[][2] = {{"no_capacity", "needs `capacity`, for the shape of `kept`"},
                                         {"no_extent", "needs `channels`"},
                                         {"no_lengths", "needs `lengths`"},
                                         {"misspelt", "none of the case's operators has this argument"},
                                         {"out_of_range", "`channels` is 65"}};
  open_machine("sm_90a");
  OK(jit3d_plugin());
  for (int i = 0; i < COUNT_OF(CASES); i++)
    FAILS(j3d_case_run(context, &(j3d_case){"bench", CASES[i][0], {"probe", "", 0}}, CASE_OPTIONS()),
          J3D_ERROR_CONFIG, CASES[i][1]);
}
