#include "tests/standin/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/gpu/api.h"
#include "tests/standin/core.h"

typedef struct {
  const char *source;
  char *output;
  bool is_ptx;
} Program;

static int create(void **handle, const char *source, const char *name, int headers, const char *const *texts,
                  const char *const *names) {
  EXPECT(source && name && !headers && !texts && !names);
  Program *program = *handle = calloc(1, sizeof *program);
  EXPECT(program);
  program->source = source;
  return 0;
}

static int destroy(void **handle) {
  free(((Program *)*handle)->output);
  free(*handle);
  return 0;
}

static bool is_known(const char *arch) {
  for (const char *const *known = KNOWN_ARCHS; *known; known++)
    if (IS_CUDA ? capability_of(*known) == capability_of(arch) : strcmp(strrchr(*known, '-') + 1, arch) == 0)
      return true;
  return false;
}

static int compile(void *handle, int count, const char *const *options) {
  Program *program = handle;
  const char *arch = NULL;
  for (int i = 0; i < count; i++)
    if (strstr(options[i], IS_CUDA ? "-arch=" : "--offload-arch=") == options[i])
      arch = strchr(options[i], '=') + 1;
  EXPECT(arch && is_known(arch));
  program->is_ptx = strstr(arch, "compute_") == arch;
  EXPECT(asprintf(&program->output, program->is_ptx ? "\n.target sm%s\n%s" : "code for %s\n%s",
                  program->is_ptx ? strchr(arch, '_') : arch, program->source) > 0);
  return 0;
}

static int output_size(const Program *program, bool is_ptx, size_t *size) {
  *size = program->output && program->is_ptx == is_ptx ? strlen(program->output) + 1 : 0;
  return 0;
}

static int code_size(void *program, size_t *size) { return output_size(program, false, size); }
int ptx_size(void *program, size_t *size) { return output_size(program, true, size); }

static int code(void *handle, char *bytes) {
  const Program *program = handle;
  memcpy(bytes, program->output, strlen(program->output) + 1);
  return 0;
}

int ptx(void *program, char *text) { return code(program, text); }

static int log_size(void *program, size_t *size) {
  EXPECT(program);
  *size = sizeof standin.complaint;
  return 0;
}

static int read_log(void *program, char *text) {
  EXPECT(program);
  memcpy(text, standin.complaint, sizeof standin.complaint);
  return 0;
}

static const char *error_string(int error) { return error ? "the stand-in failed" : "success"; }

RTC_CALLS(EXPORT_COMMON)
