/* An application's own operations, brought into the command. */
#pragma once

#include <stdbool.h>

/* Calls jit3d_plugin in each shared library of JIT3D_PLUGINS, a list of paths with colons between. Only the
 * first call does anything. */
bool plugins_load(void);
