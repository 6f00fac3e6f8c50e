// The fused forward pass. A block takes a patch of pixels (patch.cuh) at a range of depths. A thread keeps
// one chunk of a column's features in registers, sums each run of points that share a cell, and adds the sum
// to the grid atomically. The block loads all that while the grid is still being zeroed.
J3D_CHOICE(COLUMNS, 8, 2, 4, 16);
J3D_CHOICE(ROWS, 16, 8, 32);
J3D_CHOICE(DEPTHS, 16, 4, 8, 32); // at most
J3D_CHOICE(IN_PLACE, 1, 0);       // whether the grid is f32 and channel-last; else sums go to the workspace
J3D_CHOICE(RUNS, 1, 0);
J3D_CONST(CHUNK_LIMIT, 4);

#include "bev/patch.cuh"

J3D_CONST(SLICES, ceil_div(CHUNKS, min(32, 256 / COLUMNS)));
J3D_CONST(LANES, ceil_div(CHUNKS, SLICES));
J3D_CONST(THREADS, round_up(COLUMNS * LANES, WAVE));
J3D_CONST(PITCH, ROWS + 4);
J3D_CONST(SHARED_BYTES, DEPTHS * COLUMNS * (2 * PITCH + 1) * 4);
J3D_CONST(CLEAR_THREADS, 256);

struct Shared {
  alignas(16) float weights[DEPTHS][COLUMNS][PITCH];
  int cells[DEPTHS][COLUMNS][PITCH];
  u32 breaks[DEPTHS][COLUMNS]; // a bit for each row whose cell is not that of the row above
};

DEVICE float *sums_at(const BevArgs &args, int cell, int chunk) {
  return IN_PLACE ? reinterpret_cast<float *>(chunk_at(args.grid, cell, chunk))
                  : scratch_chunk(args, cell, chunk).at;
}

J3D_KERNEL(bev_clear_grid, BevArgs, CLEAR_THREADS, 0) {
  follow_previous_launch();
  for (i64 i = global_thread_index(CLEAR_THREADS); i < i64(args.cell_count) * CHUNKS;
       i += i64(block_count()) * CLEAR_THREADS)
    if constexpr (IN_PLACE)
      store_chunk(args.grid, int(u64(i) / CHUNKS), int(u64(i) % CHUNKS), {});
    else
      static_cast<Floats *>(args.scratch)[i] = {};
}

struct Run {
  const BevArgs &args;
  int chunk, cell = -1;
  Floats sum = {};

  DEVICE void move_to(int next) {
    if (cell >= 0) {
      float *sums = sums_at(args, cell, chunk);
      if constexpr (CHUNK == 4 && (ALIGNED || !IN_PLACE))
        atomic_add_floats(reinterpret_cast<Vector<float, 4> *>(sums),
                          reinterpret_cast<const Vector<float, 4> &>(sum));
      else
        for (int i = 0; i < CHUNK; i++)
          atomic_add(&sums[i], sum.at[i]);
    }
    cell = next;
    sum = {};
  }
};

DEVICE void find_breaks(Shared &shared, int depths) {
  for (int i = thread_index(); i < depths * COLUMNS; i += THREADS) {
    const int *cells = shared.cells[i / COLUMNS][i % COLUMNS];
    u32 breaks = 0;
#pragma unroll
    for (int row = 1; row < ROWS; row++)
      breaks |= u32(cells[row] != cells[row - 1]) << row;
    shared.breaks[i / COLUMNS][i % COLUMNS] = breaks;
  }
}

// It starts only once the zeroing has waited for all earlier work, so it may read the inputs at once.
J3D_KERNEL(bev_columns, BevArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  const int ranges = ceil_div(args.depths, args.block_depths), job = block_index() / SLICES;
  const int first = job % ranges * args.block_depths, depths = min(args.depths - first, args.block_depths);
  const int column = thread_index() / LANES, chunk = block_index() % SLICES * LANES + thread_index() % LANES;
  const bool is_used = column < COLUMNS && chunk < CHUNKS;
  const Patch patch(args, job / ranges);

  // Rows past the image's last are in no cell, so it does not matter what is read for them.
  const u32 top = patch.pixel(0, is_used && patch.has(0, column) ? column : 0),
            last_row = args.height - 1 - patch.top;
  Packed packed[ROWS];
#pragma unroll
  for (int row = 0; row < ROWS; row++)
    packed[row] = load_chunk_at(
        chunk_at(args.features, int(top + min(u32(row), last_row) * args.width), min(chunk, CHUNKS - 1)));
  patch.read_points<THREADS, (DEPTHS < 16 ? DEPTHS : 16)>(
      first, depths, [&](int depth, int row, int across, int cell, float weight) {
        shared.cells[depth][across][row] = cell;
        shared.weights[depth][across][row] = weight;
      });
  sync_block();
  find_breaks(shared, depths);
  Floats features[ROWS];
#pragma unroll
  for (int row = 0; row < ROWS; row++)
    features[row] = widened(packed[row]);
  sync_block();
  follow_previous_launch();
  if (!is_used)
    return;

  Run run = {args, chunk};
  if constexpr (RUNS) {
    u32 heads = shared.breaks[0][column] | 1;
#pragma unroll 1
    for (int depth = 0; depth < depths;) {
      const u32 later = heads & (heads - 1), rows = (later & -later) - (heads & -heads);
      const int cell = shared.cells[depth][column][lowest_bit(heads)];
      const auto *weights = reinterpret_cast<const Vector<float, 4> *>(shared.weights[depth][column]);
      Vector<float, 4> fours[ROWS / 4];
#pragma unroll
      for (int i = 0; i < ROWS / 4; i++)
        fours[i] = weights[i];
      depth += !later;
      heads = later ? later : shared.breaks[min(depth, depths - 1)][column] | 1;
      Floats sum = {};
#pragma unroll
      for (int row = 0; row < ROWS; row++)
        sum.add_if(rows & 1u << row, features[row], fours[row / 4].at[row % 4]);
      run.cell = cell;
      run.sum = sum;
      run.move_to(-1);
    }
    return;
  }
  for (int depth = 0; depth < depths; depth++) {
    const int *cells = shared.cells[depth][column];
    const u32 breaks = shared.breaks[depth][column];
    const auto *weights = reinterpret_cast<const Vector<float, 4> *>(shared.weights[depth][column]);
    Vector<float, 4> next = weights[0];
    if (cells[0] != run.cell)
      run.move_to(cells[0]);
#pragma unroll
    for (int top = 0; top < ROWS; top += 4) {
      const Vector<float, 4> four = next;
      if (top + 4 < ROWS)
        next = weights[top / 4 + 1];
      if (breaks >> top & 15) {
#pragma unroll
        for (int row = top; row < top + 4; row++) {
          if (breaks >> row & 1)
            run.move_to(cells[row]);
          run.sum.add(features[row], four.at[row - top]);
        }
      } else {
#pragma unroll
        for (int row = top; row < top + 4; row++)
          run.sum.add(features[row], four.at[row - top]);
      }
    }
  }
  run.move_to(-1);
}
