// How the blocks of conv_persistent.cu come by their tiles. A block starts with the tile of its own number,
// and draws the others from the map's counters. Without counters, every block takes as many.
//
// With counters and partial sums the launches are joined: one does the work of all, so that no pipeline
// drains between two groups of taps. A tile's sums then wait until the earlier launches are finished. That
// cannot deadlock, even if some blocks have yet to start, since every tile is drawn and a block takes its own
// in the order of their launches.
//
// The template declares TILE_ROWS, and TEAM_WAVES: how many waves store a tile.
#pragma once

#include "spconv/gather.cuh"

// Among lonely sites, the first launch has all the work (order.cu).
DEVICE bool joins_launches(const ConvArgs &args, const Work &work) {
  return HAS_PARTIAL_SUMS && args.counters && work.launches > 1;
}

// One lane acts for the wave.
template <typename T> DEVICE u32 add_as_wave(T *counter, T value) {
  return wave_shuffle(lane_index() == 0 ? u32(atomic_add(counter, value)) : 0, 0);
}

constexpr u64 DRAWN = 1, FINISHED_BY_A_WAVE = 1ull << 32; // in TileCounters::tiles

// A wave's count of the tiles that it has stored. Telling of them waits for its stores, so it does that once
// a launch.
class FinishedTiles {
public:
  DEVICE void add_one() { tiles++; }

  DEVICE void move_to(const ConvArgs &args, const Work &work, int next_launch) {
    if (!joins_launches(args, work) || next_launch == launch)
      return;
    sync_wave();
    if (tiles && launch + 1 < work.launches && lane_index() == 0)
      add_release(&args.counters[launch].tiles, tiles * FINISHED_BY_A_WAVE);
    launch = next_launch;
    tiles = 0;
  }

private:
  int launch = 0;
  u32 tiles = 0;
};

// Finds the tiles of one of a block's two scouts.
class TileSource {
public:
  DEVICE TileSource(const ConvArgs &args, const Work &work, int scout)
      : launch(args.launch), args(args), work(work), dealt(scout) {}

  int launch, tile = 0, entries[TILE_ROWS / WAVE] = {}, highest_entry = -1;

  DEVICE bool find_next() {
    while (launch < work.launches) {
      const bool exists = draw();
      if (exists && load_entries())
        return true;
      if (joins_launches(args, work) && launch + 1 < work.launches)
        add_as_wave(&args.counters[launch].tiles, TEAM_WAVES * FINISHED_BY_A_WAVE);
      if (exists && launch == 0) // gaps sort last, but for the first launch's rows with no taps
        continue;
      if (!joins_launches(args, work))
        break;
      launch++;
    }
    return false;
  }

  DEVICE void wait_earlier_launches() {
    if (joins_launches(args, work))
      wait_until_finished(launch);
    else if (launch > 0)
      wait_previous_launch();
  }

  // The last scout to stop leaves the counters as they were.
  DEVICE void close() {
    if (!args.counters || add_as_wave(&counters_of(args.launch).stopped, u64(1)) + 1 != 2u * block_count())
      return;
    if (joins_launches(args, work)) {
      wait_until_finished(work.launches - 1);
      sync_wave();
    }
    if (lane_index() < (joins_launches(args, work) ? MAX_TAP_GROUPS : 1))
      args.counters[args.launch + lane_index()] = {};
  }

private:
  // A scout may have started while the layer before still uses them.
  DEVICE TileCounters &counters_of(int launch) const {
    if (args.launch == 0)
      wait_previous_launch();
    return args.counters[launch];
  }

  DEVICE bool draw() {
    const bool is_joined = joins_launches(args, work);
    tile = is_joined || (dealt && args.counters)
               ? (is_joined ? 0 : block_count()) + int(add_as_wave(&counters_of(launch).tiles, DRAWN))
               : dealt * block_count() + block_index();
    dealt += 2;
    return tile < ceil_div(work.rows, TILE_ROWS) * COLUMN_TILES;
  }

  DEVICE bool load_entries() {
    highest_entry = -1;
#pragma unroll
    for (int i = 0; i < TILE_ROWS / WAVE; i++) {
      entries[i] = work.entry(args, launch, tile / COLUMN_TILES * TILE_ROWS + i * WAVE + lane_index());
      highest_entry = max(highest_entry, entries[i]);
    }
    highest_entry = wave_max(highest_entry);
    return highest_entry >= 0;
  }

  // For launches that have no tiles left to draw.
  DEVICE void wait_until_finished(int launches) {
    while (finished_launches < launches)
      if (const u64 tiles = load_acquire(&args.counters[finished_launches].tiles);
          u32(tiles / FINISHED_BY_A_WAVE) == u32(tiles) * TEAM_WAVES)
        finished_launches++;
      else
        nap();
  }

  const ConvArgs &args;
  const Work &work;
  int dealt, finished_launches = 0;
};
