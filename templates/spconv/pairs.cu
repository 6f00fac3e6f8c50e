// Each tap's links as a list, in order of output row. A block takes four taps of a tile of rows, a thread a
// run of those rows, and tiles chain by look-back.
J3D_RANGE(TAPS, 27, 1, 4095);

#include "common/prefix.cuh"
#include "spconv/table.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(SHARED_BYTES, 128);
constexpr int ITEMS = PAIRS_TILE / THREADS;

struct Shared {
  u64 wave_totals[THREADS / WAVE];
  u32 before_tile[4];
  int ticket;
};

// Four counts share a word, so that one block sum serves all.
DEVICE u32 count_of(u64 counts, int tap) { return u32(counts >> 16 * tap) & 0xffff; }

J3D_KERNEL(pairs_list, PairArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  follow_previous_launch();
  const int rows = args.state->tables[FORWARD].rows, last_tile = max(rows - 1, 0) / PAIRS_TILE;
  if (block_index() / QUADS > last_tile)
    return;
  const int ticket = take_ticket(args.ticket, shared.ticket), tile = ticket / QUADS, quad = ticket % QUADS;
  const int first_row = tile * PAIRS_TILE + thread_index() * ITEMS;

  Quad links[ITEMS];
  u64 counts = 0;
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    links[i] = first_row + i < rows ? load_quad(args.forward, first_row + i, quad) : no_links();
#pragma unroll
    for (int j = 0; j < 4; j++)
      counts += u64(links[i].at[j] >= 0) << 16 * j;
  }
  const BlockSum<u64> in_tile = block_sum(counts, shared.wave_totals);
  if (const int j = wave_index(), tap = quad * 4 + j; j < 4 && tap < TAPS) {
    const u32 total = count_of(in_tile.total, j);
    const u32 before = wave_sum_earlier_tiles(args.tiles + i64(tap) * args.tile_count, tile, total);
    if (lane_index() == 0)
      shared.before_tile[j] = before;
    if (lane_index() == 0 && tile == last_tile)
      args.counts[tap] = int(before + total);
  }
  if (ticket == 0 && thread_index() == 0)
    args.state->has_pairs = true;
  sync_block();

#pragma unroll
  for (int j = 0; j < 4; j++) {
    i64 place = (quad * 4 + j) * args.pitch + shared.before_tile[j] + count_of(in_tile.before, j);
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (links[i].at[j] >= 0) {
        args.rows[FORWARD][place] = first_row + i;
        args.rows[REVERSE][place++] = links[i].at[j];
      }
  }
}
