// The table of a submanifold map. After clearing, a thread a site hashes its cell number. Then a thread for
// every four taps of a site looks the neighbouring cells up. Most are empty, so a filter with a bit a cell
// comes first: it keeps 32 adjacent cells in a word, and is small enough to be cached.
#include "common/hash.cuh"
#include "spconv/window.cuh"

J3D_CONST(THREADS, 256);

// Sized by the rows in use, so that a generous capacity costs nothing. Both parts are all ones when empty.
struct CellIndex {
  HashTable table;
  u32 *filter, filter_words;

  DEVICE CellIndex(HashSlot *slots, int rows)
      : table{slots, u32(rows + 1) * NEIGHBOUR_SLOTS_PER_SITE},
        filter(reinterpret_cast<u32 *>(slots + table.size)),
        filter_words(u32(rows + 1) * NEIGHBOUR_FILTER_WORDS_PER_SITE) {}

  DEVICE u32 *word_of(u64 cell) const { return filter + hash_place(cell / 32, filter_words); }
  DEVICE bool may_hold(u64 cell) const { return !(*word_of(cell) >> cell % 32 & 1); }

  DEVICE void insert(u64 cell, int row) const {
    atomic_and(word_of(cell), ~(1u << cell % 32));
    hash_insert(table, cell, row);
  }
};

J3D_KERNEL(neighbours_clear, NeighbourArgs, THREADS, 0) {
  follow_previous_launch();
  const int rows = rows_in_use(args.sites);
  const CellIndex index(args.slots, rows);
  if (global_thread_index(THREADS) == 0) {
    *args.state = {{{rows, {1}}, {rows, {}}}, 0, false, false};
    check_row_count(args.fault, args.sites.device_rows, args.sites.capacity);
  }
  fill_words<THREADS>(args.slots, index.table.size + ceil_div(index.filter_words, 4u), ~0u);
}

J3D_KERNEL(neighbours_insert, NeighbourArgs, THREADS, 0) {
  follow_previous_launch();
  const int rows = args.state->tables[FORWARD].rows, row = block_index() * THREADS + thread_index();
  if (row >= rows)
    return;
  const Site site = load_site(args.sites, row);
  if (check_inside(args.fault, args.grid, site, row))
    CellIndex(args.slots, rows).insert(cell_of(args.grid, site), row);
}

// The cell that a site inside the grid reads through a tap, or EMPTY_KEY if that is off the grid.
DEVICE u64 neighbour_cell(const NeighbourArgs &args, Site site, u32 tap) {
  bool inside = tap < TAPS;
#pragma unroll
  for (int axis = DIMS - 1; axis >= 0; axis--) {
    const int steps = int(tap % kernel_size(axis)) - kernel_size(axis) / 2;
    const i64 position = site.at[1 + axis] + i64(steps) * args.dilation[axis];
    inside &= u64(position) < u32(args.grid.extent[1 + axis]);
    site.at[1 + axis] = int(position);
    tap /= kernel_size(axis);
  }
  return inside ? cell_of(args.grid, site) : EMPTY_KEY;
}

constexpr int CENTRE =
    ((KERNEL_0 / 2 * KERNEL_1 + KERNEL_1 / 2) * KERNEL_2 + KERNEL_2 / 2) * KERNEL_3 + KERNEL_3 / 2;

J3D_KERNEL(neighbours_find, NeighbourArgs, THREADS, 0) {
  follow_previous_launch();
  const i64 item = global_thread_index(THREADS);
  const int rows = args.state->tables[FORWARD].rows, row = int(item / QUADS), quad = int(item % QUADS);
  if (row >= rows)
    return;
  const CellIndex index(args.slots, rows);
  const Site site = load_site(args.sites, row);
  const bool inside = is_inside(args.grid, site);
  u64 cells[4];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const u64 cell = neighbour_cell(args, site, quad * 4 + i);
    cells[i] = index.may_hold(cell) && inside ? cell : EMPTY_KEY;
  }
  Quad links;
  hash_find_each(index.table, cells, links.at);

  if (quad == CENTRE / 4) { // a site with a twin still reads its own row
    int &centre = links.at[CENTRE % 4];
    args.first_twin[row] = inside ? centre : row;
    if (inside && centre != row)
      atomic_store(&args.state->twin_rows, rows);
    centre = row;
  }
  store_quad(args.table, row, quad, links);
}
