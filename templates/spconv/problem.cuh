// What every convolution variant is specialised for. Each declares its own Element first. The channels are
// those of one of the layer's CHANNEL_GROUPS.
#pragma once

J3D_RANGE(IN_CHANNELS, 64, 1, 65536);
J3D_RANGE(OUT_CHANNELS, 64, 1, 65536);
J3D_RANGE(CHANNEL_GROUPS, 1, 1, 65536);
J3D_RANGE(TAPS, 27, 1, 4095);
J3D_CHOICE(ALIGNED, 1, 0); // whether rows are as aligned as those of dense tensors that start on 16 bytes

#include "spconv/chunk.cuh"
#include "spconv/table.cuh"
