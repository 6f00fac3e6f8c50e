// Convolution on Hopper's warpgroup products. Each warpgroup takes 64 of the tile's rows and all of its
// columns, and reads both operands straight from the stage. With OVERLAP, a step's product runs on into the
// next step, at the price of a stage. With SPLIT, the first block of a cluster collects the sums of the
// others.
J3D_TYPE(Element, f16, bf16, tf32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_ROWS, 128, 64, 192, 256);
J3D_CHOICE(TILE_COLS, 64, 32, 96, 128, 192, 256);
J3D_RANGE(STAGES, 4, 2, 8);
J3D_CHOICE(OVERLAP, 1, 0);
J3D_CHOICE(SPLIT, 1, 2, 4);
J3D_CONST(THREADS, 2 * TILE_ROWS);
J3D_REQUIRE(STAGES >= 2 + OVERLAP, "overlap needs a third stage");
J3D_REQUIRE(THREADS * (TILE_COLS / 2 + 48) <= 65536, "the sums do not fit in registers");
J3D_REQUIRE(SPLIT == 1 || TILE_ROWS * TILE_COLS * 4 <= (TILE_ROWS + TILE_COLS) * STAGES * 128,
            "the stages cannot hold the sums");

#include "spconv/warpgroup_tile.cuh"

#include "prelude/cluster.cuh"
#include "spconv/implicit_gemm.cuh"
#include "spconv/staged_sums.cuh"

struct WarpgroupProduct : WarpgroupTile {
  static constexpr int STAGES_IN_USE = 1 + OVERLAP;
  bool has_partial_sums;

  static DEVICE int first_row() { return warpgroup::index() * warpgroup::ROWS; }

  DEVICE void publish(Stage &) { warpgroup::publish_operands(); }
  DEVICE void start(const Stage &stage) {
    warpgroup::start_product<Element>(sums, stage.input.chunks[first_row()], stage.weight.chunks);
  }
  DEVICE void finish(const Stage &) { warpgroup::wait_products<OVERLAP>(); }
  DEVICE void drain() { warpgroup::finish_products(sums); }

  // A block that runs its pipeline several times, or has no taps, leaves the partial sums to store_row.
  struct Tail {
    static constexpr int STEPS = SPLIT == 1 && TAPS <= WINDOW ? StagedSums::STEPS : 0;
    bool is_wanted;
    const Tile &tile;
    WarpgroupProduct &product;

    DEVICE void start_copies(int step, Stage &stage) const {
      wait_previous_launch();
      StagedSums::start_copies(tile.args, tile.shared.links, tile.first_channel, step, stage);
    }
    DEVICE void finish(int step, const Stage &stage) const {
      StagedSums::add(stage, step, first_row(), product);
      product.has_partial_sums = true;
    }
  };

  DEVICE Tail tail(const Tile &tile) { return {tile.args.launch > 0, tile, *this}; }

  DEVICE void collect_sums(Shared &shared) {
    using Four = Vector<float, 4>;
    auto *parked = reinterpret_cast<Four(*)[THREADS]>(shared.stages);
    sync_block();
    if (split_rank() > 0)
#pragma unroll
      for (int i = 0; i < TILE_COLS / 2; i += 4)
        parked[i / 4][thread_index()] = {{sums.at[i], sums.at[i + 1], sums.at[i + 2], sums.at[i + 3]}};
    sync_cluster();
    for (int rank = 1; split_rank() == 0 && rank < SPLIT; rank++)
#pragma unroll
      for (int i = 0; i < TILE_COLS / 2; i += 4) {
        const Four theirs = in_block(parked, rank)[i / 4][thread_index()];
#pragma unroll
        for (int j = 0; j < 4; j++)
          sums.at[i + j] += theirs.at[j];
      }
    sync_cluster();
  }

  DEVICE void store(const Tile &tile) {
    if constexpr (SPLIT > 1)
      collect_sums(tile.shared);
    if (split_rank() > 0)
      return;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const int entry = tile.shared.links.entries[first_row() + warpgroup::sum_row(half)];
      store_half<8>(tile.args, half, has_partial_sums ? StagedSums::once_added(entry) : entry,
                    tile.first_channel);
    }
  }
};

J3D_KERNEL(conv_wgmma, ConvArgs, THREADS, SHARED_BYTES) { implicit_gemm<WarpgroupProduct>(args); }
