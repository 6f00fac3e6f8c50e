#include "autotune/candidates.h"

#include <stdlib.h>
#include <string.h>

j3d_status candidate_requests(const Space *space, const char *text, Variant *variant, Requests *requests) {
  const Problem *problem = space->problem;
  memset(requests, 0, sizeof *requests);
  TRY(space_parse_variant(space, text, variant));
  if (!problem->operation->list_requests) {
    requests->items[requests->count++] = variant->request;
    return problem_add_parameters(problem, requests->items);
  }
  TRY(problem->operation->list_requests(problem, variant, requests->items, &requests->count));
  for (int i = 0; i < requests->count; i++)
    requests->items[i].is_spare &= space->defers_spares;
  return J3D_OK;
}

/* Everything about the variant's own source but its text. Where it has several, the digest is of them all. */
static j3d_status describe_source(const Space *space, const char *text, const Target *target,
                                  const char *vendor, Source *source) {
  Variant variant;
  Requests requests;
  TRY(candidate_requests(space, text, &variant, &requests));
  TRY(generate(&requests.items[0], target, vendor, source));
  text_free(&source->text);
  for (int i = 1; space->problem->operation->tunes_every_request && i < requests.count; i++) {
    Source other;
    TRY(generate(&requests.items[i], target, vendor, &other));
    text_free(&other.text);
    const Digest both[] = {source->digest, other.digest};
    source->digest = digest_of(both, sizeof both);
  }
  return J3D_OK;
}

j3d_status candidate_fingerprint(const Space *space, const char *text, const Target *target,
                                 const char *vendor, Digest *fingerprint) {
  Source source;
  TRY(describe_source(space, text, target, vendor, &source));
  *fingerprint = source.digest;
  return J3D_OK;
}

j3d_status candidate_check_applies(j3d_context *context, const Space *space, const char *text) {
  Source source;
  const CompilerInfo *compiler;
  TRY(describe_source(space, text, &context->target, context->backend->vendor, &source));
  if (!source.least_compiler)
    return J3D_OK;
  const j3d_status status = context_compiler(context, &compiler);
  return status == J3D_OK ? compiler_check_suits(compiler, &source) : only_lack_of_memory(status);
}

j3d_status candidate_load(j3d_context *context, const Space *space, const char *text, LoadedVariant *loaded) {
  Requests requests;
  TRY(candidate_requests(space, text, &loaded->variant, &requests));
  TRY(modules_load(context, requests.items, requests.count, loaded->modules));
  const char *parameter = space->problem->operation->cluster_parameter;
  const int cluster = parameter ? (int)params_number(&loaded->modules[0]->params, parameter) : 0;
  const j3d_status status =
      cluster > 1 ? launch_check_cluster(context, loaded->modules[0]->kernels, cluster, NULL) : J3D_OK;
  return status == J3D_OK ? J3D_OK : FAIL_IN(status, "%s", text);
}

void candidates_preload(j3d_context *context, const Space *space, const VariantList *list, int first,
                        int count) {
  Request *own = calloc(count, sizeof *own);
  int listed = 0;
  for (int i = first; own && i < first + count && i < list->count; i++) {
    Variant variant;
    Requests requests;
    if (candidate_requests(space, list->items[i], &variant, &requests) == J3D_OK)
      own[listed++] = requests.items[0];
  }
  if (listed)
    modules_load(context, own, listed, NULL);
  free(own);
}

static j3d_status prune(j3d_context *context, const Space *space, VariantList *list) {
  int kept = 0;
  for (int i = 0; i < list->count; i++) {
    const j3d_status status = candidate_check_applies(context, space, list->items[i]);
    if (status == J3D_OK)
      memmove(list->items[kept++], list->items[i], sizeof *list->items);
    else if (status != J3D_ERROR_UNSUPPORTED)
      return FAIL_IN(status, "%s: '%s'", space_path(space), list->items[i]);
  }
  list->count = kept;
  return J3D_OK;
}

j3d_status candidates_list(j3d_context *context, const Space *space, int64_t size, Breadth breadth,
                           VariantList *list) {
  TRY(space_add_listed(space, "defaults", size, list));
  TRY(prune(context, space, list));
  if (list->count == 0)
    return FAIL(J3D_ERROR_CONFIG, "%s has no default that applies to %s on %s", space_path(space),
                space->problem->text, context->target.name);
  list->count = 1;
  if (breadth == DEFAULT_ONLY)
    return J3D_OK;
  TRY(space_add_listed(space, "shortlist", size, list));
  if (breadth == WHOLE_SPACE)
    TRY(space_add_all(space, size, list));
  return prune(context, space, list);
}

bool candidate_is_skippable(j3d_status status) {
  return status == J3D_ERROR_UNSUPPORTED || status == J3D_ERROR_UNAVAILABLE;
}
