/* One convolution through the public API, for the verbs that run them. */
#pragma once

#include "cli/session.h"
#include "formats/array.h"
#include "reference/conv.h"

/* Rows of integers, with or without the sample in front. The grid is the smallest that holds them. */
bool sites_from_array(const Array *coords, int dims, Sites *sites);

typedef struct {
  const ConvCase *layer;
  j3d_map_plan *map_plan;
  j3d_conv_plan *plan;
  j3d_map_args map_args;
  j3d_map map;
  j3d_conv_args args;
  j3d_conv_backward_args backward;
  j3d_choice choice; /* of the weight gradient, if the layer goes backward */
} ConvJob;

/* The layer has no residual and is not inverse. Puts its tensors on the device. A map that finds its own
 * outputs gets room for a quarter more than there are. */
bool conv_job_upload(ConvJob *job, Session *session, const ConvCase *layer);

/* Plans, and queues the map and one pass. `variant` may be NULL, and is the one that `choice` tells of. */
bool conv_job_start(ConvJob *job, Session *session, const char *variant);

/* `state` is the job, as session_time passes it. Convolving includes the gradients if the layer has them. */
j3d_status conv_job_build_map(void *state);
j3d_status conv_job_convolve(void *state);
j3d_status conv_job_build_and_convolve(void *state);

/* Compares the output sites, and a spread of each result, with the float64 reference. */
bool conv_job_check(const ConvJob *job, Session *session);

/* The same for an output from elsewhere. */
bool conv_output_check(const ConvCase *layer, Session *session, const j3d_tensor *output);

/* Destroys the plans. The job can then be started again. */
void conv_job_end(ConvJob *job);
