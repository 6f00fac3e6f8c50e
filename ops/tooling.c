/* jit3d/tooling.h: finds operations by name and hands over to the layers below. */
#include <inttypes.h>
#include <string.h>

#include "autotune/selection.h"
#include "autotune/tuner.h"
#include "ops/subject.h"

j3d_status j3d_templates(j3d_text_visitor visit, void *user) {
  REQUIRE_POINTER(visit);
  return resources_list_templates(visit, user);
}

static j3d_status make_request(const char *name, const char *parameters, Request *request) {
  REQUIRE(name, "the template's `name` is NULL");
  *request = (Request){0};
  REQUIRE(FORMAT(request->name, "%s", name), "there is no template %s", name);
  return params_add(&request->params, "%s", parameters ? parameters : "");
}

j3d_status j3d_emit(j3d_context *context, const char *name, const char *parameters, j3d_text_visitor visit,
                    void *user) {
  REQUIRE_POINTER(context);
  REQUIRE_POINTER(visit);
  Request request;
  Source source;
  TRY(make_request(name, parameters, &request));
  TRY(generate(&request, &context->target, context->backend->vendor, &source));
  const j3d_status status = visit(user, source.text.data);
  text_free(&source.text);
  return status;
}

j3d_status j3d_compile_template(j3d_context *context, const char *name, const char *parameters) {
  REQUIRE_POINTER(context);
  Request request;
  TRY(make_request(name, parameters, &request));
  return modules_warm(context, &request, 1);
}

int64_t j3d_bucket_size(int64_t size) { return (int64_t)1 << size_bucket(size); }

j3d_status j3d_variants(j3d_context *context, const j3d_problem *problem, j3d_variant_set set,
                        j3d_text_visitor visit, void *user) {
  REQUIRE_POINTER(visit);
  REQUIRE(set >= J3D_VARIANTS_DEFAULT && set <= J3D_VARIANTS_ALL, "%d is not a j3d_variant_set", (int)set);
  const Breadth breadth = set == J3D_VARIANTS_ALL      ? WHOLE_SPACE
                          : set == J3D_VARIANTS_LIKELY ? WITH_SHORTLIST
                                                       : DEFAULT_ONLY;
  Subject subject;
  VariantList list = {0};
  j3d_status status = subject_open(context, problem, &subject);
  if (status == J3D_OK)
    status = set == J3D_VARIANTS_REACHABLE
                 ? selection_add_reachable(context, &subject.space, &list)
                 : tuner_list_candidates(context, &subject.space, subject.size, breadth, &list);
  for (int i = 0; status == J3D_OK && i < list.count; i++)
    status = visit(user, list.items[i]);
  variants_free(&list);
  space_close(&subject.space);
  return status;
}

static j3d_status requests_of(j3d_context *context, const j3d_problem *problem, const char *variant,
                              Requests *requests) {
  Subject subject;
  Variant parsed;
  j3d_status status = subject_open(context, problem, &subject);
  if (status == J3D_OK)
    status = candidate_requests(&subject.space, variant, &parsed, requests);
  space_close(&subject.space);
  return status;
}

j3d_status j3d_variant_templates(j3d_context *context, const j3d_problem *problem, const char *variant,
                                 j3d_template_visitor visit, void *user) {
  REQUIRE_POINTER(variant);
  REQUIRE_POINTER(visit);
  Requests requests;
  TRY(requests_of(context, problem, variant, &requests));
  for (int i = 0; i < requests.count; i++) {
    char parameters[LINE_BYTES];
    TRY(params_format(&requests.items[i].params, parameters));
    TRY(visit(user, requests.items[i].name, parameters));
  }
  return J3D_OK;
}

j3d_status j3d_compile(j3d_context *context, const j3d_problem *problem, const char *variant) {
  REQUIRE_POINTER(variant);
  Requests requests;
  TRY(requests_of(context, problem, variant, &requests));
  return modules_warm(context, requests.items, requests.count);
}

static j3d_status read_data(const j3d_problem *given, const j3d_tuning_data *data, Problem *problem,
                            j3d_tuning_data *known, int64_t *size) {
  TRY(problem_resolve(given, problem, size));
  TRY(READ_SIZED(j3d_tuning_data, known, data));
  const Operation *operation = problem->operation;
  const Implementation *implementation = declaration_of(operation)->implementation;
  if (!implementation->size_of_data)
    return FAIL(J3D_ERROR_UNSUPPORTED, "%s takes no data to tune on", operation->name);
  TRY(implementation->size_of_data(problem->values, known, size));
  REQUIRE(*size <= operation->largest_size, "the data's size is %" PRId64 ", but %s takes up to %" PRId64,
          *size, operation->name, operation->largest_size);
  return J3D_OK;
}

j3d_status j3d_tuning_data_size(const j3d_problem *problem, const j3d_tuning_data *data, int64_t *size) {
  REQUIRE_POINTER(size);
  Problem resolved;
  j3d_tuning_data known;
  return read_data(problem, data, &resolved, &known, size);
}

j3d_status j3d_tuner_create(j3d_context *context, const j3d_problem *problem, j3d_tuner **tuner) {
  REQUIRE_POINTER(tuner);
  *tuner = NULL;
  Problem resolved;
  int64_t size;
  TRY(problem_resolve(problem, &resolved, &size));
  return tuner_create(context, (Sample){.problem = &resolved, .size = size}, tuner);
}

j3d_status j3d_tuner_create_on(j3d_context *context, const j3d_problem *problem, const j3d_tuning_data *data,
                               j3d_tuner **tuner) {
  REQUIRE_POINTER(tuner);
  *tuner = NULL;
  Problem resolved;
  j3d_tuning_data known;
  int64_t size;
  TRY(read_data(problem, data, &resolved, &known, &size));
  return tuner_create(context, (Sample){.problem = &resolved, .size = size, .data = &known}, tuner);
}

static void credit_own_data(Winner *winner) {
  const size_t length = strlen(winner->provenance);
  format_into(winner->provenance + length, sizeof winner->provenance - length, ", user data");
}

j3d_status j3d_winner_store(j3d_context *context, const j3d_problem *problem, const char *variant,
                            const j3d_timing *timing, uint32_t flags) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(variant);
  REQUIRE_POINTER(timing);
  REQUIRE(flags <= (J3D_WINNER_PROVISIONAL | J3D_WINNER_OWN_DATA),
          "%" PRIu32 " is not a sum of j3d_winner_flags", flags);
  Subject subject;
  Winner winner;
  j3d_status status = subject_open(context, problem, &subject);
  if (status == J3D_OK)
    status = winner_make(context, &subject.space, subject.size, variant, timing,
                         flags & J3D_WINNER_PROVISIONAL, &winner);
  if (status == J3D_OK && flags & J3D_WINNER_OWN_DATA)
    credit_own_data(&winner);
  if (status == J3D_OK)
    status = cache_store_winner(&context->cache, &winner);
  context->tuned += status == J3D_OK;
  space_close(&subject.space);
  return status;
}

j3d_status j3d_is_tuned(j3d_context *context, const j3d_problem *problem, int32_t *tuned) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(tuned);
  Subject subject;
  Winners stored = {0};
  j3d_status status = subject_open(context, problem, &subject);
  if (status == J3D_OK)
    status = winners_stored(context, &subject.problem, &stored);
  bool has_final = false;
  if (status == J3D_OK)
    status = winners_have_final(&subject.space, &stored, size_bucket(subject.size), &has_final);
  *tuned =
      status == J3D_OK && operation_is_fixed(subject.problem.operation) ? J3D_NOTHING_TO_TUNE : has_final;
  winners_free(&stored);
  space_close(&subject.space);
  return status;
}
