// The neighbour table of a submanifold convolution. One kernel, a thread a site, hashes the sites by their
// cell number. The next, a thread for every four taps of a site, looks the neighbouring cells up.
J3D_RANGE(DIMS, 3, 1, 4);
J3D_RANGE(KERNEL_0, 3, 1, 4095);
J3D_RANGE(KERNEL_1, 3, 1, 4095);
J3D_RANGE(KERNEL_2, 3, 1, 4095);
J3D_RANGE(KERNEL_3, 1, 1, 4095);

#include "common/fault.cuh"
#include "common/hash.cuh"
#include "spconv/map.h"

J3D_CONST(THREADS, 256);
J3D_CONST(TAPS, KERNEL_0 *(DIMS > 1 ? KERNEL_1 : 1) * (DIMS > 2 ? KERNEL_2 : 1) * (DIMS > 3 ? KERNEL_3 : 1));
J3D_CONST(QUADS, ceil_div(TAPS, 4));

struct Site {
  i64 at[1 + DIMS]; // wide, since a dilated step may pass 2^31
};

DEVICE Site load_site(const MapArgs &args, int row) {
  Site site;
#pragma unroll
  for (int column = 0; column <= DIMS; column++)
    site.at[column] = args.coords[row * args.coords_stride + column];
  return site;
}

// A column in which the site lies outside the grid, or -1.
DEVICE int stray_column(const MapArgs &args, const Site &site) {
  int stray = -1;
#pragma unroll
  for (int column = DIMS; column >= 0; column--)
    if (u64(site.at[column]) >= u64(args.extent[column]))
      stray = column;
  return stray;
}

DEVICE u64 cell_of(const MapArgs &args, const Site &site) {
  u64 cell = 0;
#pragma unroll
  for (int column = 0; column <= DIMS; column++)
    cell = cell * u32(args.extent[column]) + u32(site.at[column]);
  return cell;
}

DEVICE Site step_by_tap(const MapArgs &args, Site site, u32 tap) {
  constexpr int KERNEL[] = {KERNEL_0, KERNEL_1, KERNEL_2, KERNEL_3};
#pragma unroll
  for (int axis = DIMS - 1; axis >= 0; axis--) {
    site.at[1 + axis] += i64(int(tap % KERNEL[axis]) - KERNEL[axis] / 2) * args.dilation[axis];
    tap /= KERNEL[axis];
  }
  return site;
}

J3D_KERNEL(map_insert_sites, MapArgs, THREADS, 0) {
  const int row = block_index() * THREADS + thread_index();
  const int rows = rows_in_use(args.device_rows, args.capacity);
  if (row == 0) {
    *args.state = {rows, {}};
    check_row_count(args.fault, args.device_rows, args.capacity);
  }
  if (row >= rows)
    return;
  const Site site = load_site(args, row);
  const int stray = stray_column(args, site);
  if (stray < 0)
    hash_insert(args.table, cell_of(args, site), row);
  else
    record_fault(args.fault, {FAULT_COORDINATE, stray, row, args.coords[row * args.coords_stride + stray],
                              args.extent[stray]});
}

J3D_KERNEL(map_find_neighbours, MapArgs, THREADS, 0) {
  const i64 quad = i64(block_index()) * THREADS + thread_index();
  const int row = int(quad / QUADS), first_tap = int(quad % QUADS) * 4;
  if (row >= args.state->rows)
    return;
  const Site site = load_site(args, row);
  const bool inside = stray_column(args, site) < 0;
  Vector<int, 4> found;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const int tap = first_tap + i;
    const Site neighbour = step_by_tap(args, site, tap);
    if (tap == TAPS / 2) // not looked up: a site with a twin still reads its own row
      found.at[i] = row;
    else if (inside && tap < TAPS && stray_column(args, neighbour) < 0)
      found.at[i] = hash_find(args.table, cell_of(args, neighbour));
    else
      found.at[i] = -1;
  }
  reinterpret_cast<Vector<int, 4> *>(args.neighbours)[quad] = found;
}
