// What is blended beside the colours.
#pragma once

#include "splat/colours.cuh"

J3D_CHOICE(DEPTH, 0, 1);
J3D_CHOICE(INVERSE_DEPTH, 0, 1);
