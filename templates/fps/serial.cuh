// Sampling one point at a time. The cloud is cut into consecutive shares, one a wave. For each sample, a wave
// updates its share and posts its farthest point; then every wave picks the best of the posts for itself.
// Shares and posts are in index order, so the first of equals wins a tie and indices are never compared.
#pragma once

J3D_CHOICE(THREADS, 128, 64, 256, 512, 1024);
J3D_CHOICE(POINTS, 8, 1, 2, 4, 16, 32); // that a thread keeps in registers

#include "fps/cloud.cuh"

J3D_REQUIRE(THREADS * (POINTS * REAL_BYTES + 24) <= 65536 && POINTS * REAL_BYTES <= 128, "the points do not fit in registers");
J3D_CONST(WAVES, THREADS / WAVE);
J3D_CONST(POST_BYTES, 4 * REAL_BYTES + 16);
J3D_CONST(HEADS_BYTES, THREADS * POINTS * 3 * REAL_BYTES);

struct Post {
  Point point;
  int index;
};

struct Offer {
  Post post;
  bool is_wave_best; // in one lane
};

// A share in registers, POINTS consecutive points a thread. Shared memory has a copy, as registers cannot be
// indexed.
struct HeldShare {
  const Cloud &cloud;
  Head *heads; // this thread's, THREADS apart
  int first;
  LaneMask below;
  Point points[POINTS];
  u32 chosen = 0;

  DEVICE HeldShare(const Cloud &of, Head (&copies)[POINTS][THREADS], int wave)
      : cloud(of), heads(pinned(&copies[0][thread_index()])),
        first(int(pinned((wave * WAVE + lane_index()) * POINTS))), below(pinned(lanes_below())) {
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
      points[i] = first + i < cloud.rows.count ? cloud.unvisited(first + i) : Point{{}, RETIRED};
      heads[i * THREADS] = points[i].head;
    }
  }

  // A sample's own distance falls to zero, so it needs retiring only once no other is above that.
  template <bool RETIRES> DEVICE Offer offer_after(const Sample &sample) {
    chosen |= u32(sample.index - first) < POINTS ? 1u << (sample.index - first) : 0;
    Bits farthest = order_of(RETIRED);
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
      points[i].distance = RETIRES && chosen >> i & 1 ? RETIRED : cloud.lowered(points[i], first + i, sample);
      farthest = max(farthest, order_of(points[i].distance));
    }
    const Bits in_wave = wave_max(farthest);
    int own = POINTS - 1;
#pragma unroll
    for (int i = POINTS - 2; i >= 0; i--)
      own = order_of(points[i].distance) == farthest ? i : own;
    const Post post = {{heads[own * THREADS], distance_of(farthest)}, first + own};
    const LaneMask farthest_lanes = wave_ballot(farthest == in_wave);
    return {post, farthest == in_wave && !(farthest_lanes & below)};
  }
};

// A share of a cloud too large for that, read from memory for every sample.
struct StreamedShare {
  const Cloud &cloud;
  Real *distances;
  int first, end;

  DEVICE StreamedShare(const Cloud &of, int wave, int waves)
      : cloud(of), distances(static_cast<Real *>(of.args.distances) + of.rows.first) {
    const int length = ceil_div(cloud.rows.count, waves);
    first = wave * length + lane_index();
    end = min((wave + 1) * length, cloud.rows.count);
    for (int index = first; index < end; index += WAVE)
      distances[index] = cloud.unvisited(index).distance;
  }

  template <bool> DEVICE Offer offer_after(const Sample &sample) const {
    Claim own = {order_of(RETIRED), 0};
#pragma unroll 4
    for (int index = first; index < end; index += WAVE) {
      const Point point = {cloud.head(index), distances[index]};
      const Real distance = index == sample.index ? RETIRED : cloud.lowered(point, index, sample);
      if (distance != point.distance)
        distances[index] = distance;
      if (order_of(distance) > own.distance)
        own = {order_of(distance), index};
    }
    const Claim best = best_in_wave(own);
    return {{{cloud.head(best.index), distance_of(best.distance)}, best.index}, lane_index() == 0};
  }
};

template <int COUNT> DEVICE Post best_of(const Post *posts) {
  if constexpr (COUNT == 1) {
    return *posts;
  } else if constexpr (COUNT <= 4) { // quicker than the lanes could agree
    const Post early = best_of<COUNT / 2>(posts), late = best_of<COUNT / 2>(posts + COUNT / 2);
    return order_of(late.point.distance) > order_of(early.point.distance) ? late : early;
  } else {
    constexpr int EACH = ceil_div(COUNT, WAVE);
    Claim own = no_claim();
#pragma unroll
    for (int i = 0; i < EACH; i++) {
      const int number = (i * WAVE + lane_index()) % COUNT;
      const Bits distance = order_of(posts[number].point.distance);
      if (i == 0 || distance > own.distance)
        own = {distance, number};
    }
    return posts[best_in_wave(own).index];
  }
}

// `board.best(offer)` gives every thread the best of all waves' offers.
template <typename Share, typename Board>
DEVICE void sample_serially(const Results &results, Share share, Board &board, bool writes) {
  const Cloud &cloud = results.cloud;
  Sample sample = {cloud.head(results.start), results.start};
  int *word = results.word(0), left = int(pinned(results.samples));
  const u32 step = pinned(u32(results.word(1) - word));
  const auto note = [&] {
    if (writes)
      *word = sample.index;
    word += step;
    left--;
  };

  for (note(); left; note()) {
    const Post best = board.best(share.template offer_after<false>(sample));
    if (order_of(best.point.distance) <= 0)
      break;
    sample = {best.point.head, best.index};
  }
  for (; left; note()) { // repeats, and points that are not finite
    const Post best = board.best(share.template offer_after<true>(sample));
    sample = {best.point.head, best.index};
  }
}

// The cloud's `blocks` blocks all call this, and the first writes the results.
template <typename Board>
DEVICE void sample_cloud(const FpsArgs &args, Head (&heads)[POINTS][THREADS], Board &board, int rank,
                         int blocks) {
  const int number = block_index() / blocks, wave = rank * WAVES + wave_index();
  const Cloud cloud(args, number);
  const Results results(cloud, number);
  const bool writes = rank == 0 && thread_index() == 0;
  if (results.samples && wave_ballot(cloud.rows.count <= blocks * THREADS * POINTS))
    sample_serially(results, HeldShare(cloud, heads, wave), board, writes);
  else if (results.samples)
    sample_serially(results, StreamedShare(cloud, wave, blocks * WAVES), board, writes);
  if (rank != 0)
    return;

  // So far they are bare indices. The bound holds even if another cloud's results overlap these.
  sync_block();
  if (args.wide_indices || args.global_indices || args.gathered)
    for (int place = thread_index(); place < results.samples; place += THREADS)
      results.write(place, min(*results.word(place), cloud.rows.count - 1));
  results.pad(thread_index(), THREADS);
}
