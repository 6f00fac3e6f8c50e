/* NVRTC and hipRTC have one interface under two prefixes; this drives either. */
#pragma once

#include "runtime/backend.h"

typedef struct {
  int (*create)(void **program, const char *source, const char *name, int headers, const char *const *texts,
                const char *const *names);
  int (*destroy)(void **program);
  int (*compile)(void *program, int count, const char *const *options);
  int (*log_size)(void *program, size_t *size);
  int (*log)(void *program, char *log);
  int (*code_size)(void *program, size_t *size);
  int (*code)(void *program, char *code);
  const char *(*error_string)(int error);
} Rtc;

/* `code` is what the library calls its output: "CUBIN" or "Code". */
j3d_status rtc_bind(Rtc *rtc, void *library, const char *prefix, const char *code);

/* Both lists of options end with NULL. */
j3d_status rtc_compile(const Rtc *rtc, const Source *source, const char *const *options,
                       const char *const *more_options, Text *binary);
