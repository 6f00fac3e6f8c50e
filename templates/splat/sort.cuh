// How a block sorts pairs by depth, then by splat. A sample of the keys estimates each one's rank, which
// deals them into about as many buckets as there are keys; a key then only compares itself with the few in
// its bucket.
#pragma once

J3D_CHOICE(SORT_KEYS, 2048, 3072,
           6144); // that fit in shared memory; more are dealt into global memory
J3D_CONST(THREADS, SORT_KEYS > 3072 ? 512 : 256);
J3D_CONST(ITEMS, SORT_KEYS / THREADS);
J3D_CONST(SHARED_BYTES, SORT_KEYS * 16 + 1024);

#include "common/prefix.cuh"
#include "splat/chunks.cuh"

constexpr int INTERVALS = 64;         // of the sample's histogram
constexpr u32 MOST_IN_A_BUCKET = 512; // this far above the mean, a sorting network is quicker

struct alignas(16) BucketRun {
  u32 at[ITEMS];
};

struct Shared {
  u64 keys[SORT_KEYS];
  u32 patches[SORT_KEYS];
  union {
    BucketRun runs[THREADS];
    u32 buckets[SORT_KEYS]; // their sizes, then their starts, and once dealt their ends
  };
  Vector<u32, 2> intervals[INTERVALS]; // each one's first bucket, and how many it has
  u32 histogram[INTERVALS];
  u32 wave_totals[THREADS / WAVE];
  u32 nearest, farthest, largest_bucket;
  int ticket; // sort_long.cu's

  // Before each sort.
  DEVICE void reset() {
    if (thread_index() < INTERVALS)
      histogram[thread_index()] = 0;
    if (thread_index() == 0)
      nearest = ~0u, farthest = largest_bucket = 0;
  }
};

struct Keys {
  u64 *keys;
  u32 *patches;

  // In 12 bytes for each.
  static DEVICE Keys within(u64 *memory, u32 count) {
    return {memory, reinterpret_cast<u32 *>(memory + count)};
  }
};

// A bin's part of SplatState.spare.
DEVICE Keys spare_for(const SplatArgs &args, u32 first, u32 count) {
  return Keys::within(args.state.spare + u64(first) * 3 / 2, count);
}

// Pairs, dealt out to the threads. Those that fit in shared memory are read once, and stay in registers.
// Whole waves call source(i) for the SplatEntry.
template <typename Source> class Entries {
public:
  DEVICE Entries(u32 count, Source source) : count(count), source(source) {
    sample = source(count < THREADS ? min(u32(thread_index()), count - 1)
                                    : u32(u64(count) * thread_index() / THREADS))
                 .key;
    load(0, held);
  }

  // Calls visit(key, patches).
  template <typename Visit> DEVICE void for_each(Visit visit) const {
    visit_loaded(0, held, visit);
    for (u32 first = SORT_KEYS; first < count; first += 2 * THREADS) {
      Entry more[2];
      load(first, more);
      visit_loaded(first, more, visit);
    }
  }

  const u32 count;
  u64 sample; // the threads' are spread evenly

private:
  struct Entry {
    u64 key;
    u32 patches;
  };

  template <int COUNT> DEVICE void load(u32 first, Entry (&items)[COUNT]) const {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      items[i] = {};
      if (const u32 row = first + i * THREADS; row < count) {
        const SplatEntry entry = source(min(row + thread_index(), count - 1));
        items[i] = {entry.key, entry.patches};
      }
    }
  }

  template <int COUNT, typename Visit>
  DEVICE void visit_loaded(u32 first, const Entry (&items)[COUNT], Visit visit) const {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (first + i * THREADS + thread_index() < count)
        visit(items[i].key, items[i].patches);
  }

  Source source;
  Entry held[ITEMS];
};

// Maps keys to buckets, keeping their order.
class Ruler {
public:
  // Holds three barriers.
  template <typename Source>
  DEVICE Ruler(const SplatArgs &args, Shared &shared, const Entries<Source> &entries)
      : intervals(shared.intervals) {
    const u32 count = entries.count, samples = min(count, u32(THREADS));
    const u64 key = entries.sample;
    int nearest = int(key >> 32), farthest = nearest;
    if (count > THREADS * MOST_IN_A_BUCKET / 16) // the keys beyond the sample could crowd a bucket
      entries.for_each([&](u64 other, u32) {
        nearest = min(nearest, int(other >> 32)), farthest = max(farthest, int(other >> 32));
      });
    nearest = wave_min(nearest), farthest = wave_max(farthest);
    if (lane_index() == 0)
      atomic_min(&shared.nearest, u32(nearest)), atomic_max(&shared.farthest, u32(farthest));
    sync_block();
    const u32 span = shared.farthest - shared.nearest;
    least = u64(shared.nearest) << 32;
    shift = span ? 31 - highest_bit(span) : 63 - highest_bit(args.cameras * args.gaussians);
    if (u32(thread_index()) < samples)
      atomic_add(&shared.histogram[measure(key) >> 32], 1u);
    sync_block();
    if (wave_index() == 0)
      share_out_buckets(shared, samples, min(count, u32(SORT_KEYS)));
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

// Turns the buckets' sizes into their starts. Holds two barriers.
DEVICE void place_buckets(Shared &shared, u32 count) {
  const bool has_run = u32(thread_index()) * ITEMS < count;
  BucketRun run = has_run ? shared.runs[thread_index()] : BucketRun{};
  u32 total = 0, largest = 0;
#pragma unroll
  for (u32 &bucket : run.at) {
    const u32 size = bucket;
    bucket = total;
    total += size;
    largest = max(largest, size);
  }
  if (largest > MOST_IN_A_BUCKET + 16 * (count / SORT_KEYS))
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

template <typename Source, typename Put>
DEVICE void deal_and_rank(Shared &shared, const Entries<Source> &entries, const Ruler &ruler, Keys dealt,
                          Put put) {
  u64 *keys = dealt.keys;
  u32 *patches = dealt.patches;
  entries.for_each([&](u64 key, u32 own_patches) {
    const u32 place = atomic_add(&shared.buckets[ruler.bucket_of(key)], 1u);
    keys[place] = key;
    patches[place] = own_patches;
  });
  sync_block();
  const bool is_crowded = shared.largest_bucket;
  if (is_crowded)
    sort_by_network(keys, patches, entries.count);
  for (u32 i = thread_index(); i < entries.count; i += THREADS) {
    const u64 key = keys[i];
    u32 rank = i;
    if (!is_crowded) {
      const u32 bucket = ruler.bucket_of(key);
      rank = bucket ? shared.buckets[bucket - 1] : 0;
#pragma unroll 1
      for (const u64 *other = keys + rank, *end = keys + shared.buckets[bucket]; other != end; other++)
        rank += *other < key;
    }
    put(rank, key, patches[i]);
  }
}

// Calls put(rank, key, patches) for each of at least one entry. `overflow` is needed for more than SORT_KEYS.
template <typename Source, typename Put>
DEVICE void sort_entries(const SplatArgs &args, Shared &shared, u32 count, Source source, Keys overflow,
                         Put put) {
  const Entries<Source> entries(count, source);
  if (u32(thread_index()) * ITEMS < count)
    shared.runs[thread_index()] = {};
  sync_block();

  const Ruler ruler(args, shared, entries);
  entries.for_each([&](u64 key, u32) { atomic_add(&shared.buckets[ruler.bucket_of(key)], 1u); });
  sync_block();
  place_buckets(shared, count);
  if (count <= SORT_KEYS)
    deal_and_rank(shared, entries, ruler, {shared.keys, shared.patches}, put);
  else
    deal_and_rank(shared, entries, ruler, overflow, put);
}

DEVICE void pad_pairs(SplatPair *sorted, u32 count) {
  if (const u32 i = count + thread_index(); i < padded_pairs(count))
    sorted[i] = {};
}
