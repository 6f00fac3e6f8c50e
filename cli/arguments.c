#include "cli/arguments.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What follows the name in `known`, or NULL if it is not there. */
static const char *find_option(const char *known, const char *name) {
  const size_t length = strlen(name);
  for (const char *at = known; *at; at += strspn(at, " ")) {
    if (strcspn(at, "= ") == length && strncmp(at, name, length) == 0)
      return at + length;
    at += strcspn(at, " ");
  }
  return NULL;
}

bool arguments_parse(int count, char **words, const char *known, Arguments *arguments) {
  *arguments = (Arguments){0};
  if (count > MAX_ARGUMENTS)
    return MISUSED("%d arguments are more than the %d allowed", count, MAX_ARGUMENTS);
  for (int i = 0; i < count; i++) {
    const char *word = words[i], *equals = strchr(word, '=');
    if (word[0] != '-') {
      arguments->positional[arguments->count++] = word;
      continue;
    }
    char *name = arguments->options[arguments->option_count].name;
    snprintf(name, sizeof arguments->options[0].name, "%.*s", (int)strcspn(word, "="), word);
    const char *form = find_option(known, name);
    if (!form)
      return MISUSED("unknown option %s", name);
    const bool takes_value = form[0] == '=';
    if (takes_value ? !equals && i + 1 == count : equals != NULL)
      return MISUSED("%s %s", name, takes_value ? "needs a value" : "takes no value");
    if (takes_value && form[1] != '+' && option(arguments, name))
      return MISUSED("%s is given twice", name);
    arguments->options[arguments->option_count].is_output = takes_value && form[1] == '>';
    arguments->options[arguments->option_count++].value = !takes_value ? ""
                                                          : equals     ? equals + 1
                                                                       : words[++i];
  }
  return true;
}

const char *option_at(const Arguments *arguments, const char *name, int nth) {
  for (int i = 0; i < arguments->option_count; i++)
    if (strcmp(arguments->options[i].name, name) == 0 && nth-- == 0)
      return arguments->options[i].value;
  return NULL;
}

bool required_option(const Arguments *arguments, const char *name, const char **value) {
  *value = option(arguments, name);
  return *value || MISUSED("%s is missing", name);
}

bool integer_option(const Arguments *arguments, const char *name, int32_t least, int count, int32_t *values) {
  const char *text = option(arguments, name), *at = text;
  for (int i = 0; text && i < count; i++) {
    char *end;
    const long long value = strtoll(at, &end, 10);
    const bool stands_for_all = at == text && !*end;
    if (end == at || value < least || value > INT32_MAX ||
        (!stands_for_all && *end != (i + 1 < count ? ',' : '\0')))
      return count == 1
                 ? MISUSED("%s is '%s', but must be an integer from %d up", name, text, least)
                 : MISUSED("%s is '%s', but must be 1 or %d integers from %d up", name, text, count, least);
    values[i] = (int32_t)value;
    at = stands_for_all ? text : end + 1;
  }
  return true;
}

bool required_numbers(const Arguments *arguments, const char *name, int count, double *values) {
  const char *text;
  if (!required_option(arguments, name, &text))
    return false;
  const char *at = text;
  for (int i = 0; i < count; i++) {
    char *end;
    values[i] = strtod(at, &end);
    if (end == at || !isfinite((float)values[i]) || *end != (i + 1 < count ? ',' : '\0'))
      return MISUSED("%s is '%s', but must be %d finite numbers with commas between", name, text, count);
    at = end + 1;
  }
  return true;
}

bool background_option(const Arguments *arguments, float colour[3]) {
  const char *text = option(arguments, "--background");
  double parts[3] = {0};
  bool fine = !text || required_numbers(arguments, "--background", 3, parts);
  for (int i = 0; fine && i < 3; i++) {
    colour[i] = (float)parts[i];
    fine = (colour[i] >= 0 && colour[i] <= 1) ||
           MISUSED("--background is '%s', but each part must be from 0 to 1; white is 1,1,1", text);
  }
  return fine;
}
