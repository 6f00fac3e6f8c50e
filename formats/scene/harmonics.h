/* Real spherical harmonics with the Condon-Shortley phase, as trainers store them. */
#pragma once

enum { MAX_DEGREE = 4, MAX_HARMONICS = 25 };

#define CONSTANT_HARMONIC 0.28209479177387814

static inline int harmonics_up_to(int degree) { return (degree + 1) * (degree + 1); }

/* The constant coefficient that gives a colour, and back. */
static inline float harmonic_of_colour(double colour) { return (float)((colour - 0.5) / CONSTANT_HARMONIC); }
static inline double colour_of_harmonic(float constant) { return 0.5 + CONSTANT_HARMONIC * constant; }

/* The matrix that takes coefficients to those of the same colours after an orthogonal map. */
void harmonics_rotation(const double map[3][3], double matrix[MAX_HARMONICS][MAX_HARMONICS]);
