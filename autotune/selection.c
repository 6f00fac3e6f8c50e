#include "autotune/selection.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "autotune/manifest.h"
#include "autotune/recording.h"
#include "autotune/tuner.h"
#include "base/numbers.h"
#include "runtime/trace.h"

enum { AUTO_BUDGET_US = 10000000 };

typedef struct {
  j3d_context *context;
  Space space;
  Selection *selection;
  RequestList *listed; /* if given, variants go here and are not loaded */
  Winners stored, shipped;
  VariantList refused;
  char unavailable[MESSAGE_BYTES]; /* why the first variant that applied could not be had */
} Chooser;

static int64_t bucket_top(int bucket) { return (int64_t)1 << bucket; }

/* Whether what happens to be cached may decide. */
static bool may_make_do(const Chooser *chooser) {
  return !chooser->context->deterministic || chooser->space.problem->operation->is_exact;
}

static j3d_status list_requests(const Chooser *chooser, const char *text, Variant *variant) {
  RequestList *list = chooser->listed;
  Requests own;
  TRY(candidate_check_applies(chooser->context, &chooser->space, text));
  TRY(candidate_requests(&chooser->space, text, variant, &own));
  Request *items = realloc(list->items, (list->count + own.count) * sizeof *items);
  if (!items)
    return OUT_OF_MEMORY();
  list->items = items;
  for (int i = 0; i < own.count; i++)
    if (!own.items[i].is_spare)
      items[list->count++] = own.items[i];
  return J3D_OK;
}

/* Loading gives the first failure, so a kernel that is not cached can hide that a later one does not apply.
 */
static j3d_status load(const Chooser *chooser, const char *text, LoadedVariant *loaded) {
  j3d_context *context = chooser->context;
  if (chooser->listed)
    return list_requests(chooser, text, &loaded->variant);
  const j3d_status status = candidate_load(context, &chooser->space, text, loaded);
  Digest unused;
  if (status == J3D_ERROR_UNAVAILABLE)
    TRY(candidate_fingerprint(&chooser->space, text, &context->target, context->backend->vendor, &unused));
  return status;
}

/* Gives the bucket this variant, or returns J3D_ERROR_UNSUPPORTED to ask for the next. */
static j3d_status adopt(Chooser *chooser, int bucket, const char *text, const char *origin) {
  Selection *selection = chooser->selection;
  if (variants_contain(&chooser->refused, text))
    return J3D_ERROR_UNSUPPORTED;
  int index = 0;
  while (index < selection->variant_count && !same(selection->variants[index].variant.text, text))
    index++;
  if (index == selection->variant_count) {
    LoadedVariant *variants = realloc(selection->variants, (index + 1) * sizeof *variants);
    if (!variants)
      return OUT_OF_MEMORY();
    selection->variants = variants;
    const j3d_status status = load(chooser, text, &variants[index]);
    if (status == J3D_ERROR_UNAVAILABLE && !*chooser->unavailable)
      FORMAT(chooser->unavailable, "%s", j3d_last_error());
    if (candidate_is_skippable(status))
      return variants_add(&chooser->refused, text) == J3D_OK ? J3D_ERROR_UNSUPPORTED : J3D_ERROR_MEMORY;
    TRY(status);
    selection->variant_count++;
  }
  selection->buckets[bucket].variant = index;
  selection->buckets[bucket].origin = origin;
  return J3D_OK;
}

static j3d_status adopt_first(Chooser *chooser, int bucket, const VariantList *list, const char *origin) {
  j3d_status status = J3D_ERROR_UNSUPPORTED;
  for (int i = 0; status == J3D_ERROR_UNSUPPORTED && i < list->count; i++) {
    status = adopt(chooser, bucket, list->items[i], origin);
    if (*chooser->unavailable && !may_make_do(chooser))
      break;
  }
  return status;
}

/* A winner serves while its parameters are valid, and another size while it would be worth trying there. */
static bool serves(const Chooser *chooser, const Winner *winner, int bucket, Variant *variant) {
  bool worth = true;
  return space_parse_variant(&chooser->space, winner->variant, variant) == J3D_OK &&
         (winner->bucket == bucket ||
          space_is_worth_trying(&chooser->space, variant, bucket_top(bucket), &worth) == J3D_OK) &&
         worth;
}

static j3d_status adopt_winner(Chooser *chooser, int bucket, const Winners *winners, int distance,
                               const char *origin) {
  for (int i = 0; i < winners->count; i++) {
    Variant variant;
    if (llabs(winners->items[i].bucket - bucket) != distance ||
        !serves(chooser, &winners->items[i], bucket, &variant))
      continue;
    const j3d_status status = adopt(chooser, bucket, variant.text, distance ? "nearest" : origin);
    if (status == J3D_OK || status == J3D_ERROR_MEMORY)
      return status;
    if (status != J3D_ERROR_UNSUPPORTED) { /* its template has moved on */
      prefix_message("passing over the winner %s", variant.text);
      context_warn(chooser->context);
      TRY(variants_add(&chooser->refused, variant.text));
    }
  }
  return J3D_ERROR_UNSUPPORTED;
}

static j3d_status adopt_nearest_winner(Chooser *chooser, int bucket) {
  j3d_status status = J3D_ERROR_UNSUPPORTED;
  for (int distance = 0; status == J3D_ERROR_UNSUPPORTED && distance <= LAST_BUCKET; distance++) {
    status = adopt_winner(chooser, bucket, &chooser->stored, distance, "stored");
    if (status == J3D_ERROR_UNSUPPORTED)
      status = adopt_winner(chooser, bucket, &chooser->shipped, distance, "shipped");
  }
  return status;
}

static j3d_status report_missing(const Chooser *chooser, int bucket) {
  const Problem *problem = chooser->space.problem;
  const char *target = chooser->context->target.name;
  if (!*chooser->unavailable)
    return FAIL(J3D_ERROR_UNSUPPORTED, "no default of %s applies to %s on %s", problem->operation->name,
                problem->text, target);
  const Cache *cache = &chooser->context->cache;
  Text entry = {0};
  manifest_format_entry(problem, min_i64(bucket_top(bucket), problem->operation->largest_size), &entry);
  set_message(
      "%s. The cache '%s' has no binary for the manifest entry %s; add it to a manifest and run `jit3d warm "
      "MANIFEST --target %s`",
      chooser->unavailable, *cache->shipped ? cache->shipped : cache->stem, text_string(&entry), target);
  text_free(&entry);
  return J3D_ERROR_UNAVAILABLE;
}

static j3d_status adopt_default(Chooser *chooser, int bucket) {
  VariantList list = {0};
  j3d_status status = space_add_listed(&chooser->space, "defaults", bucket_top(bucket), &list);
  if (status == J3D_OK)
    status = adopt_first(chooser, bucket, &list, "default");
  /* With no way to compile, anything that has a binary will do. */
  if (status == J3D_ERROR_UNSUPPORTED && *chooser->unavailable && may_make_do(chooser)) {
    status = space_add_all(&chooser->space, bucket_top(bucket), &list);
    if (status == J3D_OK)
      status = adopt_first(chooser, bucket, &list, "cached");
  }
  variants_free(&list);
  return status == J3D_ERROR_UNSUPPORTED ? report_missing(chooser, bucket) : status;
}

static bool has_winner_for(const Chooser *chooser, const Winners *winners, int bucket) {
  Variant variant;
  for (int i = 0; i < winners->count; i++)
    if (serves(chooser, &winners->items[i], bucket, &variant))
      return true;
  return false;
}

static void warn_untuned(const Chooser *chooser) {
  const Problem *problem = chooser->space.problem;
  prefix_message("%s %s is left untuned", problem->operation->name, problem->text);
  context_warn(chooser->context);
}

/* Where memory is too short to tell, it is too short to tune. */
static bool lacks_final_winner(const Chooser *chooser, int bucket) {
  bool has;
  if (winners_have_final(&chooser->space, &chooser->stored, bucket, &has) == J3D_OK)
    return !has;
  warn_untuned(chooser);
  return false;
}

static bool wants_tuning(const Chooser *chooser, int64_t size) {
  const j3d_context *context = chooser->context;
  const Problem *problem = chooser->space.problem;
  const int bucket = size_bucket(size);
  if (context->frozen || context->tune == J3D_TUNE_OFF || size > problem->operation->largest_size)
    return false;
  if (context->tune == J3D_TUNE_FULL)
    return lacks_final_winner(chooser, bucket);
  return !context->backend->is_emulation && context->auto_tuning_us < AUTO_BUDGET_US &&
         !has_winner_for(chooser, &chooser->stored, bucket) &&
         !has_winner_for(chooser, &chooser->shipped, bucket);
}

/* Planning goes on whatever happens here: the default is still there. */
static void tune_if_wanted(Chooser *chooser, int64_t size, j3d_stream stream) {
  j3d_context *context = chooser->context;
  uint64_t capture;
  if (!wants_tuning(chooser, size) || context_capture_id(context, stream, &capture) != J3D_OK || capture)
    return;
  const bool full = context->tune == J3D_TUNE_FULL;
  const double start = now_us(),
               deadline = full ? INFINITY : start + (double)(AUTO_BUDGET_US - context->auto_tuning_us);
  Winner winner;
  const j3d_status status =
      tune_in_process(context, &chooser->space, size, full ? WHOLE_SPACE : WITH_SHORTLIST, deadline, &winner);
  context->auto_tuning_us += (int64_t)(now_us() - start);
  if (status == J3D_OK && winners_add(&chooser->stored, &winner) == J3D_OK) {
    Winner *items = chooser->stored.items; /* ahead of any stale one */
    memmove(items + 1, items, (chooser->stored.count - 1) * sizeof *items);
    items[0] = winner;
    context->tuned++;
    if (cache_store_winner(&context->cache, &winner) == J3D_ERROR_MEMORY) { /* it warns of other faults */
      prefix_message("the winner of %s %s is not stored", winner.operation, winner.problem);
      context_warn(context);
    }
  } else if (!candidate_is_skippable(status)) {
    warn_untuned(chooser);
  }
}

static j3d_status pin(Chooser *chooser, const char *text) {
  Selection *selection = chooser->selection;
  selection->last_bucket = selection->first_bucket;
  selection->buckets[selection->first_bucket].origin = "pinned";
  selection->variants = malloc(sizeof *selection->variants);
  selection->variant_count = 1;
  return selection->variants ? candidate_load(chooser->context, &chooser->space, text, selection->variants)
                             : OUT_OF_MEMORY();
}

/* The size to tune for, or 0 if the operation's typical one will do. */
static int64_t stated_size(const Operation *operation, const j3d_sizes *sizes) {
  if (sizes->expected || sizes->max)
    return sizes->expected ? sizes->expected : sizes->max;
  return sizes->min > operation->typical_size ? sizes->min : 0;
}

static j3d_status choose(Chooser *chooser, const Problem *problem, const PlanOptions *options) {
  Selection *selection = chooser->selection;
  TRY(space_open(&chooser->space, problem));
  if (options->pinned)
    return pin(chooser, options->pinned);
  if (!chooser->context->deterministic && !operation_is_fixed(problem->operation)) {
    const int64_t size = stated_size(problem->operation, &options->sizes);
    TRY(winners_stored(chooser->context, problem, &chooser->stored));
    TRY(winners_shipped(chooser->context, problem, false, &chooser->shipped));
    TRY(winners_demote_stale(&chooser->space, &chooser->stored));
    if (!options->is_for_sample && (!options->skips_auto_tuning || chooser->context->tune == J3D_TUNE_FULL))
      tune_if_wanted(chooser, size ? size : problem->operation->typical_size, options->stream);
  }
  chooser->space.defers_spares = options->defers_spares;
  for (int bucket = selection->first_bucket; bucket <= selection->last_bucket; bucket++) {
    const j3d_status status = adopt_nearest_winner(chooser, bucket);
    TRY(status == J3D_ERROR_UNSUPPORTED ? adopt_default(chooser, bucket) : status);
  }
  return J3D_OK;
}

static bool is_same_choice(const Selection *selection, int a, int b) {
  return selection->buckets[a].variant == selection->buckets[b].variant &&
         same(selection->buckets[a].origin, selection->buckets[b].origin);
}

/* A line for each run of buckets that chose alike. */
static void log_choices(const j3d_context *context, const Problem *problem, const Selection *selection) {
  int64_t least = 0;
  for (int bucket = FIRST_BUCKET; bucket <= selection->last_bucket; bucket++) {
    const bool is_planned = bucket >= selection->first_bucket;
    if (is_planned && bucket < selection->last_bucket && is_same_choice(selection, bucket, bucket + 1))
      continue;
    char sizes[LINE_BYTES] = "";
    if (!operation_is_fixed(problem->operation))
      FORMAT(sizes, ", sizes %" PRId64 " to %" PRId64, least, bucket_top(bucket));
    if (is_planned)
      context_log(context, "%s %s%s: %s (%s)", problem->operation->name, problem->text, sizes,
                  selection->variants[selection->buckets[bucket].variant].variant.text,
                  selection->buckets[bucket].origin);
    least = bucket_top(bucket) + 1;
  }
}

static void record(const j3d_context *context, const Problem *problem, const PlanOptions *options) {
  const Operation *operation = problem->operation;
  const int64_t size = min_i64(stated_size(operation, &options->sizes), operation->largest_size);
  if (recording_add(context->record, problem, operation_is_fixed(operation) ? 0 : size) != J3D_OK) {
    prefix_message("%s %s is not recorded", operation->name, problem->text);
    context_warn(context);
  } else if (options->pinned) {
    set_message("%s %s is recorded without its pinned variant, which warming %s will not compile",
                operation->name, problem->text, context->record);
    context_warn(context);
  }
}

static j3d_status select_variants(j3d_context *context, const Problem *problem, const PlanOptions *options,
                                  Selection *selection, RequestList *listed) {
  const j3d_sizes *sizes = &options->sizes;
  const int64_t most = sizes->max ? sizes->max : INT64_MAX;
  *selection = (Selection){.first_bucket = size_bucket(sizes->min),
                           .last_bucket = size_bucket(most),
                           .expected_size = sizes->expected};
  TRY(context_require_device(context));
  REQUIRE(sizes->min >= 0 && sizes->min <= most &&
              (!sizes->expected || (sizes->min <= sizes->expected && sizes->expected <= most)),
          "the sizes are min %" PRId64 ", expected %" PRId64 ", max %" PRId64
          "; they must rise in that order from 0",
          sizes->min, sizes->expected, sizes->max);
  Chooser chooser = {.context = context, .selection = selection, .listed = listed};
  const j3d_status status = choose(&chooser, problem, options);
  space_close(&chooser.space);
  winners_free(&chooser.stored);
  winners_free(&chooser.shipped);
  variants_free(&chooser.refused);
  return status;
}

j3d_status selection_create(j3d_context *context, const Problem *problem, const PlanOptions *options,
                            Selection *selection) {
  if (options->is_for_sample)
    return select_variants(context, problem, options, selection, NULL);
  TRACE("plan %s %s", problem->operation->name, problem->text);
  TRY(select_variants(context, problem, options, selection, NULL));
  log_choices(context, problem, selection);
  if (*context->record)
    record(context, problem, options);
  return J3D_OK;
}

void selection_free(Selection *selection) { free(selection->variants); }

j3d_status selection_add_requests(j3d_context *context, const Problem *problem, const j3d_sizes *sizes,
                                  RequestList *list) {
  Selection selection;
  const PlanOptions options = {*sizes, .is_for_sample = true, .defers_spares = true};
  const j3d_status status = select_variants(context, problem, &options, &selection, list);
  selection_free(&selection);
  return status;
}

static int bucket_in_range(const Selection *selection, int64_t size) {
  return (int)min_i64(max_i64(size_bucket(size), selection->first_bucket), selection->last_bucket);
}

int selection_pick(const Selection *selection, int64_t size, bool size_is_on_device) {
  if (size_is_on_device && selection->expected_size)
    size = min_i64(size, selection->expected_size);
  return selection->buckets[bucket_in_range(selection, size)].variant;
}

j3d_status selection_describe(const Selection *selection, int64_t size, j3d_choice *choice) {
  REQUIRE_POINTER(choice);
  *choice = (j3d_choice){selection->variants[selection_pick(selection, size, false)].variant.text,
                         selection->buckets[bucket_in_range(selection, size)].origin};
  return J3D_OK;
}

static j3d_status add_listed_at_any_size(j3d_context *context, const Space *space, VariantList *list) {
  const Breadth breadth = context->backend->is_emulation ? DEFAULT_ONLY : WITH_SHORTLIST;
  j3d_status status = J3D_OK;
  for (int bucket = FIRST_BUCKET; status == J3D_OK && bucket <= LAST_BUCKET; bucket++) {
    VariantList here = {0};
    status = candidates_list(context, space, bucket_top(bucket), breadth, &here);
    for (int i = 0; status == J3D_OK && i < here.count; i++)
      status = variants_add(list, here.items[i]);
    variants_free(&here);
  }
  return status;
}

j3d_status selection_add_reachable(j3d_context *context, const Space *space, VariantList *list) {
  TRY(add_listed_at_any_size(context, space, list));
  return winners_add_variants(context, space, ANY_BUCKET, list);
}
