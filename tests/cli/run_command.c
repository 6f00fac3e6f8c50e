/* jit3d run and jit3d ops, as a user runs them. */
#include "tests/support/recorded.h"

#define RUN "JIT3D_TUNE=off jit3d run --backend host "
#define WITH_PROBES "JIT3D_PLUGINS=$JIT3D_TEST_BUILD/probe.so "
#define MAP "submanifold_map coords=coords.npy batch=1 shape=8 kernel=3 "

#define SAVE(name, kind, values, ...)                                                                        \
  save(name, (Array){NULL,                                                                                   \
                     kind,                                                                                   \
                     sizeof *(values),                                                                       \
                     COUNT_OF(((int[]){__VA_ARGS__})),                                                       \
                     {__VA_ARGS__},                                                                          \
                     COUNT_OF(values),                                                                       \
                     (void *)(values)})

static void save(const char *name, Array array) {
  cr_assert(array_write_npy(scratch(name), &array), "%s", failure_message());
}

static Run expect(int exit_code, const char *command) {
  const Run run = shell("%s", command);
  cr_assert_eq(run.exit_code, exit_code, "%s: %s", command, run.err);
  return run;
}

static void expect_file(const char *name, const char *shape, j3d_dtype dtype, const float *values) {
  Array array;
  kept(array_read_npy(scratch(name), &array), &array);
  cr_assert_str_eq(array_shape_text(&array), shape);
  cr_assert_eq(array_dtype(&array), dtype);
  cr_assert_arr_eq(converted(array, J3D_F32), values, array.count * sizeof *values, "%s differs", name);
}

/* NumPy's own types, which are wider than the operators'. */
static void save_a_line(void) {
  const int64_t coords[] = {0, 1, 0, 2, 0, 5};
  const double features[] = {1, 10, 100}, weight[] = {1, 2, 3};
  SAVE("coords.npy", 'i', coords, 3, 2);
  SAVE("f.npy", 'f', features, 3, 1);
  SAVE("w.npy", 'f', weight, 1, 3, 1);
}

Test(run_command, infers_converts_and_cuts_to_the_count) {
  save_a_line();
  CONTAINS(expect(0, RUN "to_dense coords=coords.npy features=f.npy batch=1 shape=6 dense=d.npy").out,
           "d.npy: [1, 6, 1]; ");
  expect_file("d.npy", "[1, 6, 1]", J3D_F32, (float[]){0, 1, 10, 0, 0, 100});
  CONTAINS(expect(0, RUN "from_dense dense=d.npy dims=1 dtype=bf16 coords=c.npy features=g.npy --json").out,
           "{\"operator\": \"from_dense\", \"name\": \"coords\", \"output\": \"c.npy\", \"shape\": [3, 2]}");
  expect_file("c.npy", "[3, 2]", J3D_I32, (float[]){0, 1, 0, 2, 0, 5});
  expect_file("g.npy", "[3, 1]", J3D_F32, (float[]){1, 10, 100});
}

Test(run_command, chains_maps_and_layers) {
  save_a_line();
  expect(0, RUN MAP "conv input=f.npy weight=w.npy outputs=@sites output=first.npy "
                    "strided_map kind=regular kernel=2 stride=2 coords=@ batch=@ shape=@ out_coords=c.npy "
                    "pool kernel=@ input=@output inputs=@sites outputs=@capacity output=second.npy");
  expect_file("first.npy", "[3, 1]", J3D_F32, (float[]){32, 21, 200});
  expect_file("c.npy", "[3, 2]", J3D_I32, (float[]){0, 0, 0, 1, 0, 2});
  expect_file("second.npy", "[3, 1]", J3D_F32, (float[]){32, 21, 200});
}

Test(run_command, a_plugin_updates_lists_in_other_files) {
  const float a[] = {1, 2, 3, 4}, b[] = {5};
  const int32_t steps[] = {7};
  SAVE("a.npy", 'f', a, 2, 2);
  SAVE("b.npy", 'f', b, 1);
  save("steps.npy", (Array){NULL, 'i', sizeof *steps, .count = 1, .data = (void *)steps});
  expect(0, WITH_PROBES RUN "probe_step rate=2 weights=a.npy weights=b.npy changes=a.npy changes=b.npy "
                            "steps=steps.npy weights.out=a2.npy weights.out=b2.npy steps.out=steps2.npy");
  expect_file("a2.npy", "[2, 2]", J3D_F32, (float[]){3, 6, 9, 12});
  expect_file("b2.npy", "[1]", J3D_F32, (float[]){15});
  expect_file("steps2.npy", "[]", J3D_I32, (float[]){8});
  expect_file("a.npy", "[2, 2]", J3D_F32, a);
}

Test(run_command, a_failure_says_why_and_changes_no_file) {
  static const struct {
    int exit_code;
    const char *words, *message;
  } CALLS[] = {
      {2, "cnov", "unknown operator 'cnov'"},
      {2, "fps point=f.npy", "fps has no argument `point`"},
      {2, "fps samples=many", "`samples` is 'many'"},
      {2, "fps samples=1 samples=2", "`samples` is given twice"},
      {2, "fps points=f.npy points=f.npy", "`points` is given twice"},
      {2, "fps points.out=old.npy", "both read and written"},
      {2, "fps points=f.npy samples=1", "no output has a file"},
      {2, "fps points=f.npy samples=1 indices=./f.npy", "would replace"},
      {2, "fps points=f.npy samples=1 indices=old.npy gathered=./old.npy", "are both"},
      {2, "conv input=f.npy output=old.npy", "none has the handle `map`"},
      {2, MAP "map=old.npy", "only passes from one operator to a later one"},
      {2, MAP "conv input=@nothing", "none has the tensor `nothing`"},
      {1, "fps points=f.npy indices=old.npy", "fps needs `samples`"},
      {1, "fps points=absent.npy samples=1 indices=old.npy", "absent.npy"},
      {1, "fps points=w.npy samples=1 indices=old.npy", "`points` has shape [1, 3, 1]"},
      {1, "to_dense coords=f.npy features=f.npy batch=1 shape=6 dense=old.npy", "must hold integers"},
      {1, "to_dense coords=coords.npy features=f.npy batch=1 shape=5 dense=old.npy", "outside"},
      {1, "to_dense coords=coords.npy features=f.npy batch=1 shape=6 dense=old.npy fps", "fps: fps needs"},
  };
  save_a_line();
  expect(0, "echo old >old.npy && cksum *.npy >before");
  for (int i = 0; i < COUNT_OF(CALLS); i++)
    CONTAINS(expect(CALLS[i].exit_code, text_of(RUN "%s", CALLS[i].words)).err, CALLS[i].message);
  expect(0, "cksum *.npy | cmp - before");
}

Test(run_command, ops_tells_what_is_declared) {
  CONTAINS(expect(0, WITH_PROBES "jit3d ops").out, "\nprobe_step ");
  const char *arguments = expect(0, "jit3d ops conv").out;
  CONTAINS(arguments, "in     dtype [inputs, in_channels]\n");
  CONTAINS(arguments, "; default identity\n");
  CONTAINS(expect(0, "jit3d ops fps --json").out, "\"variants\": [\"block\", \"cluster\", \"rounds\"]");
  CONTAINS(expect(0, "jit3d ops --header $ROOT/tests/conformance/probe.yaml").out, "} probe_step_call;");
  CONTAINS(expect(1, "echo 'operators: {a: {sizes: 1}}' >a.yaml && jit3d ops --header a.yaml").err,
           "a.yaml:1");
  CONTAINS(expect(2, "jit3d ops conv --markdown").err, "no operator");
}
