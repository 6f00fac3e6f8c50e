#include "runtime/rtc.h"

#include <stdlib.h>

#include "runtime/library.h"

enum { MAX_OPTIONS = 16 };

j3d_status rtc_bind(Rtc *rtc, void *library, const char *prefix, const char *code) {
  const struct {
    const char *verb, *noun, *suffix;
    size_t offset;
  } calls[] = {
      {"Create", "Program", "", offsetof(Rtc, create)},
      {"Destroy", "Program", "", offsetof(Rtc, destroy)},
      {"Compile", "Program", "", offsetof(Rtc, compile)},
      {"Get", "ProgramLog", "Size", offsetof(Rtc, log_size)},
      {"Get", "ProgramLog", "", offsetof(Rtc, log)},
      {"Get", code, "Size", offsetof(Rtc, code_size)},
      {"Get", code, "", offsetof(Rtc, code)},
      {"Get", "ErrorString", "", offsetof(Rtc, error_string)},
  };
  for (int i = 0; i < COUNT_OF(calls); i++) {
    char name[2 * WORD_BYTES];
    FORMAT(name, "%s%s%s%s", prefix, calls[i].verb, calls[i].noun, calls[i].suffix);
    TRY(library_bind(library, prefix, &(Symbol){name, calls[i].offset}, 1, rtc));
  }
  return J3D_OK;
}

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

j3d_status rtc_compile(const Rtc *rtc, const Source *source, const char *const *options,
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
    read_output(program, rtc->log_size, rtc->log, &log);
    status = FAIL(J3D_ERROR_COMPILE, "%s\n%s", rtc->error_string(error),
                  *text_string(&log) ? log.data : "The log is empty; check that TMPDIR is writable.");
    text_free(&log);
  } else {
    status = read_output(program, rtc->code_size, rtc->code, binary);
  }
  rtc->destroy(&program);
  return status;
}
