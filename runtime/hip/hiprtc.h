/* The hip backend's compiler. */
#pragma once

#include "runtime/backend.h"

extern const char *const HIPRTC_OPTIONS[];

j3d_status hiprtc_open(int driver_version, Compiler **compiler);
j3d_status hiprtc_compile(Compiler *compiler, const Target *target, const Source *source, Text *binary);
