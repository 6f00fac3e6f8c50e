// The fused forward pass. A block takes a patch of pixels (patch.cuh) at a range of depths, and lists each
// column's runs of points that share a cell. A thread keeps one chunk of a column's features in registers,
// sums each run, and adds the sum to the grid atomically.
J3D_CHOICE(COLUMNS, 8, 4);
J3D_CHOICE(ROWS, 16, 8);
J3D_CHOICE(DEPTHS, 8, 4, 16);
J3D_CHOICE(IN_PLACE, 1, 0); // whether the grid is f32 and channel-last; else sums go to the workspace
J3D_CONST(CHUNK_LIMIT, 4);

#include "bev/patch.cuh"

J3D_CONST(SLICES, ceil_div(CHUNKS, 32));
J3D_CONST(LANES, ceil_div(CHUNKS, SLICES));
J3D_CONST(THREADS, round_up(COLUMNS * LANES, WAVE));
J3D_CONST(REGISTERS, ROWS * CHUNK + 32);
J3D_CONST(PITCH, ROWS + 4);
J3D_CONST(SHARED_BYTES, COLUMNS * (DEPTHS * (2 * PITCH + ROWS) + 1) * 4);
J3D_CONST(CLEAR_THREADS, 256);

struct alignas(4) Run {
  u16 rows; // a bit each
  u16 depth;
};

struct Shared {
  alignas(16) float weights[DEPTHS][COLUMNS][PITCH];
  int cells[DEPTHS][COLUMNS][PITCH];
  Run runs[DEPTHS * ROWS][COLUMNS];
  int run_counts[COLUMNS];
};

J3D_KERNEL(bev_clear_grid, BevArgs, CLEAR_THREADS, 0) {
  follow_previous_launch();
  const i64 values = i64(args.cell_count) * CHANNELS;
  if (!IN_PLACE || (ALIGNED && CHUNK == 4 && args.grid.stride_bytes == CHANNELS * 4))
    return fill_words<CLEAR_THREADS>(IN_PLACE ? args.grid.data : args.scratch, ceil_div<i64>(values, 4), 0);
  for (u64 i = global_thread_index(CLEAR_THREADS); i < u64(values / CHUNK);
       i += u64(block_count()) * CLEAR_THREADS)
    store_chunk(args.grid, int(i / CHUNKS), int(i % CHUNKS), {});
}

// Dropped points make no run.
DEVICE void list_runs(Shared &shared, int depths) {
  for (int i = thread_index(); i < depths * COLUMNS; i += THREADS) {
    const int depth = i / COLUMNS, column = i % COLUMNS;
    const int *cells = shared.cells[depth][column];
    u32 breaks = 1u << ROWS, starts = 0;
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      breaks |= u32(row == 0 || cells[row] != cells[row - 1]) << row;
      starts |= u32(cells[row] >= 0) << row;
    }
    starts &= breaks;
    for (int place = atomic_add(&shared.run_counts[column], popcount(starts)); starts; starts &= starts - 1) {
      const u32 first = starts & -starts, later = breaks & -(2 * first);
      shared.runs[place++][column] = {u16((later & -later) - first), u16(depth)};
    }
  }
}

DEVICE void add_to_cell(const BevArgs &args, int cell, int chunk, const Floats &sum) {
  float *sums = IN_PLACE ? reinterpret_cast<float *>(chunk_at(args.grid, cell, chunk))
                         : scratch_chunk(args, cell, chunk).at;
  if constexpr (CHUNK == 4 && (ALIGNED || !IN_PLACE))
    atomic_add_floats(reinterpret_cast<Vector<float, 4> *>(sums),
                      reinterpret_cast<const Vector<float, 4> &>(sum));
  else
    for (int i = 0; i < CHUNK; i++)
      atomic_add(&sums[i], sum.at[i]);
}

// It starts only once the zeroing has waited for all earlier work, so it may read the inputs at once.
J3D_KERNEL(bev_columns, BevArgs, THREADS, SHARED_BYTES, REGISTERS) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  const int ranges = ceil_div(args.depths, DEPTHS), job = block_index() / SLICES;
  const int first = job % ranges * DEPTHS, depths = min(args.depths - first, DEPTHS);
  const int column = thread_index() / LANES, chunk = block_index() % SLICES * LANES + thread_index() % LANES;
  const Patch patch(args, job / ranges);
  const bool is_used = column < COLUMNS && chunk < CHUNKS && patch.has(0, column);

  // Rows past the image's last are in no run, so it does not matter what is read for them.
  const int top = patch.pixel(0, is_used ? column : 0), last_row = args.height - 1 - patch.top;
  Packed features[ROWS];
#pragma unroll
  for (int row = 0; row < ROWS; row++)
    features[row] =
        load_chunk_at(chunk_at(args.features, top + min(row, last_row) * args.width, min(chunk, CHUNKS - 1)));
  patch.read_points<THREADS, DEPTHS>(first, depths,
                                     [&](int depth, int row, int across, int cell, float weight) {
                                       shared.cells[depth][across][row] = cell;
                                       shared.weights[depth][across][row] = weight;
                                     });
  if (thread_index() < COLUMNS)
    shared.run_counts[thread_index()] = 0;
  sync_block();
  list_runs(shared, depths);
  sync_block();
  follow_previous_launch();

#pragma unroll 1
  for (int i = 0, count = is_used ? shared.run_counts[column] : 0; i < count; i++) {
    const Run run = shared.runs[i][column];
    Floats sum = {};
#pragma unroll
    for (int row = 0; row < ROWS; row += 4) {
      const auto weights = reinterpret_cast<const Vector<float, 4> &>(shared.weights[run.depth][column][row]);
#pragma unroll
      for (int j = 0; j < 4; j++)
        sum.add_if(run.rows & 1u << (row + j), widened(features[row + j]), weights.at[j]);
    }
    add_to_cell(args, shared.cells[run.depth][column][lowest_bit(run.rows)], chunk, sum);
  }
}
