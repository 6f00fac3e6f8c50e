/* sRGB's transfer function, for scenes whose colours are linear light. */
#pragma once

#include <math.h>

static inline double srgb_of_linear(double light) {
  return light <= 0.0031308 ? 12.92 * light : 1.055 * pow(light, 1 / 2.4) - 0.055;
}

static inline double linear_of_srgb(double level) {
  return level <= 0.04045 ? level / 12.92 : pow((level + 0.055) / 1.055, 2.4);
}
