// A block's ring of stages in shared memory, filled by asynchronous copies while a Product reads them. That
// has:
//   STAGES_IN_USE                 how many stages it may still be reading when the next step begins, plus one
//   publish()                     called by every thread between its copies and the barrier
//   start(stage), finish(stage)   the work of a step, before and after the next copies are issued
//   drain()                       waits for all of its work
#pragma once

// For a product that does all of a step in finish().
struct SynchronousProduct {
  static constexpr int STAGES_IN_USE = 1;
  DEVICE void publish() {}
  template <typename Stage> DEVICE void start(const Stage &) {}
  DEVICE void drain() {}
};

template <typename Stage, int COUNT, typename Product, typename Fill>
DEVICE void run_pipeline(Stage (&stages)[COUNT], Product &product, int steps, Fill start_copies) {
  constexpr int AHEAD = COUNT - Product::STAGES_IN_USE;
  static_assert(AHEAD >= 1, "no stage is left to copy into");
  if (steps <= 0) // a path to drain() without products would make the compiler run them one by one
    return;
#pragma unroll 1
  for (int step = 0; step < AHEAD; step++) {
    if (step < steps)
      start_copies(stages[step]);
    commit_copies();
  }
  int reading = 0, filling = AHEAD;
#pragma unroll 1
  for (int step = 0; step < steps; step++) {
    wait_copies<AHEAD - 1>();
    product.publish();
    sync_block();
    product.start(stages[reading]);
    if (step + AHEAD < steps)
      start_copies(stages[filling]);
    commit_copies();
    product.finish(stages[reading]);
    reading = reading + 1 == COUNT ? 0 : reading + 1;
    filling = filling + 1 == COUNT ? 0 : filling + 1;
  }
  product.drain();
}
