/* Runs the rasterizer's cases on the device, and checks them against the reference. */
#pragma once

#include "tests/ops/splat/splat_case.h"

/* The two plans that most tests share, since each new one is seconds of compiling. */
extern const j3d_splat_desc INRIA_PLAN, GSPLAT_PLAN;

typedef struct {
  int lead, padding; /* floats before each tensor, and after each of its rows */
} SplatSpacing;

typedef struct {
  SplatCase host, device;
  SplatSpacing spacing;
  j3d_splat_plan *plan; /* lasts until the next job's, or the end of the test */
} SplatJob;

/* Uploads the inputs. The outputs, the state and all gaps are NaN, and there is room for the pairs. */
SplatJob splat_set_up(const SplatCase *splat);
SplatJob splat_set_up_spaced(const SplatCase *splat, SplatSpacing spacing);

void splat_set_capacity(SplatJob *job, int64_t pairs);
/* Replaces the inputs with those of a case of the same shape, and the outputs with NaN. */
void splat_reload(SplatJob *job, const SplatCase *splat);

/* The forward call, and the backward one if it is planned. */
void splat_queue(const SplatJob *job, j3d_stream stream);
/* Asserts that nothing was written outside the outputs and the state. */
SplatCase splat_download(const SplatJob *job);
j3d_splat_pairs splat_pairs(const SplatJob *job);
/* Queues, checks and downloads. */
SplatCase splat_run(const SplatJob *job);

/* What the reference makes of a case. On a borderline pixel, rounding decides whether a sample is blended. */
typedef struct {
  SplatCase wanted;
  const bool *borderline; /* [V, height, width] */
} SplatExpectation;

/* Zeroes the case's upstream gradients on the borderline pixels, so call it before uploading. */
SplatExpectation splat_expectation(SplatCase *splat);
void splat_expect(const SplatCase *got, const SplatExpectation *expectation);

/* All of the above. Gives the device's results. */
SplatCase splat_verify(SplatCase splat);

void splat_expect_same_bits(const SplatCase *got, const SplatCase *wanted, SplatRole role);
/* The images hold the background alone, and the gradients are zero. */
void splat_expect_blank(const SplatCase *got);
/* How many of the V * N have a radius. */
int splat_count_visible(const SplatCase *got);
