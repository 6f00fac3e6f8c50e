/* Max and average pooling over a map's windows. */
#pragma once

#include "autotune/operation.h"

extern const Operation POOL;
