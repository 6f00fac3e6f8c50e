/* An id or a time is whole or comes in order. So may an x, but then y lies on a grid too, or the later
 * columns show that the fourth is no z. */
#include "formats/cloud/leading_column.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/cloud/cloud_formats.h"

enum {
  LEAST_ROWS_IN_ORDER = 6, /* fewer may be in order by chance */
  LEAST_SURVEY_ID = 100,   /* more than a few points typed by hand have for x */
  NO_ID = -1,
  FAR = 10000,        /* from the origin, for a clock or a survey */
  SPARSEST_GRID = 64, /* cells for each point */
  SPARSEST_AXIS = 3,  /* lines of a grid for each that has a point */
  MOST_PITCH_RATIO = 8,
};

typedef struct {
  double least, most;
  double least_step, most_step; /* from a row to the next */
  double deepest_fall;          /* below an earlier row */
  double rises;                 /* how many rows are above the one before */
  bool is_whole;
} Trend;

static Trend trend_of(const Columns *table, int column) {
  Trend trend = {INFINITY, -INFINITY, INFINITY, -INFINITY, 0, 0, true};
  const double *values = table->values + column;
  for (int64_t i = 0; i < table->rows; i++) {
    const double value = values[i * table->stride], step = i ? value - values[(i - 1) * table->stride] : NAN;
    trend = (Trend){fmin(trend.least, value),
                    fmax(trend.most, value),
                    fmin(trend.least_step, step),
                    fmax(trend.most_step, step),
                    fmax(trend.deepest_fall, trend.most - value),
                    trend.rises + (step > 0),
                    trend.is_whole && (isnan(value) || value == floor(value))};
  }
  return trend;
}

static double magnitude_of(Trend trend) { return fmax(trend.most, -trend.least); }

/* The different values of a column. */
typedef struct {
  double count, pitch, span;
} Levels;

static Levels levels_of(const Columns *table, int column, double *scratch) {
  int64_t count = 0;
  for (int64_t i = 0; i < table->rows; i++)
    if (isfinite(table->values[i * table->stride + column]))
      scratch[count++] = table->values[i * table->stride + column];
  qsort(scratch, count, sizeof *scratch, lesser_first);
  Levels levels = {1, INFINITY, 0};
  for (int64_t i = 1; i < count; i++)
    if (scratch[i] != scratch[i - 1])
      levels = (Levels){levels.count + 1, fmin(levels.pitch, scratch[i] - scratch[i - 1]),
                        scratch[i] - scratch[0]};
  return levels;
}

/* ---- Signs of an x ---- */

/* A full grid may have cells of any shape. One with holes needs a like pitch, since any rounded values are on
 * some grid. */
static bool is_grid(Levels x, Levels y, double points) {
  if (x.count == 1 || y.count == 1 || x.count == points || 3 * y.count > 2 * points ||
      y.span > SPARSEST_AXIS * y.count * y.pitch)
    return false;
  const double cells = x.count * y.count, ratio = fmax(x.pitch / y.pitch, y.pitch / x.pitch);
  return fmod(points, cells) == 0 || (ratio <= MOST_PITCH_RATIO && cells <= SPARSEST_GRID * points);
}

/* As points that are typed by hand often are. */
static bool is_diagonal(const Columns *table) {
  for (int64_t i = 0; i < table->rows; i++)
    if (table->values[i * table->stride] != table->values[i * table->stride + 1])
      return false;
  return table->rows < LEAST_ROWS_IN_ORDER;
}

static bool has_normals(const Columns *table) {
  for (int64_t i = 0; i < table->rows; i++) {
    const double *normal = table->values + i * table->stride + AXES;
    if (!(fabs(hypot(hypot(normal[0], normal[1]), normal[2]) - 1) < 0.002))
      return false;
  }
  return true;
}

/* As bytes, or from 0 to 1 if the coordinates are not. A z and two codes would not all reach as high. */
static bool has_colours(const Columns *table, Trend second, Trend third) {
  bool are_bytes = true, are_pure = true, are_fractions = fmax(magnitude_of(second), magnitude_of(third)) > 1;
  double brightest = 0, dimmest = INFINITY;
  for (int column = AXES; column < 2 * AXES; column++) {
    const Trend channel = trend_of(table, column);
    are_bytes &= channel.least >= 0 && channel.most <= UINT8_MAX && channel.is_whole;
    are_pure &= channel.most == 0 || channel.most == UINT8_MAX;
    are_fractions &= channel.least >= 0 && channel.most <= 1 && !channel.is_whole;
    brightest = fmax(brightest, channel.most), dimmest = fmin(dimmest, channel.most);
  }
  return (are_bytes && are_pure && brightest > 0) ||
         ((are_bytes || are_fractions) && dimmest > brightest / 2);
}

/* Unlike a height in whole metres, an intensity leaps from row to row. */
static bool has_intensities(const Columns *table, Trend second, Trend third) {
  const Trend fourth = trend_of(table, AXES);
  const double half = (fourth.most - fourth.least) / 2;
  return !second.is_whole && !third.is_whole && fourth.is_whole && half > 1 &&
         fmin(fourth.most_step, -fourth.least_step) > half;
}

/* Only a survey's first two coordinates are far from the origin. */
static bool is_survey(Trend first, Trend second, Trend third) {
  return first.least > FAR && second.least > fmax(FAR, 100 * magnitude_of(third)) && second.most < 1e8;
}

/* ---- Signs of an id or a time ---- */

/* Those that the rest of the row cannot outweigh. */
static const char *strong_doubt(const Columns *table, Trend first, Trend second) {
  if (table->rows >= LEAST_ROWS_IN_ORDER && first.is_whole && first.least >= 0 && first.least_step == 1 &&
      first.most_step == 1)
    return "counts up";
  return first.least > 1e8 && first.least > 100 * magnitude_of(second) ? "is as large as a clock's reading"
                                                                       : NULL;
}

static const char *doubt_of_whole(const Columns *table, Trend first, Trend second, Trend third) {
  const bool rises = table->rows > 1 && first.least >= 0 && first.least_step > 0,
             is_dwarfed = 100 * first.most < fmin(magnitude_of(second), magnitude_of(third));
  if (rises && (is_dwarfed || (table->rows > 2 && (first.most_step == 1 || first.least >= LEAST_SURVEY_ID))))
    return "counts up";
  return first.least >= NO_ID && !second.is_whole && !third.is_whole
             ? "has whole numbers, unlike the next two"
             : NULL;
}

static const char *doubt_of_order(const Columns *table, Trend first, Trend second, Trend third) {
  if (first.least < 0)
    return NULL;
  if (table->rows > 2 && !first.is_whole && first.least_step > 0 && first.most_step < 1.5 * first.least_step)
    return "rises in even steps";
  if (first.least > FAR && first.least > 100 * magnitude_of(second))
    return "is as large as a clock's reading";
  if (table->rows < LEAST_ROWS_IN_ORDER ||
      (!first.is_whole && (has_intensities(table, second, third) || is_survey(first, second, third))))
    return NULL;
  if (first.least == first.most)
    return first.is_whole || second.least == second.most ? NULL : "is constant";
  if (first.least_step >= 0 || first.most_step <= 0)
    return "is in order";
  return 20 * first.deepest_fall < first.most - first.least ? "is nearly in order" : NULL;
}

/* Ids that were shuffled with their rows, or a count that starts again with each frame. */
static const char *doubt_of_levels(Trend first, Levels x, Levels y, double rows) {
  if (rows < LEAST_ROWS_IN_ORDER || first.least < 0)
    return NULL;
  if (first.is_whole && x.count == rows && x.span + 1 == rows)
    return "numbers the rows";
  const bool restarts = 4 * first.rises > 3 * rows && 2 * x.count <= rows;
  return restarts && 3 * y.count > 2 * rows ? "rises and starts again, unlike the second" : NULL;
}

bool doubt_leading_column(const Columns *table, const char **doubt) {
  const Trend first = trend_of(table, 0), second = trend_of(table, 1), third = trend_of(table, 2);
  *doubt = strong_doubt(table, first, second);
  if (*doubt || !isfinite(first.most) || is_diagonal(table) ||
      (table->count == 2 * AXES && (has_normals(table) || has_colours(table, second, third))))
    return true;
  *doubt = first.is_whole ? doubt_of_whole(table, first, second, third) : NULL;
  *doubt = *doubt ? *doubt : doubt_of_order(table, first, second, third);
  const double rows = (double)table->rows;
  if (!*doubt && !first.is_whole && 4 * first.rises <= 3 * rows) /* which spares most clouds the sorts */
    return true;

  double *scratch = malloc(table->rows * sizeof *scratch);
  if (!scratch)
    return FAILED("out of memory");
  const Levels x = levels_of(table, 0, scratch), y = levels_of(table, 1, scratch);
  free(scratch);
  *doubt = is_grid(x, y, rows) ? NULL : *doubt ? *doubt : doubt_of_levels(first, x, y, rows);
  return true;
}
