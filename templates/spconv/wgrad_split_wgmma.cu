// The f32 weight gradient on the split operands of split.cuh and Hopper's warpgroup products. Each warpgroup
// takes 64 of the tile's output channels and all of its input channels. A thread splits the inputs that it
// has copied, where they lie, and its own gradients into registers.
J3D_TYPE(Element, f32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_OUT, 64, 128);
J3D_CHOICE(TILE_IN, 64, 128);
J3D_RANGE(STAGES, 3, 2, 8);
J3D_CONST(THREADS, 2 * TILE_OUT);
J3D_CONST(PADDING, 0);

#include "spconv/pair_split.cuh"
#include "spconv/split_products.cuh"

// Two panels of inputs become one of high parts and one of middle ones. The low parts have two panels of
// their own, which take turns, since a warpgroup may be a step ahead of another.
J3D_CONST(ALL_SHARED_BYTES, SHARED_BYTES + STEP_PAIRS * TILE_IN * 4);
constexpr int PANEL_CHUNKS = STEP_PAIRS * 8;
static_assert(THREADS / warpgroup::THREADS * warpgroup::ROWS == TILE_OUT);

struct Shared {
  Stage stages[STAGES];
  PairRows<TILE_IN> low_parts;
};

struct SplitProduct : SplitProducts<TILE_IN> {
  static constexpr int SUMS = TILE_IN / 2;
  warpgroup::Sums<TILE_IN> sums;

  static DEVICE Chunk *low_parts(int turn) {
    const int first = turn * PANEL_CHUNKS;
    return shared_memory<Shared, ALL_SHARED_BYTES>().low_parts.chunks + first;
  }

  // A thread's two rows are neighbouring channels, which it reads together.
  static DEVICE int row_of(int i) { return wave_index() * 16 + lane_index() / 4 * 2 + i / 2 % 2; }

  // A chunk of parts holds four channels from each of the two panels.
  static DEVICE int column_of(int i) {
    return i / 32 * 64 + lane_index() % 4 / 2 * 32 + i / 4 % 8 * 4 + lane_index() % 2 * 2 + i % 2;
  }

  DEVICE float sum(int i) const { return sums.at[i]; }

  DEVICE void publish(Stage &stage) {
    turn ^= 1;
#pragma unroll
    for (int i = 0; i < TILE_IN / 64 * PANEL_CHUNKS; i += THREADS) {
      const int place = PairRows<TILE_IN>::place((i % PANEL_CHUNKS + thread_index()) / 8,
                                                 i / PANEL_CHUNKS * 16 + thread_index() % 8);
      Chunk *const chunks[PARTS] = {&stage.input.chunks[place], &stage.input.chunks[place + PANEL_CHUNKS],
                                    &low_parts(turn)[place]};
      const Chunk values[] = {*chunks[HIGH], *chunks[MIDDLE]};
      u32 parts[PARTS][4];
#pragma unroll
      for (int word = 0; word < 4; word++) {
        const int first = word % 2 * 2;
        split_pair(parts, word, float_of_bits(values[word / 2].at[first]),
                   float_of_bits(values[word / 2].at[first + 1]));
      }
#pragma unroll
      for (int part = 0; part < PARTS; part++)
        *chunks[part] = {{{parts[part][0], parts[part][1], parts[part][2], parts[part][3]}}};
    }
    warpgroup::publish_operands();
  }

  DEVICE void start(const Stage &stage) {
    using Two = Vector<float, 2>;
#pragma unroll
    for (int eight = 0; eight < STEP_PAIRS / 8; eight++) {
      const int pair = eight * 8 + lane_index() % 4 * 2;
      const Two first = *reinterpret_cast<const Two *>(stage.grad_output.at(pair, row_of(0))),
                second = *reinterpret_cast<const Two *>(stage.grad_output.at(pair + 1, row_of(0)));
#pragma unroll
      for (int half = 0; half < 2; half++)
        split_pair(own_parts[eight / 2], eight % 2 * 2 + half, first.at[half], second.at[half]);
    }
    const auto describe = [](const Chunk *panel) {
      return warpgroup::describe(panel, sizeof(Chunk) * 2 * PANEL_CHUNKS);
    };
    start_products<true, 16 * 128>({describe(stage.input.chunks), describe(stage.input.chunks + PANEL_CHUNKS),
                                    describe(low_parts(turn))});
  }

  DEVICE void finish(const Stage &) { add_products_to(sums); }

  DEVICE void store(float *partials, i64 pitch) {
#pragma unroll
    for (int i = 0; i < SUMS; i += 2)
      *reinterpret_cast<Vector<float, 2> *>(partials + row_of(i) * pitch +
                                            column_of(i)) = {{sums.at[i], sums.at[i + 1]}};
  }
};

J3D_KERNEL(wgrad_split_wgmma, WeightGradientArgs, THREADS, ALL_SHARED_BYTES) {
  split_pair_gemm<SplitProduct>(args);
}
