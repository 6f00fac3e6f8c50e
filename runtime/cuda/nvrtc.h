/* The cuda backend's compiler. */
#pragma once

#include "runtime/backend.h"

extern const char *const NVRTC_OPTIONS[];

j3d_status nvrtc_open(int driver_version, Compiler **compiler);
void nvrtc_aim(Compiler *compiler, const Target *target);
j3d_status nvrtc_compile(Compiler *compiler, const Target *target, const Source *source, Text *binary);
