#include "reference/conv.h"

#include <math.h>
#include <stdlib.h>

#include "reference/values.h"

typedef struct {
  int64_t at[1 + J3D_MAX_DIMS];
  int64_t row;
} Entry;

typedef struct {
  const ConvCase *layer;
  Entry *sorted;
  double *weights, *inputs, *sums, *squares;
} Oracle;

int conv_case_taps(const ConvCase *layer) {
  int taps = 1;
  for (int axis = 0; axis < layer->sites.dims; axis++)
    taps *= layer->kernel[axis];
  return taps;
}

bool conv_case_randomise(ConvCase *layer, Random *random) {
  const int64_t fan_in = (int64_t)conv_case_taps(layer) * layer->in_channels;
  const double bound = 1 / sqrt((double)fan_in);
  layer->input = values_random(random, layer->dtype, layer->sites.count * layer->in_channels, 1);
  layer->weight = values_random(random, layer->dtype, layer->out_channels * fan_in, bound);
  layer->bias = values_random(random, layer->dtype, layer->out_channels, 0.25); /* too large to miss */
  return layer->input && layer->weight && layer->bias;
}

void conv_case_free(ConvCase *layer) {
  free(layer->sites.coords);
  free(layer->input);
  free(layer->weight);
  free(layer->bias);
}

double conv_tolerance(const ConvCase *layer, double exact, double term_norm) {
  const double terms = (double)conv_case_taps(layer) * layer->in_channels;
  const double underflow = layer->dtype == J3D_F16 ? 0x1p-23 : 0x1p-126;
  return (value_rounding(layer->dtype) + 0x1p-23 * sqrt(terms)) * (fabs(exact) + 8 * term_norm) + underflow;
}

static int compare_entries(const void *left, const void *right) {
  const Entry *a = left, *b = right;
  for (int column = 0; column <= J3D_MAX_DIMS; column++)
    if (a->at[column] != b->at[column])
      return a->at[column] < b->at[column] ? -1 : 1;
  return (a->row > b->row) - (a->row < b->row);
}

static Entry entry_of(const Sites *sites, int64_t row) {
  Entry entry = {.row = row};
  for (int column = 0; column <= sites->dims; column++)
    entry.at[column] = sites->coords[row * (1 + sites->dims) + column];
  return entry;
}

static bool is_inside(const Sites *sites, const Entry *entry) {
  bool inside = entry->at[0] >= 0 && entry->at[0] < sites->batch;
  for (int axis = 0; axis < sites->dims; axis++)
    inside &= entry->at[1 + axis] >= 0 && entry->at[1 + axis] < sites->shape[axis];
  return inside;
}

/* The row that `row` reads through `tap`, or -1. Of repeated sites, the first. */
static int64_t neighbour(const Oracle *oracle, int64_t row, int tap) {
  const ConvCase *layer = oracle->layer;
  const Sites *sites = &layer->sites;
  if (tap == conv_case_taps(layer) / 2)
    return row;
  Entry wanted = entry_of(sites, row);
  if (!is_inside(sites, &wanted))
    return -1;
  for (int axis = sites->dims - 1; axis >= 0; tap /= layer->kernel[axis--])
    wanted.at[1 + axis] += (int64_t)(tap % layer->kernel[axis] - layer->kernel[axis] / 2) *
                           (layer->dilation[axis] ? layer->dilation[axis] : 1);
  wanted.row = -1;
  int64_t low = 0, high = sites->count;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (compare_entries(&oracle->sorted[middle], &wanted) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  if (low == sites->count || !is_inside(sites, &wanted))
    return -1;
  wanted.row = oracle->sorted[low].row;
  return compare_entries(&oracle->sorted[low], &wanted) == 0 ? wanted.row : -1;
}

/* Returns the number of links. */
static int compute_row(const Oracle *oracle, int64_t row) {
  const ConvCase *layer = oracle->layer;
  const int taps = conv_case_taps(layer), width = layer->in_channels;
  for (int out = 0; out < layer->out_channels; out++) {
    oracle->sums[out] = layer->bias ? value_load(layer->dtype, layer->bias, out) : 0;
    oracle->squares[out] = oracle->sums[out] * oracle->sums[out];
  }
  int links = 0;
  for (int tap = 0; tap < taps; tap++) {
    const int64_t source = neighbour(oracle, row, tap);
    if (source < 0)
      continue;
    links++;
    for (int in = 0; in < width; in++)
      oracle->inputs[in] = value_load(layer->dtype, layer->input, source * width + in);
    for (int out = 0; out < layer->out_channels; out++) {
      const double *weights = oracle->weights + ((int64_t)out * taps + tap) * width, *inputs = oracle->inputs;
      double sum = 0, square = 0;
      for (int in = 0; in < width; in++) {
        const double term = inputs[in] * weights[in];
        sum += term;
        square += term * term;
      }
      oracle->sums[out] += sum;
      oracle->squares[out] += square;
    }
  }
  return links;
}

static void judge(const Oracle *oracle, const void *output, int64_t rows, ConvVerdict *verdict) {
  const ConvCase *layer = oracle->layer;
  double error_squares = 0, exact_squares = 0;
  for (int64_t i = 0; i < rows; i++) {
    const int64_t row = rows > 1 ? i * (layer->sites.count - 1) / (rows - 1) : 0;
    verdict->pairs += compute_row(oracle, row);
    for (int out = 0; out < layer->out_channels; out++) {
      const double exact = oracle->sums[out],
                   actual = value_load(layer->dtype, output, row * layer->out_channels + out);
      const double error = isnan(actual) ? INFINITY : fabs(actual - exact);
      const double in_tolerances = error / conv_tolerance(layer, exact, sqrt(oracle->squares[out]));
      if (in_tolerances > verdict->worst)
        *verdict = (ConvVerdict){in_tolerances, row, out, exact, actual, .pairs = verdict->pairs};
      error_squares += error * error;
      exact_squares += exact * exact;
    }
  }
  verdict->relative_l2 = error_squares ? sqrt(error_squares / exact_squares) : 0;
}

bool conv_check(const ConvCase *layer, const void *output, int64_t most_rows, ConvVerdict *verdict) {
  const int64_t count = layer->sites.count;
  const int64_t weight_count = (int64_t)layer->out_channels * conv_case_taps(layer) * layer->in_channels;
  const Oracle oracle = {layer,
                         calloc(count + 1, sizeof(Entry)),
                         calloc(weight_count, sizeof(double)),
                         calloc(layer->in_channels, sizeof(double)),
                         calloc(layer->out_channels, sizeof(double)),
                         calloc(layer->out_channels, sizeof(double))};
  const bool allocated = oracle.sorted && oracle.weights && oracle.inputs && oracle.sums && oracle.squares;
  *verdict = (ConvVerdict){0};
  if (allocated) {
    for (int64_t row = 0; row < count; row++)
      oracle.sorted[row] = entry_of(&layer->sites, row);
    qsort(oracle.sorted, count, sizeof(Entry), compare_entries);
    for (int64_t i = 0; i < weight_count; i++)
      oracle.weights[i] = value_load(layer->dtype, layer->weight, i);
    judge(&oracle, output, count < most_rows ? count : most_rows, verdict);
  }
  free(oracle.sorted);
  free(oracle.weights);
  free(oracle.inputs);
  free(oracle.sums);
  free(oracle.squares);
  return allocated;
}
