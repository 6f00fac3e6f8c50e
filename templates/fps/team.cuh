// The blocks that share a cloud in rounds.cu: what each keeps in shared memory, and what they tell each
// other.
#pragma once

#include "fps/bucket.cuh"
#include "fps/letter.cuh"

J3D_CONST(WAVES, THREADS / WAVE);
J3D_CONST(MAX_TEAM, min(THREADS, 256));
J3D_CONST(HELD, POINTS * WAVE);
J3D_CONST(BYTES_A_THREAD, POINTS * (4 * REAL_BYTES + 4) + 8 * REAL_BYTES);
J3D_CONST(BYTES_A_TEAM_BLOCK, 8 * REAL_BYTES + 2 * WAVES);
J3D_CONST(SHARED_BYTES, THREADS * BYTES_A_THREAD + MAX_TEAM * BYTES_A_TEAM_BLOCK + WAVES * 36 * REAL_BYTES + 192);
static_assert(MAX_TEAM <= FPS_MAX_TEAM && WAVES <= FPS_MAX_WAVES);

constexpr int AT_ONCE = 2; // blocks whose summaries a wave reads together

struct Taken {
  u32 waves;   // a bit for each that took its top
  u32 settled; // samples, this round
};

// A block cannot post a letter anew before all have read it, as it first awaits their other one.
struct Mailbox {
  Letter<Claim> best;
  Letter<Taken> taken;
  u64 unused[FPS_MAILBOX_WORDS - sizeof(Claim) / 4 - 2];
};

// What the block adds up during a round.
struct Tally {
  Taken own;
  u32 settled_before, settled; // by the blocks before this one, and by all
  u32 nearby;                  // samples
};

struct Shared {
  Point points[WAVES][HELD];
  u32 rows[WAVES][HELD];
  Summary summaries[WAVES];
  Desk desks[WAVES];
  Sample samples[THREADS];
  Box boxes[MAX_TEAM];
  Claim claims[MAX_TEAM];       // each block's best
  u16 nearby[MAX_TEAM * WAVES]; // buckets whose samples may reach this block
  Tally tallies[2];
  u32 wave_totals[WAVES];
};

struct Team {
  const RoundsArgs &args;
  Shared &shared;
  int size, rank;

  DEVICE Mailbox &mailbox(int block) const {
    return reinterpret_cast<Mailbox *>(args.mailboxes)[u32(block_index() - rank + block)];
  }

  // There are two sets, as one block may be a round ahead of another.
  DEVICE Summary &summary(int block, int wave, u32 round) const {
    return static_cast<Summary(*)[2 * FPS_MAX_WAVES]>(
        args.summaries)[u32(block_index() - rank + block)][round % 2 * FPS_MAX_WAVES + wave];
  }

  // Fills in `shared.claims`, and makes all that the team's blocks wrote visible to each other.
  DEVICE void publish(u32 round) const {
    constexpr int VECTORS = sizeof(Summary) / 16;
    if (lane_index() < VECTORS)
      reinterpret_cast<Words *>(&summary(rank, wave_index(), round))[lane_index()] =
          reinterpret_cast<const Words *>(&shared.summaries[wave_index()])[lane_index()];
    sync_block();
    if (wave_index() == WAVES - 1) {
      mailbox(rank).best.post<true>(best_in_wave(shared.summaries[lane_index() % WAVES].claim()), round);
      shared.tallies[(round + 1) % 2] = {};
    }
    if (thread_index() < size)
      shared.claims[thread_index()] = mailbox(thread_index()).best.await<true>(round);
    sync_block();
  }

  DEVICE void learn_boxes() const {
    for (int block = wave_index(); block < size; block += WAVES) {
      const Box box = box_of_wave(summary(block, lane_index() % WAVES, 1).box);
      if (lane_index() == 0)
        shared.boxes[block] = box;
    }
    sync_block();
  }

  DEVICE Claim best_claim() const {
    Claim best = no_claim();
    for (int block = lane_index(); block < size; block += WAVE)
      if (shared.claims[block].beats(best))
        best = shared.claims[block];
    return best_in_wave(best);
  }

  DEVICE bool objects_to(const Cloud &cloud, const Summary &own, u32 round) const {
    const Sample sample = {own.top.head, own.index};
    const Claim claim = own.claim();
    const int wave = lane_index() % WAVES;
    if (wave_ballot(shared.summaries[wave].objects_to(cloud, sample, claim)))
      return true;
    for (int first = 0; first < size; first += WAVE) {
      const int block = min(first + lane_index(), size - 1);
      const Claim best = shared.claims[block];
      LaneMask suspects =
          wave_ballot(first + lane_index() < size && block != rank && best.beats(claim) &&
                      shared.boxes[block].squared_gap(sample.head) < distance_of(best.distance));
      while (suspects) {
        bool objects = false;
        int suspect = 0;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
          suspect = suspects ? first + first_lane(suspects) : suspect;
          suspects &= suspects - 1;
          const Summary other = summary(suspect, wave, round);
          objects |= other.objects_to(cloud, sample, claim);
        }
        if (wave_ballot(objects))
          return true;
      }
    }
    return false;
  }

  // Completes the round's tally, and lists the nearby samples.
  DEVICE void tell(u32 round) const {
    Tally &tally = shared.tallies[round % 2];
    const int block = thread_index();
    sync_block();
    if (wave_index() == WAVES - 1)
      mailbox(rank).taken.post<false>(tally.own, round);
    if (block < size) {
      const bool is_near =
          shared.boxes[rank].squared_gap(shared.boxes[block]) < distance_of(shared.claims[rank].distance);
      const Taken taken = mailbox(block).taken.await<false>(round);
      atomic_add(&tally.settled, taken.settled);
      atomic_add(&tally.settled_before, block < rank ? taken.settled : 0);
      if (is_near && taken.waves) {
        u32 place = atomic_add(&tally.nearby, u32(popcount(taken.waves)));
        for (u32 waves = taken.waves; waves; waves &= waves - 1)
          shared.nearby[place++] = u16(block * WAVES + lowest_bit(waves));
      }
    }
    sync_block();
  }

  DEVICE void apply_samples(Bucket &bucket, bool took, u32 round) const {
    const int nearby = int(shared.tallies[round % 2].nearby);
    for (int first = 0; first < nearby; first += THREADS) {
      const int count = min(nearby - first, THREADS);
      if (first)
        sync_block();
      if (thread_index() < count) {
        const int source = shared.nearby[first + thread_index()];
        const Summary &taken = summary(source / WAVES, source % WAVES, round);
        shared.samples[thread_index()] = {taken.top.head, taken.index};
      }
      sync_block();
      for (int i = 0; i < count; i += WAVE)
        bucket.offer(shared.samples[min(i + lane_index(), count - 1)], i + lane_index() < count);
    }
    if (took || bucket.reaching)
      bucket.apply();
  }
};
