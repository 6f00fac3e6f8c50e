// One wave multiplies two 16 x 16 matrices through the tile interface.
J3D_TYPE(Element, f16, bf16, tf32, f32);

#include "prelude/tile.cuh"
#include "probes/probe.h"

J3D_KERNEL(product, ProbeArgs, WAVE, 2048) {
  auto &operands = shared_memory<Element[2][16][16], 2048>();
  for (int i = thread_index(); i < 512; i += WAVE)
    operands[i / 256][i / 16 % 16][i % 16] = static_cast<const Element *>(args.input)[i];
  sync_block();
  tile::Sums sums = {};
  for (int first = 0; first < 16; first += tile::DEPTH) {
    const auto a = [&](int row, int k) { return &operands[0][row][first + k]; };
    const auto b = [&](int k, int column) { return &operands[1][first + k][column]; };
    tile::multiply_add(sums, tile::load<tile::LEFT>(a), tile::load_transposed<tile::RIGHT, 1>(0, b));
  }
  for (int i = 0; i < tile::SUMS_PER_LANE; i++)
    static_cast<float *>(args.output)[tile::sum_row(i) * 16 + tile::sum_column(i)] = sums.at[i];
}
