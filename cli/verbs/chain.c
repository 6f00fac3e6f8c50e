#include "cli/verbs/chain.h"

#define WRITTEN ".out"

ChainFile *chain_find_file(Chain *chain, const Step *step, int index, int item, bool is_output) {
  for (ChainFile *file = chain->files; file < chain->files + chain->file_count; file++)
    if (file->step == step && file->index == index && file->item == item && file->is_output == is_output)
      return file;
  return NULL;
}

/* An output's count is wanted with it, so that it can be cut to the rows in use. */
static void want(Step *step, int index) {
  const json_t *argument = step_argument(step, index);
  if (!text_is(argument, "direction", "out"))
    return;
  step->values[index].presence = J3D_WANTED;
  if (*text_at(argument, "count"))
    want(step, index_where(step->arguments, "name", text_at(argument, "count")));
}

/* From the latest step before this one that has such an argument. */
static bool take_earlier(Chain *chain, Step *step, int index, const char *name) {
  const json_t *argument = step_argument(step, index);
  for (int place = (int)(step - chain->steps) - 1; place >= 0; place--) {
    Step *earlier = &chain->steps[place];
    const int found = index_where(earlier->arguments, "name", name);
    if (found < 0 || !text_is(step_argument(earlier, found), "kind", text_at(argument, "kind")))
      continue;
    want(earlier, found);
    step->sources[index] = &earlier->values[found];
    return true;
  }
  return MISUSED("%s takes its `%s` from an earlier operator, but none has the %s `%s`", step->name,
                 text_at(argument, "name"), text_at(argument, "kind"), name);
}

static bool add_file(Chain *chain, ChainFile file) {
  const json_t *argument = step_argument(file.step, file.index);
  while (chain_find_file(chain, file.step, file.index, file.item, file.is_output))
    file.item++;
  if (file.item && !text_is(argument, "kind", "list"))
    return MISUSED("`%s` is given twice", text_at(argument, "name"));
  if (chain->file_count == MAX_FILES)
    return MISUSED("a run may have %d files at most", MAX_FILES);
  if (file.is_output)
    want(file.step, file.index);
  chain->files[chain->file_count++] = file;
  return true;
}

static bool add_value(Chain *chain, Step *step, const char *word) {
  const char *text = strchr(word, '=') + 1;
  char name[64];
  snprintf(name, sizeof name, "%.*s", (int)(text - 1 - word), word);
  char *suffix = name + strcspn(name, ".");
  const bool is_written = strcmp(suffix, WRITTEN) == 0;
  if (is_written)
    *suffix = '\0';
  const int index = index_where(step->arguments, "name", name);
  if (index < 0)
    return MISUSED("%s has no argument `%s`; `jit3d ops %s` lists them", step->name, name, step->name);

  const json_t *argument = step_argument(step, index);
  const bool is_output = is_written || text_is(argument, "direction", "out");
  if (is_written && !text_is(argument, "direction", "inout"))
    return MISUSED("%s" WRITTEN " is for an argument that is both read and written, but `%s` is not", name,
                   name);
  if (!is_output && (step->sources[index] || step->values[index].presence ||
                     (*text == '@' && chain_find_file(chain, step, index, 0, false))))
    return MISUSED("`%s` is given twice", name);
  if (*text == '@')
    return is_output ? MISUSED("`%s` is an output, so it cannot come from an earlier operator", name)
                     : take_earlier(chain, step, index, text[1] ? text + 1 : name);
  if (!*text_at(argument, "direction"))
    return j3d_op_parse(step->op, index, text, &step->values[index]) == J3D_OK ||
           MISUSED("%s", j3d_last_error());
  if (!*text_at(argument, "dtype_text"))
    return MISUSED("`%s` is a %s, which only passes from one operator to a later one", name,
                   text_at(argument, "kind"));
  return add_file(
      chain, (ChainFile){.word = word, .path = text, .step = step, .index = index, .is_output = is_output});
}

static bool add_step(Chain *chain, const char *name) {
  if (chain->step_count == MAX_STEPS)
    return MISUSED("a run may have %d operators at most", MAX_STEPS);
  Step *step = &chain->steps[chain->step_count++];
  const json_t *description;
  if (!operator_find(name, &step->op, &description))
    return false;
  step->name = name;
  step->arguments = json_object_get(description, "arguments");
  return json_array_size(step->arguments) <= MAX_VALUES || FAILED("%s has too many arguments", name);
}

/* Buffers and handles can come from nowhere else. */
static bool pass_state(Chain *chain, Step *step) {
  size_t i;
  const json_t *argument;
  json_array_foreach(step->arguments, i, argument) {
    if (text_is(argument, "direction", "in") && !*text_at(argument, "dtype_text") && !step->sources[i] &&
        !flag_at(argument, "optional") && !take_earlier(chain, step, (int)i, text_at(argument, "name")))
      return false;
  }
  return true;
}

bool chain_parse(const Arguments *arguments, Chain *chain) {
  for (int i = 0; i < arguments->count; i++) {
    const char *word = arguments->positional[i];
    if (!(i && strchr(word, '=') ? add_value(chain, &chain->steps[chain->step_count - 1], word)
                                 : add_step(chain, word)))
      return false;
  }
  for (int i = 0; i < chain->step_count; i++)
    if (!pass_state(chain, &chain->steps[i]))
      return false;
  return true;
}
