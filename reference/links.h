/* Which input feeds which output, straight from the definitions. False means out of memory. */
#pragma once

#include "reference/conv.h"

/* The grid of a regular or transposed case's outputs, with no sites. */
Sites links_output_grid(const ConvCase *layer);

/* The sites that a regular or transposed case reaches, in order of appearance. */
bool links_reach(const ConvCase *layer, Sites *reached);

typedef struct {
  int32_t input, output, tap; /* of the layer, so an inverse one has the map's two swapped */
} Link;

typedef struct {
  Link *items; /* the owner frees it */
  int64_t count;
} Links;

bool links_list(const ConvCase *layer, Links *links);
