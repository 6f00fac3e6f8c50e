/* The voxelizer as manifests see it. */
#pragma once

#include "autotune/operation.h"

extern const Operation VOXELIZE;
