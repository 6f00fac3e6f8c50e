// Farthest point sampling, many samples a round. A team of blocks has a cloud, sorted along a curve
// (curve.cu), and each wave a bucket of consecutive points.
//
// Samples come in falling order of their claims, and claims only fall. So a point is sure to be chosen, with
// the claim that it has now, if every point with a better one is too far away for either to lower the other.
// It can be taken at once, and put in its place later. In a round:
//  1. blocks publish their buckets' summaries;
//  2. each wave takes its bucket's top unless another bucket objects, which none does to the best of all;
//  3. blocks tell each other what they took, and each wave applies the samples that can reach its box.
// A sample is settled once its claim beats all that remain. Those that settle in one round follow those of
// the round before, so at the end each needs ranking only among its own round's.
J3D_CHOICE(THREADS, 512, 128, 256, 896, 1024); // with 1024, registers spill on some targets
J3D_RANGE(POINTS, 1, 1, 16); // a thread has room for in shared memory; larger buckets stay in global

#include "common/prefix.cuh"
#include "fps/team.cuh"

J3D_CONST(REGISTERS, min(65536 / THREADS, 128));
constexpr int AHEAD = 4; // unsettled samples a bucket may have; more would mostly be wasted

struct alignas(16) Settled {
  Claim claim;
  int round_begin, round_end;
};

static_assert(sizeof(Point) == FPS_POINT_REALS * sizeof(Real) &&
              sizeof(Settled) == FPS_SETTLED_REALS * sizeof(Real) &&
              sizeof(Summary) == FPS_SUMMARY_REALS * sizeof(Real));

// Returns how many samples it settled: at least `wanted`, or all that are at any distance. A lane keeps one
// of its wave's unsettled samples.
DEVICE int run_rounds(const Team &team, Bucket &bucket, Settled *settled, int wanted) {
  Claim pending = no_claim();
  int count = 0;
  u32 round = 1;
  team.publish(round);
  team.learn_boxes();
  for (bool is_spent = false; count < wanted && !is_spent;) {
    is_spent = team.shared.claims[team.rank].distance <= 0 && team.best_claim().distance <= 0;
    Tally &tally = team.shared.tallies[round % 2];
    const Claim own = bucket.summary.claim(), old = pending;
    LaneMask settling = 0;
    if (wave_ballot(pending.index != NO_INDEX))
      settling = wave_ballot(pending.beats(team.best_claim()) && pending.index != NO_INDEX);
    const bool settles = settling >> lane_index() & 1;
    u32 place = 0;
    if (settles) {
      place = atomic_add(&tally.own.settled, 1u);
      pending = no_claim();
    }

    const LaneMask free = wave_ballot(lane_index() < AHEAD && pending.index == NO_INDEX);
    const bool takes = free && own.distance > 0 && !team.objects_to(bucket.cloud, bucket.summary, round);
    if (takes) {
      bucket.retire_top();
      if (lane_index() == first_lane(free)) {
        pending = own;
        atomic_add(&tally.own.waves, 1u << wave_index());
      }
    }

    team.tell(round);
    const int end = count + int(tally.settled);
    if (settles)
      settled[count + tally.settled_before + place] = {old, count, end};
    count = end;
    team.apply_samples(bucket, takes, round);
    team.publish(++round);
  }
  if (count < wanted) {
    bucket.report(static_cast<Leftover *>(team.args.leftovers) + bucket.cloud.rows.first);
    team.tell(round);
    team.publish(++round);
  }
  return count;
}

DEVICE Bucket own_bucket(const RoundsArgs &args, const Team &team, const Cloud &cloud, int start) {
  Shared &shared = team.shared;
  const int wave = wave_index(), length = ceil_div(cloud.rows.count, team.size * WAVES);
  const int skipped = min((team.rank * WAVES + wave) * length, cloud.rows.count),
            first = cloud.rows.first + skipped;
  const bool is_held = length <= HELD;
  Bucket bucket = {cloud,
                   is_held ? shared.points[wave] : static_cast<Point *>(args.sorted) + first,
                   is_held ? shared.rows[wave] : args.order + first,
                   min(length, cloud.rows.count - skipped),
                   shared.summaries[wave],
                   shared.desks[wave]};
  bucket.load(args.order + first, is_held ? shared.rows[wave] : nullptr, {cloud.head(start), start});
  return bucket;
}

DEVICE void write_in_order(const Team &team, const Results &results, const Settled *settled, int count) {
  // Consecutive waves are in different blocks, so that a little work spreads over them all.
  const int thread = (wave_index() * team.size + team.rank) * WAVE + lane_index(),
            threads = team.size * THREADS;
  if (thread == 0 && results.samples)
    results.write(0, results.start);
  results.pad(thread, threads);
  for (int i = thread; i < count; i += threads) {
    const Settled own = settled[i];
    int place = 1 + own.round_begin;
#pragma unroll 16
    for (int other = own.round_begin; other < own.round_end; other++)
      place += Claim(settled[other].claim).beats(own.claim);
    if (place < results.samples)
      results.write(place, own.claim.index);
  }
}

// Repeated points, and then those that are not finite, all tie. Rounds would take them about one at a time,
// so one block lists them in index order.
DEVICE void write_leftovers(const Team &team, const Results &results, int place) {
  const Stretch rows = results.cloud.rows;
  const Leftover *leftovers = static_cast<const Leftover *>(team.args.leftovers) + rows.first;
  for (int kind = AT_NO_DISTANCE; kind <= WITH_NO_PLACE; kind++)
    for (int first = 0; first < rows.count && place < results.samples; first += THREADS) {
      const int index = first + thread_index();
      const bool is_next = index < rows.count && leftovers[index] == kind;
      const BlockSum<u32> sum = block_sum(u32(is_next), team.shared.wave_totals);
      if (is_next && place + int(sum.before) < results.samples)
        results.write(place + int(sum.before), index);
      place += int(sum.total);
      sync_block();
    }
}

J3D_KERNEL(fps_rounds, RoundsArgs, THREADS, SHARED_BYTES, REGISTERS) {
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  const int number = block_index() / args.team;
  const Team team = {args, shared, args.team, block_index() - number * args.team};
  Cloud cloud(args.job, number);
  if (*args.offsets_fall)
    cloud.rows.count = 0;
  if (thread_index() == 0)
    shared.tallies[1] = {};

  Settled *const settled = static_cast<Settled *>(args.settled) + cloud.rows.first;
  int count = 0;
  if (const Results results(cloud, number); results.samples > 1) {
    Bucket bucket = own_bucket(args, team, cloud, results.start);
    count = run_rounds(team, bucket, settled, results.samples - 1);
  }
  // Finding the results again leaves the rounds more registers.
  const Results results(cloud, block_index() / args.team);
  write_in_order(team, results, settled, count);
  if (team.rank == 0)
    write_leftovers(team, results, 1 + count);
}
