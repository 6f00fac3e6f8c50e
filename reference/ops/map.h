/* The map that a case built, as the oracles take it. */
#pragma once

#include "reference/conv.h"
#include "reference/ops/grid.h"

/* The sites and geometry of the case's first step, which has been found right. It points into that call. */
ConvCase case_on_map(const j3d_run *run);

/* J3D_ERROR_MISMATCH for a verdict that fails. */
j3d_status report_verdict(const char *name, bool has_memory, const ConvVerdict *verdict);
