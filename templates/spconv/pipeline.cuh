// A block's STAGES of operands, which a Feed fills while a Product reads them. They are a ring in shared
// memory if the target copies asynchronously. If not, one is there and the next travels in registers.
//
// A Feed has:
//   start_copies(stage)           fetches the next step, by Row::fetch
//   land(stage)                   writes what that left in registers
// A Product has:
//   STAGES_IN_USE                 how many stages it may still be reading when the next step begins, plus one
//   publish(stage)                called by every thread between its copies and the barrier
//   start(stage), finish(stage)   the work of a step, before and after the next copies are issued
//   drain()                       waits for all of its work
// A Tail is a few more steps through the ring, which the drained product takes in another way. It has:
//   STEPS, is_wanted              how many, and whether this run has them
//   start_copies(step, stage), finish(step, stage)
#pragma once

J3D_REQUIRE(HAS_ASYNC_COPY || STAGES == 2, "more stages only help asynchronous copies");
J3D_CONST(SHARED_STAGES, HAS_ASYNC_COPY ? STAGES : 1);

struct NoTail {
  static constexpr int STEPS = 0;
};

// For a product that does all of a step in finish().
struct SynchronousProduct {
  static constexpr int STAGES_IN_USE = 1;
  template <typename Stage> DEVICE void publish(Stage &) {}
  template <typename Stage> DEVICE void start(const Stage &) {}
  DEVICE void drain() {}
  template <typename Tile> DEVICE NoTail tail(const Tile &) { return {}; }
};

#if HAS_ASYNC_COPY

template <typename Stage, int COUNT, typename Feed, typename Product, typename Tail = NoTail>
DEVICE void run_pipeline(Stage (&stages)[COUNT], Feed &feed, Product &product, int steps, Tail tail = {}) {
  constexpr int AHEAD = COUNT - Product::STAGES_IN_USE;
  static_assert(AHEAD >= 1, "no stage is left to copy into");
  if (steps <= 0) // a path to drain() without products would make the compiler run them one by one
    return;
  const auto start_copies = [&](int step, Stage &stage) {
    if (step < steps)
      feed.start_copies(stage);
    else if constexpr (Tail::STEPS > 0)
      if (tail.is_wanted && step - steps < Tail::STEPS)
        tail.start_copies(step - steps, stage);
    commit_copies();
  };
#pragma unroll 1
  for (int step = 0; step < AHEAD; step++)
    start_copies(step, stages[step]);
  int reading = 0, filling = AHEAD;
  const auto advance = [&] {
    reading = reading + 1 == COUNT ? 0 : reading + 1;
    filling = filling + 1 == COUNT ? 0 : filling + 1;
  };
#pragma unroll 1
  for (int step = 0; step < steps; step++) {
    wait_copies<AHEAD - 1>();
    product.publish(stages[reading]);
    sync_block();
    product.start(stages[reading]);
    start_copies(step + AHEAD, stages[filling]);
    product.finish(stages[reading]);
    advance();
  }
  product.drain();

  if constexpr (Tail::STEPS > 0)
    if (tail.is_wanted)
#pragma unroll
      for (int step = 0; step < Tail::STEPS; step++) {
        wait_copies<AHEAD - 1>();
        sync_block();
        if (step + AHEAD < Tail::STEPS)
          tail.start_copies(step + AHEAD, stages[filling]);
        commit_copies();
        tail.finish(step, stages[reading]);
        advance();
      }
}

#else

template <typename Stage, typename Feed, typename Product>
DEVICE void run_pipeline(Stage (&stages)[1], Feed &feed, Product &product, int steps, NoTail = {}) {
  if (steps <= 0)
    return;
  Stage &stage = stages[0];
  feed.start_copies(stage);
#pragma unroll 1
  for (int step = 1; step <= steps; step++) {
    feed.land(stage);
    sync_block();
    if (step < steps)
      feed.start_copies(stage);
    product.finish(stage);
    sync_block();
  }
}

#endif
