/* What the tests share. Each test is a process of its own, run from the root of the checkout. */
#pragma once

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/jit3d.h>

#include "base/text.h"
#include "reference/random.h"

#define OK(call) check_ok(call, #call, __FILE__, __LINE__)
#define FAILS(call, status, fragment) check_fails(call, status, fragment, #call, __FILE__, __LINE__)
#define CONTAINS(text, fragment) check_contains(text, fragment, __FILE__, __LINE__)
void check_ok(j3d_status got, const char *call, const char *file, int line);
void check_fails(j3d_status got, j3d_status wanted, const char *fragment, const char *call, const char *file,
                 int line);
void check_contains(const char *text, const char *fragment, const char *file, int line);

#define REFUSED(call, fragment) FAILS(call, J3D_ERROR_ARGUMENT, fragment)

/* Makes one change to a copy of `good`, named `bad`, and expects the call to refuse it. */
#define REFUSED_WITH(good, change, call, fragment)                                                           \
  do {                                                                                                       \
    __auto_type bad = (good);                                                                                \
    (change);                                                                                                \
    REFUSED(call, fragment);                                                                                 \
  } while (0)

/* Memory that is freed when the test ends. */
void *keep(void *memory);
void *keep_plan(void *plan); /* of any family */
const char *text_of(const char *format, ...) PRINTF_LIKE(1);

/* ---- Machines ---- */

/* The context of the running test, which is closed when it ends. */
extern j3d_context *context;
/* The warnings that it has given. */
extern Text warnings;

/* Closes the present context first. `machine` is "gpu", which skips the test if there is none, or a target
 * for the host backend. Tuning is off unless the options ask for it. */
void open_machine(const char *machine);
void open_machine_with(const char *machine, j3d_context_options options);
void close_machine(void);
j3d_context_info machine_info(void);
/* A feature of configs/targets.yaml, in capitals. */
bool target_has(const char *feature);

#define ON_MACHINE(suite, name, machine)                                                                     \
  Test(suite, name##_##machine) {                                                                            \
    open_machine(#machine);                                                                                  \
    suite##_##name();                                                                                        \
  }

/* One body as several tests. */
#define ON_GPU_AND_HOST(suite, name)                                                                         \
  static void suite##_##name(void);                                                                          \
  ON_MACHINE(suite, name, gpu)                                                                               \
  ON_MACHINE(suite, name, sm_90a)                                                                            \
  static void suite##_##name(void)

/* The sanitizers would find nothing as these that they miss as the others. */
#ifdef __SANITIZE_ADDRESS__
#define ON_FURTHER_MACHINE(suite, name, machine)
#else
#define ON_FURTHER_MACHINE ON_MACHINE
#endif

/* Each pairing of wave size and features that a target has; tests/gen/targets.c checks that. */
#define ON_EVERY_MACHINE(suite, name)                                                                        \
  static void suite##_##name(void);                                                                          \
  ON_MACHINE(suite, name, sm_80)                                                                             \
  ON_MACHINE(suite, name, gfx942)                                                                            \
  ON_FURTHER_MACHINE(suite, name, sm_75)                                                                     \
  ON_FURTHER_MACHINE(suite, name, sm_120)                                                                    \
  ON_FURTHER_MACHINE(suite, name, gfx1100)                                                                   \
  ON_FURTHER_MACHINE(suite, name, gfx1201)                                                                   \
  ON_GPU_AND_HOST(suite, name)

/* Device memory that lasts as long as the context: a copy of `host`, or all ones if that is NULL. */
void *on_device(const void *host, size_t bytes);
void *on_host(const void *device, size_t bytes);
j3d_tensor tensor_on_device(const void *host, j3d_dtype dtype, int64_t rows, int64_t cols);

typedef struct {
  const char *items[2048];
  int count;
} Variants;

Variants *list_variants(const j3d_problem *problem, j3d_variant_set set);

/* ---- Skipping ---- */

/* In CI this fails instead. */
void skip_for_lack_of(const char *what);

/* A file of the reference data in ../shared, or JIT3D_TEST_DATA. Skips if the folder is absent. */
const char *shared_file(const char *name);

/* ---- Files and commands ---- */

/* A path in a folder of the running test's own. */
const char *scratch(const char *name);
const char *write_scratch(const char *name, const char *content);
const char *write_bytes(const char *path, const void *bytes, size_t length);
Text read_whole(const char *path);

typedef struct {
  int exit_code;
  const char *out, *err;
} Run;

/* A shell command, with the built jit3d on the PATH, in the test's folder. */
Run shell(const char *format, ...) PRINTF_LIKE(1);

/* The value of the last such key. */
int64_t json_field(const char *json, const char *key);
