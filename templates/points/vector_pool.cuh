// Vector pooling. A thread takes a query, and deals its list into the cells of the cube around it. Then a
// team takes a cell, and sums the entries that were dealt to it, in order. The gradient is that of a weighted
// sum, with each entry's cell for its source.
#pragma once

#include "points/entries.cuh"
#include "points/position.cuh"

// -1 outside the cube, whose faces belong to it. A NaN fails the comparison.
DEVICE int cell_at(const VectorGrid &grid, const Position &step) {
  const float along[] = {step.x, step.y, step.z};
  int cell = 0;
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
    if (!(magnitude(along[axis]) <= grid.radius))
      return -1;
    const int side = grid.sides[axis];
    cell = cell * side + min(int(exact_divide(along[axis] + grid.radius, grid.cell_sizes[axis])), side - 1);
  }
  return cell;
}

J3D_KERNEL(vector_deal, GroupArgs, THREADS, 0) {
  begin_with_checks<THREADS>(args);
  const VectorGrid &grid = args.grid;
  const int query = int(global_thread_index(THREADS)), cells = cell_count(grid);
  if (query >= args.query_clouds.rows)
    return;
  const Position centre = position_at(grid.queries, grid.query_stride, query);
  int *counts = grid.counts + i64(query) * cells;
  Position *steps = reinterpret_cast<Position *>(grid.steps) + i64(query) * cells;
  for (int cell = 0; cell < cells; cell++)
    counts[cell] = 0, steps[cell] = {};
  const int first = query * args.samples, end = first + args.samples;
  for (int entry = first; entry < end; entry++) {
    const int row = checked_row(args, entry);
    const Position step = row < 0 ? Position{} : position_at(grid.points, grid.point_stride, row) - centre;
    const int cell = row < 0 ? -1 : cell_at(grid, step);
    const bool is_taken = cell >= 0 && !(grid.takes_first && counts[cell]);
    grid.dealt[entry] = is_taken ? cell : -1;
    if (is_taken)
      counts[cell]++, steps[cell] = {steps[cell].x + step.x, steps[cell].y + step.y, steps[cell].z + step.z};
  }
  for (int cell = 0; cell < cells; cell++) {
    const float count = float(max(counts[cell], 1));
    const Position sum = steps[cell];
    steps[cell] = {exact_divide(sum.x, count), exact_divide(sum.y, count), exact_divide(sum.z, count)};
  }
  for (int entry = first; entry < end; entry++)
    grid.shares[entry] = grid.dealt[entry] < 0 ? 0 : exact_divide(1, float(counts[grid.dealt[entry]]));
}

J3D_KERNEL(vector_sum, GroupArgs, THREADS, 0) {
  follow_previous_launch();
  const Team team(args);
  const int cells = cell_count(args.grid);
  if (team.item >= i64(args.query_clouds.rows) * cells)
    return;
  const int query = int(team.item) / cells, cell = int(team.item) % cells;
  const Span cloud = cloud_of_query(args, query);
  for (int channel = team.first_channel; channel < args.channels; channel += team.channel_step) {
    Sums sums = {};
    for (int entry = query * args.samples, left = args.grid.counts[team.item]; left; entry++)
      if (args.grid.dealt[entry] == cell) {
        const int row[] = {row_named(cloud, args.indices[entry])};
        Quad quad[1];
        load_quads(args, args.features, row, channel, 0, quad);
        add_to(sums, quad[0], args.grid.shares[entry]);
        left--;
      }
    store_quad(args, args.results, int(team.item), channel, rounded(sums));
  }
}
