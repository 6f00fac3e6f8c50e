#include "runtime/gpu/rtc.h"

#include <stdlib.h>

enum { MAX_OPTIONS = 16 };

j3d_status rtc_open(size_t bytes, j3d_status (*bind)(Compiler *compiler, int driver_version),
                    int driver_version, Compiler **compiler) {
  Compiler *opened = calloc(1, bytes);
  if (!opened)
    return OUT_OF_MEMORY();
  const j3d_status status = bind(opened, driver_version);
  if (status == J3D_OK)
    *compiler = opened;
  else
    free(opened);
  return status;
}

void rtc_close(Compiler *compiler) { free(compiler); }

static j3d_status read_output(void *program, int (*get_size)(void *, size_t *), int (*get)(void *, char *),
                              Text *output) {
  size_t size = 0;
  if (get_size(program, &size) != 0 || size == 0)
    return FAIL(J3D_ERROR_COMPILE, "the compiler gave no output");
  *output = (Text){.data = calloc(size + 1, 1), .length = size, .capacity = size + 1};
  if (!output->data)
    return OUT_OF_MEMORY();
  return get(program, output->data) == 0 ? J3D_OK
                                         : FAIL(J3D_ERROR_COMPILE, "cannot read the compiler's output");
}

j3d_status rtc_compile(const RtcCalls *rtc, const Source *source, const char *const *options,
                       const char *const *more_options, Text *binary) {
  const char *all[MAX_OPTIONS];
  int count = 0;
  while (*options)
    all[count++] = *options++;
  while (*more_options)
    all[count++] = *more_options++;

  void *program;
  int error = rtc->create(&program, source->text.data, "jit3d.cu", 0, NULL, NULL);
  if (error)
    return FAIL(J3D_ERROR_COMPILE, "%s", rtc->error_string(error));
  j3d_status status;
  error = rtc->compile(program, count, all);
  if (error) {
    Text log = {0};
    read_output(program, rtc->log_size, rtc->read_log, &log);
    status = FAIL(J3D_ERROR_COMPILE, "%s\n%s", rtc->error_string(error),
                  *text_string(&log) ? log.data : "The log is empty; check that TMPDIR is writable.");
    text_free(&log);
  } else {
    status = read_output(program, rtc->code_size, rtc->code, binary);
  }
  rtc->destroy(&program);
  return status;
}
