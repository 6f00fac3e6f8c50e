/* The GPU instructions that the host backend emulates. */
#pragma once

#include "templates/prelude/host/emulator.h"

extern const Emulator EMULATOR;
