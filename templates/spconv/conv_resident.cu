// Convolution for narrow layers, whose whole weight fits in shared memory. A block stays on its
// multiprocessor and loads the weight once. Its waves then take tiles of TILE_ROWS rows one after another,
// with no barrier between them, and gather BATCH steps at a time straight into the registers of mma.sync.
//
// The weight is the product's left operand, so a row of the input is a column, held by four lanes. They load
// a run of it each, or in a narrower layer a run of two or four taps: a product does not care how its
// reduction axis is ordered, so long as the weight is laid out to match.
J3D_TYPE(Element, f16, bf16, tf32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_ROWS, 16, 32);
J3D_RANGE(WAVES, 8, 1, 32);
J3D_RANGE(BATCH, 3, 1, 16);
J3D_REQUIRE(HAS_MMA_SYNC, "the target has no mma.sync");
J3D_CONST(THREADS, WAVES * WAVE);
J3D_CONST(IN_RUN, 2 * IN_CHANNELS > CHUNK ? CHUNK : CHUNK / 2);
J3D_CONST(IN_RUNS, ceil_div(IN_CHANNELS, 4 * IN_RUN));
J3D_CONST(TAP_LANES, IN_CHANNELS > 2 * CHUNK ? 4 : ceil_div(IN_CHANNELS, CHUNK));
J3D_CONST(STEPS, round_up(TAPS, 16 / TAP_LANES) * TAP_LANES / 4);
J3D_CONST(PRODUCTS, IN_RUNS * IN_RUN * 2 / CHUNK); // in a step, for each 16 output channels
J3D_CONST(OUT_RUN, OUT_CHANNELS > 32 && CHUNK == 8 ? 8 : OUT_CHANNELS > 16 ? 4 : 2);
J3D_CONST(OUT_RUNS, ceil_div(OUT_CHANNELS, 8 * OUT_RUN));
J3D_CONST(OUT_PAIRS, OUT_RUNS * OUT_RUN / 2); // of channels in a lane
J3D_CONST(OCTETS, TILE_ROWS / 8);
J3D_CONST(REGISTERS, OCTETS * (10 + 4 * OUT_PAIRS + 2 * BATCH * PRODUCTS) + 20);
J3D_REQUIRE(REGISTERS < 256 && REGISTERS * THREADS <= 65536, "the tile does not fit in registers");
J3D_CONST(SHARED_BYTES, STEPS * PRODUCTS * OUT_PAIRS * WAVE * 16 + 16);

#include "prelude/tile.cuh"
#include "spconv/layer.cuh"

using Run = Values<IN_RUN>;
using InputRow = Row<IN_CHANNELS, IN_RUN>;
using StepWeights = Vector<u32, 4>[PRODUCTS][OUT_PAIRS][WAVE];
constexpr int RUN_PRODUCTS = PRODUCTS / IN_RUNS;

struct Shared {
  StepWeights weights[STEPS];
  int next_turn;
};

// The taps of a step are four apart, which puts them in the same place of successive quads.
PURE int tap_of(int step, int lane_in_row) {
  return (step / 4 * (4 / TAP_LANES) + lane_in_row / TAP_LANES) * 4 + step % 4;
}

PURE u32 taps_of(int step) {
  return 1u << tap_of(step, 0) | 1u << tap_of(step, 1) | 1u << tap_of(step, 2) | 1u << tap_of(step, 3);
}

DEVICE int in_channel(int run) { return (run * 4 + lane_index() % TAP_LANES) * IN_RUN; }
DEVICE int out_channel(int run) { return (run * 8 + lane_index() / 4) * OUT_RUN; }
DEVICE bool has_in_channel(int run) {
  return IN_CHANNELS % (TAP_LANES * IN_RUN) == 0 || in_channel(run) < IN_CHANNELS;
}

DEVICE void load_weights(const Element *weight, Shared &shared) {
  constexpr int ITEMS = STEPS * IN_RUNS * OUT_PAIRS, AT_ONCE = 4;
  for (int first = wave_index(); first < ITEMS; first += AT_ONCE * WAVES) {
    Run pairs[AT_ONCE][2] = {};
#pragma unroll
    for (int i = 0; i < 2 * AT_ONCE; i++) {
      const int item = first + i / 2 * WAVES, run = item / OUT_PAIRS % IN_RUNS,
                in_lane = item % OUT_PAIRS * 2 + i % 2;
      const int tap = tap_of(item / OUT_PAIRS / IN_RUNS, lane_index() % 4),
                out = out_channel(in_lane / OUT_RUN) + in_lane % OUT_RUN;
      if (tap < TAPS && out < OUT_CHANNELS && has_in_channel(run))
        pairs[i / 2][i % 2] =
            InputRow::load(&weight[(out * TAPS + tap) * IN_CHANNELS + in_channel(run)], in_channel(run));
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE * RUN_PRODUCTS; i++) {
      const int item = first + i / RUN_PRODUCTS * WAVES, k = i % RUN_PRODUCTS;
      const Run *pair = pairs[i / RUN_PRODUCTS];
      const int word = 2 * k;
      if (item < ITEMS)
        shared.weights[item / OUT_PAIRS / IN_RUNS][item / OUT_PAIRS % IN_RUNS * RUN_PRODUCTS + k]
                      [item % OUT_PAIRS][lane_index()] = {
            {pair[0].at[word], pair[1].at[word], pair[0].at[word + 1], pair[1].at[word + 1]}};
    }
  }
}

// Row `lane / 4` of each octet of a tile, or -1.
struct TileRows {
  int at[OCTETS];
  bool exists;

  // Blocks take tiles in turn, so each gets its share of the long ones at the start of the order.
  DEVICE TileRows(const ConvArgs &args, const Work &work, int turn) {
    const int first = (turn * block_count() + block_index()) * TILE_ROWS;
    exists = first < work.rows;
#pragma unroll
    for (int i = 0; i < OCTETS; i++)
      at[i] = work.entry(args, args.launch, first + i * 8 + lane_index() / 4);
  }
};

// 32 taps of a tile's table, spread over the four lanes of each row.
struct Window {
  static constexpr int SIZE = 32, MOST_STEPS = 8 * TAP_LANES;
  Quad quads[OCTETS][2];

  DEVICE Window(const int *table, const TileRows &rows, int first_tap) {
#pragma unroll
    for (int i = 0; i < 2 * OCTETS; i++) {
      const int quad = first_tap / 4 + i % 2 * 4 + lane_index() % 4;
      quads[i / 2][i % 2] =
          rows.at[i / 2] >= 0 && quad < QUADS ? load_quad(table, rows.at[i / 2], quad) : no_links();
    }
  }

  DEVICE u32 taps() const {
    u32 taps = 0;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      Quad any = no_links(); // negative only where every row's is
#pragma unroll
      for (int i = 0; i < 4 * OCTETS; i++)
        any.at[i % 4] &= quads[i / 4][half].at[i % 4];
      taps |= taps_in(any) << 16 * half;
    }
    return wave_or(taps << lane_index() % 4 * 4);
  }

  DEVICE int source(int octet, int step) const {
    const int own = quads[octet][tap_of(step, 0) / 16].at[step % 4];
    return TAP_LANES == 1
               ? own
               : int(wave_shuffle(u32(own), (lane_index() & ~3) | (tap_of(step, lane_index() % 4) / 4 & 3)));
  }
};

class Sums {
public:
  // Everything is unrolled, so that quads and steps are registers. Loads come before any branch on single
  // steps.
  DEVICE void add_window(const GatherSource &source, const Window &window, const StepWeights *weights) {
    constexpr int COUNT = STEPS < Window::MOST_STEPS ? STEPS : Window::MOST_STEPS;
    const Element *features = static_cast<const Element *>(source.features) + in_channel(0);
    const u32 taps = window.taps();
#pragma unroll
    for (int first = 0; first < COUNT; first += BATCH) {
      u32 batch_taps = 0;
#pragma unroll
      for (int step = first; step < first + BATCH; step++)
        batch_taps |= step < COUNT && tap_of(step, 0) < TAPS ? taps_of(step) : 0;
      if (!(taps & batch_taps))
        continue;
      Run inputs[BATCH][OCTETS][IN_RUNS] = {};
#pragma unroll
      for (int i = 0; i < BATCH * OCTETS; i++)
        if (const int step = first + i / OCTETS; step < COUNT && tap_of(step, 0) < TAPS)
          gather(features, source.stride, window.source(i % OCTETS, step), inputs[i / OCTETS][i % OCTETS]);
#pragma unroll
      for (int step = first; step < first + BATCH; step++)
        if (step < COUNT && taps & batch_taps & taps_of(step))
          add_step(inputs[step - first], weights[step]);
    }
  }

  // A lane has the same channels of two rows in each octet.
  DEVICE void store(const ConvArgs &args, const TileRows &tile) const {
    constexpr int RUNS = 2 * OCTETS * OUT_RUNS;
    float sums[RUNS][OUT_RUN];
    Place places[RUNS];
#pragma unroll
    for (int i = 0; i < RUNS; i++) {
      const int row = i / OUT_RUNS, run = i % OUT_RUNS;
      places[i] = {int(wave_shuffle(u32(tile.at[row / 2]), (lane_index() % 4 * 2 + row % 2) * 4)),
                   out_channel(run)};
#pragma unroll
      for (int j = 0; j < OUT_RUN; j++)
        sums[i][j] = at[row / 2][(run * OUT_RUN + j) / 2][j % 2 * 2 + row % 2];
    }
    store_sums(args, 0, places, sums);
  }

private:
  static DEVICE void gather(const Element *features, int stride, int row, Run (&runs)[IN_RUNS]) {
#pragma unroll
    for (int run = 0; run < IN_RUNS; run++)
      if (row >= 0 && has_in_channel(run))
        runs[run] = InputRow::load(row_at(features, row, stride) + i64(run) * 4 * IN_RUN, in_channel(run));
  }

  DEVICE void add_step(const Run (&inputs)[OCTETS][IN_RUNS], const StepWeights &weights) {
#pragma unroll
    for (int k = 0; k < PRODUCTS; k++)
#pragma unroll
      for (int pair = 0; pair < OUT_PAIRS; pair++) {
        const Vector<u32, 4> left = weights[k][pair][lane_index()];
#pragma unroll
        for (int octet = 0; octet < OCTETS; octet++) {
          const u32 *right = inputs[octet][k / RUN_PRODUCTS].at + i64(k % RUN_PRODUCTS) * 2;
          tile::multiply_add_half(at[octet][pair], left.at, {right[0], right[1]});
        }
      }
  }

  float at[OCTETS][OUT_PAIRS][4] = {};
};

J3D_KERNEL(conv_resident, ConvArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  follow_previous_launch();
  const Work work(args);
  TileRows rows(args, work, wave_index());
  load_weights(static_cast<const Element *>(args.weight), shared);
  work.report_if_outdated(args);
  if (!work.launches)
    return;
  Window window(work.source.table, rows, 0);
  if (thread_index() == 0)
    shared.next_turn = WAVES;
  sync_block();

  while (rows.exists) {
    const TileRows next(args, work,
                        int(wave_shuffle(u32(lane_index() == 0 ? atomic_add(&shared.next_turn, 1) : 0), 0)));
    Sums sums;
#pragma unroll 1
    for (int first_tap = 0; first_tap < TAPS; first_tap += Window::SIZE) {
      sums.add_window(work.source, window,
                      shared.weights + i64(first_tap / Window::SIZE) * Window::MOST_STEPS);
      const bool is_last = first_tap + Window::SIZE >= TAPS;
      window = Window(work.source.table, is_last ? next : rows, is_last ? 0 : first_tap + Window::SIZE);
    }
    sums.store(args, rows);
    rows = next;
  }
}
