// Sorts each bin's pairs by depth, then by splat, and notes which patches each one reaches. A block takes a
// bin. A coarse histogram of the keys estimates each one's rank, which deals them into about as many buckets
// as there are keys; a key then only compares itself with the few in its bucket.
J3D_CHOICE(SORT_THREADS, 512, 128, 256, 1024);
J3D_CONST(THREADS, SORT_THREADS);

#include "common/prefix.cuh"
#include "splat/algebra.cuh"
#include "splat/patches.cuh"
#include "splat/splat.h"

J3D_CONST(BUCKETS_PER_THREAD, 8);
J3D_CONST(CAPACITY, THREADS * BUCKETS_PER_THREAD); // a larger bin is dealt into global memory
J3D_CONST(SHARED_BYTES, CAPACITY * 12 + THREADS * 4 + 256);

constexpr u32 MOST_IN_A_BUCKET = 512; // beyond this, a sorting network is quicker

struct alignas(16) BucketRun {
  u32 at[BUCKETS_PER_THREAD];
};

struct Shared {
  u64 dealt[CAPACITY];
  union {
    BucketRun runs[THREADS];
    u32 buckets[CAPACITY]; // their sizes, then their starts, and once dealt their ends
  };
  u32 coarse[THREADS + 1]; // the histogram, then each interval's first bucket
  u32 wave_totals[THREADS / WAVE];
  u32 nearest, farthest, largest_bucket;
};

// Four loads are in flight.
template <typename Visit> DEVICE void visit_keys(const u64 *keys, u32 count, Visit visit) {
  constexpr int BATCH = 4;
  for (u32 first = thread_index(); first < count; first += BATCH * THREADS) {
    u64 batch[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      batch[i] = first + i * THREADS < count ? keys[first + i * THREADS] : 0;
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      if (first + i * THREADS < count)
        visit(batch[i]);
  }
}

// Maps keys to buckets, keeping their order.
class Ruler {
public:
  // Holds four barriers.
  DEVICE Ruler(const SplatArgs &args, Shared &shared, const u64 *keys, u32 count) : coarse(shared.coarse) {
    int nearest = 0x7fffffff, farthest = 0;
    visit_keys(keys, count, [&](u64 key) {
      nearest = min(nearest, int(key >> 32)), farthest = max(farthest, int(key >> 32));
    });
    nearest = wave_min(nearest), farthest = wave_max(farthest);
    if (lane_index() == 0)
      atomic_min(&shared.nearest, u32(nearest)), atomic_max(&shared.farthest, u32(farthest));
    sync_block();
    origin = u64(shared.nearest) << 32;
    const u32 span = shared.farthest - shared.nearest;
    shift = span ? 31 - highest_bit(span) : 63 - highest_bit(args.cameras * args.gaussians);

    visit_keys(keys, count, [&](u64 key) { atomic_add(&shared.coarse[measure(key) >> 32], 1u); });
    sync_block();
    const u32 rank = block_sum(shared.coarse[thread_index()], shared.wave_totals).before;
    shared.coarse[thread_index()] = count <= CAPACITY ? rank : u32(u64(rank) * CAPACITY / count);
    if (thread_index() == 0)
      shared.coarse[THREADS] = min(count, u32(CAPACITY));
    sync_block();
  }

  DEVICE u32 bucket_of(u64 key) const {
    const u64 place = measure(key);
    const u32 first = coarse[place >> 32], end = coarse[(place >> 32) + 1];
    return first + u32(u64(u32(place)) * (end - first) >> 32);
  }

private:
  // The coarse interval, with 32 bits of fraction.
  DEVICE u64 measure(u64 key) const { return ((key - origin) << shift >> 32) * THREADS; }

  const u32 *coarse;
  u64 origin;
  int shift;
};

// Turns the buckets' sizes into their starts. Holds two barriers.
DEVICE void place_buckets(Shared &shared, u32 count) {
  const bool has_run = u32(thread_index()) * BUCKETS_PER_THREAD < count;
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

// Bitonic, with every comparison ascending, so that the count need not be a power of two.
DEVICE void sort_by_network(u64 *keys, u32 count) {
  for (u32 half = 1; half < count; half *= 2)
    for (u32 distance = half; distance; distance /= 2) {
      for (u32 i = thread_index(); i < count; i += THREADS) {
        const u32 other = i ^ (distance == half ? 2 * half - 1 : distance);
        if (i < other && other < count && keys[other] < keys[i]) {
          const u64 smaller = keys[other];
          keys[other] = keys[i];
          keys[i] = smaller;
        }
      }
      sync_block();
    }
}

// In each row of patches, the ellipse of alpha >= 1 / 255 spans one interval of x.
DEVICE u32 patches_reached(const SplatShape &shape, const SplatBin &bin) {
  constexpr float MARGIN = 0.01f; // room for rounding
  const float reach2 = shape.log_opacity - LEAST_LOG_ALPHA + MARGIN * MARGIN;
  const float shear = shape.b * quick_reciprocal(shape.c), per_p = quick_reciprocal(shape.a);
  const float leftmost_q = shear * quick_square_root(reach2 * quick_reciprocal(1 + shear * shear));
  const float u = shape.u - float(bin.left), top_q = shape.c * (float(bin.top) - shape.v);
  const float left = float(max(shape.box.left - bin.left, 0)),
              right = float(min(shape.box.right - bin.left, int(BIN_WIDTH)) - 1);
  const auto edge = [&](float q, float side) {
    return u + side * MARGIN + per_p * (side * quick_square_root(max_number(reach2 - q * q, 0)) - shear * q);
  };
  u32 patches = 0;
#pragma unroll
  for (int row = 0; row < PATCH_ROWS; row++) {
    const int y = row * PATCH_HEIGHT;
    const float low_q = top_q + shape.c * float(y), high_q = top_q + shape.c * float(y + PATCH_HEIGHT - 1);
    const int first = int(rounded_up(clamped(edge(clamped(leftmost_q, low_q, high_q), -1), left, BIN_WIDTH)));
    const int last = int(rounded_down(clamped(edge(clamped(-leftmost_q, low_q, high_q), 1), -1, right)));
    if (first <= last && bin.top + y < shape.box.bottom && bin.top + y + PATCH_HEIGHT > shape.box.top)
      patches |= ((2u << u32(last) / PATCH_WIDTH) - (1u << u32(first) / PATCH_WIDTH)) << row * PATCH_COLUMNS;
  }
  return patches;
}

DEVICE void deal_and_rank(const SplatArgs &args, Shared &shared, const SplatBin &bin, const Ruler &ruler,
                          u64 *dealt) {
  visit_keys(static_cast<const u64 *>(args.state.pairs) + bin.first, bin.count,
             [&](u64 key) { dealt[atomic_add(&shared.buckets[ruler.bucket_of(key)], 1u)] = key; });
  sync_block();
  const bool is_crowded = shared.largest_bucket;
  if (is_crowded)
    sort_by_network(dealt, bin.count);

  for (u32 i = thread_index(); i < bin.count; i += THREADS) {
    const u64 key = dealt[i];
    const SplatShape shape = args.state.splats[u32(key)].shape;
    u32 rank = i;
    if (!is_crowded) {
      const u32 bucket = ruler.bucket_of(key), end = shared.buckets[bucket];
      rank = bucket ? shared.buckets[bucket - 1] : 0;
#pragma unroll 2
      for (u32 other = rank; other < end; other++)
        rank += dealt[other] < key;
    }
    static_cast<SplatPair *>(args.state.pairs)[bin.first + rank] = {u32(key), patches_reached(shape, bin)};
  }
}

J3D_KERNEL(splat_sort, SplatArgs, THREADS, SHARED_BYTES) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  shared.coarse[thread_index()] = 0;
  shared.runs[thread_index()] = {};
  if (thread_index() == 0)
    shared.nearest = ~0u, shared.farthest = shared.largest_bucket = 0;
  sync_block();
  follow_previous_launch();
  const SplatBin bin = args.state.bins[block_index()];
  if (bin.count == 0)
    return;

  const u64 *keys = static_cast<const u64 *>(args.state.pairs) + bin.first;
  const Ruler ruler(args, shared, keys, bin.count);
  visit_keys(keys, bin.count, [&](u64 key) { atomic_add(&shared.buckets[ruler.bucket_of(key)], 1u); });
  sync_block();
  place_buckets(shared, bin.count);
  if (bin.count <= CAPACITY)
    deal_and_rank(args, shared, bin, ruler, shared.dealt);
  else
    deal_and_rank(args, shared, bin, ruler, args.state.spare_keys + bin.first);
}
