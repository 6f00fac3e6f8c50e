#include "autotune/manifest.h"

#include <inttypes.h>
#include <string.h>

#include "base/spelling.h"

static bool is_blank(Node node) {
  return node.yaml->type == YAML_SCALAR_NODE && node.yaml->data.scalar.length == 0;
}

j3d_status manifest_entries(Node root, Node *entries) {
  const Node version = node_get(root, "version");
  int64_t number = MANIFEST_VERSION;
  if (version.yaml)
    TRY(node_integer(version, 1, INT32_MAX, &number));
  if (number > MANIFEST_VERSION)
    return NODE_FAIL(version, "version %d is newer than this jit3d reads; upgrade it", (int)number);
  TRY(node_check_mapping(root, "version, anchors, problems"));
  *entries = node_get(root, "problems");
  if (!entries->yaml)
    return NODE_FAIL(*entries, "the key is missing");
  if (is_blank(*entries))
    entries->yaml = NULL;
  return node_check_list(*entries);
}

static j3d_status check_values(Node values) {
  if (values.yaml->type == YAML_MAPPING_NODE || node_count(values) == 0)
    return NODE_FAIL(values, "expected a value or a list of values");
  return J3D_OK;
}

j3d_status manifest_operations(Node entry, Node *names) {
  TRY(node_check_mapping(entry, NULL));
  *names = node_get(entry, "operation");
  if (names->yaml)
    return check_values(*names);
  for (int i = 0; i < node_count(entry); i++)
    if (nearest_name(node_at(entry, i).key, "operation"))
      return NODE_FAIL(node_at(entry, i), "unknown key; did you mean operation?");
  return NODE_FAIL(*names, "the key is missing");
}

/* ---- Values ---- */

static const char *usual_name(const char *word, bool is_flag) {
  static const struct {
    const char *usual, *others;
    bool is_flag;
  } NAMES[] = {{"f16", " fp16 float16 half ", false},  {"bf16", " bfloat16 ", false},
               {"f32", " fp32 float32 float ", false}, {"f64", " fp64 float64 double ", false},
               {"1", " true yes on ", true},           {"0", " false no off ", true}};
  char spaced[WORD_BYTES + 2];
  FORMAT(spaced, " %s ", word);
  for (int i = 0; i < COUNT_OF(NAMES); i++)
    if (NAMES[i].is_flag == is_flag && is_word(word) && strstr(NAMES[i].others, spaced))
      return NAMES[i].usual;
  return word;
}

static bool accepts(const Operation *operation, const Field *field, const char *value) {
  return problem_check_field(operation, field->name, value) == J3D_OK;
}

/* The one spelling of a value that its field accepts, so that a problem has one text. */
static bool respell(const Operation *operation, const Field *field, const char *typed,
                    char value[WORD_BYTES]) {
  char word[WORD_BYTES];
  int64_t number;
  if (!FORMAT(word, "%s", typed))
    return false;
  if (parse_typed_integer(typed, &number))
    FORMAT(word, "%" PRId64, number);
  make_lower_case(word);
  const bool is_flag =
      accepts(operation, field, "0") && accepts(operation, field, "1") && !accepts(operation, field, "2");
  format_into(value, WORD_BYTES, "%s", accepts(operation, field, word) ? word : usual_name(word, is_flag));
  return accepts(operation, field, value);
}

static j3d_status refuse_value(const Field *field, const char *typed) {
  Text names = {0};
  for (int i = 0; i < field->word_count; i++)
    text_printf(&names, " %s", field->words[i].text);
  set_message("%s is '%.100s', but must be %s", field->name, typed, field->expected);
  suggest_nearest(typed, text_string(&names));
  text_free(&names);
  return J3D_ERROR_CONFIG;
}

/* ---- Entries ---- */

typedef struct {
  Node entry;
  const Operation *operation;
  ProblemVisitor visit;
  void *user;
  Params params;
  int64_t size;
} Expansion;

static j3d_status find_field(const Operation *operation, Node values, const Field **field) {
  for (*field = operation->fields; *field < operation->fields + operation->field_count; ++*field)
    if (same((*field)->name, values.key))
      return J3D_OK;
  Text known = {0};
  for (int i = 0; i < operation->field_count; i++)
    text_printf(&known, "%s, ", operation->fields[i].name);
  text_printf(&known, "size");
  set_message("unknown key; %s takes %s", operation->name, text_string(&known));
  suggest_nearest(values.key, text_string(&known));
  text_free(&known);
  return NODE_BLAME(values);
}

static j3d_status take_value(Expansion *expansion, Node item) {
  const Field *field;
  const char *typed;
  char value[WORD_BYTES];
  if (same(item.key, "size"))
    return node_integer(item, 1, expansion->operation->largest_size, &expansion->size);
  TRY(find_field(expansion->operation, item, &field));
  TRY(node_string(item, &typed));
  const j3d_status status = respell(expansion->operation, field, typed, value)
                                ? params_set(&expansion->params, field->name, value)
                                : refuse_value(field, typed);
  return status == J3D_OK ? J3D_OK : NODE_BLAME(item);
}

/* Every combination of the values of the keys from `index` on. */
static j3d_status expand(Expansion *expansion, int index) {
  if (index == node_count(expansion->entry)) {
    Problem problem;
    if (problem_make(expansion->operation, &expansion->params, &problem) != J3D_OK)
      return NODE_BLAME(expansion->entry);
    return expansion->visit(expansion->user, &problem, expansion->size);
  }
  const Node values = node_at(expansion->entry, index);
  if (same(values.key, "operation"))
    return expand(expansion, index + 1);
  for (int i = 0; i < node_count(values); i++) {
    TRY(take_value(expansion, node_at(values, i)));
    TRY(expand(expansion, index + 1));
  }
  return J3D_OK;
}

/* Most often a repeat is `kernel: [3, 3, 3]`, which would pass for three kernels of one axis. */
static j3d_status refuse_repeats(Node values) {
  for (int i = 0; i < node_count(values); i++) {
    const char *value;
    TRY(node_string(node_at(values, i), &value));
    for (int j = 0; j < i; j++)
      if (same(value, (const char *)node_at(values, j).yaml->data.scalar.value))
        return NODE_FAIL(node_at(values, i),
                         "%.100s is repeated; a list gives alternatives, and axes are written as 3x3x3",
                         value);
  }
  return J3D_OK;
}

static j3d_status check_room(Node entry, int64_t problems) {
  if (problems > MANIFEST_MAX_PROBLEMS)
    return NODE_FAIL(entry, "the lists expand to more than the limit of %d problems", MANIFEST_MAX_PROBLEMS);
  return J3D_OK;
}

j3d_status manifest_expand(Node entry, const Operation *operation, int *total, ProblemVisitor visit,
                           void *user) {
  int64_t combinations = 1;
  for (int i = 0; i < node_count(entry); i++) {
    const Node values = node_at(entry, i);
    if (same(values.key, "operation"))
      continue;
    TRY(check_values(values));
    combinations *= node_count(values);
    TRY(check_room(entry, *total + combinations));
    TRY(refuse_repeats(values));
  }
  *total += (int)combinations;
  TRY(check_room(entry, *total));
  return expand(&(Expansion){.entry = entry, .operation = operation, .visit = visit, .user = user}, 0);
}

void manifest_format_entry(const Problem *problem, int64_t size, Text *entry) {
  text_printf(entry, "{operation: %s", problem->operation->name);
  const Params spelled = problem_spelled(problem);
  for (int i = 0; i < spelled.count; i++)
    text_printf(entry, ", %s: %s", spelled.items[i].name, spelled.items[i].value);
  if (size)
    text_printf(entry, ", size: %" PRId64, size);
  text_printf(entry, "}");
}
