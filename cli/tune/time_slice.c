#include "cli/tune/time_slice.h"

#include <stdlib.h>

#include "base/contest.h"

enum { KERNELS_PER_COMPILER = 4, LEAST_PATIENCE_SECONDS = 10, PATIENCE_IN_DEFAULTS = 50 };

typedef struct {
  Machine *machine;
  Search *search;
  Tasks kernels; /* in the order in which candidates need them */
  int compiled;  /* how many of those have an outcome */
  Needs *needs;  /* one for each candidate */
  double try_us; /* what trying the default takes, checks included */
  bool is_timer_ready;
} Turn;

/* ---- Compiling ---- */

/* The default's come first, since nothing can be judged without it. */
static bool list_kernels(Turn *turn) {
  const Search *search = turn->search;
  bool fine = (turn->needs = calloc(search->count, sizeof *turn->needs)) || FAILED("out of memory");
  for (int i = 0; fine && i < search->count; i++)
    if (i == 0 || search->candidates[i].fate == UNTRIED)
      fine = kernels_add(&turn->kernels, turn->machine->compilers.session, &search->problem,
                         search->candidates[i].variant, &turn->needs[i]);
  return fine;
}

/* How far into the list the kernels of a range of candidates reach. */
static int kernels_through(const Turn *turn, int first, int end) {
  int reach = 0;
  for (const Needs *needs = turn->needs + first; needs < turn->needs + end; needs++)
    for (int i = 0; i < needs->count; i++)
      reach = (int)max_i64(reach, needs->at[i] + 1);
  return reach;
}

static bool compile_through(Turn *turn, int end, double stop_us) {
  Tasks *kernels = &turn->kernels;
  const int count = (int)min_i64(end, kernels->count) - turn->compiled;
  if (count <= 0)
    return true;
  const Tasks batch = {kernels->items + turn->compiled, kernels->outcomes + turn->compiled, count, count};
  if (!pool_run(&turn->machine->compilers, &batch, NULL, stop_us))
    return false;
  while (turn->compiled < kernels->count && kernels->outcomes[turn->compiled].ran)
    turn->compiled++;
  return true;
}

static bool is_compiled(const Turn *turn, int index) {
  return kernels_through(turn, index, index + 1) <= turn->compiled;
}

/* NULL if all of the candidate's kernels are there. */
static const Outcome *compile_failure(const Turn *turn, int index) {
  const Needs *needs = &turn->needs[index];
  const Outcome *outcomes = turn->kernels.outcomes;
  for (int i = 0; outcomes && i < needs->count; i++)
    if (outcomes[needs->at[i]].status != J3D_OK)
      return &outcomes[needs->at[i]];
  return NULL;
}

/* ---- Timing ---- */

static bool ask_timer(const Turn *turn, int index, int32_t deadline_seconds, Outcome *outcome) {
  Task task = task_for(TASK_TIME, &turn->search->problem);
  snprintf(task.variant, sizeof task.variant, "%s", turn->search->candidates[index].variant);
  turn->machine->timer.deadline_seconds = deadline_seconds;
  return pool_run(&turn->machine->timer, &(Tasks){&task, outcome, 1, 1}, NULL, INFINITY);
}

static int32_t full_deadline(const Turn *turn) { return turn->machine->compilers.deadline_seconds; }

/* Unless the user set it, a candidate's deadline follows the default's time, so that a hang costs little. */
static int32_t candidate_deadline(const Turn *turn) {
  const double patience = LEAST_PATIENCE_SECONDS + PATIENCE_IN_DEFAULTS * turn->try_us / 1e6;
  return turn->machine->chosen_deadline_us ? full_deadline(turn)
                                           : (int32_t)fmin(patience, full_deadline(turn));
}

static void settle(const Turn *turn, int index, const Outcome *outcome, int32_t deadline_seconds) {
  Candidate *candidate = &turn->search->candidates[index];
  search_settle(turn->search, candidate, outcome, deadline_seconds * 1e6);
  if (turn->machine->verbose && candidate->fate == TIMED)
    note("%10.2f us  %s", candidate->timing.run_us, candidate->variant);
}

static bool default_failed(const Turn *turn, const Outcome *outcome) {
  return FAILED("the default, %s, failed: %s", turn->search->candidates->variant, outcome->message);
}

/* A new timer tries the default first, so that no candidate is blamed for making the sample. */
static bool ready_timer(Turn *turn) {
  Outcome outcome;
  if (turn->is_timer_ready)
    return true;
  if (!ask_timer(turn, 0, full_deadline(turn), &outcome))
    return false;
  if (!outcome.ran)
    return true;
  if (outcome.status != J3D_OK)
    return default_failed(turn, &outcome);
  turn->is_timer_ready = true;
  turn->try_us = outcome.wall_us;
  if (turn->search->candidates->fate != TIMED)
    settle(turn, 0, &outcome, 0);
  return true;
}

/* A candidate that fails is settled here. It may have written over the sample, so its timer is replaced. */
static bool time_candidate(Turn *turn, int index, int32_t deadline_seconds, Outcome *outcome) {
  if (!ready_timer(turn) || !ask_timer(turn, index, deadline_seconds, outcome))
    return false;
  if (!outcome->ran || outcome->status == J3D_OK)
    return true;
  if (index == 0)
    return default_failed(turn, outcome);
  settle(turn, index, outcome, deadline_seconds);
  pool_close(&turn->machine->timer);
  turn->is_timer_ready = false;
  return true;
}

static bool try_candidate(Turn *turn, int index) {
  const Outcome *failure = compile_failure(turn, index);
  Outcome outcome = {0};
  if (failure)
    settle(turn, index, failure, full_deadline(turn));
  else if (!time_candidate(turn, index, candidate_deadline(turn), &outcome))
    return false;
  if (outcome.ran && outcome.status == J3D_OK)
    settle(turn, index, &outcome, 0);
  return true;
}

/* Tries the first that has been compiled in any case, and no other after `stop_us`. */
static bool try_compiled(Turn *turn, double stop_us) {
  const Search *search = turn->search;
  for (int i = 1; i < search->count && !pool_is_over(&turn->machine->timer); i++) {
    if (search->candidates[i].fate != UNTRIED || !is_compiled(turn, i))
      continue;
    if (!try_candidate(turn, i))
      return false;
    if (now_us() >= stop_us)
      break;
  }
  return true;
}

/* ---- Searching ---- */

static bool has_tried_likely(const Search *search) {
  for (int i = 0; i < search->likely; i++)
    if (search->candidates[i].fate == UNTRIED)
      return false;
  return true;
}

static bool start(Turn *turn) {
  if (!list_kernels(turn) || !compile_through(turn, kernels_through(turn, 0, turn->search->likely), INFINITY))
    return false;
  if (!is_compiled(turn, 0))
    return true;
  const Outcome *failure = compile_failure(turn, 0);
  return failure ? default_failed(turn, failure) : ready_timer(turn);
}

/* Compiling stops starting at half of the time left. What it made is then timed, even if a little late. */
static bool try_batch(Turn *turn, double stop_us, double last_call_us) {
  const int compilers = turn->machine->compilers.size;
  const double start_us = now_us();
  const bool is_short = start_us >= stop_us;
  if (!compile_through(turn, turn->compiled + compilers * (is_short ? 1 : KERNELS_PER_COMPILER),
                       is_short ? INFINITY : (start_us + stop_us) / 2))
    return false;
  return try_compiled(turn, fmin(fmax(stop_us, 2 * now_us() - start_us), last_call_us));
}

/* Keeps time back for the contest, but at most a quarter of what there is. */
static bool explore(Turn *turn, double stop_us) {
  Machine *machine = turn->machine;
  const Search *search = turn->search;
  const int untried = search_count(search, UNTRIED);
  const double contest_us = 1.25 * MAX_FINALISTS * CONTEST_ROUNDS * turn->try_us;
  stop_us -= fmin(contest_us, fmax(stop_us - now_us(), 0) / 4);
  const double last_call_us = machine->end_us - fmin(contest_us, (machine->end_us - now_us()) / 4);
  machine->compilers.end_us = last_call_us;
  bool fine = true;
  while (fine && !has_tried_likely(search) && !pool_is_over(&machine->compilers))
    fine = try_compiled(turn, 0);
  while (fine && search_count(search, UNTRIED) && !pool_is_over(&machine->compilers) &&
         (now_us() < stop_us || search_count(search, UNTRIED) == untried))
    fine = try_batch(turn, stop_us, last_call_us);
  machine->is_spent = now_us() >= last_call_us && search_count(search, UNTRIED);
  return fine;
}

/* ---- The contest ---- */

static Contest leaders_of(const Search *search) {
  Contest contest = {0};
  for (int i = 0; i < search->count; i++)
    if (search->candidates[i].fate == TIMED)
      contest_enter(&contest, i, search->candidates[i].timing.run_us);
  return contest;
}

static bool is_decided(const Contest *contest) {
  return contest->finalists == 1 || contest->rounds == CONTEST_ROUNDS;
}

/* A finalist that fails now is out, and the contest starts again without it. */
static bool play_round(Turn *turn, Contest *contest) {
  double us[MAX_FINALISTS];
  for (int place = 0; place < contest->finalists; place++) {
    Outcome outcome;
    if (!time_candidate(turn, contest->candidates[place], full_deadline(turn), &outcome))
      return false;
    if (outcome.ran && outcome.status != J3D_OK)
      *contest = leaders_of(turn->search);
    if (!outcome.ran || outcome.status != J3D_OK)
      return true;
    us[place] = outcome.timing.run_us;
  }
  contest_add_round(contest, us);
  return true;
}

/* Stores nothing before the known winners have been tried: it could replace one with something slower. */
static bool finish(Turn *turn) {
  Search *search = turn->search;
  if (search->candidates->fate != TIMED || !has_tried_likely(search))
    return true;
  Contest contest = leaders_of(search);
  while (!is_decided(&contest) && !pool_is_over(&turn->machine->timer))
    if (!play_round(turn, &contest))
      return false;
  const int place = contest_winner(&contest);
  return search_crown(search, turn->machine->timer.session, &search->candidates[contest.candidates[place]],
                      contest_time(&contest, place), contest_time(&contest, 0), is_decided(&contest));
}

bool take_turn(Machine *machine, Search *search, double stop_us) {
  Turn turn = {.machine = machine, .search = search};
  machine->compilers.end_us = machine->timer.end_us = machine->end_us;
  machine->timer.words = !search->is_on_own_data ? NULL
                         : *search->data_words   ? search->data_words
                                                 : machine->data_words;
  const bool fine = start(&turn) && (!turn.is_timer_ready || explore(&turn, stop_us)) && finish(&turn);
  pool_close(&machine->timer);
  tasks_free(&turn.kernels);
  free(turn.needs);
  return fine;
}
