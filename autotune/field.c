#include "autotune/field.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "base/spelling.h"

static bool is_lower_case_word(const char *word) {
  const size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789_");
  return length && length < WORD_BYTES && !word[length];
}

bool is_plain_name(const char *name) { return is_lower_case_word(name) && *name >= 'a'; }

int64_t dtype_code(const char *word) {
  for (int dtype = 1; j3d_dtype_bytes(dtype); dtype++)
    if (same(j3d_dtype_name(dtype), word))
      return dtype;
  return same(word, "tf32") ? J3D_TF32 : 0;
}

/* ---- Texts ---- */

static bool is_real(const Field *field) { return field->type == FIELD_REAL || field->type == FIELD_REALS; }

static bool parse_real(const char *text, double *value) {
  char *end = NULL;
  const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* the application's may have a decimal comma */
  if (plain) {
    *value = strtod_l(text, &end, plain);
    freelocale(plain);
  }
  return end && end != text && !*end;
}

static bool parse_list(const Field *field, const char *text, Scalar *value) {
  for (int count = 0; *text; count++) {
    char item[WORD_BYTES];
    int64_t number;
    const int length = (int)strcspn(text, "x,");
    if (count == J3D_MAX_AXES || !FORMAT(item, "%.*s", length, text) || (text[length] && !text[length + 1]))
      return false;
    if (is_real(field) ? !parse_real(item, &value->reals.at[count])
                       : !parse_integer(item, &number) || number != (int32_t)number)
      return false;
    if (!is_real(field))
      value->integers.at[count] = (int32_t)number;
    value->integers.count = count + 1;
    text += length + (text[length] != '\0');
  }
  return true;
}

bool field_parse(const Field *field, const char *text, Scalar *value) {
  memset(value, 0, sizeof *value);
  for (int i = 0; i < field->word_count; i++)
    if (same(field->words[i].text, text)) {
      value->integer = field->words[i].code;
      return true;
    }
  if (field_is_list(field))
    return parse_list(field, text, value);
  return is_real(field) ? parse_real(text, &value->real)
                        : !field->word_count && parse_integer(text, &value->integer);
}

const char *field_format(const Field *field, const Scalar *value, char text[LINE_BYTES]) {
  for (int i = 0; i < field->word_count; i++)
    if (field->words[i].code == value->integer)
      return memcpy(text, field->words[i].text, WORD_BYTES);
  text[0] = '\0';
  if (field->type == FIELD_REAL)
    format_into(text, LINE_BYTES, "%g", value->real);
  else if (field->type == FIELD_INTEGER)
    format_into(text, LINE_BYTES, "%" PRId64, value->integer);
  for (int i = 0; field_is_list(field) && i < value->integers.count && i < J3D_MAX_AXES; i++) {
    const size_t used = strlen(text);
    if (is_real(field))
      format_into(text + used, LINE_BYTES - used, "%s%g", i ? "," : "", value->reals.at[i]);
    else
      format_into(text + used, LINE_BYTES - used, "%s%d", i ? "x" : "", value->integers.at[i]);
  }
  return text;
}

/* ---- Limits ---- */

/* As the f32 that a kernel will get. */
static bool allows_real(const Field *field, double value) {
  return (float)value >= (float)field->least.real && (float)value <= (float)field->most.real;
}

bool field_allows(const Field *field, const Scalar *value) {
  if (!field_is_list(field))
    return is_real(field) ? allows_real(field, value->real) : field_allows_integer(field, value->integer);
  bool allows = (uint64_t)value->integers.count <= J3D_MAX_AXES;
  for (int i = 0; allows && i < value->integers.count; i++)
    allows = is_real(field) ? allows_real(field, value->reals.at[i])
                            : field_allows_integer(field, value->integers.at[i]);
  return allows;
}

/* ---- Declarations ---- */

static j3d_status read_words(Node list, Field *field) {
  TRY(node_check_list(list));
  field->word_count = node_count(list);
  if (field->word_count < 1 || field->word_count > MAX_FIELD_WORDS)
    return NODE_FAIL(list, "expected 1 to %d values", MAX_FIELD_WORDS);
  for (int i = 0; i < field->word_count; i++) {
    Word *word = &field->words[i];
    const char *text;
    TRY(node_string(node_at(list, i), &text));
    if (!is_lower_case_word(text))
      return NODE_FAIL(node_at(list, i), "'%s' is not up to 31 of a-z, 0-9 and _", text);
    if (parse_typed_integer(text, &word->code)) { /* as a manifest will spell it */
      FORMAT(word->text, "%" PRId64, word->code);
    } else {
      FORMAT(word->text, "%s", text);
      word->code = dtype_code(text) ? dtype_code(text) : i;
    }
    for (int j = 0; j < i; j++)
      if (field->words[j].code == word->code) /* words of mixed kinds */
        word->code = -1 - i;
    const size_t used = strlen(field->expected);
    format_into(field->expected + used, sizeof field->expected - used, "%s%s",
                i == 0                      ? ""
                : i + 1 < field->word_count ? ", "
                                            : " or ",
                word->text);
  }
  return J3D_OK;
}

static j3d_status read_range(Node range, Field *field) {
  const char *least, *most;
  TRY(node_check_list(range));
  if (node_count(range) != 2)
    return NODE_FAIL(range, "expected [least, most]");
  TRY(node_string(node_at(range, 0), &least));
  TRY(node_string(node_at(range, 1), &most));
  if (!is_real(field)) {
    TRY(node_integer(node_at(range, 0), INT32_MIN, INT64_MAX, &field->least.integer));
    TRY(node_integer(node_at(range, 1), field->least.integer, INT64_MAX, &field->most.integer));
  } else if (!parse_real(least, &field->least.real) || !parse_real(most, &field->most.real)) {
    return NODE_FAIL(range, "expected two numbers");
  }
  FORMAT(field->expected, "%sfrom %s to %s",
         field->type == FIELD_INTEGERS ? "one number an axis, as in 3x3x3, each "
         : field->type == FIELD_REALS  ? "one number an axis, each "
                                       : "",
         least, most);
  if (field->type == FIELD_INTEGER && field->most.integer - 1 == field->least.integer)
    FORMAT(field->expected, "%s or %s", least, most);
  return J3D_OK;
}

static j3d_status read_optional(Node node, const char **text) {
  if (node.yaml)
    TRY(node_string(node, text));
  return J3D_OK;
}

j3d_status field_read(Node node, Field *field) {
  const Node values = node_get(node, "values"), range = node_get(node, "range"),
             real = node_get(node, "real"), extent = node_get(node, "extent");
  const bool is_list = node_get(node, "length").yaml;
  if (!!values.yaml + !!range.yaml + !!real.yaml + !!extent.yaml != 1 || (is_list && values.yaml))
    return NODE_FAIL(node, "expected either `values` or `range`");
  field->type = real.yaml ? (is_list ? FIELD_REALS : FIELD_REAL) : (is_list ? FIELD_INTEGERS : FIELD_INTEGER);
  TRY(values.yaml ? read_words(values, field)
                  : read_range(real.yaml    ? real
                               : range.yaml ? range
                                            : extent,
                               field));
  TRY(read_optional(node_get(node, "default"), &field->fallback));
  return read_optional(node_get(node, "parameter"), &field->parameter);
}
