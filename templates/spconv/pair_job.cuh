// A job of the weight gradient: a share of one tap's pairs. A tap's jobs take its steps in turn, so that all
// blocks sweep through the rows together and share them in the cache.
#pragma once

#include "spconv/gradient.h"

J3D_CONST(STEP_PAIRS, 128 / sizeof(Element));

// Opens a kernel of jobs. Each block must still wait for the previous launch before it stores or ends.
DEVICE void follow_preparation(const WeightGradientArgs &args) {
  if (!args.follows_input_gradient)
    wait_previous_launch();
  allow_next_launch();
}

// TAPS for a job that is not in use.
DEVICE int tap_of_job(const int *first_jobs, int job) {
  int tap = 0;
  for (int first = 0; first < TAPS; first += WAVE)
    tap += popcount(wave_ballot(first + lane_index() < TAPS && first_jobs[first + lane_index() + 1] <= job));
  return tap;
}

struct JobSteps {
  int pairs; // of the whole tap
  int spacing, first_pair;

  DEVICE JobSteps(const WeightGradientArgs &args, int job, int tap)
      : pairs(args.pair_counts[tap]), spacing((args.first_jobs[tap + 1] - args.first_jobs[tap]) * STEP_PAIRS),
        first_pair((job - args.first_jobs[tap]) * STEP_PAIRS) {}

  DEVICE int count() const { return ceil_div(pairs - first_pair, spacing); }

  // The tap's number for the job's `index`th pair. It rises with the index, and may pass the last.
  DEVICE int pair(int index) const { return first_pair + index / STEP_PAIRS * spacing + index % STEP_PAIRS; }
};
