#include "reference/pool.h"

#include <math.h>
#include <stdlib.h>

#include "reference/links.h"
#include "reference/values.h"

typedef struct {
  double value, magnitude; /* of its terms together; 0 if it must be exact */
  int terms;
} Pooled;

static void add_term(Pooled *sum, double term) {
  *sum = (Pooled){sum->value + term, sum->magnitude + fabs(term), sum->terms + 1};
}

static void pool(const ConvCase *layer, j3d_pool_mode mode, const Links *links, int *inputs_read,
                 Pooled *output, Pooled *grad_input) {
  const int64_t channels = layer->in_channels;
  for (int64_t i = 0; i < links->count; i++)
    inputs_read[links->items[i].output]++;
  for (int64_t i = 0; mode == J3D_POOL_MAX && i < conv_case_outputs(layer)->count * channels; i++)
    output[i].value = -INFINITY;

  for (int backward = 0; backward < 1 + (layer->grad_output != NULL); backward++)
    for (int64_t i = 0; i < links->count * channels; i++) {
      const Link link = links->items[i / channels];
      const int64_t from = link.input * channels + i % channels, to = link.output * channels + i % channels;
      const double input = value_load(layer->dtype, layer->input, from),
                   gradient = backward ? value_load(layer->dtype, layer->grad_output, to) : 0;
      if (mode == J3D_POOL_AVERAGE)
        add_term(backward ? &grad_input[from] : &output[to],
                 (backward ? gradient : input) / inputs_read[link.output]);
      else if (!backward && (isnan(input) || input > output[to].value))
        output[to].value = input;
      else if (backward && input == output[to].value)
        add_term(&grad_input[from], gradient);
    }
}

static double error_in_tolerances(j3d_dtype dtype, Pooled exact, double actual) {
  if (isnan(exact.value) || isnan(actual) || !exact.magnitude)
    return actual == exact.value || (isnan(exact.value) && isnan(actual)) ? 0 : INFINITY;
  const double rounding = fmax(value_rounding(dtype) * fabs(exact.value), 0x1p-25);
  return fabs(actual - exact.value) / (rounding + 0x1p-24 * (exact.terms + 1) * exact.magnitude);
}

static ConvVerdict judge(const ConvCase *layer, const Pooled *expected, const void *values, int64_t rows) {
  const int channels = layer->in_channels;
  ConvVerdict verdict = {0};
  for (int64_t i = 0; i < rows * channels; i++) {
    const double actual = value_load(layer->dtype, values, i),
                 error = error_in_tolerances(layer->dtype, expected[i], actual);
    if (error > verdict.worst)
      verdict = (ConvVerdict){.worst = error,
                              .row = i / channels,
                              .channel = (int)(i % channels),
                              .expected = expected[i].value,
                              .actual = actual};
  }
  return verdict;
}

bool pool_check(const ConvCase *layer, j3d_pool_mode mode, const void *output, const void *grad_input,
                ConvVerdict *of_output, ConvVerdict *of_gradient) {
  const int64_t inputs = layer->sites.count, outputs = conv_case_outputs(layer)->count;
  Pooled *pooled = calloc(outputs * layer->in_channels + 1, sizeof *pooled),
         *gradient = calloc(inputs * layer->in_channels + 1, sizeof *gradient);
  int *inputs_read = calloc(outputs + 1, sizeof *inputs_read);
  Links links;
  const bool fine = links_list(layer, &links) && pooled && gradient && inputs_read;
  if (fine) {
    pool(layer, mode, &links, inputs_read, pooled, gradient);
    *of_output = judge(layer, pooled, output, output ? outputs : 0);
    *of_gradient = judge(layer, gradient, grad_input, grad_input ? inputs : 0);
  }
  free(links.items);
  free(inputs_read);
  free(gradient);
  free(pooled);
  return fine;
}
