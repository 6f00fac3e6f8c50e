/* Pictures as 8-bit RGB PNG files. */
#pragma once

#include "formats/io/report.h"

/* `planes` is [3][height][width], and is clamped to 0..1. The file appears whole or not at all. */
bool png_write(const char *path, const float *planes, int32_t width, int32_t height);

/* The same, as outputs_write_at_once writes. */
bool png_write_at_once(const char *path, const float *planes, int32_t width, int32_t height);
