/* The last step of a search. Times drift with a device's clocks and heat, so the default and the leaders are
 * timed again, in turn, for a few rounds. */
#pragma once

#include <math.h>
#include <string.h>

#include "base/numbers.h"

enum { MAX_FINALISTS = 4, CONTEST_ROUNDS = 5 };

/* The first finalist is the default. */
typedef struct {
  int finalists, rounds;
  int candidates[MAX_FINALISTS];
  double us[MAX_FINALISTS][CONTEST_ROUNDS];
} Contest;

/* Keeps the first to enter and the fastest of the others. Their times stand until a round replaces them. */
static inline void contest_enter(Contest *contest, int candidate, double us) {
  int place = contest->finalists;
  if (place == MAX_FINALISTS && us >= contest->us[--place][0])
    return;
  contest->finalists = place + 1;
  for (; place > 1 && us < contest->us[place - 1][0]; place--) {
    contest->candidates[place] = contest->candidates[place - 1];
    contest->us[place][0] = contest->us[place - 1][0];
  }
  contest->candidates[place] = candidate;
  contest->us[place][0] = us;
}

/* Takes a time for each finalist. */
static inline void contest_add_round(Contest *contest, const double *us) {
  for (int place = 0; place < contest->finalists; place++)
    contest->us[place][contest->rounds] = us[place];
  contest->rounds++;
}

static inline double contest_time(const Contest *contest, int place) {
  double times[CONTEST_ROUNDS];
  memcpy(times, contest->us[place], sizeof times);
  return median(times, (int)max_i64(contest->rounds, 1));
}

/* The median distance from the median, which one disturbed round does not move. */
static inline double contest_noise(const Contest *contest, int place) {
  double distances[CONTEST_ROUNDS];
  for (int round = 0; round < CONTEST_ROUNDS; round++)
    distances[round] = fabs(contest->us[place][round] - contest_time(contest, place));
  return median(distances, (int)max_i64(contest->rounds, 1));
}

/* The place of the fastest that beats the default by 1% and by twice their noise, or else the default's. */
static inline int contest_winner(const Contest *contest) {
  const double to_beat = contest_time(contest, 0);
  int best = 0;
  for (int place = 1; place < contest->finalists; place++) {
    const double us = contest_time(contest, place),
                 margin =
                     fmax(0.01 * to_beat, 2 * (contest_noise(contest, 0) + contest_noise(contest, place)));
    if (us < to_beat - margin && us < contest_time(contest, best))
      best = place;
  }
  return best;
}
