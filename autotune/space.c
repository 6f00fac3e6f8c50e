#include "autotune/space.h"

#include <stdlib.h>
#include <string.h>

#include "base/expression.h"

enum { MAX_COMBINATIONS = 100000 };

bool variants_contain(const VariantList *list, const char *text) {
  for (int i = 0; i < list->count; i++)
    if (same(list->items[i], text))
      return true;
  return false;
}

j3d_status variants_add(VariantList *list, const char *text) {
  if (variants_contain(list, text))
    return J3D_OK;
  if (list->count == list->capacity) {
    const int capacity = 2 * list->capacity + 16;
    void *items = realloc(list->items, capacity * sizeof *list->items);
    if (!items)
      return OUT_OF_MEMORY();
    list->items = items;
    list->capacity = capacity;
  }
  format_into(list->items[list->count++], LINE_BYTES, "%s", text);
  return J3D_OK;
}

void variants_free(VariantList *list) {
  free(list->items);
  *list = (VariantList){0};
}

static j3d_status check_kind(Node kind) {
  const Node axes = node_get(kind, "space");
  const char *name;
  TRY(node_check_mapping(kind, "template, space, worth_trying"));
  TRY(node_string(node_get(kind, "template"), &name));
  if (axes.yaml)
    TRY(node_check_mapping(axes, NULL));
  int64_t combinations = 1, value;
  for (int i = 0; i < node_count(axes); i++) {
    const Node axis = node_at(axes, i);
    TRY(node_check_list(axis));
    for (int j = 0; j < node_count(axis); j++)
      TRY(node_integer(node_at(axis, j), INT32_MIN, INT32_MAX, &value));
    combinations *= node_count(axis);
    if (combinations < 1 || combinations > MAX_COMBINATIONS)
      return NODE_FAIL(axis, "a space must have 1 to %d combinations", MAX_COMBINATIONS);
  }
  return J3D_OK;
}

/* An operation with nothing to tune names one template, or else lists its own requests. */
static j3d_status stand_in_for_variants(Space *space) {
  const Node named = node_get(space->root, "template");
  const char *name = "none";
  Resource source = {0};
  if (named.yaml)
    TRY(node_string(named, &name));
  FORMAT(source.path, "%s", space_path(space));
  text_printf(&source.text, "{variants: {fixed: {template: '%s'}}, defaults: [{use: fixed}]}", name);
  document_close(&space->document);
  space->document = (Document){.source = source};
  return document_parse(&space->document, KEYS_AS_TYPED, &space->root);
}

j3d_status space_open(Space *space, const Problem *problem) {
  char name[2 * WORD_BYTES];
  FORMAT(name, "spaces/%s.yaml", problem->operation->name);
  if (!resource_has_config(name))
    FORMAT(name, "ops/%s.yaml", problem->operation->name);
  *space = (Space){problem, .root = problem->operation->declared};
  if (resource_has_config(name))
    TRY(document_open_config(&space->document, name, &space->root));
  TRY(node_check_mapping(space->root, DECLARATION_KEYS));
  if (!node_get(space->root, "variants").yaml && node_get(space->root, "operators").yaml)
    TRY(stand_in_for_variants(space));
  const Node kinds = node_get(space->root, "variants");
  TRY(node_check_mapping(kinds, NULL));
  for (int i = 0; i < node_count(kinds); i++)
    TRY(check_kind(node_at(kinds, i)));
  return J3D_OK;
}

void space_close(Space *space) { document_close(&space->document); }

static Node kind_of(const Space *space, const char *text) {
  char name[WORD_BYTES];
  FORMAT(name, "%.*s", (int)strcspn(text, " "), text);
  Node kind = node_get(node_get(space->root, "variants"), name);
  if (!kind.yaml)
    kind.key = "variants"; /* not the name, which is about to go out of scope */
  return kind;
}

static j3d_status make_variant(Node kind, const Params *given, Variant *variant) {
  const Node axes = node_get(kind, "space");
  const char *name;
  char values[LINE_BYTES];
  Params *params = &variant->request.params;
  params->count = 0;
  variant->request.is_spare = false;
  for (int i = 0; i < node_count(axes); i++) {
    const char *axis = node_at(axes, i).key, *value = params_get(given, axis);
    REQUIRE(value, "the %s variant lacks %s", kind.key, axis);
    TRY(params_set(params, axis, value));
  }
  for (int i = 0; i < given->count; i++)
    TRY(params_set(params, given->items[i].name, given->items[i].value));
  TRY(node_string(node_get(kind, "template"), &name));
  TRY(params_format(params, values));
  REQUIRE(FORMAT(variant->request.name, "%s", name) &&
              FORMAT(variant->text, "%s%s%s", kind.key, *values ? " " : "", values),
          "the names in the %s variant are too long", kind.key);
  return J3D_OK;
}

j3d_status space_parse_variant(const Space *space, const char *text, Variant *variant) {
  const Node kind = kind_of(space, text);
  REQUIRE(kind.yaml, "'%s' is none of the variants in %s", text, space_path(space));
  Params given;
  given.count = 0;
  TRY(params_add(&given, "%s", text + strcspn(text, " ")));
  return make_variant(kind, &given, variant);
}

/* An absent condition holds. It sees the problem, the size, and the variant's parameters. */
static j3d_status holds(const Space *space, Node condition, const Variant *variant, int64_t size,
                        bool *result) {
  *result = true;
  if (!condition.yaml)
    return J3D_OK;
  const char *expression;
  int64_t value;
  Params scope = space->problem->params;
  const Params *tuning = &variant->request.params;
  TRY(params_set_number(&scope, "size", size));
  for (int i = 0; i < tuning->count; i++)
    TRY(params_set(&scope, tuning->items[i].name, tuning->items[i].value));
  TRY(node_string(condition, &expression));
  if (expression_evaluate(expression, &scope, &value) != J3D_OK)
    return NODE_BLAME(condition);
  *result = value != 0;
  return J3D_OK;
}

j3d_status space_is_worth_trying(const Space *space, const Variant *variant, int64_t size, bool *worth) {
  return holds(space, node_get(kind_of(space, variant->text), "worth_trying"), variant, size, worth);
}

j3d_status space_add_listed(const Space *space, const char *list, int64_t size, VariantList *variants) {
  const Node entries = node_get(space->root, list);
  TRY(node_check_list(entries));
  for (int i = 0; i < node_count(entries); i++) {
    const Node entry = node_at(entries, i), use = node_get(entry, "use");
    const char *text;
    Variant variant;
    bool wanted;
    TRY(node_check_mapping(entry, "use, when"));
    TRY(node_string(use, &text));
    if (space_parse_variant(space, text, &variant) != J3D_OK)
      return NODE_BLAME(use);
    TRY(holds(space, node_get(entry, "when"), &variant, size, &wanted));
    if (wanted)
      TRY(variants_add(variants, variant.text));
  }
  return J3D_OK;
}

/* Fixes one axis after another. */
static j3d_status add_combinations(const Space *space, Node kind, Params *fixed, int depth, int64_t size,
                                   VariantList *variants) {
  const Node axes = node_get(kind, "space");
  if (depth == node_count(axes)) {
    Variant variant;
    bool worth;
    TRY(make_variant(kind, fixed, &variant));
    TRY(space_is_worth_trying(space, &variant, size, &worth));
    return worth ? variants_add(variants, variant.text) : J3D_OK;
  }
  const Node axis = node_at(axes, depth);
  for (int i = 0; i < node_count(axis); i++) {
    const char *value;
    TRY(node_string(node_at(axis, i), &value));
    if (params_set(fixed, axis.key, value) != J3D_OK)
      return NODE_BLAME(axis);
    TRY(add_combinations(space, kind, fixed, depth + 1, size, variants));
  }
  return J3D_OK;
}

j3d_status space_add_all(const Space *space, int64_t size, VariantList *variants) {
  const Node kinds = node_get(space->root, "variants");
  for (int i = 0; i < node_count(kinds); i++) {
    Params fixed = {0};
    TRY(add_combinations(space, node_at(kinds, i), &fixed, 0, size, variants));
  }
  return J3D_OK;
}
