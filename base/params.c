#include "base/params.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static int index_of(const Params *params, const char *name) {
  int i = 0;
  while (i < params->count && !same(params->items[i].name, name))
    i++;
  return i;
}

j3d_status params_set(Params *params, const char *name, const char *value) {
  Param param;
  REQUIRE(is_word(name) && FORMAT(param.name, "%s", name), "'%s' is not a parameter name", name);
  REQUIRE(is_word(value + (value[0] == '-')) && FORMAT(param.value, "%s", value),
          "%s is '%s'; expected an integer or a short word", name, value);
  const int index = index_of(params, name);
  REQUIRE(index < MAX_PARAMS, "%s is one more than the %d parameters allowed", name, MAX_PARAMS);
  params->items[index] = param;
  params->count += index == params->count;
  return J3D_OK;
}

j3d_status params_set_number(Params *params, const char *name, int64_t value) {
  char digits[WORD_BYTES];
  FORMAT(digits, "%" PRId64, value);
  return params_set(params, name, digits);
}

j3d_status params_add(Params *params, const char *format, ...) {
  char pairs[4 * LINE_BYTES], *rest;
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf(pairs, sizeof pairs, format, arguments);
  va_end(arguments);
  REQUIRE(length < (int)sizeof pairs, "the parameters '%.40s...' are too long", pairs);
  for (char *name = strtok_r(pairs, " \t\n", &rest); name; name = strtok_r(NULL, " \t\n", &rest)) {
    char *equals = strchr(name, '=');
    REQUIRE(equals, "expected NAME=VALUE, found '%s'", name);
    *equals = '\0';
    REQUIRE(!params_get(params, name), "%s is given twice", name);
    TRY(params_set(params, name, equals + 1));
  }
  return J3D_OK;
}

j3d_status params_add_others(Params *params, const Params *from, const char *left_out) {
  for (const Param *param = from->items; param < from->items + from->count; param++)
    if (!same(param->name, left_out))
      TRY(params_add(params, "%s=%s", param->name, param->value));
  return J3D_OK;
}

const char *params_get(const Params *params, const char *name) {
  const int index = index_of(params, name);
  return index < params->count ? params->items[index].value : NULL;
}

int64_t params_number(const Params *params, const char *name) {
  const char *value = params_get(params, name);
  int64_t number;
  return value && parse_integer(value, &number) ? number : 0;
}

j3d_status params_format(const Params *params, char line[LINE_BYTES]) {
  char *end = stpcpy(line, "");
  for (const Param *param = params->items; param < params->items + params->count; param++) {
    const char *space = end > line ? " " : "";
    REQUIRE(end - line + strlen(space) + strlen(param->name) + strlen("=") + strlen(param->value) <
                LINE_BYTES,
            "the parameters '%.40s...' are too long", line);
    end = stpcpy(stpcpy(stpcpy(stpcpy(end, space), param->name), "="), param->value);
  }
  return J3D_OK;
}
