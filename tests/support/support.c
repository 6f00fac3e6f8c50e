#include "tests/support/support.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/cache/database.h"
#include "runtime/context.h"

j3d_context *context;
Text warnings;
static Text plans, host_memory, device_memory; /* arrays of pointers */

void check_ok(j3d_status got, const char *call, const char *file, int line) {
  cr_assert_eq(got, J3D_OK, "%s:%d: %s: %s", file, line, call, j3d_last_error());
}

void check_fails(j3d_status got, j3d_status wanted, const char *fragment, const char *call, const char *file,
                 int line) {
  cr_assert_eq(got, wanted, "%s:%d: %s gave %d, not %d: %s", file, line, call, got, wanted, j3d_last_error());
  check_contains(j3d_last_error(), fragment, file, line);
}

void check_contains(const char *text, const char *fragment, const char *file, int line) {
  cr_assert(strstr(text, fragment), "%s:%d: '%s' is not in: %.3000s", file, line, fragment, text);
}

static void *pop(Text *pointers) {
  pointers->length -= sizeof(void *);
  return *(void **)(pointers->data + pointers->length);
}

__attribute__((destructor)) static void free_kept(void) {
  while (plans.length)
    j3d_operation_plan_destroy(pop(&plans));
  while (host_memory.length)
    free(pop(&host_memory));
}

void *keep(void *memory) {
  cr_assert(memory, "out of memory");
  text_append(&host_memory, &memory, sizeof memory);
  return memory;
}

void *keep_plan(void *plan) {
  text_append(&plans, &plan, sizeof plan);
  return plan;
}

static const char *text_of_list(const char *format, va_list arguments) {
  char *text = NULL;
  return keep(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

const char *text_of(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = text_of_list(format, arguments);
  va_end(arguments);
  return text;
}

static void collect_warning(void *user, const char *message) {
  (void)user;
  text_printf(&warnings, "%s\n", message);
}

void close_machine(void) {
  while (device_memory.length)
    j3d_free(context, pop(&device_memory));
  j3d_context_close(context);
  context = NULL;
  text_free(&warnings);
}

void open_machine_with(const char *machine, j3d_context_options options) {
  close_machine();
  const bool is_gpu = same(machine, "gpu");
  options.size = sizeof options;
  options.backend = is_gpu ? "cuda" : options.compile_only ? options.backend : "host";
  options.target = is_gpu ? environment("JIT3D_TEST_GPU_TARGET") : machine;
  options.tune = options.tune ? options.tune : J3D_TUNE_OFF;
  options.warn = collect_warning;
  const j3d_status status = j3d_context_open(&options, &context);
  if (is_gpu && status == J3D_ERROR_UNAVAILABLE)
    cr_skip_test("skipped: needs an NVIDIA GPU");
  OK(status);
  atexit(close_machine); /* registered after the driver's own handlers, so it runs before them */
}

void open_machine(const char *machine) { open_machine_with(machine, (j3d_context_options){0}); }

j3d_context_info machine_info(void) {
  j3d_context_info info = {.size = sizeof info};
  OK(j3d_context_query(context, &info));
  return info;
}

bool target_has(const char *feature) {
  return params_number(&context->target.features, text_of("HAS_%s", feature));
}

void *on_device(const void *host, size_t bytes) {
  void *device;
  OK(j3d_malloc(context, bytes, &device));
  text_append(&device_memory, &device, sizeof device);
  OK(host ? j3d_upload(context, device, host, bytes, NULL) : j3d_fill(context, device, 0xff, bytes, NULL));
  OK(j3d_stream_wait(context, NULL));
  return device;
}

void *on_host(const void *device, size_t bytes) {
  void *host = keep(malloc(bytes + 1));
  OK(j3d_download(context, host, device, bytes, NULL));
  return host;
}

j3d_tensor tensor_on_device(const void *host, j3d_dtype dtype, int64_t rows, int64_t cols) {
  return (j3d_tensor){.data = on_device(host, rows * cols * j3d_dtype_bytes(dtype)),
                      .dtype = dtype,
                      .rows = rows,
                      .cols = cols};
}

static j3d_status add_variant(void *user, const char *variant) {
  Variants *variants = user;
  cr_assert_lt(variants->count, COUNT_OF(variants->items));
  variants->items[variants->count++] = text_of("%s", variant);
  return J3D_OK;
}

Variants *list_variants(const j3d_problem *problem, j3d_variant_set set) {
  Variants *variants = keep(calloc(1, sizeof *variants));
  OK(j3d_variants(context, problem, set, add_variant, variants));
  cr_assert_gt(variants->count, 0);
  return variants;
}

void skip_for_lack_of(const char *what) {
  cr_assert(!environment("CI"), "CI needs %s: %s", what, j3d_last_error());
  cr_skip_test("skipped: needs %s; `make toolchains` fetches it", what);
}

const char *shared_file(const char *name) {
  const char *folder = environment("JIT3D_TEST_DATA") ? environment("JIT3D_TEST_DATA") : "../shared";
  if (access(folder, F_OK) != 0)
    cr_skip_test("skipped: needs the reference data in ../shared, or in JIT3D_TEST_DATA");
  return text_of("%s/%s", (const char *)keep(realpath(folder, NULL)), name);
}

const char *scratch(const char *name) {
  const char *folder = text_of("%s/test-scratch/%s.%s", getenv("JIT3D_TEST_BUILD"),
                               criterion_current_test->category, criterion_current_test->name);
  close(open_private(text_of("%s/.keep", folder), O_RDONLY));
  return text_of("%s/%s", folder, name);
}

const char *write_bytes(const char *path, const void *bytes, size_t length) {
  const int file = open_private(path, O_WRONLY | O_TRUNC);
  cr_assert_eq(write(file, bytes, length), (ssize_t)length, "cannot write %s", path);
  close(file);
  return path;
}

const char *write_scratch(const char *name, const char *content) {
  return write_bytes(scratch(name), content, strlen(content));
}

Text read_whole(const char *path) {
  Text text = {0};
  text_append(&text, "", 0);
  OK(text_read_file(&text, path, 1 << 30));
  keep(text.data);
  return text;
}

Run shell(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *command = text_of_list(format, arguments);
  va_end(arguments);
  const int status = system(text_of("ROOT=$PWD; cd '%s' && PATH=$JIT3D_TEST_BUILD:$PATH && (%s) >.out 2>.err",
                                    scratch(""), command));
  cr_assert(WIFEXITED(status), "%s", command);
  return (Run){WEXITSTATUS(status), read_whole(scratch(".out")).data, read_whole(scratch(".err")).data};
}

int64_t json_field(const char *json, const char *key) {
  const char *label = text_of("\"%s\": ", key), *last = NULL;
  for (const char *at = json; (at = strstr(at, label)); at++)
    last = at;
  cr_assert(last, "no %s in: %s", key, json);
  return strtoll(last + strlen(label), NULL, 10);
}
