// Sorts each bin's pairs by depth, then by splat. A block takes a bin. A sample of the keys estimates each
// one's rank, which deals them into about as many buckets as there are keys; a key then only compares itself
// with the few in its bucket.
J3D_CHOICE(SORT_THREADS, 512, 128, 256, 1024);
J3D_CHOICE(SORT_ITEMS, 8, 4, 16);
J3D_CONST(THREADS, SORT_THREADS);
J3D_CONST(CAPACITY, THREADS * SORT_ITEMS); // a larger bin is dealt into global memory
J3D_CONST(SHARED_BYTES, CAPACITY * 16 + 1024);

#include "common/prefix.cuh"
#include "splat/splat.h"

constexpr int INTERVALS = 64;         // of the sample's histogram
constexpr u32 MOST_IN_A_BUCKET = 512; // beyond this, a sorting network is quicker

struct alignas(16) BucketRun {
  u32 at[SORT_ITEMS];
};

struct Shared {
  u64 keys[CAPACITY];
  u32 patches[CAPACITY];
  union {
    BucketRun runs[THREADS];
    u32 buckets[CAPACITY]; // their sizes, then their starts, and once dealt their ends
  };
  Vector<u32, 2> intervals[INTERVALS]; // each one's first bucket, and how many it has
  u32 histogram[INTERVALS];
  u32 wave_totals[THREADS / WAVE];
  u32 nearest, farthest, largest_bucket;
};

// Maps keys to buckets, keeping their order.
class Ruler {
public:
  // Holds three barriers.
  DEVICE Ruler(const SplatArgs &args, Shared &shared, const SplatEntry *entries, u32 count)
      : intervals(shared.intervals) {
    const u32 samples = min(count, u32(THREADS));
    const bool has_sample = u32(thread_index()) < samples;
    const u64 key =
        entries[has_sample ? (count < THREADS ? thread_index() : u64(count) * thread_index() / THREADS) : 0]
            .key;
    const int nearest = wave_min(int(key >> 32)), farthest = wave_max(int(key >> 32));
    if (lane_index() == 0)
      atomic_min(&shared.nearest, u32(nearest)), atomic_max(&shared.farthest, u32(farthest));
    sync_block();
    const u32 span = shared.farthest - shared.nearest;
    least = u64(shared.nearest) << 32;
    shift = span ? 31 - highest_bit(span) : 63 - highest_bit(args.cameras * args.gaussians);
    if (has_sample)
      atomic_add(&shared.histogram[measure(key) >> 32], 1u);
    sync_block();
    if (wave_index() == 0)
      share_out_buckets(shared, samples, min(count, u32(CAPACITY)));
    sync_block();
  }

  DEVICE u32 bucket_of(u64 key) const {
    const u64 place = measure(key);
    const auto [first, count] = intervals[place >> 32].at;
    return first + u32(u64(u32(place)) * count >> 32);
  }

private:
  // The interval, with 32 bits of fraction. Keys beyond the sample go to its ends.
  DEVICE u64 measure(u64 key) const {
    return (min(max(key, least) - least, ~0ull >> shift) << shift >> 32) * INTERVALS;
  }

  // An interval that the sample missed still gets some.
  static DEVICE void share_out_buckets(Shared &shared, u32 samples, u32 buckets) {
    const float per_sample = float(buckets - 1) / float(samples + INTERVALS);
    u32 before = 0;
#pragma unroll
    for (int interval = lane_index(), i = 0; i < INTERVALS / WAVE; i++, interval += WAVE) {
      const u32 share = shared.histogram[interval] + 1, end = before + wave_inclusive_sum(share);
      const u32 first = u32(float(end - share) * per_sample);
      shared.intervals[interval] = {{first, u32(float(end) * per_sample) - first}};
      before = wave_shuffle(end, WAVE - 1);
    }
  }

  const Vector<u32, 2> *intervals;
  u64 least;
  int shift;
};

template <typename Visit> DEVICE void visit_entries(const SplatEntry *entries, u32 count, Visit visit) {
  constexpr int IN_FLIGHT = 4;
  entries += thread_index();
  for (int left = int(count) - thread_index(); left > 0;
       left -= IN_FLIGHT * THREADS, entries += IN_FLIGHT * THREADS) {
    SplatEntry loaded[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++)
      loaded[i] = entries[left > i * THREADS ? i * THREADS : 0];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++)
      if (left > i * THREADS)
        visit(loaded[i]);
  }
}

// Turns the buckets' sizes into their starts. Holds two barriers.
DEVICE void place_buckets(Shared &shared, u32 count) {
  const bool has_run = u32(thread_index()) * SORT_ITEMS < count;
  BucketRun run = has_run ? shared.runs[thread_index()] : BucketRun{};
  u32 total = 0, largest = 0;
#pragma unroll
  for (u32 &bucket : run.at) {
    const u32 size = bucket;
    bucket = total;
    total += size;
    largest = max(largest, size);
  }
  if (largest > MOST_IN_A_BUCKET)
    atomic_max(&shared.largest_bucket, largest);
  const u32 before = block_sum(total, shared.wave_totals).before;
#pragma unroll
  for (u32 &bucket : run.at)
    bucket += before;
  if (has_run)
    shared.runs[thread_index()] = run;
  sync_block();
}

template <typename T> DEVICE void exchange(T &a, T &b) {
  const T old = a;
  a = b, b = old;
}

// Bitonic, with every comparison ascending, so that the count need not be a power of two.
DEVICE void sort_by_network(u64 *keys, u32 *patches, u32 count) {
  for (u32 half = 1; half < count; half *= 2)
    for (u32 distance = half; distance; distance /= 2) {
#pragma unroll 1
      for (u32 i = thread_index(); i < count; i += THREADS) {
        const u32 other = i ^ (distance == half ? 2 * half - 1 : distance);
        if (i < other && other < count && keys[other] < keys[i])
          exchange(keys[i], keys[other]), exchange(patches[i], patches[other]);
      }
      sync_block();
    }
}

DEVICE void deal_and_rank(const SplatArgs &args, Shared &shared, const SplatBin &bin, const Ruler &ruler,
                          u64 *keys, u32 *patches) {
  visit_entries(args.state.binned + bin.first, bin.count, [&](const SplatEntry &entry) {
    const u32 place = atomic_add(&shared.buckets[ruler.bucket_of(entry.key)], 1u);
    keys[place] = entry.key;
    patches[place] = entry.patches;
  });
  sync_block();
  const bool is_crowded = shared.largest_bucket;
  if (is_crowded)
    sort_by_network(keys, patches, bin.count);

  SplatPair *sorted = args.state.pairs + bin.first;
  for (u32 i = thread_index(); i < bin.count; i += THREADS) {
    const u64 key = keys[i];
    u32 rank = i;
    if (!is_crowded) {
      const u32 bucket = ruler.bucket_of(key);
      rank = bucket ? shared.buckets[bucket - 1] : 0;
#pragma unroll 1
      for (const u64 *other = keys + rank, *end = keys + shared.buckets[bucket]; other != end; other++)
        rank += *other < key;
    }
    sorted[rank] = {u32(key), patches[i]};
  }
}

J3D_KERNEL(splat_sort, SplatArgs, THREADS, SHARED_BYTES) {
  Shared &shared = *wave_uniform(&shared_memory<Shared, SHARED_BYTES>());
  if (thread_index() < INTERVALS)
    shared.histogram[thread_index()] = 0;
  if (thread_index() == 0)
    shared.nearest = ~0u, shared.farthest = shared.largest_bucket = 0;
  follow_previous_launch();
  const SplatBin bin = args.state.bins[block_index()];
  if (bin.count == 0)
    return;
  if (u32(thread_index()) * SORT_ITEMS < bin.count)
    shared.runs[thread_index()] = {};
  sync_block();

  const SplatEntry *entries = args.state.binned + bin.first;
  const Ruler ruler(args, shared, entries, bin.count);
  visit_entries(entries, bin.count, [&](const SplatEntry &entry) {
    atomic_add(&shared.buckets[ruler.bucket_of(entry.key)], 1u);
  });
  sync_block();
  place_buckets(shared, bin.count);
  if (bin.count <= CAPACITY)
    return deal_and_rank(args, shared, bin, ruler, shared.keys, shared.patches);
  u64 *spare = reinterpret_cast<u64 *>(args.state.listed + bin.first);
  deal_and_rank(args, shared, bin, ruler, spare, reinterpret_cast<u32 *>(spare + bin.count));
}
