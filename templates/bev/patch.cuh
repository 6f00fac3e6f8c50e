// A block's patch of ROWS x COLUMNS pixels in the fused form. A camera stands nearly upright, so at one depth
// the pixels of a column fall in one cell or a few. That makes the kernels fast, but they do not rely on it.
#pragma once

#include "bev/chunk.cuh"

struct Patch {
  const BevArgs &args;
  int image, top, left;

  DEVICE Patch(const BevArgs &job, int number) : args(job) {
    const int across = ceil_div(args.width, COLUMNS), down = ceil_div(args.height, ROWS);
    image = number / (across * down);
    top = number / across % down * ROWS;
    left = number % across * COLUMNS;
  }

  DEVICE bool has(int row, int column) const { return top + row < args.height && left + column < args.width; }

  // These two are -1 outside the image.
  DEVICE int pixel(int row, int column) const {
    return has(row, column) ? (image * args.height + top + row) * args.width + left + column : -1;
  }
  DEVICE int point(int depth, int row, int column) const {
    return has(row, column)
               ? ((image * args.depths + depth) * args.height + top + row) * args.width + left + column
               : -1;
  }

  // The block shares out the points at `count` depths from `first`. Each has its cell and its weight passed
  // to `keep(depth - first, row, column, cell, weight)`; a dropped point's cell is -1.
  template <int THREADS, int BATCH, typename Keep>
  DEVICE void read_points(int first, int count, Keep keep) const {
    constexpr int AREA = ROWS * COLUMNS, STEP = THREADS > AREA ? THREADS / AREA : 1;
    const int plane = args.height * args.width;
#pragma unroll 1
    for (u32 seat = thread_index(); seat < AREA * STEP; seat += THREADS) {
      const int row = int(seat / COLUMNS % ROWS), column = int(seat % COLUMNS),
                nearest = point(first, row, column);
#pragma unroll 1
      for (int depth = int(seat / AREA); depth < count; depth += BATCH * STEP) {
        int cells[BATCH];
        Element weights[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
          const u32 at = max(nearest, 0) + min(depth + i * STEP, count - 1) * plane;
          cells[i] = args.map.cells[at];
          weights[i] = static_cast<const Element *>(args.depth)[at];
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++)
          if (depth + i * STEP < count)
            keep(depth + i * STEP, row, column, nearest < 0 ? -1 : cells[i], to_float(weights[i]));
      }
    }
  }
};
