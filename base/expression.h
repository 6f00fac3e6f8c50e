/* Integer expressions, as templates and declarations write them: C's arithmetic, comparison, logical and
 * conditional operators, min, max, ceil_div, round_up, and sizeof and same_type of names bound to types. */
#pragma once

#include "base/params.h"

typedef enum {
  TERM_NUMBER,
  TERM_VARIABLE,
  TERM_OR,
  TERM_AND,
  TERM_EQUAL,
  TERM_UNEQUAL,
  TERM_AT_MOST,
  TERM_AT_LEAST,
  TERM_BELOW,
  TERM_ABOVE,
  TERM_ADD,
  TERM_SUBTRACT,
  TERM_TIMES,
  TERM_OVER,
  TERM_MODULO,
  TERM_MIN,
  TERM_MAX,
  TERM_CEIL_DIV,
  TERM_ROUND_UP,
  TERM_CHOOSE
} TermKind;

/* An expression is the term at its root. */
typedef struct Term {
  TermKind kind;
  int64_t value; /* a number, or a variable's index */
  const struct Term *operands[3];
} Term;

/* "+" or "min", or "?" for a choice. */
const char *term_spelling(const Term *term);

typedef struct {
  Term *terms;
  int count, capacity;
  /* Makes a number or a variable of a word. `function` is NULL, or "sizeof", "len" or "same_type" for a word
   * that is its argument. The last is given both of its own, with a space between. */
  j3d_status (*resolve)(const void *scope, const char *function, const char *word, Term *term);
  const void *scope;
} Compilation;

/* Adds an expression's terms. */
j3d_status expression_compile(Compilation *compilation, const char *text, const Term **root);

j3d_status term_evaluate_operation(const Term *term, const int64_t *variables, int64_t *value);

/* Fails where C's arithmetic is undefined. Most terms are a lone name or number, and every call has some. */
static inline j3d_status term_evaluate(const Term *term, const int64_t *variables, int64_t *value) {
  if (term->kind > TERM_VARIABLE)
    return term_evaluate_operation(term, variables, value);
  *value = term->kind == TERM_NUMBER ? term->value : variables[term->value];
  return J3D_OK;
}

/* Both steps, over named values. */
j3d_status expression_evaluate(const char *text, const Params *scope, int64_t *value);
