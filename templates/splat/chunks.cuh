// Where a bin keeps its pairs until they are sorted. No bin's size is known in advance, so each starts in a
// chunk of its own, and whoever fills that takes one from a pool that doubles it.
#pragma once

#include "splat/splat.h"

// The place of a bin's pair in its chunks.
struct ChunkPlace {
  u32 chunk, offset;

  DEVICE explicit ChunkPlace(u32 slot)
      : chunk(slot < SPLAT_FIRST_CHUNK ? 0 : highest_bit(slot / SPLAT_FIRST_CHUNK) + 1),
        offset(slot < SPLAT_FIRST_CHUNK ? slot : slot - (1u << highest_bit(slot))) {}

  // Chunks start at multiples of the first one's size.
  DEVICE SplatEntry *in(const SplatState &state, u32 start) const {
    return state.entries + (u64(start) * SPLAT_FIRST_CHUNK + offset);
  }
};

DEVICE int bin_count(const SplatArgs &args) { return args.cameras * args.bin_rows * args.bin_columns; }

DEVICE u32 padded_pairs(u32 count) { return ceil_div<u32>(count, SPLAT_PAIR_ROUND) * SPLAT_PAIR_ROUND; }

constexpr u32 NO_TICKET = ~0u;

// Takes a number from a counter for each lane of a wave. Lanes with the same `name` have the same counter,
// and go to it as one. Only number() waits for the answer.
class Ticket {
public:
  DEVICE Ticket(u32 *counter, u32 name) : alike(wave_match(name)) {
    if (name != NO_TICKET && !(alike & lanes_below()))
      first = atomic_add(counter, u32(popcount(alike)));
  }

  DEVICE u32 number() const {
    return wave_shuffle(first, first_lane(alike)) + popcount(alike & lanes_below());
  }

private:
  LaneMask alike;
  u32 first = 0;
};

// Adds a pair from each lane of a wave, in two steps, so that other work can hide the wait between them.
class Claim {
public:
  DEVICE Claim(const SplatState &state, const SplatEntry &entry)
      : entry(entry), slot(&state.lists[entry.bin].count, entry.patches ? entry.bin : NO_TICKET) {}

  // The wave must not wait for anything between the two steps, as others may be waiting for this one.
  DEVICE void fill(const SplatArgs &args) const {
    const ChunkPlace place(slot.number());
    const bool is_pooled = entry.patches && place.chunk;
    u32 *link = &args.state.lists[entry.bin].chunks[place.chunk], start = entry.bin;
    if (is_pooled && place.offset == 0)
      atomic_store(link, bin_count(args) + atomic_add(&args.state.totals->pooled, 1u << (place.chunk - 1)));
    sync_wave();
    while (is_pooled && !(start = atomic_load(link)))
      yield();
    if (entry.patches)
      *place.in(args.state, start) = entry;
  }

private:
  SplatEntry entry;
  Ticket slot;
};

// Reads a bin's pairs, by the whole wave.
class Chunks {
public:
  DEVICE Chunks(const SplatState &state, u32 bin)
      : state(state),
        start(lane_index() > 0 && lane_index() < SPLAT_CHUNKS ? state.lists[bin].chunks[lane_index()] : bin) {
  }

  DEVICE const SplatEntry &operator[](u32 slot) const {
    const ChunkPlace place(slot);
    return *place.in(state, wave_shuffle(start, int(place.chunk)));
  }

private:
  const SplatState &state;
  u32 start; // of the lane's chunk
};
