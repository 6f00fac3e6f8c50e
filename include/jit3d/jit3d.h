/* The whole public API. */
#ifndef JIT3D_JIT3D_H
#define JIT3D_JIT3D_H

#include "bev.h"
#include "cache.h"
#include "core.h"
#include "device.h"
#include "fps.h"
#include "net.h"
#include "op.h"
#include "operation.h"
#include "ops/all.h"
#include "sparse.h"
#include "spconv.h"
#include "splat.h"
#include "tooling.h"
#include "train.h"
#include "voxelize.h"

#endif
