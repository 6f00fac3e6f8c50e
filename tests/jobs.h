/* Running the two operations through the public API, and holding them against the reference. */
#pragma once

#include "reference/conv.h"
#include "tests/support.h"

/* Random sites in two samples, about a third of the cells taken, in random order. */
Sites crowded_sites(Random *random, int dims, int64_t count);

/* `kernel` is as "3x3x3". Its arrays are kept until the test ends. */
ConvCase random_layer(Random *random, j3d_dtype dtype, int in_channels, int out_channels, const char *kernel,
                      int64_t sites);
void randomise_layer(ConvCase *layer, Random *random);

/* The plans last until the test ends. */
typedef struct {
  j3d_map_plan *map_plan;
  j3d_conv_plan *plan;
  j3d_map_args map_args;
  j3d_conv_args args;
} ConvRun;

j3d_conv_desc conv_desc(const ConvCase *layer, const char *variant);
ConvRun conv_set_up(const ConvCase *layer, const char *variant);
/* Builds the map, convolves, and gives the dense output on the host. */
void *conv_execute(const ConvRun *run);
void conv_expect_right(const ConvCase *layer, const void *output, const char *label);
/* All of the above, and no data fault. */
void conv_verify(const ConvCase *layer, const char *variant);

typedef struct {
  j3d_fps_plan *plan;
  j3d_fps_args args;
} FpsRun;

/* `points` is [clouds][count][3]. */
FpsRun fps_set_up(const float *points, int64_t clouds, int64_t count, int64_t samples, const char *variant);
int32_t *fps_execute(const FpsRun *run);
void fps_verify(const float *points, int64_t clouds, int64_t count, int64_t samples, const char *variant);

void expect_same_indices(const int32_t *actual, const int32_t *expected, int64_t count, const char *label);
