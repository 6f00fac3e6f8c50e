/* jit3d tune: shares a budget among a manifest's problems, which take turns at the machine. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "cli/tune/network_frame.h"
#include "cli/tune/shard.h"
#include "cli/tune/time_slice.h"
#include "cli/tune/tune_table.h"
#include "cli/tune/tuning_input.h"
#include "cli/verbs.h"
#include "formats/io/interrupt.h"

typedef struct {
  Session *session;
  Machine machine;
  const char *data_words[OWN_DATA_WORDS];
  NetworkFrame frame;
  bool afresh;
  Search *searches;
  int count;
  Search **queue; /* those that have work left */
  int queued, current;
} Tuning;

/* ---- Which problems, on which input ---- */

/* Gives the problems that the data suits its size. */
static bool size_by_data(Problems *problems, const OwnData *own, const char *path) {
  int suited = 0;
  for (j3d_problem *problem = problems->items; problem < problems->items + problems->count; problem++) {
    int64_t size;
    const j3d_status status = j3d_tuning_data_size(problem, &own->data, &size);
    if (status != J3D_OK && status != J3D_ERROR_UNSUPPORTED)
      return FAILED("%s: %s", path, j3d_last_error());
    suited += status == J3D_OK;
    problem->size = status == J3D_OK ? size : problem->size;
  }
  return suited || FAILED("%s suits none of the manifest's problems: conv takes coordinates, or points with "
                          "--voxel; fps takes either; bev takes coordinates with --grid; splat takes a scene",
                          path);
}

static bool open_search(Tuning *tuning, Search *search, const OwnData *own, uint64_t data_hash) {
  const j3d_problem *problem = &search->problem;
  char unsuited[TEXT_BYTES];
  search->is_on_own_data = own && j3d_tuning_data_size(problem, &own->data, &(int64_t){0}) == J3D_OK;
  snprintf(unsuited, sizeof unsuited, "%s", j3d_last_error());
  if (!search_open(search, tuning->session, data_hash, tuning->afresh))
    return false;
  if (search->standing == ALREADY_TUNED)
    return true;
  if (own && !search->is_on_own_data)
    note("%s %s gets a generated input: %s", problem->operation, problem->parameters, unsuited);
  tuning->queue[tuning->queued++] = search;
  return true;
}

static bool open_search_on_sites(Tuning *tuning, Search *search, const char *path) {
  Arguments arguments;
  OwnData own = {0};
  search->data_words[0] = "--data";
  search->data_words[1] = path;
  const bool fine = arguments_parse(2, (char **)search->data_words, " " OWN_DATA_OPTIONS, &arguments) &&
                    own_data_read(&arguments, &own) && open_search(tuning, search, &own, own_data_hash(&own));
  own_data_free(&own);
  return fine;
}

/* Those that earlier runs did least for go first, so that many short runs reach every problem. */
static int by_progress(const void *left, const void *right) {
  const Search *a = *(Search *const *)left, *b = *(Search *const *)right;
  return a->journal.count != b->journal.count ? a->journal.count - b->journal.count : (int)(a - b);
}

static bool open_searches(Tuning *tuning, const Problems *problems, const OwnData *own) {
  tuning->searches = calloc(problems->count + 1, sizeof(Search));
  tuning->queue = (Search **)calloc(problems->count + 1, sizeof(Search *));
  if (!tuning->searches || !tuning->queue)
    return FAILED("out of memory");
  const uint64_t data_hash = own ? own_data_hash(own) : 0;
  for (int i = 0; i < problems->count; i++) {
    Search *search = &tuning->searches[tuning->count++];
    search->problem = problems->items[i];
    const char *sites = network_frame_sites(&tuning->frame, &search->problem);
    if (!(sites ? open_search_on_sites(tuning, search, sites) : open_search(tuning, search, own, data_hash)))
      return false;
  }
  qsort((void *)tuning->queue, tuning->queued, sizeof(Search *), by_progress);
  return true;
}

static bool plan_searches(Tuning *tuning, const Arguments *arguments, const Manifest *manifest) {
  const char *path = option(arguments, "--data");
  Problems problems = {0};
  OwnData own;
  const bool has_frame = option(arguments, "--input");
  if (has_frame && (path || !manifest->net))
    return MISUSED("--input needs a network file, and takes the place of --data");
  if (!has_frame && option(arguments, "--set"))
    return MISUSED("--set needs --input");
  const bool fine = own_data_read(arguments, &own) &&
                    (!has_frame || network_frame_open(&tuning->frame, tuning->session,
                                                      arguments->positional[0], arguments)) &&
                    problems_copy(manifest, &problems) && (!path || size_by_data(&problems, &own, path)) &&
                    problems_keep_shard(&problems, BY_PARAMETERS_AND_BUCKET, arguments) &&
                    open_searches(tuning, &problems, path ? &own : NULL);
  own_data_free(&own);
  free(problems.items);
  return fine;
}

/* ---- Taking turns ---- */

static void show_turn(void *user) {
  const Tuning *tuning = user;
  const Search *search = tuning->queue[tuning->current];
  const double seconds = ceil((tuning->machine.end_us - now_us()) / 1e6);
  char left[32] = "", line[2 * TEXT_BYTES];
  if (isfinite(seconds))
    snprintf(left, sizeof left, ", %d:%02d left", (int)seconds / 60, (int)seconds % 60);
  snprintf(line, sizeof line, "candidates, problem %d/%d%s: %s %s", tuning->current + 1, tuning->queued, left,
           search->problem.operation, search->problem.parameters);
  show_lasting_progress(line, search->count - search_count(search, UNTRIED), search->count);
}

static bool has_time(const Machine *machine) {
  return !was_interrupted() && !machine->is_spent && now_us() < machine->end_us;
}

/* Each gets an even share of the time left, so what one leaves goes to the next. One that fails stops no
 * other. */
static void take_turns(Tuning *tuning) {
  Machine *machine = &tuning->machine;
  for (tuning->current = 0; tuning->current < tuning->queued && has_time(machine); tuning->current++) {
    Search *search = tuning->queue[tuning->current];
    const double stop_us = now_us() + (machine->end_us - now_us()) / (tuning->queued - tuning->current);
    if ((search->candidates ||
         search_list(search, tuning->session, tuning->afresh, machine->chosen_deadline_us)) &&
        take_turn(machine, search, stop_us))
      continue;
    search->standing = BROKEN;
    note("%s %s: %s", search->problem.operation, search->problem.parameters, failure_message());
  }
}

static void keep_unfinished(Tuning *tuning) {
  int kept = 0;
  for (int i = 0; i < tuning->queued; i++) {
    Search *search = tuning->queue[i];
    if (search->standing != BROKEN && (!search->candidates || search_count(search, UNTRIED)))
      tuning->queue[kept++] = search;
  }
  tuning->queued = kept;
}

static int count_standing(const Tuning *tuning, Standing standing) {
  int count = 0;
  for (int i = 0; i < tuning->count; i++)
    count += tuning->searches[i].standing == standing;
  return count;
}

/* What the last problems leave of the budget goes to those that were cut short, in a further round. */
static bool search_all(Tuning *tuning) {
  interrupts_catch();
  for (; tuning->queued && has_time(&tuning->machine); keep_unfinished(tuning))
    take_turns(tuning);
  show_searches(tuning->session, tuning->searches, tuning->count);
  const int unfinished = count_standing(tuning, NO_WINNER) + count_standing(tuning, PROVISIONAL),
            broken = count_standing(tuning, BROKEN);
  if (unfinished)
    note("%s%d of %d problems are unfinished; run it again%s to go on",
         was_interrupted()            ? "interrupted: "
         : has_time(&tuning->machine) ? ""
                                      : "the budget is spent: ",
         unfinished, tuning->count, tuning->afresh ? " without --force" : "");
  return !broken || FAILED("%d of %d problems could not be tuned; see above", broken, tuning->count);
}

static bool open_machine(Tuning *tuning, const Arguments *arguments) {
  Machine *machine = &tuning->machine;
  int32_t budget = 0;
  if (!integer_option(arguments, "--budget", 1, 1, &budget) ||
      !pool_open(&machine->compilers, tuning->session, arguments, false) ||
      !pool_open(&machine->timer, tuning->session, arguments, true))
    return false;
  machine->compilers.tick = machine->timer.tick = show_turn;
  machine->compilers.user = machine->timer.user = tuning;
  machine->end_us = budget ? now_us() + budget * 1e6 : INFINITY;
  machine->chosen_deadline_us = option(arguments, "--deadline") ? machine->timer.deadline_seconds * 1e6 : 0;
  machine->verbose = option(arguments, "--verbose");
  machine->data_words = tuning->data_words;
  own_data_words(arguments, tuning->data_words);
  return true;
}

static bool verb_tune(Session *session, const Arguments *arguments) {
  Tuning tuning = {.session = session, .afresh = option(arguments, "--force")};
  Manifest manifest = {0};
  const bool fine = open_machine(&tuning, arguments) && require_unfrozen() &&
                    manifest_load(arguments->positional[0], &manifest) &&
                    plan_searches(&tuning, arguments, &manifest) && search_all(&tuning);
  pool_close(&tuning.machine.compilers);
  if (fine)
    session_leave_cache(session);
  for (int i = 0; i < tuning.count; i++)
    search_close(&tuning.searches[i]);
  free(tuning.searches);
  free((void *)tuning.queue);
  network_frame_close(&tuning.frame);
  manifest_close(&manifest);
  interrupts_honour();
  return fine;
}

const Verb VERB_TUNE = {
    .name = "tune",
    .run = verb_tune,
    .need = NEEDS_DEVICE,
    .least_positional = 1,
    .most_positional = 1,
    .options = "--target= --jobs= --deadline= --budget= --shard= --force --verbose --input=+ "
               "--set=+ " OWN_DATA_OPTIONS,
    .usage =
        " MANIFEST.yaml|NETWORK [--budget SECONDS] [--shard I/N] [--jobs N] [--deadline SECONDS] [--force]\n"
        "             [--verbose] [--data CLOUD [--columns N] [--voxel X,Y,Z] | --data COORDS.npy "
        "[--grid B,Z,X,Y] |\n"
        "             --data SCENE [--cameras FILE.json [--view NAME]] | --input NAME=FILE... [--set "
        "SIZE=N]...]",
    .summary = "time the variants of a manifest's problems and store the winners; run again, it resumes",
};
