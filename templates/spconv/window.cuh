// The kernel's extent, for the templates that build maps. Sizes past DIMS are 1.
#pragma once

J3D_RANGE(DIMS, 3, 1, 4);
J3D_RANGE(KERNEL_0, 3, 1, 4095);
J3D_RANGE(KERNEL_1, 3, 1, 4095);
J3D_RANGE(KERNEL_2, 3, 1, 4095);
J3D_RANGE(KERNEL_3, 1, 1, 4095);
J3D_CONST(TAPS, KERNEL_0 * KERNEL_1 * KERNEL_2 * KERNEL_3);

#include "spconv/grid.cuh"
#include "spconv/table.cuh"

PURE int per_axis(int axis, int first, int second, int third, int fourth) {
  return axis == 0 ? first : axis == 1 ? second : axis == 2 ? third : fourth;
}

PURE int kernel_size(int axis) { return per_axis(axis, KERNEL_0, KERNEL_1, KERNEL_2, KERNEL_3); }

DEVICE MapState built_state(int inputs, int input_capacity, int outputs, int output_capacity) {
  MapState state = {};
  state.tables[FORWARD] = {outputs, output_capacity, {1}};
  state.tables[REVERSE] = {inputs, input_capacity, {}};
  state.reached = outputs;
  return state;
}
