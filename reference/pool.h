/* Pooling over a map's links, and its gradient, in float64. */
#pragma once

#include "reference/conv.h"

/* Pools the case's input and takes its output gradient back, so its two channel counts are equal. Either
 * result may be NULL. The verdicts have no `relative_l2`. False when out of memory. */
bool pool_check(const ConvCase *layer, j3d_pool_mode mode, const void *output, const void *grad_input,
                ConvVerdict *of_output, ConvVerdict *of_gradient);
