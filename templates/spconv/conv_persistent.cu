// Convolution on Hopper's warpgroup products, by blocks that stay on their multiprocessors. Their waves have
// three roles, so that the start and the end of one tile overlap the products of another:
//   SCOUTS waves each draw a tile, and copy its part of the table to a slot of their own;
//   COPIERS waves take the slots in turn, and gather each tile's steps into one ring of STAGES;
//   TEAMS teams of warpgroups share the slots out, multiply their tiles' steps, and store the sums.
J3D_TYPE(Element, f16, bf16, tf32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_ROWS, 128, 64, 256);
J3D_CHOICE(TILE_COLS, 64, 32, 96, 128, 192, 256);
J3D_RANGE(STAGES, 4, 3, 12);
J3D_CHOICE(TEAMS, 2, 1);
J3D_CHOICE(COPIERS, 4, 2, 8);
J3D_CHOICE(SCOUTS, 2, 4);
J3D_CHOICE(EARLY, 0, 1);
J3D_CHOICE(DYNAMIC, 1, 0);
J3D_CHOICE(FENCE, 1, 0);
J3D_CONST(TEAM_THREADS, 256 / TEAMS);
J3D_CONST(SLABS, TILE_ROWS * 2 / TEAM_THREADS); // of 64 rows, for each warpgroup
J3D_CONST(GATHER_THREADS, COPIERS *WAVE);
J3D_CONST(THREADS, 256 + (COPIERS + SCOUTS) * WAVE);
J3D_REQUIRE(SLABS >= 1, "the tile has too few rows for two warpgroups");
J3D_REQUIRE(THREADS *(SLABS *TILE_COLS / 2 + 40) <= 65536, "the sums do not fit in registers");

#include "spconv/warpgroup_tile.cuh"

#include "prelude/signal.cuh"
#include "spconv/gather.cuh"

J3D_REQUIRE(TAPS <= WINDOW, "a slot cannot hold so many taps");
J3D_CONST(SHARED_BYTES, STAGES *(STAGE_BYTES + 16) + SCOUTS * (LINKS_BYTES + 48));

constexpr int NO_TILE = -1;

struct Slot {
  TileLinks links;
  int first_channel; // or NO_TILE, once the scout has run out
  u32 taps;
  int first_step;
  Signal is_free, is_scouted, is_started;
};

struct Shared {
  Stage stages[STAGES];
  Slot slots[SCOUTS];
  Signal is_empty[STAGES], is_full[STAGES];
};

// A place in the ring of stages.
struct Step {
  int stage, round;

  DEVICE explicit Step(int number) : stage(number % STAGES), round(number / STAGES) {}
  DEVICE int number() const { return round * STAGES + stage; }
  DEVICE void advance() {
    round += stage == STAGES - 1;
    stage = stage == STAGES - 1 ? 0 : stage + 1;
  }
};

DEVICE void arrive_as_wave(Signal &signal) {
  sync_wave();
  if (lane_index() == 0)
    signal.arrive();
}

// Calls visit(slot, round) for every `spacing`-th slot, round after round, until it has returned false for
// each.
template <typename Visit> DEVICE void visit_slots(Shared &shared, int first, int spacing, Visit visit) {
  u32 ended = 0;
  for (int round = 0; popcount(ended) < SCOUTS / spacing; round++)
#pragma unroll 1
    for (int i = first; i < SCOUTS; i += spacing)
      if (!(ended >> i & 1) && !visit(shared.slots[i], round))
        ended |= 1 << i;
}

// ---- Scouts ----

// A place without a row repeats `some_entry`, which adds no taps.
DEVICE u32 copy_links(const Work &work, TapRange range, const int (&entries)[TILE_ROWS / WAVE],
                      int some_entry, TileLinks &links) {
  constexpr int LANES = 8, ROWS = WAVE / LANES;
  const int quad = lane_index() % LANES;
  const bool has_quad = quad * 4 + 3 >= range.first && quad * 4 < range.end;
  const Quad *column = reinterpret_cast<const Quad *>(work.source.table) + quad;
#pragma unroll
  for (int i = 0; i < TILE_ROWS / WAVE; i++) {
    const u32 own_row = (entries[i] < 0 ? some_entry : entries[i]) & ORDER_ROW;
    links.entries[i * WAVE + lane_index()] = entries[i];
#pragma unroll
    for (int first = 0; first < WAVE; first += ROWS) {
      const int lane = first + lane_index() / LANES;
      const Quad *source = row_at(column, wave_shuffle(own_row, lane), sizeof(Quad) * QUADS);
      if (has_quad)
        start_copy(&links.quad(i * WAVE + lane, quad), source, true);
    }
  }
  commit_copies();
  wait_copies<0>();

  Quad any = no_links(); // negative only where every row's is
#pragma unroll 16
  for (int first = 0; first < TILE_ROWS; first += ROWS) {
    const Quad own = has_quad ? links.quad(first + lane_index() / LANES, quad) : no_links();
#pragma unroll
    for (int i = 0; i < 4; i++)
      any.at[i] &= own.at[i];
  }
  return wave_or(taps_in(any) << quad * 4) & taps_within(range, 0);
}

// Each tile is followed by one draw, so the counter ends where it began.
DEVICE int draw_tile(const ConvArgs &args, int last, int tiles) {
  const int dealt = block_count() * SCOUTS;
  if (!args.tile_counter || !DYNAMIC)
    return last + dealt;
  return dealt + int(wave_shuffle(
                     lane_index() == 0 ? atomic_count_round(args.tile_counter + args.launch, tiles) : 0, 0));
}

DEVICE void scout(const ConvArgs &args, const Work &work, int index, Slot &slot) {
  const int tiles = args.launch < work.launches ? ceil_div(work.rows, TILE_ROWS) * COLUMN_TILES : 0;
  int round = 0;
  for (int tile = index * block_count() + block_index(); tile < tiles; tile = draw_tile(args, tile, tiles)) {
    int entries[TILE_ROWS / WAVE], highest = -1;
#pragma unroll
    for (int i = 0; i < TILE_ROWS / WAVE; i++)
      highest = max(highest,
                    entries[i] = work.entry(args, tile / COLUMN_TILES * TILE_ROWS + i * WAVE + lane_index()));
    if ((highest = wave_max(highest)) < 0)
      continue;
    slot.is_free.wait(round - 1);
    const u32 taps = copy_links(work, TapRange(args.launch, work.launches), entries, highest, slot.links);
    if (lane_index() == 0) {
      slot.taps = taps;
      slot.first_channel = tile % COLUMN_TILES * TILE_COLS;
    }
    arrive_as_wave(slot.is_scouted);
    if (!EARLY)
      slot.is_free.wait(round);
    round++;
  }
  slot.is_free.wait(round - 1);
  if (lane_index() == 0)
    slot.first_channel = NO_TILE;
  arrive_as_wave(slot.is_scouted);
}

// ---- Copiers ----

DEVICE void copy_tiles(const ConvArgs &args, const Work &work, Shared &shared) {
  Step step(0);
  visit_slots(shared, 0, 1, [&](Slot &slot, int round) {
    slot.is_scouted.wait(round);
    const int first_channel = slot.first_channel;
    // A team may wait for a stage only once the stage's previous round is over.
    shared.is_empty[step.stage].wait(step.round - 1);
    if (thread_index() % GATHER_THREADS == 0) {
      slot.first_step = step.number();
      slot.is_started.arrive();
    }
    if (first_channel == NO_TILE)
      return false;
    Gather<WarpgroupTile> gather(args, work.source, slot.links, first_channel, 0, slot.taps);
#pragma unroll 1
    for (int left = step_count(slot.taps); left; left--, step.advance()) {
      shared.is_empty[step.stage].wait(step.round - 1);
      gather.start_copies(shared.stages[step.stage]);
      shared.is_full[step.stage].arrive_after_copies();
    }
    arrive_as_wave(slot.is_free);
    return true;
  });
  commit_copies();
  wait_copies<0>();
}

// ---- Teams ----

DEVICE int first_row_of(int slab) {
  return (warpgroup::index() % (TEAM_THREADS / warpgroup::THREADS) * SLABS + slab) * warpgroup::ROWS;
}

DEVICE void multiply(Shared &shared, Step step, int steps, WarpgroupTile (&slabs)[SLABS]) {
  if (steps <= 0) // as in run_pipeline
    return;
  int previous = -1;
#pragma unroll 1
  for (int i = 0; i < steps; i++, previous = step.stage, step.advance()) {
    const Stage &stage = shared.stages[step.stage];
    shared.is_full[step.stage].wait(step.round);
    if (FENCE)
      warpgroup::publish_operands();
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++)
      warpgroup::start_product<Element>(slabs[slab].sums, stage.input.chunks[first_row_of(slab)],
                                        stage.weight.chunks);
    warpgroup::wait_products<SLABS>();
    if (previous >= 0)
      arrive_as_wave(shared.is_empty[previous]);
  }
#pragma unroll
  for (WarpgroupTile &slab : slabs)
    warpgroup::finish_products(slab.sums);
  arrive_as_wave(shared.is_empty[previous]);
}

DEVICE void multiply_tiles(const ConvArgs &args, Shared &shared) {
  const int team = int(wave_shuffle(u32(thread_index() / TEAM_THREADS), 0));
  visit_slots(shared, team, TEAMS, [&](Slot &slot, int round) {
    slot.is_started.wait(round);
    const int first_channel = int(wave_shuffle(u32(slot.first_channel), 0));
    if (first_channel == NO_TILE)
      return false;
    const Step first_step(int(wave_shuffle(u32(slot.first_step), 0)));
    const int steps = step_count(wave_shuffle(slot.taps, 0));
    int entries[2 * SLABS];
#pragma unroll
    for (int i = 0; i < 2 * SLABS; i++)
      entries[i] = slot.links.entries[first_row_of(i / 2) + warpgroup::sum_row(i % 2)];
    arrive_as_wave(slot.is_free);

    WarpgroupTile slabs[SLABS] = {};
    multiply(shared, first_step, steps, slabs);
    wait_previous_launch();
#pragma unroll
    for (int i = 0; i < 2 * SLABS; i++)
      slabs[i / 2].store_half < SLABS *TILE_COLS<256 ? 4 : 2>(args, i % 2, entries[i], first_channel);
    return true;
  });
  wait_previous_launch(); // so that this launch cannot end before the previous one
}

J3D_KERNEL(conv_persistent, ConvArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  if (const int i = thread_index(); i < STAGES) {
    shared.is_empty[i].init(TEAM_THREADS / WAVE);
    shared.is_full[i].init(GATHER_THREADS);
  }
  if (const int i = thread_index(); i < SCOUTS) {
    shared.slots[i].is_free.init(COPIERS + TEAM_THREADS / WAVE);
    shared.slots[i].is_scouted.init(1);
    shared.slots[i].is_started.init(1);
  }
  sync_block();
  // Later launches depend on the one before only through the output, so they wait just before storing.
  if (args.launch == 0)
    wait_previous_launch();
  allow_next_launch();

  const int helper = int(wave_shuffle(u32(wave_index()), 0)) - TEAMS * TEAM_THREADS / WAVE;
  const Work work(args);
  work.report_if_outdated(args);
  if (helper < 0)
    return multiply_tiles(args, shared);
  if (helper < COPIERS)
    return copy_tiles(args, work, shared);
  scout(args, work, helper - COPIERS, shared.slots[helper - COPIERS]);
}
