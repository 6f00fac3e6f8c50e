// Convolution on Hopper's warpgroup products, by blocks that stay on their multiprocessors. Their waves have
// three roles, so that the start and the end of one tile overlap the products of another:
//   two scouts each draw a tile (tile_source.cuh), and copy its part of the table to a slot of their own;
//   COPIERS waves take the slots in turn, and gather each tile's steps into a ring of STAGES;
//   two warpgroups multiply them and store the sums: together, or with two TEAMS each serving one slot.
J3D_TYPE(Element, f16, bf16, tf32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_ROWS, 128, 64);
J3D_CHOICE(TILE_COLS, 64, 128, 256);
J3D_RANGE(STAGES, 4, 3, 12);
J3D_CHOICE(TEAMS, 2, 1);
J3D_CONST(TEAM_THREADS, 256 / TEAMS);
J3D_CONST(TEAM_WAVES, TEAM_THREADS / WAVE);
J3D_CONST(SLABS, TILE_ROWS * 2 / TEAM_THREADS); // of 64 rows, for each warpgroup
J3D_REQUIRE(SLABS >= 1, "the tile has too few rows for two warpgroups");
J3D_REQUIRE(SLABS * TILE_COLS <= 256, "the sums do not fit in registers");
J3D_CONST(COPIERS, 4);
J3D_CONST(GATHER_THREADS, COPIERS * WAVE);

// So many waves start with 128 registers each. Where the teams need more, they take them from the others,
// which must then be whole warpgroups.
J3D_CONST(HAS_MANY_SUMS, SLABS * TILE_COLS > 128);
J3D_CONST(THREADS, HAS_MANY_SUMS ? 512 : 256 + (COPIERS + 2) * WAVE);
constexpr int TEAM_REGISTERS = 192, HELPER_REGISTERS = 256 - TEAM_REGISTERS;

#include "spconv/warpgroup_tile.cuh"

#include "prelude/signal.cuh"
#include "spconv/staged_sums.cuh"
#include "spconv/tile_source.cuh"

J3D_REQUIRE(TAPS <= WINDOW, "a slot cannot hold so many taps");
J3D_CONST(SHARED_BYTES, STAGES * (STAGE_BYTES + 16) + 2 * (LINKS_BYTES + 48) + 16);

constexpr int NO_TILE = -1;
constexpr int LEAD = TILE_COLS > 128 ? 8 : 12; // steps that last about as long as scouting a tile
// A lone warpgroup must keep the tensor cores busy between steps. Two fill each other's gaps, if steps are
// long.
constexpr bool OVERLAP = TEAMS == 2 || TILE_COLS == 128;

struct Slot {
  TileLinks links;
  int column_tile; // or NO_TILE, after the last
  int launch;
  u32 taps;
  int first_step;
  Signal is_free, is_scouted, is_started, has_earlier_sums;
};

struct Shared {
  Stage stages[STAGES];
  Slot slots[2];
  u32 long_turns; // of turn_bit, for tiles that have more than LEAD steps left to copy
  Signal is_empty[STAGES], is_full[STAGES];
};

// The remainder tells the compiler which channels exist.
DEVICE int first_channel_of(int column_tile) { return int(u32(column_tile) % COLUMN_TILES) * TILE_COLS; }

// The slots take turns, from 0.
DEVICE u32 turn_bit(int turn) { return 1u << turn % 4; }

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
    signal.arrive_for(WAVE);
}

// Calls visit(slot, turn) for the slots in a mask, until it has returned false for each.
template <typename Visit> DEVICE void visit_slots(Shared &shared, u32 open, Visit visit) {
#pragma unroll 1
  for (int turn = 0; open; turn++)
    if (open >> turn % 2 & 1 && !visit(shared.slots[turn % 2], turn))
      open ^= 1 << turn % 2;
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

// It waits until the turn before its own is nearly copied, so that the blocks end together. The first turn
// counts as long until it is known. Joined launches draw strictly in turn, so that they never go back.
DEVICE void scout(const ConvArgs &args, const Work &work, Shared &shared, int index) {
  Slot &slot = shared.slots[index];
  TileSource source(args, work, index);
  for (int turn = index;; turn += 2) {
    if (joins_launches(args, work) && turn > 0) {
      const Slot &before = shared.slots[1 - index];
      before.is_scouted.wait((turn - 1) / 2);
      source.launch = before.launch;
    }
    while (turn > 0 && add_as_wave(&shared.long_turns, 0u) & turn_bit(turn - 1))
      nap();
    const bool found = source.find_next();
    const u32 taps = found ? copy_links(work, TapRange(source.launch, work.launches), source.entries,
                                        source.highest_entry, slot.links)
                           : 0;
    if (lane_index() == 0) {
      slot.taps = taps;
      slot.column_tile = found ? source.tile % COLUMN_TILES : NO_TILE;
      slot.launch = source.launch;
      atomic_add(&shared.long_turns, (step_count(taps) > LEAD ? turn_bit(turn) : 0) - (turn == 0));
    }
    slot.is_scouted.arrive();
    if (!found)
      return source.close();
    if constexpr (HAS_PARTIAL_SUMS) {
      source.wait_earlier_launches();
      slot.has_earlier_sums.arrive();
    }
    slot.is_free.wait(turn / 2);
  }
}

// ---- Copiers ----

// Stages must fill in order, or a team could take another's round for its own.
DEVICE void mark_full(Signal &is_full) {
  if constexpr (sizeof(typename Row<IN_CHANNELS>::Piece) >= 4)
    return is_full.arrive_after_copies();
  commit_copies(); // rows are too narrow for asynchronous copies, but partial sums are not
  wait_copies<0>();
  is_full.arrive();
}

DEVICE void copy_tiles(const ConvArgs &args, const Work &work, Shared &shared) {
  const bool is_leader = thread_index() % GATHER_THREADS == 0;
  Step step(0);
  visit_slots(shared, 3, [&](Slot &slot, int turn) {
    slot.is_scouted.wait(turn / 2);
    // A team may wait for a stage only once the stage's previous round is over.
    shared.is_empty[step.stage].wait(step.round - 1);
    if (is_leader) {
      slot.is_free.wait(turn / 2 - 1);
      slot.first_step = step.number();
      slot.is_started.arrive();
    }
    if (slot.column_tile == NO_TILE)
      return false;
    const int first_channel = first_channel_of(slot.column_tile);
    Gather<WarpgroupTile> gather(args, work.source, slot.links, first_channel, 0, slot.taps);
#pragma unroll 1
    for (int left = step_count(slot.taps); left--; step.advance()) {
      shared.is_empty[step.stage].wait(step.round - 1);
      gather.start_copies(shared.stages[step.stage]);
      mark_full(shared.is_full[step.stage]);
      if (left == LEAD && is_leader)
        atomic_add(&shared.long_turns, -turn_bit(turn));
    }
    if (HAS_PARTIAL_SUMS && slot.launch > 0) {
      slot.has_earlier_sums.wait(turn / 2);
#pragma unroll 1
      for (int i = 0; i < StagedSums::STEPS; i++, step.advance()) {
        shared.is_empty[step.stage].wait(step.round - 1);
        StagedSums::start_copies(args, slot.links, first_channel, i, shared.stages[step.stage]);
        mark_full(shared.is_full[step.stage]);
      }
    }
    slot.is_free.arrive();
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
    warpgroup::publish_operands();
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++)
      warpgroup::start_product<Element, ceil_div(TILE_COLS, 128)>(
          slabs[slab].sums, stage.input.chunks[first_row_of(slab)], stage.weight.chunks);
    warpgroup::wait_products<OVERLAP * SLABS>();
    if (!OVERLAP || previous >= 0)
      arrive_as_wave(shared.is_empty[OVERLAP ? previous : step.stage]);
  }
#pragma unroll
  for (WarpgroupTile &slab : slabs)
    warpgroup::finish_products(slab.sums);
  if (OVERLAP)
    arrive_as_wave(shared.is_empty[previous]);
}

DEVICE void add_partial_sums(Shared &shared, Step step, WarpgroupTile (&slabs)[SLABS]) {
#pragma unroll
  for (int i = 0; i < StagedSums::STEPS; i++, step.advance()) {
    shared.is_full[step.stage].wait(step.round);
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++)
      StagedSums::add(shared.stages[step.stage], i, first_row_of(slab), slabs[slab]);
    shared.is_empty[step.stage].arrive(); // each lane for its own loads
  }
}

// Each half of a slab moves into the registers of the one before, since a copy of the epilogue is slow to
// compile.
DEVICE void store_slabs(const ConvArgs &args, int first_channel, int (&entries)[2 * SLABS],
                        WarpgroupTile (&slabs)[SLABS]) {
  const auto sum = [&](int half, int value) -> float & {
    return slabs[half / 2].sums.at[WarpgroupTile::index_of(half % 2, value)];
  };
#pragma unroll 1
  for (int left = 2 * SLABS; left; left--) {
    slabs[0].store_half<HAS_MANY_SUMS ? 8 : 4>(args, 0, entries[0], first_channel);
#pragma unroll
    for (int half = 1; half < 2 * SLABS; half++) {
      entries[half - 1] = entries[half];
#pragma unroll
      for (int value = 0; value < TILE_COLS / 4; value++)
        sum(half - 1, value) = sum(half, value);
    }
  }
}

DEVICE void multiply_tiles(const ConvArgs &args, const Work &work, Shared &shared) {
  const u32 own_slots = TEAMS == 1 ? 3 : 1 << wave_shuffle(u32(thread_index() / TEAM_THREADS), 0);
  FinishedTiles finished;
  visit_slots(shared, own_slots, [&](Slot &slot, int turn) {
    slot.is_scouted.wait(turn / 2);
    const int launch = HAS_PARTIAL_SUMS ? int(wave_shuffle(u32(slot.launch), 0)) : 0;
    finished.move_to(args, work, launch); // before the start, which the other team's tile may be holding up
    slot.is_started.wait(turn / 2);
    const int column_tile = int(wave_shuffle(u32(slot.column_tile), 0));
    if (column_tile == NO_TILE)
      return false;
    const Step first_step(int(wave_shuffle(u32(slot.first_step), 0)));
    const int steps = step_count(wave_shuffle(slot.taps, 0));
    int entries[2 * SLABS];
#pragma unroll
    for (int i = 0; i < 2 * SLABS; i++)
      entries[i] =
          StagedSums::once_added(slot.links.entries[first_row_of(i / 2) + warpgroup::sum_row(i % 2)]);
    slot.is_free.arrive();

    WarpgroupTile slabs[SLABS] = {};
    multiply(shared, first_step, steps, slabs);
    if (launch > 0)
      add_partial_sums(shared, Step(first_step.number() + steps), slabs);
    wait_previous_launch();
    store_slabs(args, first_channel_of(column_tile), entries, slabs);
    finished.add_one();
    return true;
  });
  wait_previous_launch(); // so that this launch cannot end before the previous one
}

J3D_KERNEL(conv_persistent, ConvArgs, THREADS, SHARED_BYTES, HAS_MANY_SUMS ? 128 : 0) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  if (const int i = thread_index(); i < STAGES) {
    shared.is_empty[i].init(TEAM_THREADS);
    shared.is_full[i].init(GATHER_THREADS);
  }
  if (const int i = thread_index(); i < 2) {
    shared.slots[i].is_free.init(GATHER_THREADS + TEAM_THREADS);
    shared.slots[i].is_scouted.init(WAVE);
    shared.slots[i].is_started.init(1);
    shared.slots[i].has_earlier_sums.init(WAVE);
  }
  if (thread_index() == 0)
    shared.long_turns = turn_bit(0);
  sync_block();
  if (!args.is_map_settled)
    follow_earlier_layers(args);
  const int helper = int(wave_shuffle(u32(wave_index()), 0)) - TEAMS * TEAM_WAVES;
  const Work work(args);
  if (args.is_map_settled && helper < COPIERS) // the scouts go ahead
    follow_earlier_layers(args);
  work.report_if_outdated(args);
  if (helper < 0) {
    if constexpr (HAS_MANY_SUMS)
      raise_registers<TEAM_REGISTERS>();
    multiply_tiles(args, work, shared);
  } else {
    if constexpr (HAS_MANY_SUMS)
      lower_registers<HELPER_REGISTERS>();
    if (helper < COPIERS)
      copy_tiles(args, work, shared);
    else if (!HAS_MANY_SUMS || helper < COPIERS + 2)
      scout(args, work, shared, helper - COPIERS);
  }
}
