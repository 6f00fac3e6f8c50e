#include "reference/links.h"

#include <stdlib.h>

static int64_t at_least_one(int32_t value) { return value ? value : 1; }

/* The input cell that an output reads through a tap, or the output cell that an input feeds. False if there
 * is none that an int32 can hold. */
static bool follow_tap(const ConvCase *layer, const int32_t *from, int tap, bool towards_input, int32_t *to) {
  to[0] = from[0];
  for (int axis = layer->sites.dims - 1; axis >= 0; tap /= layer->kernel[axis--]) {
    const int64_t stride = at_least_one(layer->stride[axis]), dilation = at_least_one(layer->dilation[axis]);
    const int64_t offset = tap % layer->kernel[axis] * dilation - layer->padding[axis];
    int64_t position = from[1 + axis];
    if (layer->kind == J3D_SUBMANIFOLD)
      position += (tap % layer->kernel[axis] - layer->kernel[axis] / 2) * dilation;
    else if (towards_input == (layer->kind == J3D_REGULAR))
      position = position * stride + offset;
    else
      position = (position - offset) % stride ? -1 : (position - offset) / stride;
    if (position < 0 || position > INT32_MAX)
      return false;
    to[1 + axis] = (int32_t)position;
  }
  return true;
}

static int32_t output_extent(const ConvCase *layer, int axis) {
  const int64_t cells = layer->sites.shape[axis], kernel = layer->kernel[axis],
                padding = layer->padding[axis], stride = at_least_one(layer->stride[axis]);
  const int64_t slack = cells + 2 * padding - at_least_one(layer->dilation[axis]) * (kernel - 1) - 1;
  return (int32_t)(layer->kind == J3D_TRANSPOSED
                       ? (cells - 1) * stride - 2 * padding + kernel + layer->output_padding[axis]
                   : slack < 0 ? 0
                               : slack / stride + 1);
}

/* With no collector this only counts, repeats included. */
static int64_t visit_reached(const ConvCase *layer, const Sites *reached, SiteIndex *collector) {
  const int taps = conv_case_taps(layer);
  int64_t count = 0;
  for (int64_t row = 0; row < layer->sites.count; row++) {
    const int32_t *input = site_at(&layer->sites, row);
    int32_t output[1 + J3D_MAX_DIMS];
    for (int tap = 0; site_is_inside(&layer->sites, input) && tap < taps; tap++)
      if (follow_tap(layer, input, tap, false, output) && site_is_inside(reached, output)) {
        count++;
        if (collector)
          site_index_collect(collector, output);
      }
  }
  return count;
}

Sites links_output_grid(const ConvCase *layer) {
  Sites grid = {.dims = layer->sites.dims, .batch = layer->sites.batch};
  for (int axis = 0; axis < grid.dims; axis++)
    grid.shape[axis] = output_extent(layer, axis);
  return grid;
}

bool links_reach(const ConvCase *layer, Sites *reached) {
  *reached = links_output_grid(layer);
  SiteIndex collector;
  const bool opened = site_index_open_empty(&collector, reached, visit_reached(layer, reached, NULL));
  if (opened)
    visit_reached(layer, reached, &collector);
  site_index_close(&collector);
  return opened;
}

static int64_t source_row(const ConvCase *layer, const SiteIndex *index, const Sites *outputs, int64_t row,
                          int tap) {
  const int32_t *output = site_at(outputs, row);
  int32_t input[1 + J3D_MAX_DIMS];
  bool is_centre = layer->kind == J3D_SUBMANIFOLD;
  for (int axis = outputs->dims - 1, rest = tap; axis >= 0; rest /= layer->kernel[axis--])
    is_centre &= rest % layer->kernel[axis] == layer->kernel[axis] / 2;
  if (is_centre)
    return row;
  return site_is_inside(outputs, output) && follow_tap(layer, output, tap, true, input)
             ? site_index_find(index, input)
             : -1;
}

static bool append(Links *links, Link link) {
  if ((links->count & (links->count - 1)) == 0) {
    Link *items = realloc(links->items, (2 * links->count + 1) * sizeof *items);
    if (!items)
      return false;
    links->items = items;
  }
  links->items[links->count++] = link;
  return true;
}

bool links_list(const ConvCase *layer, Links *links) {
  const Sites *outputs = layer->kind == J3D_SUBMANIFOLD ? &layer->sites : &layer->out_sites;
  const int taps = conv_case_taps(layer);
  Sites inputs = layer->sites;
  SiteIndex index;
  *links = (Links){0};
  bool fine = site_index_open(&index, &inputs);
  for (int32_t output = 0; fine && output < outputs->count; output++)
    for (int tap = 0; fine && tap < taps; tap++) {
      const int32_t input = (int32_t)source_row(layer, &index, outputs, output, tap);
      fine = input < 0 ||
             append(links, layer->inverse ? (Link){output, input, tap} : (Link){input, output, tap});
    }
  site_index_close(&index);
  return fine;
}
