// The table of a submanifold map. After clearing, a thread a site enters its cell in a hash table and in a
// filter with a bit a cell. Then a wave takes a window of the taps of up to WAVE sites. Most neighbouring
// cells are empty, so each lane first tries its site's in the filter; the wave shares out those that pass,
// and looks them up.
#include "common/hash.cuh"
#include "common/prefix.cuh"
#include "spconv/window.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(FIND_THREADS, 128);
J3D_CONST(WINDOW, min(TABLE_WIDTH, 32));
J3D_CONST(WINDOWS, ceil_div(TAPS, WINDOW));
J3D_CONST(FIND_BYTES, FIND_THREADS * WINDOW * 6);
static_assert(WINDOWS == ceil_div<int>(TAPS, NEIGHBOUR_WINDOW));

// Sized by the rows in use, so that a generous capacity costs nothing. Both parts are all ones when empty.
struct CellIndex {
  HashTable table;
  u32 *filter, filter_words;

  DEVICE CellIndex(HashSlot *slots, int rows)
      : table{slots, u32(rows + 1) * NEIGHBOUR_SLOTS_PER_SITE},
        filter(reinterpret_cast<u32 *>(slots + table.size)), filter_words(4u << highest_bit(u32(rows + 1))) {}

  // A word covers 32 cells of the last axis, and adjacent words are adjacent on the axis before.
  DEVICE u32 *word_of(const Site &site) const {
    u32 word = u32(site.at[DIMS]) / 32;
#pragma unroll
    for (int column = 0; column < DIMS; column++)
      word = word * 0x9e3779b1 + site.at[column];
    return filter + (word & (filter_words - 1));
  }
  static DEVICE u32 bit_of(const Site &site) { return 1u << (site.at[DIMS] & 31); }

  DEVICE bool may_hold(const Site &site) const { return !(*word_of(site) & bit_of(site)); }
};

J3D_KERNEL(neighbours_clear, NeighbourArgs, THREADS, 0) {
  follow_previous_launch();
  const int rows = rows_in_use(args.sites);
  const CellIndex index(args.slots, rows);
  if (global_thread_index(THREADS) == 0) {
    *args.state = built_state(rows, args.sites.capacity, rows, args.sites.capacity);
    check_row_count(args.fault, args.sites.device_rows, args.sites.capacity);
  }
  fill_words<THREADS>(args.slots, index.table.size + index.filter_words / 4, ~0u);
}

J3D_KERNEL(neighbours_insert, NeighbourArgs, THREADS, 0) {
  follow_previous_launch();
  const int row = block_index() * THREADS + thread_index();
  const Site site = load_site(args.sites, min(row, args.sites.capacity - 1)); // need not wait for the count
  const int rows = args.state->tables[FORWARD].rows;
  if (row >= rows || !check_inside(args.fault, args.grid, site, row))
    return;
  const CellIndex index(args.slots, rows);
  atomic_and(index.word_of(site), ~index.bit_of(site));
  hash_insert(index.table, cell_of(args.grid, site), row);
}

// From a site to its neighbour through a tap.
DEVICE i64 reach_along(const NeighbourArgs &args, int axis, u32 tap) {
#pragma unroll
  for (int later = axis + 1; later < DIMS; later++)
    tap /= kernel_size(later);
  return i64(int(tap % kernel_size(axis)) - kernel_size(axis) / 2) * args.dilation[axis];
}

DEVICE u64 offset_of(const NeighbourArgs &args, u32 tap) {
  u64 offset = 0;
#pragma unroll
  for (int axis = 0; axis < DIMS; axis++)
    offset = offset * u32(args.grid.extent[1 + axis]) + reach_along(args, axis, tap);
  return offset;
}

DEVICE bool may_have_neighbour(const NeighbourArgs &args, const CellIndex &index, Site site, u32 tap) {
  bool is_inside = true;
#pragma unroll
  for (int axis = 0; axis < DIMS; axis++) {
    const i64 position = site.at[1 + axis] + reach_along(args, axis, tap);
    is_inside &= u64(position) < u32(args.grid.extent[1 + axis]);
    site.at[1 + axis] = int(position);
  }
  return is_inside & index.may_hold(site);
}

struct WaveSearch {
  Quad links[WAVE * WINDOW / 4];
  u16 likely[WAVE * WINDOW]; // places in `links`

  DEVICE int &link(int place) { return links[place / 4].at[place % 4]; }

  // Lists the taps that each lane's mask names. Returns how many there are.
  DEVICE int list(u32 taps) {
    const u32 end = wave_inclusive_sum(u32(popcount(taps)));
    for (u32 i = end - popcount(taps); taps; taps &= taps - 1)
      likely[i++] = u16(lane_index() * WINDOW + lowest_bit(taps));
#pragma unroll
    for (int i = lane_index(); i < WAVE * WINDOW / 4; i += WAVE)
      links[i] = no_links();
    sync_wave();
    return int(wave_shuffle(end, WAVE - 1));
  }

  // Each lane brings its site's cell, and what one of the window's taps adds to a cell.
  DEVICE void look_up(const HashTable &table, u64 cell, u64 offset, int count) {
    constexpr int BATCH = 4;
    for (int first = 0; first < count; first += BATCH * WAVE) {
      u64 cells[BATCH];
      int places[BATCH], rows[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        const int index = first + i * WAVE + lane_index();
        const u32 place = places[i] = likely[min(index, count - 1)];
        const u64 neighbour =
            wave_shuffle(cell, int(place / WINDOW)) + wave_shuffle(offset, int(place % WINDOW));
        cells[i] = index < count ? neighbour : EMPTY_KEY;
      }
      hash_find_each(table, cells, rows);
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        if (rows[i] >= 0)
          link(places[i]) = rows[i];
    }
    sync_wave();
  }
};

constexpr int CENTRE =
    ((KERNEL_0 / 2 * KERNEL_1 + KERNEL_1 / 2) * KERNEL_2 + KERNEL_2 / 2) * KERNEL_3 + KERNEL_3 / 2;

J3D_KERNEL(neighbours_find, NeighbourArgs, FIND_THREADS, FIND_BYTES) {
  WaveSearch &search = shared_memory<WaveSearch[FIND_THREADS / WAVE], FIND_BYTES>()[wave_index()];
  follow_previous_launch();
  const int first_tap = block_index() % WINDOWS * WINDOW;
  const int first_row = (block_index() / WINDOWS * (FIND_THREADS / WAVE) + wave_index()) * args.sites_a_wave,
            row = first_row + lane_index();
  const Site site = load_site(args.sites, min(row, args.sites.capacity - 1));
  const int rows = args.state->tables[FORWARD].rows, end_row = min(first_row + args.sites_a_wave, rows);
  if (first_row >= rows)
    return;
  const CellIndex index(args.slots, rows);
  const bool is_linked = row < end_row && is_inside(args.grid, site);
  u32 taps = 0;
  if (is_linked)
#pragma unroll
    for (int i = 0; i < WINDOW; i++)
      if (first_tap + i < TAPS)
        taps |= u32(may_have_neighbour(args, index, site, first_tap + i)) << i;
  search.look_up(index.table, cell_of(args.grid, site), offset_of(args, first_tap + lane_index()),
                 search.list(taps));

  if (first_tap == CENTRE / WINDOW * WINDOW &&
      row < end_row) { // a site with a duplicate still reads its own row
    int &centre = search.link(lane_index() * WINDOW + CENTRE % WINDOW);
    args.first_duplicate[row] = is_linked ? centre : row;
    if (is_linked && centre != row)
      atomic_store(&args.state->duplicate_rows, rows);
    centre = row;
  }
  sync_wave();
#pragma unroll
  for (int i = 0; i < WINDOW / 4; i++) {
    const int place = i * WAVE + lane_index(), other = first_row + place / (WINDOW / 4),
              quad = first_tap / 4 + place % (WINDOW / 4);
    if (other < end_row && quad < QUADS)
      store_quad(args.table, other, quad, search.links[place]);
  }
}

// The whole build of a map of one tap, for rows that have no coordinates.
J3D_KERNEL(neighbours_themselves, NeighbourArgs, THREADS, 0) {
  follow_previous_launch();
  const int row = int(global_thread_index(THREADS)), rows = rows_in_use(args.sites);
  if (row == 0) {
    *args.state = built_state(rows, args.sites.capacity, rows, args.sites.capacity);
    check_row_count(args.fault, args.sites.device_rows, args.sites.capacity);
  }
  if (row < rows)
    store_quad(args.table, row, 0, {{row, -1, -1, -1}});
}
