// See prelude/signal.cuh. As on a GPU, a wait sees only whether the round is odd.
#pragma once

struct alignas(8) Signal {
  u16 arrivals, missing;
  int round;

  DEVICE void init(int count) { *this = {u16(count), u16(count), 0}; }
  DEVICE void arrive() {
    if (--missing == 0) {
      *this = {arrivals, arrivals, round + 1};
      emulator->note_progress();
    }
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
