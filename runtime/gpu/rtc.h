/* NVRTC and hipRTC have one interface under two prefixes; this drives either. */
#pragma once

#include "runtime/backend.h"
#include "runtime/gpu/api.h"

/* Gives a zeroed Compiler of `bytes` to `bind`, and keeps it if that succeeds. */
j3d_status rtc_open(size_t bytes, j3d_status (*bind)(Compiler *compiler, int driver_version),
                    int driver_version, Compiler **compiler);
void rtc_close(Compiler *compiler);

/* Both lists of options end with NULL. */
j3d_status rtc_compile(const RtcCalls *rtc, const Source *source, const char *const *options,
                       const char *const *more_options, Text *binary);
