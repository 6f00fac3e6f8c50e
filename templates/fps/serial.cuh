// Sampling one point at a time. The cloud is cut into consecutive shares, one a wave. For each sample, a wave
// updates its share and posts its farthest point; then every wave picks the best of the posts for itself.
// Shares and posts are in index order, so the first of equals wins a tie and indices are never compared.
#pragma once

J3D_CHOICE(THREADS, 128, 64, 256, 512, 1024);
J3D_CHOICE(POINTS, 8, 1, 2, 4, 16, 32); // that a thread keeps in registers

#include "fps/cloud.cuh"

J3D_REQUIRE(THREADS * (POINTS * REAL_BYTES + 24) <= 65536 && POINTS * REAL_BYTES <= 128, "the points do not fit in registers");
J3D_CONST(WAVES, THREADS / WAVE);
J3D_CONST(REGISTERS, min(POINTS * REAL_BYTES + 96, min(65536 / THREADS, 255)));
J3D_CONST(POST_BYTES, 4 * REAL_BYTES + 16);
J3D_CONST(HEADS_BYTES, THREADS * POINTS * 3 * REAL_BYTES);

struct Post {
  Point point;
  int index; // posted only if the others need it, to find the rest of the point
};
constexpr bool POSTS_INDEX = DIMS > 3;
constexpr int POSTED_VECTORS = (POSTS_INDEX ? sizeof(Post) : sizeof(Point)) / sizeof(Words);

struct Offer {
  Post post;
  bool is_wave_best; // in one lane, whose point it is
};

// The farthest of some distances, and which it is.
struct Pick {
  Bits distance;
  int number;
};

struct Winner {
  Point point;
  int wave, index;
};

DEVICE Pick farther(const Pick &early, const Pick &late) {
  return {max(early.distance, late.distance), late.distance > early.distance ? late.number : early.number};
}

DEVICE Winner farther(const Winner &early, const Winner &late) {
  return order_of(late.point.distance) > order_of(early.point.distance) ? late : early;
}

// A tree, not a chain, as every step's latency counts.
template <int COUNT, typename T> DEVICE T farthest_of(const T *items) {
  if constexpr (COUNT == 1)
    return *items;
  else
    return farther(farthest_of<COUNT / 2>(items), farthest_of<COUNT / 2>(items + COUNT / 2));
}

// A share in registers, POINTS consecutive points a thread. Shared memory has a copy, as registers cannot be
// indexed.
struct HeldShare {
  const Cloud &cloud;
  Head *heads; // this thread's, THREADS apart
  int first;
  LaneMask below;
  Point points[POINTS];
  u32 chosen = 0;

  DEVICE HeldShare(const Cloud &of, Head (&copies)[POINTS][THREADS], int wave, int start)
      : cloud(of), heads(pinned(&copies[0][thread_index()])),
        first(pinned((wave * WAVE + lane_index()) * POINTS)), below(pinned(lanes_below())) {
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
      points[i] = first + i < cloud.rows.count && first + i != start ? cloud.unvisited(first + i)
                                                                     : Point{{}, RETIRED};
      heads[i64(i) * THREADS] = points[i].head;
    }
  }

  DEVICE void retire(int index) { chosen |= 1u << (index - first); }

  // A sample's own distance falls to zero, so marking it can wait until no other is above that.
  template <bool MARKS> DEVICE Offer offer_after(const Sample &sample) {
    Pick picks[POINTS];
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
      points[i].distance = MARKS && chosen >> i & 1 ? RETIRED : cloud.lowered(points[i], first + i, sample);
      picks[i] = {order_of(points[i].distance), i};
    }
    const Pick own = farthest_of<POINTS>(picks);
    const Post post = {{heads[i64(own.number) * THREADS], distance_of(own.distance)}, first + own.number};
    const bool is_farthest = own.distance == wave_max(own.distance);
    const LaneMask farthest_lanes = wave_ballot(is_farthest);
    return {post, is_farthest && !(farthest_lanes & below)};
  }
};

// A share of a cloud too large for that, read from memory for every sample.
struct StreamedShare {
  const Cloud &cloud;
  Real *distances;
  int first, end;

  DEVICE StreamedShare(const Cloud &of, int wave, int waves, int start)
      : cloud(of), distances(static_cast<Real *>(of.args.distances) + of.rows.first) {
    const int length = ceil_div(cloud.rows.count, waves);
    first = wave * length + lane_index();
    end = min((wave + 1) * length, cloud.rows.count);
    for (int index = first; index < end; index += WAVE)
      distances[index] = index == start ? RETIRED : cloud.unvisited(index).distance;
  }

  DEVICE void retire(int index) const { distances[index] = RETIRED; }

  template <bool> DEVICE Offer offer_after(const Sample &sample) const {
    Claim own = {order_of(RETIRED), 0};
#pragma unroll 4
    for (int index = first; index < end; index += WAVE) {
      const Point point = {cloud.head(index), distances[index]};
      const Real distance = cloud.lowered(point, index, sample);
      if (distance != point.distance)
        distances[index] = distance;
      if (order_of(distance) > own.distance)
        own = {order_of(distance), index};
    }
    const LaneMask owners = wave_ballot(!best_in_wave(own).beats(own));
    return {{{cloud.head(own.index), distance_of(own.distance)}, own.index},
            lane_index() == first_lane(owners)};
  }
};

template <int COUNT> DEVICE Winner best_of(const Post *posts) {
  const auto winner_at = [&](int wave) {
    return Winner{posts[wave].point, wave, POSTS_INDEX ? posts[wave].index : 0};
  };
  if constexpr (COUNT <= 4) { // quicker than the lanes could agree
    Winner all[COUNT];
#pragma unroll
    for (int wave = 0; wave < COUNT; wave++)
      all[wave] = winner_at(wave);
    return farthest_of<COUNT>(all);
  } else {
    constexpr int EACH = ceil_div(COUNT, WAVE);
    Pick picks[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
      const int wave = (i * WAVE + lane_index()) % COUNT;
      picks[i] = {order_of(posts[wave].point.distance), wave};
    }
    const Pick own = farthest_of<EACH>(picks);
    return winner_at(best_in_wave({own.distance, own.number}).index);
  }
}

// `board.best(offer)` gives every thread the best of all waves' offers. A sample's owner writes its index.
template <typename Share, typename Board> struct Sampler {
  Share share;
  Board &board;
  int wave;
  Sample sample;
  int *word;
  u32 word_step;

  // Without MARKS, it declines a sample at no distance.
  template <bool MARKS> DEVICE bool take() {
    const Offer offer = share.template offer_after<MARKS>(sample);
    const Winner best = board.best(offer);
    const bool is_taken = MARKS || order_of(best.point.distance) > 0;
    word += is_taken ? word_step : 0;
    if (is_taken && offer.is_wave_best && best.wave == wave) {
      *word = offer.post.index;
      share.retire(offer.post.index);
    }
    sample = {best.point.head, best.index};
    return is_taken;
  }
};

template <typename Share, typename Board>
DEVICE void sample_serially(const Results &results, int samples, const Share &share, Board &board, int wave) {
  Sampler<Share, Board> sampler = {share,           board,
                                   pinned(wave),    {results.cloud.head(results.start), results.start},
                                   results.word(0), pinned(u32(results.word(1) - results.word(0)))};
  int taken = 1;
  // It carries on past the last point at any distance, as a branch to stop there would slow every sample.
#pragma unroll 2
  for (int i = 1; i < samples; i++)
    taken += sampler.template take<false>();
  for (taken = wave_max(taken); taken < samples; taken++) // repeats, and points that are not finite
    sampler.template take<true>();
}

// The cloud's `blocks` blocks all call this.
template <typename Board>
DEVICE void sample_cloud(const FpsArgs &args, Head (&heads)[POINTS][THREADS], Board &board, int rank,
                         int blocks) {
  const int number = block_index() / blocks, wave = rank * WAVES + wave_index();
  const Cloud cloud(args, number);
  const Results results(cloud, number);
  // The reductions only tell the compiler that the wave stays together.
  const int samples = wave_max(results.samples), count = wave_max(cloud.rows.count);
  if (samples && count <= blocks * THREADS * POINTS)
    sample_serially(results, samples, HeldShare(cloud, heads, wave, results.start), board, wave);
  else if (samples)
    sample_serially(results, samples, StreamedShare(cloud, wave, blocks * WAVES, results.start), board, wave);

  // So far they are bare indices. The bound holds even if another cloud's results overlap these.
  board.sync();
  const int thread = rank * THREADS + thread_index(), threads = blocks * THREADS;
  const bool is_plain = !args.wide_indices && !args.global_indices && !args.gathered;
  for (int place = thread; place < (is_plain ? min(samples, 1) : samples); place += threads)
    results.write(place, place ? min(*results.word(place), count - 1) : results.start);
  results.pad(thread, threads);
}
