/* The host backend's compiler: the system's C++ compiler, run as a process. */
#pragma once

#include "runtime/backend.h"

extern const char *const CXX_OPTIONS[];

j3d_status cxx_open(int driver_version, Compiler **compiler);
void cxx_close(Compiler *compiler);
j3d_status cxx_compile(Compiler *compiler, const Target *target, const Source *source, Text *binary);
