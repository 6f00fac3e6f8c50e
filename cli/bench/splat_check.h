/* How far a job's results are from what they should be. The answers are worked out once, and then serve every
 * variant. */
#pragma once

#include "cli/jobs/splat_job.h"

enum { SPLAT_GRADIENTS = 6 };

/* On the host. */
typedef struct {
  float *image;                  /* NaN where the reference left a tile out */
  int32_t *radii;                /* NULL if the answers are not the reference's */
  j3d_splat_gradients gradients; /* if the job goes backward; its `image` is zero where the other is NaN */
} SplatAnswers;

/* From the float64 reference, on one tile in every `tile_step`. `upstream` is NULL for no gradients. */
bool splat_answers_from_reference(SplatAnswers *answers, const SplatJob *job, const j3d_splat_args *inputs,
                                  const float *upstream, int tile_step);
/* Zeroes `upstream` at the pixels where float32's rounding decides whether a sample is blended. Beside
 * needles a thousand pixels long, one such sample can outweigh all other errors. */
bool splat_leave_out_borderline(const SplatJob *job, const j3d_splat_args *inputs, float *upstream,
                                int tile_step);
void splat_answers_free(SplatAnswers *answers);

typedef struct {
  double image_rms, psnr_db;
  double image_outliers, radii_outliers; /* the shares that are more than 1e-4 off, and that differ */
  double gradients[SPLAT_GRADIENTS];     /* relative L2 */
} SplatErrors;

/* Runs a started job once, over poisoned outputs and with the upstream gradient that it has. */
bool splat_errors_measure(SplatErrors *errors, SplatJob *job, Session *session, const SplatAnswers *answers);
bool splat_errors_are_within_limits(const SplatErrors *errors, const SplatJob *job);

/* Adds them to the open JSON object. */
void splat_errors_describe(const SplatErrors *errors, const SplatJob *job);
