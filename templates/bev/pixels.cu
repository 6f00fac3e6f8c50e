// Both gradients of the fused form, with no sort and no atomics. A block takes a patch of pixels (patch.cuh)
// through every depth. LANES threads share a pixel, and keep its features and their gradient in registers. A
// wave's pixels are in one column, so its lanes mostly ask for the same cell's gradient.
J3D_CHOICE(THREADS, 256, 128);
J3D_CHOICE(COLUMNS, 8, 4);
J3D_CHOICE(MOST_CHUNKS, 5, 1, 2); // a thread
J3D_CHOICE(BATCH, 2, 4, 8);       // depths in flight
J3D_CONST(DEPTHS, 64);            // in shared memory at once
J3D_CONST(CHUNK_LIMIT, 4);

#include "bev/chunk.cuh"

J3D_CONST(NEEDED_LANES, ceil_div(CHUNKS, MOST_CHUNKS));
J3D_CONST(LANES, min(NEEDED_LANES <= 4 ? 4 : NEEDED_LANES <= 8 ? 8 : NEEDED_LANES <= 16 ? 16 : 32, THREADS / COLUMNS));
J3D_CONST(SLICES, ceil_div(CHUNKS, LANES * MOST_CHUNKS));
J3D_CONST(OWN, ceil_div(CHUNKS, LANES * SLICES));
J3D_CONST(ROWS, THREADS / LANES / COLUMNS);
J3D_CONST(PITCH, ROWS + (ROWS >= 8 ? 16 / COLUMNS : 0));
J3D_CONST(SHARED_BYTES, DEPTHS * COLUMNS * PITCH * 8);
J3D_CONST(REGISTERS, min(32 + OWN * CHUNK * (2 + BATCH) + 2 * BATCH, min(65536 / THREADS, 255)));

#include "bev/patch.cuh"

struct alignas(8) Staged {
  int cell;
  float value; // the weight, and then its gradient
};
using Shared = Staged[DEPTHS][COLUMNS][PITCH];

DEVICE float dot(const Floats &a, const Floats &b, float sum) {
#pragma unroll
  for (int i = 0; i < CHUNK; i++)
    sum = multiply_add(a.at[i], b.at[i], sum);
  return sum;
}

// Sums COUNT values over a pixel's lanes, halving the values that each lane is left with at every step.
// Each sum then goes, from one lane, to `put(which, sum)`.
template <int COUNT, int STEP, typename Put>
DEVICE void sum_over_lanes(const float (&values)[COUNT], int first, Put put) {
  if constexpr (STEP == 0) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      put(first + i, values[i]);
  } else if constexpr (COUNT == 1) {
    float sum = values[0];
#pragma unroll
    for (int step = STEP; step; step /= 2)
      sum += wave_shuffle(sum, lane_index() ^ step);
    if (lane_index() % (2 * STEP) == 0)
      put(first, sum);
  } else {
    const bool is_upper = lane_index() & STEP;
    float half[COUNT / 2];
#pragma unroll
    for (int i = 0; i < COUNT / 2; i++) {
      const float low = values[i], high = values[i + COUNT / 2];
      half[i] = (is_upper ? high : low) + wave_shuffle(is_upper ? low : high, lane_index() ^ STEP);
    }
    sum_over_lanes<COUNT / 2, STEP / 2>(half, first + (is_upper ? COUNT / 2 : 0), put);
  }
}

struct Pixel {
  const BevArgs &args;
  int number, first_chunk;
  const Element *grid; // at `first_chunk`
  Floats features[OWN], gradient[OWN] = {};

  DEVICE Pixel(const BevArgs &job, int pixel, int chunk)
      : args(job), number(pixel), first_chunk(chunk), grid(chunk_at(job.grid, 0, chunk)) {
#pragma unroll
    for (int i = 0; i < OWN; i++)
      features[i] = widened(load_chunk(args.features, has(i) ? number : -1, first_chunk + i * LANES));
  }

  DEVICE bool has(int i) const { return CHUNKS == SLICES * LANES * OWN || first_chunk + i * LANES < CHUNKS; }

  // A depth's gradient needs every channel, so the first slice of a very wide row reads the others too.
  DEVICE float dot_with_other_slices(int cell) const {
    float sum = 0;
    if (SLICES > 1 && first_chunk < LANES && cell >= 0)
      for (int chunk = first_chunk + OWN * LANES; chunk < CHUNKS; chunk += LANES)
        sum = dot(widened(load_chunk(args.features, number, chunk)),
                  widened(load_chunk(args.grid, cell, chunk)), sum);
    return sum;
  }

  // A dropped point reads cell 0, which is cheaper than not reading. Its dot product is never used.
  DEVICE void take_depths(const Staged (&points)[BATCH], float (&dots)[BATCH]) {
    Packed cells[BATCH][OWN];
#pragma unroll
    for (int depth = 0; depth < BATCH; depth++) {
      const Element *row = row_at(grid, max(points[depth].cell, 0), args.grid.stride_bytes);
#pragma unroll
      for (int i = 0; i < OWN; i++)
        cells[depth][i] = has(i) ? load_chunk_at(row + i64(i) * LANES * CHUNK) : Packed{};
    }
#pragma unroll
    for (int depth = 0; depth < BATCH; depth++) {
      dots[depth] = dot_with_other_slices(points[depth].cell);
#pragma unroll
      for (int i = 0; i < OWN; i++) {
        const Floats cell = widened(cells[depth][i]);
        gradient[i].add_if(points[depth].cell >= 0, cell, points[depth].value);
        dots[depth] = dot(features[i], cell, dots[depth]);
      }
    }
  }

  DEVICE void store_gradient() const {
#pragma unroll
    for (int i = 0; i < OWN; i++)
      if (args.feature_gradient.data && number >= 0 && has(i))
        store_chunk(args.feature_gradient, number, first_chunk + i * LANES, narrowed(gradient[i]));
  }
};

// Sends for each run's row of the grid's gradient, so that the sums wait for L2 and not for memory.
DEVICE void prefetch_cells(const BevArgs &args, const Shared &shared, int depths) {
  constexpr int LINE = 128 / sizeof(Element), WIDTH = CHANNELS < 1024 ? CHANNELS : 1024;
  for (int i = thread_index(); i < depths * COLUMNS; i += THREADS) {
    const Staged *column = shared[i / COLUMNS][i % COLUMNS];
#pragma unroll 1
    for (int row = 0, last = -1; row < ROWS; row++) {
      const int cell = column[row].cell;
      if (cell >= 0 && cell != last)
        for (int channel = 0; channel < WIDTH; channel += LINE)
          prefetch(chunk_at(args.grid, cell, 0) + channel);
      last = cell;
    }
  }
}

DEVICE void store_depth_gradients(const Patch &patch, const Shared &shared, int first, int depths) {
  constexpr int AREA = ROWS * COLUMNS;
  const int row = thread_index() / COLUMNS % ROWS, column = thread_index() % COLUMNS;
  if (patch.has(row, column))
    for (int depth = thread_index() / AREA; depth < depths; depth += THREADS / AREA) {
      const Staged point = shared[depth][column][row];
      static_cast<Element *>(patch.args.depth_gradient)[patch.point(first + depth, row, column)] =
          from_float<Element>(point.cell < 0 ? 0 : point.value);
    }
}

J3D_KERNEL(bev_pixels, BevArgs, THREADS, SHARED_BYTES, REGISTERS) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  const Patch patch(args, block_index() / SLICES);
  const int slice = block_index() % SLICES, row = thread_index() / LANES % ROWS,
            column = thread_index() / LANES / ROWS;
  Staged *const own = pinned(&shared[0][column][row]);
  constexpr i64 STEP = i64(COLUMNS) * PITCH;
  follow_previous_launch();
  Pixel pixel(args, patch.pixel(row, column), slice * LANES * OWN + thread_index() % LANES);

  for (int first = 0; first < args.depths; first += DEPTHS) {
    const int depths = min(args.depths - first, DEPTHS);
    patch.read_points<THREADS, (DEPTHS / LANES > 16 ? 16 : ceil_div(DEPTHS, LANES))>(
        first, depths, [&](int depth, int down, int across, int cell, float weight) {
          shared[depth][across][down] = {cell, weight};
        });
    sync_block();
    prefetch_cells(args, shared, depths);
    for (int depth = 0; depth < depths; depth += BATCH) {
      Staged points[BATCH];
      float dots[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        points[i] = depth + i < depths ? own[(depth + i) * STEP] : Staged{-1, 0};
      pixel.take_depths(points, dots);
      sync_wave();
      sum_over_lanes<BATCH, LANES / 2>(dots, depth, [&](int at, float sum) { own[at * STEP].value = sum; });
    }
    sync_block();
    if (args.depth_gradient && slice == 0)
      store_depth_gradients(patch, shared, first, depths);
    sync_block();
  }
  pixel.store_gradient();
}
