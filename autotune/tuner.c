#include "autotune/tuner.h"

#include <stdlib.h>

#include "autotune/rig.h"
#include "base/contest.h"
#include "base/cores.h"
#include "runtime/trace.h"

enum { AUTO_MAX_SAMPLE_BYTES = 1 << 30 };

struct j3d_tuner {
  j3d_context *context;
  Problem problem;
  Space space;
  Rig rig;
};

static j3d_status load_default(j3d_tuner *tuner, int64_t size, LoadedVariant *loaded) {
  VariantList defaults = {0};
  j3d_status status = space_add_listed(&tuner->space, "defaults", size, &defaults);
  if (status == J3D_OK)
    status = FAIL(J3D_ERROR_UNSUPPORTED, "%s has no default", space_path(&tuner->space));
  for (int i = 0; status == J3D_ERROR_UNSUPPORTED && i < defaults.count; i++)
    status = candidate_load(tuner->context, &tuner->space, defaults.items[i], loaded);
  variants_free(&defaults);
  return status;
}

static j3d_status set_up(j3d_tuner *tuner, const Sample *wanted) {
  LoadedVariant baseline;
  TRY(space_open(&tuner->space, &tuner->problem));
  TRY(load_default(tuner, wanted->size, &baseline));
  TRY(rig_open(&tuner->rig, tuner->problem.operation->sampler, wanted, sizeof *wanted));
  const j3d_status status = rig_check(&tuner->rig, baseline.variant.text, &(j3d_timing){0});
  return status == J3D_ERROR_MISMATCH
             ? FAIL_IN(status, "the default, %s, differs from the reference", baseline.variant.text)
             : status;
}

j3d_status tuner_create(j3d_context *context, Sample wanted, j3d_tuner **tuner) {
  const Operation *operation = wanted.problem->operation;
  TRY(context_require_device(context));
  if (operation_is_fixed(operation))
    return FAIL(J3D_ERROR_UNSUPPORTED, "%s has nothing to tune", operation->name);
  j3d_tuner *created = calloc(1, sizeof *created);
  if (!created)
    return OUT_OF_MEMORY();
  created->context = wanted.context = context;
  created->problem = *wanted.problem;
  wanted.problem = &created->problem;
  const j3d_status status = set_up(created, &wanted);
  if (status == J3D_OK)
    *tuner = created;
  else
    j3d_tuner_destroy(created);
  return status;
}

void j3d_tuner_destroy(j3d_tuner *tuner) {
  if (!tuner)
    return;
  rig_close(&tuner->rig);
  space_close(&tuner->space);
  free(tuner);
}

static j3d_status check_and_time(j3d_tuner *tuner, const char *variant, j3d_timing *timing) {
  j3d_status status = rig_check(&tuner->rig, variant, timing);
  if (status == J3D_OK)
    status = rig_time(&tuner->rig, timing);
  return status == J3D_ERROR_DATA ? J3D_ERROR_MISMATCH : status; /* the default met no fault in this data */
}

j3d_status j3d_tuner_try(j3d_tuner *tuner, const char *variant, j3d_timing *timing) {
  REQUIRE_POINTER(tuner);
  REQUIRE_POINTER(variant);
  REQUIRE_POINTER(timing);
  TRACE("try %s", variant);
  const Problem *problem = &tuner->problem;
  const j3d_status status = check_and_time(tuner, variant, timing);
  if (status == J3D_OK)
    context_log(tuner->context, "timed %s for %s %s: %.2f us", variant, problem->operation->name,
                problem->text, timing->run_us);
  else
    context_log(tuner->context, "rejected %s for %s %s: %s", variant, problem->operation->name, problem->text,
                j3d_last_error());
  return status;
}

j3d_status tuner_list_candidates(j3d_context *context, const Space *space, int64_t size, Breadth breadth,
                                 VariantList *list) {
  VariantList listed = {0};
  j3d_status status = candidates_list(context, space, size, breadth, &listed);
  for (int i = 0; status == J3D_OK && i < listed.count; i++) {
    status = variants_add(list, listed.items[i]);
    if (status == J3D_OK && i == 0 && breadth != DEFAULT_ONLY)
      status = winners_add_variants(context, space, size_bucket(size), list);
  }
  variants_free(&listed);
  return status;
}

typedef struct {
  j3d_tuner *tuner;
  VariantList list;
  j3d_timing *timings; /* one for each of the list */
  double deadline_us;
  int settled;
  Contest contest;
} Search;

static j3d_status try_one(Search *search, int index) {
  const j3d_status status = j3d_tuner_try(search->tuner, search->list.items[index], &search->timings[index]);
  search->settled += status == J3D_OK || status == J3D_ERROR_MISMATCH;
  if (status == J3D_OK)
    contest_enter(&search->contest, index, search->timings[index].run_us);
  if (status == J3D_OK || candidate_is_skippable(status))
    return J3D_OK;
  prefix_message("tuning rejected %s", search->list.items[index]);
  if (status == J3D_ERROR_DEVICE || status == J3D_ERROR_MEMORY)
    return status;
  context_warn(search->tuner->context);
  return J3D_OK;
}

static j3d_status try_each(Search *search) {
  j3d_context *context = search->tuner->context;
  const int count = search->list.count, at_once = (int)min_i64(usable_cores(), 16);
  j3d_status status = J3D_OK;
  for (int i = 0; status == J3D_OK && i < count && (i == 0 || now_us() < search->deadline_us); i++) {
    context_progress(context, "tuning", i, count);
    if (i % at_once == 0)
      candidates_preload(context, &search->tuner->space, &search->list, i, at_once);
    status = try_one(search, i);
  }
  context_progress(context, "tuning", count, count); /* even if cut short, so that a bar can close */
  TRY(status);
  return search->contest.finalists ? J3D_OK : FAIL_IN(J3D_ERROR_UNAVAILABLE, "no candidate could be timed");
}

static j3d_status hold_contest(Search *search) {
  Contest *contest = &search->contest;
  while (contest->finalists > 1 && contest->rounds < CONTEST_ROUNDS && now_us() < search->deadline_us) {
    double us[MAX_FINALISTS];
    for (int place = 0; place < contest->finalists; place++) {
      const int index = contest->candidates[place];
      TRY(j3d_tuner_try(search->tuner, search->list.items[index], &search->timings[index]));
      us[place] = search->timings[index].run_us;
    }
    contest_add_round(contest, us);
  }
  return J3D_OK;
}

static j3d_status find_winner(Search *search, const Space *space, int64_t size, Breadth breadth,
                              Winner *winner) {
  if (!(search->timings = calloc(search->list.count + 1, sizeof *search->timings)))
    return OUT_OF_MEMORY();
  TRY(try_each(search));
  TRY(hold_contest(search));
  const int place = contest_winner(&search->contest), index = search->contest.candidates[place];
  const j3d_timing timing = {contest_time(&search->contest, place), search->timings[index].prepare_us};
  return winner_make(search->tuner->context, space, size, search->list.items[index], &timing,
                     breadth != WHOLE_SPACE || search->settled < search->list.count, winner);
}

j3d_status tune_in_process(j3d_context *context, const Space *space, int64_t size, Breadth breadth,
                           double deadline_us, Winner *winner) {
  TRACE("tune %s %s", space->problem->operation->name, space->problem->text);
  Search search = {.deadline_us = deadline_us};
  j3d_status status = tuner_list_candidates(context, space, size, breadth, &search.list);
  if (status == J3D_OK && breadth != WHOLE_SPACE && search.list.count == 1)
    status = FAIL(J3D_ERROR_UNSUPPORTED, "the short list has nothing to set against the default");
  const Sample wanted = {.problem = space->problem,
                         .size = size,
                         .most_bytes = breadth == WHOLE_SPACE ? 0 : AUTO_MAX_SAMPLE_BYTES};
  if (status == J3D_OK)
    status = tuner_create(context, wanted, &search.tuner);
  if (status == J3D_OK)
    status = find_winner(&search, space, size, breadth, winner);
  j3d_tuner_destroy(search.tuner);
  variants_free(&search.list);
  free(search.timings);
  return status;
}
