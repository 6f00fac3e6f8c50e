#include "base/expression.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { MAX_DEPTH = 64, MAX_TERMS = 512 };

static const struct {
  const char *token;
  int precedence;
} SYNTAX[] = {[TERM_OR] = {"||", 1},
              [TERM_AND] = {"&&", 2},
              [TERM_EQUAL] = {"==", 3},
              [TERM_UNEQUAL] = {"!=", 3},
              [TERM_AT_MOST] = {"<=", 4},
              [TERM_AT_LEAST] = {">=", 4},
              [TERM_BELOW] = {"<", 4},
              [TERM_ABOVE] = {">", 4},
              [TERM_ADD] = {"+", 5},
              [TERM_SUBTRACT] = {"-", 5},
              [TERM_TIMES] = {"*", 6},
              [TERM_OVER] = {"/", 6},
              [TERM_MODULO] = {"%", 6},
              [TERM_MIN] = {"min", 0},
              [TERM_MAX] = {"max", 0},
              [TERM_CEIL_DIV] = {"ceil_div", 0},
              [TERM_ROUND_UP] = {"round_up", 0},
              [TERM_CHOOSE] = {"?", 0}};

const char *term_spelling(const Term *term) { return SYNTAX[term->kind].token; }

/* ---- Compiling ---- */

typedef struct {
  Compilation *compilation;
  const char *at;
  int depth;
} Parser;

static j3d_status conditional(Parser *parser, const Term **term);

static j3d_status emit(const Parser *parser, Term term, const Term **emitted) {
  Compilation *compilation = parser->compilation;
  if (compilation->count == compilation->capacity)
    return FAIL(J3D_ERROR_CONFIG, "more than %d terms", compilation->capacity);
  compilation->terms[compilation->count] = term;
  *emitted = &compilation->terms[compilation->count++];
  return J3D_OK;
}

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

static j3d_status resolve(const Parser *parser, const char *function, const char *word, const Term **term) {
  Term resolved = {.kind = TERM_NUMBER};
  if (function || !parse_integer(word, &resolved.value))
    TRY(parser->compilation->resolve(parser->compilation->scope, function, word, &resolved));
  return emit(parser, resolved, term);
}

static j3d_status function_of_words(Parser *parser, const char *function, const Term **term) {
  char words[2 * WORD_BYTES];
  TRY(read_word(parser, words));
  if (same(function, "same_type")) {
    char *space = words + strlen(words);
    *space = ' ';
    TRY(expect(parser, ","));
    TRY(read_word(parser, space + 1));
  }
  return resolve(parser, function, words, term);
}

static j3d_status function_of_numbers(Parser *parser, const char *function, const Term **term) {
  Term call = {.kind = TERM_MIN};
  while (call.kind <= TERM_ROUND_UP && !same(function, term_spelling(&call)))
    call.kind++;
  if (call.kind > TERM_ROUND_UP)
    return FAIL(J3D_ERROR_CONFIG, "cannot evaluate %s, which is no function", function);
  TRY(conditional(parser, &call.operands[0]));
  TRY(expect(parser, ","));
  TRY(conditional(parser, &call.operands[1]));
  return emit(parser, call, term);
}

static j3d_status operand(Parser *parser, const Term **term) {
  char word[WORD_BYTES];
  if (accept(parser, "(")) {
    TRY(conditional(parser, term));
    return expect(parser, ")");
  }
  TRY(read_word(parser, word));
  if (!accept(parser, "("))
    return resolve(parser, NULL, word, term);
  const bool takes_words = same(word, "sizeof") || same(word, "len") || same(word, "same_type");
  TRY(takes_words ? function_of_words(parser, word, term) : function_of_numbers(parser, word, term));
  return expect(parser, ")");
}

static j3d_status descend(Parser *parser) {
  return ++parser->depth > MAX_DEPTH ? FAIL(J3D_ERROR_CONFIG, "nested more than %d deep", MAX_DEPTH) : J3D_OK;
}

static j3d_status unary(Parser *parser, const Term **term) {
  static const Term ZERO = {.kind = TERM_NUMBER};
  const bool is_not = accept(parser, "!");
  if (!is_not && !accept(parser, "-"))
    return operand(parser, term);
  TRY(descend(parser));
  TRY(unary(parser, term));
  parser->depth--;
  return emit(parser, (Term){is_not ? TERM_EQUAL : TERM_SUBTRACT, 0, {&ZERO, *term}}, term);
}

static j3d_status binary(Parser *parser, int least_precedence, const Term **term) {
  TRY(unary(parser, term));
  for (;;) {
    Term joined = {.kind = TERM_OR, .operands = {*term}};
    while (joined.kind <= TERM_MODULO &&
           !(SYNTAX[joined.kind].precedence >= least_precedence && accept(parser, term_spelling(&joined))))
      joined.kind++;
    if (joined.kind > TERM_MODULO)
      return J3D_OK;
    TRY(binary(parser, SYNTAX[joined.kind].precedence + 1, &joined.operands[1]));
    TRY(emit(parser, joined, term));
  }
}

static j3d_status conditional(Parser *parser, const Term **term) {
  TRY(descend(parser));
  TRY(binary(parser, 1, term));
  if (accept(parser, "?")) {
    Term choice = {.kind = TERM_CHOOSE, .operands = {*term}};
    TRY(conditional(parser, &choice.operands[1]));
    TRY(expect(parser, ":"));
    TRY(conditional(parser, &choice.operands[2]));
    TRY(emit(parser, choice, term));
  }
  parser->depth--;
  return J3D_OK;
}

j3d_status expression_compile(Compilation *compilation, const char *text, const Term **root) {
  Parser parser = {.compilation = compilation, .at = text};
  j3d_status status = conditional(&parser, root);
  if (status == J3D_OK && *parser.at)
    status = FAIL(J3D_ERROR_CONFIG, "unexpected '%s'", parser.at);
  return status == J3D_OK ? J3D_OK : FAIL_IN(status, "in '%s'", text);
}

/* ---- Evaluating ---- */

/* False where that is undefined. */
static bool apply(TermKind kind, int64_t a, int64_t b, int64_t *value) {
  const bool divides = b != 0 && !(a == INT64_MIN && b == -1);
  switch (kind) {
  // clang-format off
  case TERM_EQUAL:    *value = a == b; return true;
  case TERM_UNEQUAL:  *value = a != b; return true;
  case TERM_AT_MOST:  *value = a <= b; return true;
  case TERM_AT_LEAST: *value = a >= b; return true;
  case TERM_BELOW:    *value = a < b; return true;
  case TERM_ABOVE:    *value = a > b; return true;
  case TERM_MIN:      *value = min_i64(a, b); return true;
  case TERM_MAX:      *value = max_i64(a, b); return true;
  case TERM_ADD:      return !__builtin_add_overflow(a, b, value);
  case TERM_SUBTRACT: return !__builtin_sub_overflow(a, b, value);
  case TERM_TIMES:    return !__builtin_mul_overflow(a, b, value);
  case TERM_OVER:     *value = divides ? a / b : 0; return divides;
  case TERM_MODULO:   *value = divides ? a % b : 0; return divides;
  // clang-format on
  case TERM_CEIL_DIV:
  case TERM_ROUND_UP:
    if (b <= 0 || __builtin_add_overflow(a, b, value))
      return false;
    *value = kind == TERM_CEIL_DIV ? ceil_div(a, b) : round_up(a, b);
    return true;
  default: /* a logical operator that its first operand did not decide */
    *value = b != 0;
    return true;
  }
}

j3d_status term_evaluate_operation(const Term *term, const int64_t *variables, int64_t *value) {
  int64_t a, b;
  TRY(term_evaluate(term->operands[0], variables, &a));
  if (term->kind == TERM_CHOOSE)
    return term_evaluate(term->operands[a ? 1 : 2], variables, value);
  if (term->kind == (a ? TERM_OR : TERM_AND)) {
    *value = a != 0;
    return J3D_OK;
  }
  TRY(term_evaluate(term->operands[1], variables, &b));
  if (apply(term->kind, a, b, value))
    return J3D_OK;
  return FAIL(J3D_ERROR_CONFIG, "cannot evaluate %lld %s %lld", (long long)a, term_spelling(term),
              (long long)b);
}

/* ---- Over named values ---- */

static const char *bound_to(const Params *scope, const char *word) {
  const char *bound = params_get(scope, word);
  return bound ? bound : word;
}

/* A list such as 3x3x3 stands for its product, as it does in a declaration. */
static bool parse_product(const char *text, int64_t *product) {
  char entry[WORD_BYTES];
  int64_t first, rest = 1;
  const size_t length = strcspn(text, "x");
  return FORMAT(entry, "%.*s", (int)length, text) && parse_integer(entry, &first) &&
         (!text[length] || parse_product(text + length + 1, &rest)) &&
         !__builtin_mul_overflow(first, rest, product);
}

static j3d_status resolve_in_params(const void *scope, const char *function, const char *word, Term *term) {
  if (function && same(function, "same_type")) {
    char first[WORD_BYTES];
    FORMAT(first, "%.*s", (int)strcspn(word, " "), word);
    term->value = same(bound_to(scope, first), bound_to(scope, word + strlen(first) + 1));
    return J3D_OK;
  }
  const char *bound = bound_to(scope, word);
  if (!function)
    return parse_product(bound, &term->value) ? J3D_OK
                                              : FAIL(J3D_ERROR_CONFIG, "%s is not a known number", word);
  /* Type names end in their width in bits. */
  if (!same(function, "sizeof") || !parse_integer(bound + strcspn(bound, "0123456789"), &term->value))
    return FAIL(J3D_ERROR_CONFIG, "%s is not a %s", bound, same(function, "len") ? "list" : "type");
  term->value /= 8;
  return J3D_OK;
}

j3d_status expression_evaluate(const char *text, const Params *scope, int64_t *value) {
  Term terms[MAX_TERMS];
  const Term *root;
  TRY(expression_compile(&(Compilation){terms, 0, MAX_TERMS, resolve_in_params, scope}, text, &root));
  const j3d_status status = term_evaluate(root, &(int64_t){0}, value);
  return status == J3D_OK ? J3D_OK : FAIL_IN(status, "in '%s'", text);
}
