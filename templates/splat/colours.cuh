// Where colours come from.
#pragma once

J3D_RANGE(FEATURES, 0, 0, 4096); // ready ones, or 0 for spherical harmonics
J3D_CONST(COLOURS, FEATURES ? FEATURES : 3);
