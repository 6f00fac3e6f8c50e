// Prefix sums over a wave, over a block, and over the blocks of one launch.
#pragma once

template <typename T> DEVICE T wave_inclusive_sum(T value) {
#pragma unroll
  for (int distance = 1; distance < WAVE; distance *= 2) {
    const T below = wave_shuffle(value, max(lane_index() - distance, 0));
    if (lane_index() >= distance)
      value += below;
  }
  return value;
}

template <typename T> struct BlockSum { T before, total; };

// Holds one barrier. `wave_totals` is shared memory, free again after the block's next barrier.
template <typename T, int WAVES> DEVICE BlockSum<T> block_sum(T value, T (&wave_totals)[WAVES]) {
  const T inclusive = wave_inclusive_sum(value);
  if (lane_index() == WAVE - 1)
    wave_totals[wave_index()] = inclusive;
  sync_block();
  BlockSum<T> sum = {inclusive - value, 0};
#pragma unroll
  for (int wave = 0; wave < WAVES; wave++) {
    sum.before += wave < wave_index() ? wave_totals[wave] : 0;
    sum.total += wave_totals[wave];
  }
  return sum;
}

// Numbers the blocks in the order they start, so that one only ever waits on blocks that are running.
DEVICE int take_ticket(u32 *counter, int &shared_ticket) {
  if (thread_index() == 0)
    shared_ticket = int(atomic_add(counter, 1u));
  sync_block();
  return shared_ticket;
}

// Decoupled look-back: publishes this tile's total and returns the sum of all earlier tiles' totals.
// `words` has one zeroed word a tile, STRIDE apart. Their top two bits are flags, which bounds the sums.
template <int STRIDE, typename Word> DEVICE Word sum_earlier_tiles(Word *words, int tile, Word total) {
  constexpr Word COMPLETE = Word(1) << (8 * sizeof(Word) - 1), PARTIAL = COMPLETE >> 1;
  constexpr int BATCH = 16; // loads in flight
  const auto word_of = [&](int index) { return words + i64(index) * STRIDE; };
  atomic_store(word_of(tile), Word(total | PARTIAL));

  Word earlier = 0;
  bool complete = false;
  for (int next = tile - 1; !complete;) {
    Word batch[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      batch[i] = next >= i ? atomic_load(word_of(next - i)) : COMPLETE;
    bool stalled = false;
#pragma unroll
    for (const Word word : batch) {
      stalled |= word == 0;
      if (!stalled && !complete) {
        earlier += word & (PARTIAL - 1);
        complete = word & COMPLETE;
        next--;
      }
    }
    if (!complete && stalled)
      yield();
  }
  atomic_store(word_of(tile), Word((earlier + total) | COMPLETE));
  return earlier;
}

// The same for a single sum, by a whole wave, which looks at WAVE tiles at a time.
template <typename Word> DEVICE Word wave_sum_earlier_tiles(Word *words, int tile, Word total) {
  constexpr Word COMPLETE = Word(1) << (8 * sizeof(Word) - 1), PARTIAL = COMPLETE >> 1;
  if (lane_index() == 0)
    atomic_store(words + tile, Word(total | PARTIAL));

  Word earlier = 0;
  for (int other = tile - 1 - lane_index();;) {
    const Word word = other >= 0 ? atomic_load(words + other) : COMPLETE;
    const LaneMask complete = wave_ballot(word & COMPLETE),
                   needed = complete ^ (complete - 1); // up to the first
    if (wave_ballot(word == 0) & needed) {
      yield();
      continue;
    }
    earlier += needed >> lane_index() & 1 ? word & (PARTIAL - 1) : 0;
    if (complete)
      break;
    other -= WAVE;
  }
  earlier = wave_shuffle(wave_inclusive_sum(earlier), WAVE - 1);
  if (lane_index() == 0)
    atomic_store(words + tile, Word((earlier + total) | COMPLETE));
  return earlier;
}

// The same for every thread of a block. Holds one barrier.
template <typename Word>
DEVICE Word block_sum_earlier_tiles(Word *words, int tile, Word total, Word &shared_sum) {
  if (wave_index() == 0)
    if (const Word earlier = wave_sum_earlier_tiles(words, tile, total); lane_index() == 0)
      shared_sum = earlier;
  sync_block();
  return shared_sum;
}
