#include "cli/tune/search.h"

#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "cli/tune/candidate_order.h"

static uint64_t setting_of(const Search *search, Session *session, uint64_t data_hash) {
  const char *compiler;
  if (j3d_context_compiler(session->context, &compiler) != J3D_OK)
    compiler = ""; /* compiling will say why */
  const uint64_t numbers[] = {search->problem.size, search->is_on_own_data ? data_hash : 0,
                              session->info.driver_version};
  return hash_text(hash_bytes(0, numbers, sizeof numbers), compiler);
}

static void keep_result(Search *search, const Entry *result) {
  memcpy(search->winner, result->variant, sizeof search->winner);
  search->winner_us = result->timing.run_us;
  search->default_us = result->against_us;
}

/* A final winner does not end a search that was begun after it, nor stand for one on the user's data. */
bool search_open(Search *search, Session *session, uint64_t data_hash, bool afresh) {
  const Journal *journal = &search->journal;
  int32_t tuned;
  if (!ok(j3d_is_tuned(session->context, &search->problem, &tuned)) ||
      !journal_open(&search->journal, &session->info, &search->problem,
                    setting_of(search, session, data_hash)))
    return false;
  const Entry *last = journal->is_latest ? &journal->entries[journal->count - 1] : NULL;
  if (tuned == J3D_NOTHING_TO_TUNE ||
      (tuned && !afresh && (last ? last->kind == ENTRY_FINISHED : !search->is_on_own_data)))
    search->standing = ALREADY_TUNED;
  if (search->standing == ALREADY_TUNED && last)
    keep_result(search, last);
  return true;
}

void search_close(Search *search) {
  journal_close(&search->journal);
  free(search->candidates);
}

static j3d_status hash_source(void *user, const char *source) {
  *(uint64_t *)user = hash_text(0, source);
  return J3D_OK;
}

typedef struct {
  Session *session;
  Tasks kernels;
  uint64_t *hashes; /* of their sources, each generated once */
} Sources;

static bool make_key(Sources *sources, const j3d_problem *problem, Candidate *candidate) {
  const int known = sources->kernels.count;
  Needs needs;
  if (!kernels_add(&sources->kernels, sources->session, problem, candidate->variant, &needs))
    return false;
  uint64_t *hashes = realloc(sources->hashes, (sources->kernels.count + 1) * sizeof *hashes);
  if (!hashes)
    return FAILED("out of memory");
  sources->hashes = hashes;
  for (int i = known; i < sources->kernels.count; i++) {
    const Task *kernel = &sources->kernels.items[i];
    if (j3d_emit(sources->session->context, kernel->operation, kernel->parameters, hash_source, &hashes[i]) !=
        J3D_OK)
      hashes[i] = 0; /* compiling will say why */
  }
  candidate->key = hash_text(0, candidate->variant);
  for (int i = 0; i < needs.count; i++)
    candidate->key = hash_bytes(candidate->key, &hashes[needs.at[i]], sizeof *hashes);
  return true;
}

static void recall(Search *search, Candidate *candidate, double deadline_us) {
  const Entry *entry = journal_find(&search->journal, candidate->key);
  if (!entry || (entry->kind == ENTRY_OVERDUE && entry->against_us < deadline_us))
    return;
  candidate->fate = entry->kind == ENTRY_TIMED ? TIMED : REJECTED;
  candidate->timing = entry->timing;
  search->resumed++;
}

static bool list_in_order(Search *search, Session *session, VariantTexts *variants) {
  const bool fine = variants_list(session, &search->problem, J3D_VARIANTS_LIKELY, variants);
  search->likely = variants->count;
  free(variants->items);
  *variants = (VariantTexts){0};
  return fine && variants_list(session, &search->problem, J3D_VARIANTS_ALL, variants) &&
         variants_spread(variants, search->likely);
}

bool search_list(Search *search, Session *session, bool afresh, double deadline_us) {
  VariantTexts variants;
  Sources sources = {.session = session};
  if (afresh)
    journal_clear(&search->journal);
  bool fine = list_in_order(search, session, &variants) &&
              ((search->candidates = calloc(variants.count, sizeof(Candidate))) || FAILED("out of memory"));
  for (; fine && search->count < variants.count; search->count++) {
    Candidate *candidate = &search->candidates[search->count];
    memcpy(candidate->variant, variants.items[search->count], sizeof candidate->variant);
    fine = make_key(&sources, &search->problem, candidate);
    recall(search, candidate, deadline_us);
  }
  tasks_free(&sources.kernels);
  free(sources.hashes);
  free(variants.items);
  return fine;
}

int search_count(const Search *search, Fate fate) {
  int count = 0;
  for (int i = 0; i < search->count; i++)
    count += search->candidates[i].fate == fate;
  return count;
}

static Fate fate_of(j3d_status status) {
  if (status == J3D_ERROR_MEMORY || status == J3D_ERROR_UNAVAILABLE || status == J3D_ERROR_IO)
    return UNLUCKY;
  return status == J3D_OK ? TIMED : REJECTED;
}

void search_settle(Search *search, Candidate *candidate, const Outcome *outcome, double deadline_us) {
  candidate->fate = fate_of(outcome->status);
  Entry entry = {.kind = outcome->was_overdue ? ENTRY_OVERDUE : ENTRY_REJECTED, .key = candidate->key};
  if (candidate->fate == TIMED) {
    entry.kind = ENTRY_TIMED;
    entry.timing = candidate->timing = outcome->timing;
  } else {
    note("%s %s: %s", candidate->fate == UNLUCKY ? "could not try" : "rejected", candidate->variant,
         outcome->message);
  }
  entry.against_us = outcome->was_overdue ? deadline_us : 0;
  memcpy(entry.variant, candidate->variant, sizeof entry.variant);
  if (candidate->fate != UNLUCKY)
    journal_append(&search->journal, &entry, outcome->message);
}

bool search_crown(Search *search, Session *session, const Candidate *winner, double winner_us,
                  double default_us, bool confirmed) {
  const bool is_final = confirmed && !search_count(search, UNTRIED) && !search_count(search, UNLUCKY);
  Entry result = {
      .kind = ENTRY_FINISHED, .timing = {winner_us, winner->timing.prepare_us}, .against_us = default_us};
  memcpy(result.variant, winner->variant, sizeof result.variant);
  if (!ok(j3d_winner_store(session->context, &search->problem, winner->variant, &result.timing,
                           (is_final ? 0 : J3D_WINNER_PROVISIONAL) |
                               (search->is_on_own_data ? J3D_WINNER_OWN_DATA : 0))))
    return false;
  if (is_final)
    journal_append(&search->journal, &result, "");
  search->standing = is_final ? FINAL : PROVISIONAL;
  keep_result(search, &result);
  return true;
}
