// What gradients need of a submanifold map whose coordinates repeat. Without repeats, the forward table
// mirrored is its own reverse. With them, all twins read a neighbour that reads only the first, so the first
// twin's row must carry the sum of their gradients, and its own gradient moves to a spare row past the
// others.
//
// The twin table reads gradients laid out that way. A thread takes one place of the rows sorted by first
// twin.
J3D_RANGE(TAPS, 27, 1, 4095);

#include "spconv/table.cuh"

J3D_CONST(THREADS, 256);

J3D_KERNEL(twins_link, TwinArgs, THREADS, 0) {
  follow_previous_launch();
  const int rows = args.state->twin_rows, place = block_index() * THREADS + thread_index();
  if (place == 0)
    args.state->has_twin_links = true;
  if (place >= rows)
    return;
  const int row = args.sorted_rows[place], first = args.sorted_firsts[place];
  const bool has_next = place + 1 < rows && args.sorted_firsts[place + 1] == first;
  args.next_twin[row] = has_next ? args.sorted_rows[place + 1] : -1;
  for (int quad = 0; quad < QUADS; quad++)
    store_quad(args.twin_table, row, quad, row == first ? load_quad(args.forward, row, quad) : no_links());
  // Twins take two places or more, so half of the first's place is theirs alone.
  args.twin_table[i64(row) * TABLE_WIDTH + args.centre] = row == first && has_next ? rows + place / 2 : row;
}
