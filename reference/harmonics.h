/* The real spherical harmonics, from their definition. */
#pragma once

#include <stdint.h>

#include "reference/values.h"

enum { MOST_TERMS = 25 };

/* Sets those up to the degree, for a direction of any length. */
void find_harmonics(const double direction[3], int64_t degree, double values[MOST_TERMS]);

/* Each one over the constant one, as a row of the means is seen from a position; 0 above the degree. */
void find_harmonic_ratios(const j3d_tensor *means, int64_t row, const float position[3], int64_t degree,
                          double ratios[MOST_TERMS]);
