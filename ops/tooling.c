/* jit3d/tooling.h: finds operations by name and hands over to the layers below. */
#include <string.h>

#include "autotune/selection.h"
#include "autotune/tuner.h"
#include "ops/subject.h"

j3d_status j3d_templates(j3d_text_visitor visit, void *user) {
  REQUIRE_POINTER(visit);
  for (const EmbeddedFile *file = EMBEDDED_FILES; file->path; file++) {
    const char *path = strchr(file->path, '/') + 1;
    char name[LINE_BYTES];
    if (ends_with(path, ".cu") && FORMAT(name, "%.*s", (int)(strlen(path) - strlen(".cu")), path))
      TRY(visit(user, name));
  }
  return J3D_OK;
}

j3d_status j3d_emit(j3d_context *context, const char *name, const char *parameters, j3d_text_visitor visit,
                    void *user) {
  REQUIRE_POINTER(context);
  REQUIRE_POINTER(name);
  REQUIRE_POINTER(visit);
  Request request = {0};
  Source source;
  REQUIRE(FORMAT(request.name, "%s", name), "there is no template %s", name);
  TRY(params_add(&request.params, "%s", parameters ? parameters : ""));
  TRY(generate(&request, &context->target, context->backend->vendor, &source));
  const j3d_status status = visit(user, source.text.data);
  text_free(&source.text);
  return status;
}

j3d_status j3d_variants(j3d_context *context, const j3d_problem *problem, j3d_variant_set set,
                        j3d_text_visitor visit, void *user) {
  REQUIRE_POINTER(visit);
  REQUIRE(set >= J3D_VARIANTS_DEFAULT && set <= J3D_VARIANTS_ALL, "%d is not a j3d_variant_set", (int)set);
  Subject subject;
  VariantList list = {0};
  j3d_status status = subject_open(context, problem, &subject);
  if (status == J3D_OK)
    status = set == J3D_VARIANTS_REACHABLE
                 ? selection_add_reachable(context, &subject.space, &list)
                 : tuner_list_candidates(context, &subject.space, subject.size,
                                         set == J3D_VARIANTS_ALL ? WHOLE_SPACE : DEFAULT_ONLY, &list);
  for (int i = 0; status == J3D_OK && i < list.count; i++)
    status = visit(user, list.items[i]);
  variants_free(&list);
  space_close(&subject.space);
  return status;
}

j3d_status j3d_compile(j3d_context *context, const j3d_problem *problem, const char *variant) {
  REQUIRE_POINTER(variant);
  Subject subject;
  Variant parsed;
  Requests requests;
  j3d_status status = subject_open(context, problem, &subject);
  if (status == J3D_OK)
    status = candidate_requests(&subject.space, variant, &parsed, &requests);
  if (status == J3D_OK)
    status = modules_warm(context, requests.items, requests.count);
  space_close(&subject.space);
  return status;
}

j3d_status j3d_tuner_create(j3d_context *context, const j3d_problem *problem, j3d_tuner **tuner) {
  REQUIRE_POINTER(tuner);
  *tuner = NULL;
  Problem resolved;
  int64_t size;
  TRY(problem_resolve(problem, &resolved, &size));
  return tuner_create(context, &resolved, size, tuner);
}

j3d_status j3d_winner_store(j3d_context *context, const j3d_problem *problem, const char *variant,
                            const j3d_timing *timing, int provisional) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(variant);
  REQUIRE_POINTER(timing);
  Subject subject;
  Winner winner;
  j3d_status status = subject_open(context, problem, &subject);
  if (status == J3D_OK)
    status = winner_make(context, &subject.space, subject.size, variant, timing, provisional, &winner);
  if (status == J3D_OK)
    status = cache_store_winner(&context->cache, &winner);
  context->tuned += status == J3D_OK;
  space_close(&subject.space);
  return status;
}

j3d_status j3d_is_tuned(j3d_context *context, const j3d_problem *problem, int *tuned) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(tuned);
  Subject subject;
  Winners stored = {0};
  j3d_status status = subject_open(context, problem, &subject);
  if (status == J3D_OK)
    status = winners_stored(context, &subject.problem, &stored);
  *tuned = status == J3D_OK && (operation_is_fixed(subject.problem.operation) ||
                                winners_have_final(&subject.space, &stored, size_bucket(subject.size)));
  winners_free(&stored);
  space_close(&subject.space);
  return status;
}
