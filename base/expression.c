#include "base/expression.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { MAX_DEPTH = 64 };

typedef struct {
  const char *at;
  const Params *scope;
  int depth;
  bool skipping; /* in an operand that C would not evaluate, where arithmetic cannot fail */
} Parser;

typedef enum {
  OR,
  AND,
  EQUAL,
  UNEQUAL,
  AT_MOST,
  AT_LEAST,
  BELOW,
  ABOVE,
  ADD,
  SUBTRACT,
  TIMES,
  OVER,
  MODULO
} Op;

static const struct {
  const char *token;
  int precedence;
} OPERATORS[] = {[OR] = {"||", 1},      [AND] = {"&&", 2},      [EQUAL] = {"==", 3}, [UNEQUAL] = {"!=", 3},
                 [AT_MOST] = {"<=", 4}, [AT_LEAST] = {">=", 4}, [BELOW] = {"<", 4},  [ABOVE] = {">", 4},
                 [ADD] = {"+", 5},      [SUBTRACT] = {"-", 5},  [TIMES] = {"*", 6},  [OVER] = {"/", 6},
                 [MODULO] = {"%", 6}};

static j3d_status conditional(Parser *parser, int64_t *value);

static bool accept(Parser *parser, const char *token) {
  parser->at += strspn(parser->at, " \t\r\n");
  if (!starts_with(parser->at, token))
    return false;
  parser->at += strlen(token);
  return true;
}

static j3d_status expect(Parser *parser, const char *token) {
  return accept(parser, token) ? J3D_OK : FAIL(J3D_ERROR_CONFIG, "expected '%s' at '%s'", token, parser->at);
}

static j3d_status read_word(Parser *parser, char word[WORD_BYTES]) {
  accept(parser, "");
  int length = 0;
  while (length < WORD_BYTES - 1 && (isalnum((unsigned char)*parser->at) || *parser->at == '_'))
    word[length++] = *parser->at++;
  word[length] = '\0';
  return length ? J3D_OK : FAIL(J3D_ERROR_CONFIG, "expected a name or a number at '%s'", parser->at);
}

static j3d_status read_type(Parser *parser, char type[WORD_BYTES]) {
  TRY(read_word(parser, type));
  const char *bound = params_get(parser->scope, type);
  if (bound)
    format_into(type, WORD_BYTES, "%s", bound);
  return J3D_OK;
}

static j3d_status same_type(Parser *parser, int64_t *value) {
  char a[WORD_BYTES], b[WORD_BYTES];
  TRY(read_type(parser, a));
  TRY(expect(parser, ","));
  TRY(read_type(parser, b));
  *value = same(a, b);
  return expect(parser, ")");
}

/* Type names end in their width in bits. */
static j3d_status size_of(Parser *parser, int64_t *value) {
  char type[WORD_BYTES];
  TRY(read_type(parser, type));
  if (!parse_integer(type + strcspn(type, "0123456789"), value))
    return FAIL(J3D_ERROR_CONFIG, "%s is not a type", type);
  *value /= 8;
  return expect(parser, ")");
}

static j3d_status call(Parser *parser, const char *function, int64_t *value) {
  int64_t a, b, padded;
  TRY(conditional(parser, &a));
  TRY(expect(parser, ","));
  TRY(conditional(parser, &b));
  const bool rounds = same(function, "ceil_div") || same(function, "round_up");
  if (same(function, "min"))
    *value = min_i64(a, b);
  else if (same(function, "max"))
    *value = max_i64(a, b);
  else if (rounds && b > 0 && !__builtin_add_overflow(a, b, &padded))
    *value = same(function, "ceil_div") ? ceil_div(a, b) : round_up(a, b);
  else if (rounds && parser->skipping)
    *value = 0;
  else
    return FAIL(J3D_ERROR_CONFIG, "cannot evaluate %s(%lld, %lld)", function, (long long)a, (long long)b);
  return expect(parser, ")");
}

static j3d_status operand(Parser *parser, int64_t *value) {
  char word[WORD_BYTES];
  if (accept(parser, "(")) {
    TRY(conditional(parser, value));
    return expect(parser, ")");
  }
  TRY(read_word(parser, word));
  if (accept(parser, "("))
    return same(word, "sizeof")      ? size_of(parser, value)
           : same(word, "same_type") ? same_type(parser, value)
                                     : call(parser, word, value);
  const char *bound = params_get(parser->scope, word);
  if (!parse_integer(bound ? bound : word, value))
    return FAIL(J3D_ERROR_CONFIG, "%s is not a known number", word);
  return J3D_OK;
}

static j3d_status apply(const Parser *parser, Op op, int64_t a, int64_t b, int64_t *value) {
  const bool divides = b != 0 && !(a == INT64_MIN && b == -1);
  bool undefined = false;
  switch (op) {
  // clang-format off
  case OR:       *value = a || b; break;
  case AND:      *value = a && b; break;
  case EQUAL:    *value = a == b; break;
  case UNEQUAL:  *value = a != b; break;
  case AT_MOST:  *value = a <= b; break;
  case AT_LEAST: *value = a >= b; break;
  case BELOW:    *value = a < b; break;
  case ABOVE:    *value = a > b; break;
  case ADD:      undefined = __builtin_add_overflow(a, b, value); break;
  case SUBTRACT: undefined = __builtin_sub_overflow(a, b, value); break;
  case TIMES:    undefined = __builtin_mul_overflow(a, b, value); break;
  case OVER:     undefined = !divides; *value = undefined ? 0 : a / b; break;
  case MODULO:   undefined = !divides; *value = undefined ? 0 : a % b; break;
    // clang-format on
  }
  if (undefined && !parser->skipping)
    return FAIL(J3D_ERROR_CONFIG, "cannot evaluate %lld %s %lld", (long long)a, OPERATORS[op].token,
                (long long)b);
  return J3D_OK;
}

static j3d_status descend(Parser *parser) {
  return ++parser->depth > MAX_DEPTH ? FAIL(J3D_ERROR_CONFIG, "nested more than %d deep", MAX_DEPTH) : J3D_OK;
}

static j3d_status unary(Parser *parser, int64_t *value) {
  const bool is_not = accept(parser, "!");
  if (!is_not && !accept(parser, "-"))
    return operand(parser, value);
  TRY(descend(parser));
  TRY(unary(parser, value));
  parser->depth--;
  return apply(parser, is_not ? EQUAL : SUBTRACT, 0, *value, value);
}

static j3d_status binary(Parser *parser, int least_precedence, int64_t *value) {
  const bool was_skipping = parser->skipping;
  TRY(unary(parser, value));
  for (;;) {
    int op = 0;
    while (op < COUNT_OF(OPERATORS) &&
           !(OPERATORS[op].precedence >= least_precedence && accept(parser, OPERATORS[op].token)))
      op++;
    if (op == COUNT_OF(OPERATORS))
      return J3D_OK;
    int64_t right;
    parser->skipping |= op == (*value ? OR : AND);
    TRY(binary(parser, OPERATORS[op].precedence + 1, &right));
    parser->skipping = was_skipping;
    TRY(apply(parser, (Op)op, *value, right, value));
  }
}

static j3d_status branch(Parser *parser, bool is_taken, int64_t *value) {
  const bool was_skipping = parser->skipping;
  parser->skipping |= !is_taken;
  TRY(conditional(parser, value));
  parser->skipping = was_skipping;
  return J3D_OK;
}

static j3d_status conditional(Parser *parser, int64_t *value) {
  TRY(descend(parser));
  TRY(binary(parser, 1, value));
  if (accept(parser, "?")) {
    int64_t if_true, if_false;
    TRY(branch(parser, *value, &if_true));
    TRY(expect(parser, ":"));
    TRY(branch(parser, !*value, &if_false));
    *value = *value ? if_true : if_false;
  }
  parser->depth--;
  return J3D_OK;
}

j3d_status expression_evaluate(const char *expression, const Params *scope, int64_t *value) {
  Parser parser = {.at = expression, .scope = scope};
  j3d_status status = conditional(&parser, value);
  if (status == J3D_OK && *parser.at)
    status = FAIL(J3D_ERROR_CONFIG, "unexpected '%s'", parser.at);
  return status == J3D_OK ? J3D_OK : FAIL_IN(status, "in '%s'", expression);
}
