// Convolution for layers whose whole weight fits in shared memory. A block stays on its multiprocessor and
// loads the weight once. Its waves then take tiles of TILE_ROWS rows one after another, with no barrier
// between them, and gather DEPTH taps ahead straight into the registers of mma.sync.
//
// A product does not care how its reduction axis is ordered, so long as both operands agree. The four lanes
// of a row therefore load four adjacent runs of its channels, and the weight is laid out to match.
J3D_TYPE(Element, f16, bf16, tf32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_ROWS, 32, 16);
J3D_RANGE(WAVES, 8, 1, 32);
J3D_RANGE(DEPTH, 2, 1, 4);
J3D_REQUIRE(HAS_MMA_SYNC, "the target has no mma.sync");
J3D_CONST(THREADS, WAVES *WAVE);
J3D_CONST(IN_RUN, IN_CHANNELS > 2 * CHUNK ? CHUNK : CHUNK / 2);
J3D_CONST(IN_RUNS, ceil_div(IN_CHANNELS, 4 * IN_RUN));
J3D_CONST(OUT_RUN, OUT_CHANNELS > 16 ? CHUNK : 4);
J3D_CONST(OUT_RUNS, ceil_div(OUT_CHANNELS, 4 * OUT_RUN));
J3D_CONST(OCTETS, OUT_RUNS *OUT_RUN / 2); // of columns
J3D_CONST(LANE_ROWS, TILE_ROWS / 8);
J3D_CONST(REGISTERS, LANE_ROWS *(8 + 2 * OCTETS + DEPTH * IN_RUNS * IN_RUN * 4 / CHUNK) + 32);
J3D_REQUIRE(REGISTERS < 256 && REGISTERS * THREADS <= 65536, "the tile does not fit in registers");
J3D_CONST(SHARED_BYTES, TAPS *IN_RUNS *OCTETS *WAVE *IN_RUN * sizeof(Element) + 16);

#include "prelude/tile.cuh"
#include "spconv/layer.cuh"

using Run = Values<IN_RUN>;
using InputRow = Row<IN_CHANNELS, IN_RUN>;

struct Shared {
  Run weights[TAPS][IN_RUNS][OCTETS][WAVE];
  int next_turn;
};

DEVICE int channel_of_run(int run) { return (run * 4 + lane_index() % 4) * IN_RUN; }
DEVICE bool has_input_channel(int channel) {
  return IN_CHANNELS % (4 * IN_RUN) == 0 || channel < IN_CHANNELS;
}

DEVICE void start_copying_weights(const ConvArgs &args, Shared &shared) {
#pragma unroll 4
  for (int i = wave_index(); i < TAPS * IN_RUNS * OCTETS; i += WAVES) {
    const int tap = i / (IN_RUNS * OCTETS), run = i / OCTETS % IN_RUNS, octet = i % OCTETS;
    const int in = channel_of_run(run), out = interleaved_channel<OUT_RUN>(octet * 8 + lane_index() / 4);
    const bool exists = has_input_channel(in) && out < OUT_CHANNELS;
    InputRow::start_copy_of(shared.weights[tap][run][octet][lane_index()],
                            static_cast<const Element *>(args.weight) +
                                (exists ? (out * TAPS + tap) * IN_CHANNELS + in : 0),
                            in, exists);
  }
  commit_copies();
}

// 32 taps of a tile's table, spread over the four lanes of each row.
class Window {
public:
  static constexpr int SIZE = 32;

  DEVICE void load(const int *table, const int (&entries)[LANE_ROWS], int first_tap) {
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++)
#pragma unroll
      for (int half = 0; half < 2; half++) {
        const int quad = first_tap / 4 + half * 4 + lane_index() % 4;
        quads[i][half] = entries[i] >= 0 && quad < QUADS ? load_quad(table, entries[i], quad) : no_links();
      }
  }

  DEVICE u32 taps() const {
    u32 taps = 0;
#pragma unroll
    for (const auto &row : quads)
      taps |= taps_in(row[0]) | taps_in(row[1]) << 16;
    return wave_or(taps << lane_index() % 4 * 4);
  }

  // Selects, since indexing would move the quads out of registers.
  DEVICE int source(int row, int tap) const {
    const auto pick = [&](const Quad &quad) {
      const int low = tap & 1 ? quad.at[1] : quad.at[0], high = tap & 1 ? quad.at[3] : quad.at[2];
      return tap & 2 ? high : low;
    };
    const int low = pick(quads[row][0]), high = pick(quads[row][1]);
    return int(wave_shuffle(u32(tap & 16 ? high : low), (lane_index() & ~3) | (tap >> 2 & 3)));
  }

private:
  Quad quads[LANE_ROWS][2];
};

// A row without the tap keeps stale values, masked when they are used. That also moves each word, once, to
// where the product wants it; left to itself the compiler moves them again for every product.
struct Gathered {
  Run runs[LANE_ROWS][IN_RUNS];
  u32 masks[LANE_ROWS];

  DEVICE void load(const GatherSource &source, const Window &window, int tap) {
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) {
      const int row = window.source(i, tap);
      const Element *start =
          row_at(static_cast<const Element *>(source.features) + channel_of_run(0), row, source.stride);
      masks[i] = ~(row >> 31);
#pragma unroll
      for (int run = 0; run < IN_RUNS; run++)
        if (row >= 0 && has_input_channel(channel_of_run(run)))
          runs[i][run] = InputRow::load(start + run * 4 * IN_RUN, channel_of_run(run));
    }
  }

  DEVICE u32 word(int row, int run, int index) const { return runs[row][run].at[index] & masks[row]; }
};

struct Sums {
  float at[LANE_ROWS / 2][OCTETS][4];

  DEVICE void add_product(const Gathered &inputs, const Run (&weights)[IN_RUNS][OCTETS][WAVE]) {
#pragma unroll
    for (int run = 0; run < IN_RUNS; run++)
#pragma unroll
      for (int octet = 0; octet < OCTETS; octet++) {
        const Run b = weights[run][octet][lane_index()];
#pragma unroll
        for (int k = 0; k < int(sizeof(Run)) / 4; k += 2)
#pragma unroll
          for (int i = 0; i < LANE_ROWS; i += 2)
            tile::multiply_add_half(at[i / 2][octet],
                                    {inputs.word(i, run, k), inputs.word(i + 1, run, k),
                                     inputs.word(i, run, k + 1), inputs.word(i + 1, run, k + 1)},
                                    {b.at[k], b.at[k + 1]});
      }
  }

  DEVICE void add_window(const GatherSource &source, const Window &window,
                         const Run (*weights)[IN_RUNS][OCTETS][WAVE]) {
    u32 to_multiply = window.taps(), to_load = to_multiply;
    Gathered ring[DEPTH] = {};
    const auto refill = [&](Gathered &slot) {
      if (to_load)
        slot.load(source, window, lowest_bit(to_load));
      to_load &= to_load - 1;
    };
#pragma unroll
    for (Gathered &slot : ring)
      refill(slot);
    while (to_multiply)
#pragma unroll
      for (Gathered &slot : ring) {
        if (!to_multiply)
          break;
        add_product(slot, weights[lowest_bit(to_multiply)]);
        to_multiply &= to_multiply - 1;
        refill(slot);
      }
  }

  DEVICE void store(const ConvArgs &args, const int (&entries)[LANE_ROWS]) const {
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) {
      float row[OUT_RUNS][OUT_RUN];
#pragma unroll
      for (int j = 0; j < 2 * OCTETS; j++)
        row[j / OUT_RUN][j % OUT_RUN] = at[i / 2][j / 2][i % 2 * 2 + j % 2];
      store_sums(args, entries[i], lane_index() % 4 * OUT_RUN, 4 * OUT_RUN, row);
    }
  }
};

// Blocks take tiles in turn, so each gets its share of the long ones at the start of the order.
DEVICE int first_row_of_turn(int turn) { return (turn * block_count() + block_index()) * TILE_ROWS; }

DEVICE void load_entries(const ConvArgs &args, const Work &work, int turn, int (&entries)[LANE_ROWS]) {
#pragma unroll
  for (int i = 0; i < LANE_ROWS; i++)
    entries[i] = work.entry(args, first_row_of_turn(turn) + i * 8 + lane_index() / 4);
}

J3D_KERNEL(conv_resident, ConvArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  follow_previous_launch();
  const Work work(args);
  start_copying_weights(args, shared);
  work.report_if_outdated(args);
  if (thread_index() == 0)
    shared.next_turn = WAVES;

  int turn = wave_index(), entries[LANE_ROWS];
  Window window;
  load_entries(args, work, turn, entries);
  window.load(work.source.table, entries, 0);
  wait_copies<0>();
  sync_block();

  while (first_row_of_turn(turn) < work.rows) {
    Sums sums = {};
    for (int first_tap = 0; first_tap < TAPS; first_tap += Window::SIZE) {
      if (first_tap)
        window.load(work.source.table, entries, first_tap);
      sums.add_window(work.source, window, shared.weights + first_tap);
    }
    turn = int(wave_shuffle(u32(lane_index() == 0 ? atomic_add(&shared.next_turn, 1) : 0), 0));
    int next_entries[LANE_ROWS];
    load_entries(args, work, turn, next_entries);
    sums.store(args, entries);
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++)
      entries[i] = next_entries[i];
    window.load(work.source.table, entries, 0);
  }
}
