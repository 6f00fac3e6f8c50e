// f32 convolution on the split operands of split.cuh. Each warpgroup takes 64 of the tile's rows and all of
// its columns. A thread splits the weights that it has copied, where they lie, and its own inputs into
// registers. One that is about to store a sum that is not finite takes it again, straight from global memory.
J3D_TYPE(Element, f32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_ROWS, 128, 64, 256);
J3D_CHOICE(TILE_COLS, 64, 32, 96, 128);
J3D_RANGE(STAGES, 3, 2, 8);
J3D_CONST(SPLIT, 1);
J3D_CONST(THREADS, 2 * TILE_ROWS);
J3D_REQUIRE(THREADS * (TILE_COLS + 64) <= 65536, "the sums do not fit in registers");

#include "spconv/split_products.cuh"
#include "spconv/warpgroup_tile.cuh"

#include "spconv/implicit_gemm.cuh"

// A row of weights becomes 64 bytes of high parts and 64 of middle ones. The low parts have a panel of their
// own, whose halves take turns, since a warpgroup may be a step ahead of another.
J3D_CONST(LOW_PARTS_OFFSET, ceil_div(SHARED_BYTES, 1024) * 1024);
J3D_CONST(ALL_SHARED_BYTES, LOW_PARTS_OFFSET + TILE_COLS * 128);

// Over the taps of this launch.
DEVICE float plain_sum(const Tile &tile, int row, int channel) {
  const TapRange range(tile.args.launch, Work(tile.args).launches);
  float sum = 0;
#pragma unroll 1
  for (int tap = range.first; tap < range.end; tap++) {
    const int link = tile.source.table[i64(row) * TABLE_WIDTH + tap];
    if (link < 0)
      continue;
    const float *inputs = row_at(static_cast<const float *>(tile.source.features), link, tile.source.stride),
                *weights =
                    static_cast<const float *>(tile.args.weight) + (i64(channel) * TAPS + tap) * IN_CHANNELS;
#pragma unroll 1
    for (int in = 0; in < IN_CHANNELS; in++)
      sum = multiply_add(inputs[in], weights[in], sum);
  }
  return sum;
}

// A chunk of a step's values goes to depth chunk % 2, through lane chunk / 2 of each four: any order will do
// for a sum, and this one spreads the loads over all banks.
struct SplitProduct : WarpgroupTile, SplitProducts<TILE_COLS> {
  static DEVICE int first_row() { return warpgroup::index() * warpgroup::ROWS; }

  static DEVICE StageRows<TILE_COLS> &low_parts() {
    auto &bytes = shared_memory<char[ALL_SHARED_BYTES], ALL_SHARED_BYTES>();
    return reinterpret_cast<StageRows<TILE_COLS> &>(bytes[LOW_PARTS_OFFSET]);
  }

  template <int WORDS> static DEVICE void split(u32 (&parts)[PARTS][WORDS], int word, const Chunk &values) {
    split_pair(parts, word, float_of_bits(values.at[0]), float_of_bits(values.at[1]));
    split_pair(parts, word + WORDS / 2, float_of_bits(values.at[2]), float_of_bits(values.at[3]));
  }

  DEVICE void publish(Stage &stage) {
    constexpr int PASSES = ceil_div(TILE_COLS, ROWS_AT_ONCE);
    const int chunk = int(u32(thread_index()) % STEP_CHUNKS),
              own_row = int(u32(thread_index()) / STEP_CHUNKS);
    const auto has_row = [&](int pass) {
      return TILE_COLS % ROWS_AT_ONCE == 0 || own_row + pass * ROWS_AT_ONCE < TILE_COLS;
    };
    u32 parts[PASSES][PARTS][2];
#pragma unroll
    for (int pass = 0; pass < PASSES; pass++)
      if (has_row(pass))
        split(parts[pass], 0, stage.weight.at(own_row + pass * ROWS_AT_ONCE, chunk));
    sync_wave();
    turn ^= 1;
#pragma unroll
    for (int i = 0; i < PASSES * 2; i++)
      if (const int pass = i / 2, word = i % 2, row = own_row + pass * ROWS_AT_ONCE; has_row(pass)) {
        const int place = (chunk % DEPTHS * 2 + word) ^ (own_row & 7);
        stage.weight.chunks[row][place].at[chunk / DEPTHS] = parts[pass][HIGH][word];
        stage.weight.chunks[row][place ^ 4].at[chunk / DEPTHS] = parts[pass][MIDDLE][word];
        low_parts().chunks[row][place ^ turn * 4].at[chunk / DEPTHS] = parts[pass][LOW][word];
      }
    warpgroup::publish_operands();
  }

  DEVICE void start(const Stage &stage) {
#pragma unroll
    for (int depth = 0; depth < DEPTHS; depth++)
#pragma unroll
      for (int half = 0; half < 2; half++)
        split(own_parts[depth], half,
              stage.input.at(first_row() + warpgroup::sum_row(half), lane_index() % 4 * DEPTHS + depth));

    const u64 high = warpgroup::describe(&stage.weight, 16);
    start_products<false, 32>({high, high + 4, warpgroup::describe(&low_parts(), 16) + u64(turn) * 4});
  }

  DEVICE void finish(const Stage &) { add_products_to(sums); }
  DEVICE NoTail tail(const Tile &) { return {}; }

  DEVICE void repair(const Tile &tile, int half, int entry) {
    u32 failed = 0;
#pragma unroll
    for (int value = 0; value < TILE_COLS / 4; value++)
      failed |= u32(!is_finite(sums.at[index_of(half, value)])) << value;
    for (; entry >= 0 && failed; failed &= failed - 1) {
      const int own = lowest_bit(failed),
                channel = tile.first_channel + (own / CHUNK * 4 + lane_index() % 4) * CHUNK + own % CHUNK;
      const float sum = channel < OUT_CHANNELS ? plain_sum(tile, entry & ORDER_ROW, channel) : 0;
#pragma unroll
      for (int value = 0; value < TILE_COLS / 4; value++)
        sums.at[index_of(half, value)] = value == own ? sum : sums.at[index_of(half, value)];
    }
  }

  // The second half moves into the first's registers, since another copy of all this is slow to compile.
  DEVICE void store(const Tile &tile) {
#pragma unroll 1
    for (int half = 0; half < 2; half++) {
      const int entry = tile.shared.links.entries[first_row() + warpgroup::sum_row(half)];
      repair(tile, 0, entry);
      store_half<8>(tile.args, 0, entry, tile.first_channel);
#pragma unroll
      for (int value = 0; value < TILE_COLS / 4; value++)
        sums.at[index_of(0, value)] = sums.at[index_of(1, value)];
    }
  }
};

J3D_KERNEL(conv_split, ConvArgs, THREADS, ALL_SHARED_BYTES) { implicit_gemm<SplitProduct>(args); }
