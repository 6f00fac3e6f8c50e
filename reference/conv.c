#include "reference/conv.h"

#include <math.h>
#include <stdlib.h>

#include "reference/links.h"
#include "reference/sum.h"
#include "reference/values.h"

double conv_error_unit(const ConvCase *layer, j3d_dtype result, double terms) {
  return value_rounding(result) + (layer->tf32 ? 0x1p-10 : 0) + 0x1p-23 * sqrt(terms);
}

typedef struct {
  ConvVerdict *verdict;
  j3d_dtype dtype;
  const void *results;
  int64_t columns;
  double unit, term_unit; /* the error allowed for the size of a result, and for that of its terms */
  double error_squares, exact_squares, scaled_squares, count;
} Judge;

static Judge judge_open(const ConvCase *layer, const void *results, j3d_dtype dtype, int64_t columns,
                        int64_t terms, ConvVerdict *verdict) {
  *verdict = (ConvVerdict){0};
  return (Judge){.verdict = verdict,
                 .dtype = dtype,
                 .results = results,
                 .columns = columns,
                 .unit = conv_error_unit(layer, dtype, (double)terms),
                 .term_unit = conv_error_unit(layer, J3D_F32, (double)terms)};
}

/* `exact` is the sum, or what an activation makes of it. */
static void judge_value(Judge *judge, int64_t row, int64_t column, Sum sum, double exact) {
  ConvVerdict *verdict = judge->verdict;
  const double actual = value_load(judge->dtype, judge->results, row * judge->columns + column);
  const double error = isnan(actual) ? INFINITY : fabs(actual - exact);
  const double underflow = judge->dtype == J3D_F16 ? 0x1p-23 : 0x1p-126;
  const double tolerance =
      judge->unit * fmax(fabs(sum.value), fabs(exact)) + judge->term_unit * 8 * sqrt(sum.squares) + underflow;
  if (error / tolerance > verdict->worst)
    *verdict = (ConvVerdict){error / tolerance, row, (int)column, exact, actual, .pairs = verdict->pairs};
  judge->error_squares += error * error;
  judge->exact_squares += exact * exact;
  judge->scaled_squares += error / tolerance * (error / tolerance);
  verdict->typical = sqrt(judge->scaled_squares / ++judge->count);
  verdict->relative_l2 = judge->error_squares ? sqrt(judge->error_squares / judge->exact_squares) : 0;
}

static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

/* The i-th of `picked` indices spread evenly below `count`. */
static int64_t spread(int64_t i, int64_t picked, int64_t count) {
  return picked > 1 ? i * (count - 1) / (picked - 1) : 0;
}

static double activate(const ConvCase *layer, double x) {
  return layer->activation == J3D_SIGMOID              ? 1 / (1 + exp(-x))
         : layer->activation == J3D_IDENTITY || x >= 0 ? x
         : layer->activation == J3D_LEAKY_RELU         ? x * layer->slope
                                                       : 0;
}

static void judge_output(const ConvCase *layer, Judge *judge, int64_t row, int channel, Sum sum) {
  const float *affine = layer->affine ? layer->affine + (ptrdiff_t)2 * channel : NULL;
  const double scale = affine         ? affine[0]
                       : layer->scale ? value_load(layer->dtype, layer->scale, channel)
                                      : 1;
  sum = (Sum){sum.value * scale, sum.squares * scale * scale};
  if (affine)
    add_term(&sum, affine[1]);
  if (layer->bias)
    add_term(&sum, value_load(layer->dtype, layer->bias, channel));
  if (layer->residual)
    add_term(&sum, value_load(layer->dtype, layer->residual, row * layer->out_channels + channel));
  judge_value(judge, row, channel, sum, activate(layer, sum.value));
}

/* One way through the links: forward, or from the output gradient to the input's. */
typedef struct {
  bool is_adjoint;
  const void *source;
  int source_width, width;
  int64_t rows;
} Pass;

static int group_count(const ConvCase *layer) { return layer->in_channels / conv_case_group_inputs(layer); }

/* As [tap][result channel][source channel of its group]. */
static double *arrange_weights(const ConvCase *layer, const Pass *pass) {
  const int64_t taps = conv_case_taps(layer), ins = conv_case_group_inputs(layer), outs = layer->out_channels,
                group_outs = outs / group_count(layer);
  double *weights = malloc(taps * ins * outs * sizeof *weights);
  for (int64_t i = 0; weights && i < outs * taps * ins; i++) {
    const int64_t out = i / ins / taps, tap = i / ins % taps, in = i % ins;
    const int64_t place =
        pass->is_adjoint ? (out / group_outs * ins + in) * group_outs + out % group_outs : out * ins + in;
    weights[tap * ins * outs + place] = value_load(layer->dtype, layer->weight, i);
  }
  return weights;
}

static void add_link(const ConvCase *layer, const Pass *pass, const double *weights, Link link, Sum *sums) {
  const int64_t source = pass->is_adjoint ? link.output : link.input;
  const int64_t sources = pass->source_width / group_count(layer), results = pass->width / group_count(layer);
  weights += (int64_t)link.tap * pass->width * sources;
  for (int k = 0; k < pass->source_width; k++) {
    const double value = value_load(layer->dtype, pass->source, source * pass->source_width + k);
    const int64_t first = k / sources * results, within = k % sources;
    for (int64_t channel = first; channel < first + results; channel++)
      add_term(&sums[channel], value * weights[channel * sources + within]);
  }
}

static bool check_pass(const ConvCase *layer, const Pass *pass, const void *results, int64_t most_rows,
                       ConvVerdict *verdict) {
  const int64_t picked = lesser(pass->rows, most_rows), width = pass->width;
  Judge judge = judge_open(layer, results, layer->dtype, width,
                           (int64_t)conv_case_taps(layer) * pass->source_width / group_count(layer), verdict);
  if (pass->is_adjoint && layer->kind == J3D_SUBMANIFOLD)
    judge.term_unit = judge.unit; /* duplicate sites pass on the sum of their gradients, in the dtype */
  Links links;
  Sum *sums = calloc(picked * width + 1, sizeof *sums), **sums_of_row = calloc(pass->rows + 1, sizeof(Sum *));
  double *weights = arrange_weights(layer, pass);
  const bool fine = links_list(layer, &links) && sums && sums_of_row && weights;
  verdict->pairs = links.count;
  for (int64_t i = 0; fine && i < picked; i++)
    sums_of_row[spread(i, picked, pass->rows)] = sums + i * width;
  for (int64_t i = 0; fine && i < links.count; i++) {
    Sum *row_sums = sums_of_row[pass->is_adjoint ? links.items[i].input : links.items[i].output];
    if (row_sums)
      add_link(layer, pass, weights, links.items[i], row_sums);
  }
  for (int64_t i = 0; fine && i < picked * width; i++)
    if (pass->is_adjoint)
      judge_value(&judge, spread(i / width, picked, pass->rows), i % width, sums[i], sums[i].value);
    else
      judge_output(layer, &judge, spread(i / width, picked, pass->rows), (int)(i % width), sums[i]);
  free(links.items);
  free(sums);
  free(sums_of_row);
  free(weights);
  return fine;
}

bool conv_check(const ConvCase *layer, const void *output, int64_t most_rows, ConvVerdict *verdict) {
  const Pass pass = {false, layer->input, layer->in_channels, layer->out_channels,
                     conv_case_outputs(layer)->count};
  return check_pass(layer, &pass, output, most_rows, verdict);
}

bool conv_check_input_gradient(const ConvCase *layer, const void *gradient, int64_t most_rows,
                               ConvVerdict *verdict) {
  const Pass pass = {true, layer->grad_output, layer->out_channels, layer->in_channels,
                     conv_case_inputs(layer)->count};
  return check_pass(layer, &pass, gradient, most_rows, verdict);
}

/* As [row][picked channel]. */
static double *pick_channels(j3d_dtype dtype, const void *features, int64_t rows, int64_t channels,
                             int64_t picked) {
  double *values = calloc(rows * picked + 1, sizeof *values);
  for (int64_t i = 0; values && i < rows * picked; i++)
    values[i] = value_load(dtype, features, i / picked * channels + spread(i % picked, picked, channels));
  return values;
}

/* To one tap's sums, as [picked output][picked input of its group]. `inputs` has room for the latter. */
static void add_products(const ConvCase *layer, int64_t input_row, const double *gradients, int64_t outs,
                         int64_t ins, double *inputs, Sum *sums) {
  const int64_t group_ins = conv_case_group_inputs(layer),
                group_outs = layer->out_channels / group_count(layer);
  for (int64_t out = 0, loaded = -1; out < outs; out++) {
    const int64_t group = spread(out, outs, layer->out_channels) / group_outs;
    for (int64_t in = 0; group != loaded && in < ins; in++)
      inputs[in] =
          value_load(layer->dtype, layer->input,
                     input_row * layer->in_channels + group * group_ins + spread(in, ins, group_ins));
    loaded = group;
    for (int64_t in = 0; in < ins; in++)
      add_term(&sums[out * ins + in], gradients[out] * inputs[in]);
  }
}

bool conv_check_weight_gradient(const ConvCase *layer, const void *gradient, j3d_dtype dtype,
                                int most_channels, ConvVerdict *verdict) {
  const int64_t taps = conv_case_taps(layer), group_ins = conv_case_group_inputs(layer),
                ins = lesser(group_ins, most_channels), outs = lesser(layer->out_channels, most_channels),
                outputs = conv_case_outputs(layer)->count;
  Judge judge = judge_open(layer, gradient, dtype, taps * group_ins, outputs, verdict);
  Links links;
  Sum *sums = calloc(taps * outs * ins, sizeof *sums);
  double *inputs = calloc(ins, sizeof *inputs),
         *gradients = pick_channels(layer->dtype, layer->grad_output, outputs, layer->out_channels, outs);
  const bool fine = links_list(layer, &links) && sums && inputs && gradients;
  verdict->pairs = links.count;
  for (int64_t i = 0; fine && i < links.count; i++) {
    const Link link = links.items[i];
    add_products(layer, link.input, gradients + link.output * outs, outs, ins, inputs,
                 sums + link.tap * outs * ins);
  }
  for (int64_t i = 0; fine && i < taps * outs * ins; i++)
    judge_value(&judge, spread(i / ins % outs, outs, layer->out_channels),
                i / ins / outs * group_ins + spread(i % ins, ins, group_ins), sums[i], sums[i].value);
  free(links.items);
  free(sums);
  free(inputs);
  free(gradients);
  return fine;
}

void conv_check_bias_gradient(const ConvCase *layer, const void *gradient, j3d_dtype dtype,
                              ConvVerdict *verdict) {
  const int64_t outputs = conv_case_outputs(layer)->count;
  Judge judge =
      judge_open(&(ConvCase){.tf32 = false}, gradient, dtype, layer->out_channels, outputs, verdict);
  for (int channel = 0; channel < layer->out_channels; channel++) {
    Sum sum = {0};
    for (int64_t row = 0; row < outputs; row++)
      add_term(&sum, value_load(layer->dtype, layer->grad_output, row * layer->out_channels + channel));
    judge_value(&judge, 0, channel, sum, sum.value);
  }
}
