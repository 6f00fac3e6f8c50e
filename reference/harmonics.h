/* The real spherical harmonics, from their definition. */
#pragma once

#include <stdint.h>

enum { MOST_TERMS = 25 };

/* Sets those up to the degree, for a direction of any length. */
void find_harmonics(const double direction[3], int64_t degree, double values[MOST_TERMS]);
