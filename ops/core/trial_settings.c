/* The values that a trial's steps share by name. */
#include "ops/core/trial.h"

const Setting *trial_setting(const Trial *trial, const char *name) {
  for (const Setting *setting = trial->settings; setting < trial->settings + trial->setting_count; setting++)
    if (same(setting->name, name))
      return setting;
  return NULL;
}

j3d_status trial_set(Trial *trial, Setting setting) {
  const Setting *earlier = trial_setting(trial, setting.name);
  REQUIRE(earlier || trial->setting_count < MAX_SETTINGS, "a case may have %d values at most", MAX_SETTINGS);
  trial->settings[earlier ? earlier - trial->settings : trial->setting_count++] = setting;
  return J3D_OK;
}

static j3d_status resolve(const void *scope, const char *function, const char *word, Term *term) {
  const Trial *trial = scope;
  const Setting *setting = trial_setting(trial, word);
  if (!function && same(word, "size")) {
    term->value = trial->options.sample.size;
    return J3D_OK;
  }
  if (function || !setting || setting->is_tensor ||
      (setting->type != FIELD_INTEGER && setting->type != FIELD_INTEGERS))
    return FAIL(J3D_ERROR_CONFIG, "%s is neither `size` nor an earlier integer", word);
  term->value = setting->type == FIELD_INTEGER ? setting->value.integer : 1;
  for (int i = 0; setting->type == FIELD_INTEGERS && i < setting->value.integers.count; i++)
    term->value = saturating_product(term->value, setting->value.integers.at[i]);
  return J3D_OK;
}

j3d_status trial_evaluate(const Trial *trial, Node node, int64_t *value) {
  Term terms[64];
  const Term *root;
  const char *text;
  TRY(node_string(node, &text));
  if (expression_compile(&(Compilation){terms, 0, COUNT_OF(terms), resolve, trial}, text, &root) != J3D_OK ||
      term_evaluate(root, &(int64_t){0}, value) != J3D_OK)
    return NODE_BLAME(node);
  return J3D_OK;
}

j3d_status trial_read_scalar(const Trial *trial, Node node, const Field *field, Scalar *value) {
  const char *text;
  TRY(node_string(node, &text));
  if (field_parse(field, text, value))
    return J3D_OK;
  if (field->type != FIELD_INTEGER || field->word_count)
    return NODE_FAIL(node, "'%s' is not %s", text, field->expected);
  return trial_evaluate(trial, node, &value->integer);
}
