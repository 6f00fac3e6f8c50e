/* A chain of convolutions as a network file, with a scale, a bias and a ReLU on each. */
#pragma once

#include "reference/conv.h"

/* Its inputs are the first layer's features and sites. It gives the last layer's features, or with
 * `shows_all` every layer's. The caller frees `*file`. */
bool backbone_file_make(const ConvCase *layers, int count, bool shows_all, void **file, size_t *bytes);
