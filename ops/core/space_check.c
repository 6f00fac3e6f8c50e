/* Generates, for one problem and one target, each template as it stands, with each value of each axis, and as
 * each listed variant. A mistake then shows when it is registered, and not hours into a search. */
#include <string.h>

#include "autotune/candidates.h"
#include "ops/core/registry.h"

typedef struct {
  const Operation *operation;
  Space space;
  Target target;
} Checker;

/* What does not apply here may elsewhere. */
static j3d_status blame(j3d_status status, Node place) {
  if (status == J3D_OK || status == J3D_ERROR_UNSUPPORTED)
    return J3D_OK;
  return status == J3D_ERROR_MEMORY ? status : NODE_BLAME(place);
}

static j3d_status check_variant(const Checker *checker, const char *text, Node place) {
  Digest unused;
  return blame(candidate_fingerprint(&checker->space, text, &checker->target, HOST_BACKEND.vendor, &unused),
               place);
}

static j3d_status check_template(const Checker *checker, Node node) {
  const char *name, *folder = checker->operation->name;
  TRY(node_string(node, &name));
  Request request = {0};
  Source source;
  if (!starts_with(name, folder) || name[strlen(folder)] != '/' || !FORMAT(request.name, "%s", name))
    return NODE_FAIL(node, "'%s' is not %s/FILE, for one of the operation's FILE.cu", name, folder);
  const j3d_status status = generate(&request, &checker->target, HOST_BACKEND.vendor, &source);
  text_free(&source.text);
  return blame(status, node);
}

/* The variant that has one value of one axis, and the first of each other. */
static j3d_status check_value(const Checker *checker, Node kind, int axis, int index) {
  const Node axes = node_get(kind, "space"), place = node_at(axes, axis);
  char text[LINE_BYTES];
  bool fits = FORMAT(text, "%s", kind.key), worth;
  for (int i = 0; fits && i < node_count(axes); i++) {
    const char *value;
    TRY(node_string(node_at(node_at(axes, i), i == axis ? index : 0), &value));
    fits =
        format_into(text + strlen(text), sizeof text - strlen(text), " %s=%s", node_at(axes, i).key, value);
  }
  Variant variant;
  if (!fits)
    return NODE_FAIL(kind, "the variant's text is longer than %d bytes", LINE_BYTES - 1);
  TRY(blame(space_parse_variant(&checker->space, text, &variant), place));
  TRY(space_is_worth_trying(&checker->space, &variant, checker->operation->typical_size, &worth));
  return worth ? check_variant(checker, text, place) : J3D_OK;
}

static j3d_status check_kind(const Checker *checker, Node kind) {
  const Node axes = node_get(kind, "space");
  if (!is_plain_name(kind.key))
    return NODE_FAIL(kind, "a variant's name is up to 31 of a-z, 0-9 and _, and begins with a letter");
  TRY(check_template(checker, node_get(kind, "template")));
  for (int axis = 0; axis < node_count(axes); axis++)
    for (int i = 0; i < node_count(node_at(axes, axis)); i++)
      TRY(check_value(checker, kind, axis, i));
  return J3D_OK;
}

static j3d_status check_list(const Checker *checker, const char *key) {
  const Node entries = node_get(checker->space.root, key);
  VariantList wanted = {0};
  j3d_status status = space_add_listed(&checker->space, key, checker->operation->typical_size, &wanted);
  for (int i = 0; status == J3D_OK && i < node_count(entries); i++) {
    const Node use = node_get(node_at(entries, i), "use");
    const char *text;
    Variant variant;
    status = node_string(use, &text);
    if (status == J3D_OK)
      status = space_parse_variant(&checker->space, text, &variant);
    if (status == J3D_OK && variants_contain(&wanted, variant.text))
      status = check_variant(checker, text, use);
  }
  variants_free(&wanted);
  return status;
}

static j3d_status check_space(const Checker *checker) {
  const Node kinds = node_get(checker->space.root, "variants"),
             defaults = node_get(checker->space.root, "defaults");
  for (int i = 0; i < node_count(kinds); i++)
    TRY(check_kind(checker, node_at(kinds, i)));
  if (node_count(defaults) == 0)
    return NODE_FAIL(defaults, "a space needs a default");
  TRY(check_list(checker, "defaults"));
  return check_list(checker, "shortlist");
}

/* Each field has its default, or else its first value. */
static j3d_status make_first_problem(const Operation *operation, Problem *problem) {
  Params given = {0};
  for (int i = 0; i < operation->field_count; i++) {
    const Field *field = &operation->fields[i];
    if (!field->fallback)
      TRY(field->word_count ? params_set(&given, field->name, field->words[0].text)
                            : params_set_number(&given, field->name, field->least.integer));
  }
  return problem_make(operation, &given, problem);
}

j3d_status space_check(const Declaration *declaration) {
  Checker checker = {.operation = &declaration->operation};
  Problem problem;
  TRY(make_first_problem(checker.operation, &problem));
  TRY(target_find(HOST_BACKEND.default_target, &checker.target));
  j3d_status status = space_open(&checker.space, &problem);
  if (status == J3D_OK)
    status = check_space(&checker);
  space_close(&checker.space);
  return status;
}
