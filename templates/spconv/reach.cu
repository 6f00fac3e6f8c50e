// The output sites and forward table of a regular or transposed map. A candidate is one of the output cells
// that an input site may reach, and has a thread. Candidates claim their cells in a hash table, where the
// lowest input row wins; a scan over the winners numbers the outputs in order of appearance; then each enters
// its link.
J3D_CHOICE(TRANSPOSED, 0, 1);
J3D_RANGE(STRIDE_0, 2, 1, 4095);
J3D_RANGE(STRIDE_1, 2, 1, 4095);
J3D_RANGE(STRIDE_2, 2, 1, 4095);
J3D_RANGE(STRIDE_3, 1, 1, 4095);
J3D_RANGE(DILATION_0, 1, 1, 4095);
J3D_RANGE(DILATION_1, 1, 1, 4095);
J3D_RANGE(DILATION_2, 1, 1, 4095);
J3D_RANGE(DILATION_3, 1, 1, 4095);

#include "common/hash.cuh"
#include "common/prefix.cuh"
#include "spconv/window.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(SHARED_BYTES, 64);
constexpr u32 NO_SLOT = ~0u;

PURE int gcd(int a, int b) { return b ? gcd(b, a % b) : a; }

template <int AXIS> struct Axis {
  static constexpr int KERNEL = kernel_size(AXIS);
  static constexpr int STRIDE = per_axis(AXIS, STRIDE_0, STRIDE_1, STRIDE_2, STRIDE_3);
  static constexpr int DILATION = per_axis(AXIS, DILATION_0, DILATION_1, DILATION_2, DILATION_3);
  static constexpr int PERIOD =
      TRANSPOSED ? 1 : STRIDE / gcd(STRIDE, DILATION); // between the taps of one input
  static constexpr int CANDIDATES = ceil_div(KERNEL, PERIOD);

  // The tap of a candidate, which is past the kernel if there is none.
  static DEVICE int tap(u32 padded, int candidate) {
    int first = 0;
    if constexpr (!TRANSPOSED)
      while (first < KERNEL && u32(first * DILATION) % STRIDE != padded % STRIDE)
        first++;
    return first + candidate * PERIOD;
  }
};

constexpr int CANDIDATES =
    Axis<0>::CANDIDATES * Axis<1>::CANDIDATES * Axis<2>::CANDIDATES * Axis<3>::CANDIDATES;

struct Link {
  Site output;
  int tap;
  bool exists;
};

template <int AXIS = DIMS - 1> DEVICE Link follow(const ReachArgs &args, const Site &input, u32 candidate) {
  if constexpr (AXIS < 0) {
    return {input, 0, true};
  } else {
    using Here = Axis<AXIS>;
    Link link = follow<AXIS - 1>(args, input, candidate / Here::CANDIDATES);
    const u32 padded = u32(input.at[1 + AXIS]) + args.padding[AXIS];
    const int tap = Here::tap(padded, int(candidate % Here::CANDIDATES));
    const i64 position =
        TRANSPOSED ? i64(input.at[1 + AXIS]) * Here::STRIDE - args.padding[AXIS] + tap * Here::DILATION
                   : i64(padded / Here::STRIDE) - tap * Here::DILATION / Here::STRIDE;
    link.output.at[1 + AXIS] = int(position);
    link.tap = link.tap * Here::KERNEL + tap;
    link.exists &= tap < Here::KERNEL && u64(position) < u32(args.out_grid.extent[1 + AXIS]);
    return link;
  }
}

DEVICE Link link_of(const ReachArgs &args, u32 item) {
  return follow(args, load_site(args.sites, int(item / CANDIDATES)), item % CANDIDATES);
}

DEVICE u32 item_count(const ReachArgs &args) { return u32(args.state->tables[REVERSE].rows) * CANDIDATES; }

DEVICE HashTable hash_table(const ReachArgs &args, u32 items) {
  return {args.slots, REACH_SLOTS(u32(min(i64(items), args.out_cells)))};
}

J3D_KERNEL(reach_clear, ReachArgs, THREADS, 0) {
  follow_previous_launch();
  const int rows = rows_in_use(args.sites);
  const u32 items = u32(rows) * CANDIDATES;
  if (global_thread_index(THREADS) == 0) {
    *args.state = built_state(rows, args.sites.capacity, 0, args.out_capacity);
    check_row_count(args.fault, args.sites.device_rows, args.sites.capacity);
  }
  fill_words<THREADS>(args.slots, hash_table(args, items).size, ~0u);
  fill_words<THREADS>(args.tiles, items / REACH_TILE / 2 + 2, 0);
}

J3D_KERNEL(reach_claim, ReachArgs, THREADS, 0) {
  follow_previous_launch();
  const u32 item = u32(global_thread_index(THREADS)), items = item_count(args);
  if (item >= items)
    return;
  const int row = int(item / CANDIDATES);
  const Site site = load_site(args.sites, row);
  const Link link = follow(args, site, item % CANDIDATES);
  args.claims[item] = check_inside(args.fault, args.grid, site, row) && link.exists
                          ? hash_insert(hash_table(args, items), cell_of(args.out_grid, link.output), row)
                          : NO_SLOT;
}

struct Shared {
  u32 wave_totals[THREADS / WAVE];
  u64 before_tile;
  int ticket;
};

J3D_KERNEL(reach_number, ReachArgs, THREADS, SHARED_BYTES, 64) {
  constexpr int ITEMS = REACH_TILE / THREADS;
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  follow_previous_launch();
  const u32 items = item_count(args), capacity = args.out_capacity;
  const int last_tile = int((max(items, 1u) - 1) / REACH_TILE);
  if (block_index() > last_tile)
    return;
  const int tile = take_ticket(reinterpret_cast<u32 *>(args.tiles), shared.ticket);

  const u32 first = u32(tile) * REACH_TILE + thread_index() * ITEMS;
  u32 slots[ITEMS], won = 0;
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    slots[i] = first + i < items ? args.claims[first + i] : NO_SLOT;
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    const u32 winner = slots[i] == NO_SLOT ? ~0u : args.slots[slots[i]].row;
    won |= u32(winner == (first + i) / CANDIDATES) << i;
  }

  const BlockSum<u32> in_tile = block_sum(u32(popcount(won)), shared.wave_totals);
  const u32 begin =
      u32(block_sum_earlier_tiles<u64>(args.tiles + 1, tile, in_tile.total, shared.before_tile));
  const u32 end = begin + in_tile.total;
  if (tile == last_tile && thread_index() == 0) {
    *args.out_rows = args.state->tables[FORWARD].rows = int(min(end, capacity));
    args.state->reached = end;
    if (args.uncapped_count)
      *args.uncapped_count = int(min(end, 0x7fffffffu));
    if (args.reported_count)
      *args.reported_count = end;
    if (end > capacity && args.is_overflow_a_fault)
      record_fault(args.fault, {FAULT_OVERFLOW, 0, 0, end, capacity});
  }

  u32 number = begin + in_tile.before;
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    if (won >> i & 1) {
      if (number < capacity) {
        args.slots[slots[i]].note = int(number);
        store_site(args.out_coords, args.out_stride, int(number), link_of(args, first + i).output);
      }
      number++;
    }
  if (!args.table)
    return;
  for (i64 quad = i64(begin) * QUADS + thread_index(); quad < i64(min(end, capacity)) * QUADS;
       quad += THREADS)
    reinterpret_cast<Quad *>(args.table)[quad] = no_links();
}

J3D_KERNEL(reach_unlink, ReachArgs, THREADS, 0) {
  follow_previous_launch();
  fill_words<THREADS>(args.table, i64(args.state->tables[FORWARD].rows) * QUADS, ~0u);
}

J3D_KERNEL(reach_link, ReachArgs, THREADS, 0) {
  follow_previous_launch();
  const u32 item = u32(global_thread_index(THREADS));
  const u32 slot = item < item_count(args) ? args.claims[item] : NO_SLOT;
  if (slot == NO_SLOT)
    return;
  const int output = args.slots[slot].note, tap = link_of(args, item).tap;
  if (output >= 0) // of duplicates, the first is read
    atomic_min(reinterpret_cast<u32 *>(args.table) + i64(output) * TABLE_WIDTH + tap, item / CANDIDATES);
}
