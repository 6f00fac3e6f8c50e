// Sorts the long bins' pairs, with all blocks taking tasks in turn. A bin's pairs are first dealt like cards
// into runs that fit in shared memory, and a block sorts a run. Each run is so a sample of the bin, and the
// first one's quantiles cut the bin by depth into slabs. Then a block gathers a slab from all runs, and sorts
// that.
#include "splat/sort.cuh"

constexpr u32 SLABS_A_RUN = 2; // which leaves a slab room to be larger than the mean

DEVICE u32 run_count(const SplatLongBin &bin) { return ceil_div<u32>(bin.count, SORT_KEYS); }

// A long bin's runs, which lie one after the other in its spare memory.
struct Runs {
  SplatLongBin bin;
  u32 count, index; // the last is the task's

  // Those of the bin that has this one among all bins' runs.
  DEVICE Runs(const SplatArgs &args, u32 number) : index(number) {
    for (const SplatLongBin *next = args.state.long_bins; index >= (count = run_count(bin = *next)); next++)
      index -= count;
  }

  DEVICE u32 start_of(u32 run) const { return run * (bin.count / count) + min(run, bin.count % count); }
  DEVICE u32 length_of(u32 run) const { return min(start_of(run + 1) - start_of(run), u32(SORT_KEYS)); }
};

DEVICE void sort_run(const SplatArgs &args, Shared &shared, const Runs &runs) {
  const Chunks chunks(args.state, runs.bin.list);
  const Keys sorted = spare_for(args, runs.bin.first, runs.bin.count);
  const u32 start = runs.start_of(runs.index);
  sort_entries(
      args, shared, runs.length_of(runs.index), [&](u32 i) { return chunks[runs.index + i * runs.count]; },
      {},
      [&](u32 rank, u64 key, u32 patches) {
        sorted.keys[start + rank] = key, sorted.patches[start + rank] = patches;
      });
}

class Slab {
public:
  DEVICE Slab(const SplatArgs &args, const Runs &runs, u32 number)
      : runs(runs), sorted(spare_for(args, runs.bin.first, runs.bin.count)), least(quantile(number)),
        beyond(quantile(number + 1)) {}

  // How many of the bin's pairs come before it. Holds two barriers.
  DEVICE u32 position(Shared &shared) const {
    u32 before = 0;
    for (u32 run = own_run(); run < runs.count; run += THREADS)
      before += rank_in(run, least);
    before = block_sum(before, shared.wave_totals).total;
    sync_block();
    return before;
  }

  // A thread finds a run's part, and its wave copies that. Returns how many there are. Ends with a barrier.
  DEVICE u32 gather(Shared &shared, SplatEntry *to) const {
    u32 gathered = 0;
    for (u32 first_run = 0; first_run < runs.count; first_run += THREADS) {
      const u32 run = min(first_run + own_run(), runs.count - 1), skipped = rank_in(run, least);
      const u32 length = first_run + own_run() < runs.count ? rank_in(run, beyond) - skipped : 0;
      const BlockSum<u32> lengths = block_sum(length, shared.wave_totals);
      for (LaneMask lanes = wave_ballot(length); lanes; lanes &= lanes - 1) {
        const int lane = first_lane(lanes);
        const u32 from = wave_shuffle(runs.start_of(run) + skipped, lane), count = wave_shuffle(length, lane),
                  place = gathered + wave_shuffle(lengths.before, lane);
        for (u32 i = lane_index(); i < count; i += WAVE)
          to[place + i] = {sorted.keys[from + i], sorted.patches[from + i], 0};
      }
      gathered += lengths.total;
      sync_block();
    }
    return gathered;
  }

private:
  // Neighbours go to different waves, so that all have some to copy.
  static DEVICE u32 own_run() { return lane_index() * (THREADS / WAVE) + wave_index(); }

  DEVICE u64 quantile(u32 number) const {
    const u32 slabs = SLABS_A_RUN * runs.count;
    return number == 0 ? 0 : number == slabs ? ~0ull : sorted.keys[u64(runs.length_of(0)) * number / slabs];
  }

  // How many of the run's keys are less.
  DEVICE u32 rank_in(u32 run, u64 key) const {
    const u64 *keys = sorted.keys + runs.start_of(run);
    u32 low = 0;
    for (u32 high = runs.length_of(run); low < high;)
      if (const u32 middle = (low + high) / 2; keys[middle] < key)
        low = middle + 1;
      else
        high = middle;
    return low;
  }

  const Runs &runs;
  const Keys sorted;
  const u64 least, beyond;
};

// The chunks have all been read by now, so their memory is free: two entries for each pair that is placed.
DEVICE void sort_slab(const SplatArgs &args, Shared &shared, const Runs &runs, u32 number) {
  const Slab slab(args, runs, number);
  const u32 first = runs.bin.first + slab.position(shared);
  SplatEntry *entries = args.state.entries + first;
  const u32 count = slab.gather(shared, entries);
  if (number == 0)
    pad_pairs(args.state.pairs + first, runs.bin.count);
  if (count == 0)
    return;
  sort_entries(
      args, shared, count, [&](u32 i) { return entries[i]; },
      Keys::within(reinterpret_cast<u64 *>(entries + args.state.totals->placed), count),
      [&](u32 rank, u64 key, u32 patches) {
        args.state.pairs[first + rank] = {u32(key), patches};
      });
}

J3D_KERNEL(splat_sort_long, SplatArgs, THREADS, SHARED_BYTES, 128) {
  Shared &shared = *wave_uniform(&shared_memory<Shared, SHARED_BYTES>());
  follow_previous_launch();
  SplatTotals &totals = *args.state.totals;
  if (totals.long_bins == 0)
    return;
  fill_words<THREADS>(args.state.segment_light, totals.segments * i64(args.bin_pixels / 4), 0);
  u32 all_runs = 0;
  for (u32 i = 0; i < totals.long_bins; i++)
    all_runs += run_count(args.state.long_bins[i]);

  for (;; sync_block()) {
    shared.reset();
    const u32 task = take_ticket(&totals.sort_tickets, shared.ticket), slab = task - all_runs;
    if (task < all_runs) {
      sort_run(args, shared, Runs(args, task));
      sync_block();
      if (thread_index() == 0)
        add_release(&totals.sorted_runs, 1);
    } else if (slab < SLABS_A_RUN * all_runs) {
      while (thread_index() == 0 && load_acquire(&totals.sorted_runs) < all_runs)
        nap();
      sync_block();
      const Runs runs(args, slab / SLABS_A_RUN);
      sort_slab(args, shared, runs, SLABS_A_RUN * runs.index + slab % SLABS_A_RUN);
    } else {
      return;
    }
  }
}
