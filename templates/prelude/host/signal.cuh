// See prelude/signal.cuh. As on a GPU, a wait sees only whether the round is odd.
#pragma once

#include "prelude/host/cluster.cuh"

struct alignas(8) Signal {
  u16 arrivals, missing, missing_bytes, round;

  DEVICE void init(int count) { *this = {u16(count), u16(count), 0, 0}; }
  DEVICE void count_down(int arrived, int bytes) {
    missing -= arrived;
    missing_bytes -= bytes;
    if (!missing && !missing_bytes) {
      *this = {arrivals, arrivals, 0, u16(round + 1)};
      emulator->note_progress();
    }
  }
  DEVICE void arrive() { count_down(1, 0); }
  DEVICE void arrive_for(int threads) { count_down(threads, 0); }
  DEVICE void arrive_expecting(int bytes) { count_down(1, -bytes); }
  DEVICE void send(int rank, Vector<u32, 4> *to, const Vector<u32, 4> &words) {
    *in_block(to, rank) = words;
    in_block(this, rank)->count_down(0, sizeof words);
  }
  DEVICE void arrive_after_copies() {
    commit_copies();
    yield(); // so that a reader that does not wait sees poison
    wait_copies<0>();
    arrive();
  }
  DEVICE void wait(int awaited) const {
    while (((round ^ awaited) & 1) == 0)
      yield();
  }
};
