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
  // to `keep(depth - first, row, column, cell, weight)`; a dropped point's are -1 and 0.
  template <int THREADS, typename Keep> DEVICE void read_points(int first, int count, Keep keep) const {
    constexpr int BATCH = 16, AREA = ROWS * COLUMNS;
    for (u32 start = thread_index(); start < u32(count * AREA); start += BATCH * THREADS) {
      int cells[BATCH];
      Element weights[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        const u32 place = start + i * THREADS;
        const int at = place < u32(count * AREA)
                           ? point(first + place / AREA, place / COLUMNS % ROWS, place % COLUMNS)
                           : -1;
        cells[i] = at < 0 ? -1 : args.map.cells[at];
        weights[i] = at < 0 ? Element{} : static_cast<const Element *>(args.depth)[at];
      }
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        if (const u32 place = start + i * THREADS; place < u32(count * AREA))
          keep(place / AREA, place / COLUMNS % ROWS, place % COLUMNS, cells[i],
               cells[i] < 0 ? 0 : to_float(weights[i]));
    }
  }
};
