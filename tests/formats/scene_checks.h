/* Reading scenes in tests, and comparing them. Everything lasts until the test ends. */
#pragma once

#include <math.h>

#include "tests/formats/scene_writers.h"

SceneFile parsed_scene(const char *name, Text text);
SceneFile loaded_scene(const char *path);
bool is_accepted_scene(const char *name, Text text);
void expect_refused_scene(const char *name, Text text, const char *fragment);

/* The first place where it has `old`. */
Text text_replaced(Text text, const char *old, const char *fresh);

#define NEAR(got, wanted, tolerance)                                                                         \
  cr_assert(fabs((double)(got) - (wanted)) <= (tolerance), "%s is %.9g, not %.9g", #got, (double)(got),      \
            (double)(wanted))

/* Half a step of each quantisation. */
typedef struct {
  double mean, log_scale, quat, opacity, colour, harmonic;
} Steps;

#define FLOATS ((Steps){0, 1e-6, 1e-6, 1e-6, 0, 0})

/* It compares as many harmonics as `got` has. q and -q are one rotation. */
void expect_scene(const Scene *got, const Scene *wanted, Steps steps);

/* The upper 3 x 3 of a map, by rows, and its offset in the last column. */
typedef struct {
  double rows[3][4];
} Map;

/* Each Gaussian of `got`, from `first` on, is that of `source` under the map: in its centre, its covariance,
 * and its colour in every direction, which `turn` carries. `source` may be of degree 4. */
void expect_mapped_scene(const SceneFile *got, int64_t first, const Scene *source, Map map, Map turn,
                         double tolerance);

/* The real harmonic of this degree and order, from the recurrence of the Legendre functions. */
double harmonic_at(int degree, int order, const double direction[3]);
