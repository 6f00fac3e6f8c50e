/* A float64 sum that also keeps what its error bound needs. */
#pragma once

typedef struct {
  double value, squares; /* of its terms */
} Sum;

static inline void add_term(Sum *sum, double term) {
  sum->value += term;
  sum->squares += term * term;
}
