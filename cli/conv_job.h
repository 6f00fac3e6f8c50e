/* One convolution layer through the public API, as `conv`, `bench` and `demo` all run it. */
#pragma once

#include "cli/array.h"
#include "cli/session.h"
#include "reference/conv.h"

/* `coords` is [sites, 1 + dims], or [sites, dims] for one sample. The grid is the smallest that holds them.
 */
bool sites_from_array(const Array *coords, int dims, Sites *sites);

/* A 3x3x3 layer with random values. Its sites are a file of integer coordinates or of points to voxelise, or
 * with a NULL path a generated sweep of `count`. */
bool conv_case_for_timing(const char *path, int64_t count, j3d_dtype dtype, int channels, ConvCase *layer);

typedef struct {
  const ConvCase *layer;
  j3d_map_plan *map_plan;
  j3d_conv_plan *plan;
  j3d_map_args map_args;
  j3d_map map;
  j3d_conv_args args;
  j3d_choice choice;
} ConvJob;

/* Puts the layer's tensors on the device. */
bool conv_job_upload(ConvJob *job, Session *session, const ConvCase *layer);

/* Plans, and queues the map and one convolution. `variant` may be NULL. */
bool conv_job_start(ConvJob *job, Session *session, const char *variant);

/* `state` is the job, as session_time passes it. */
j3d_status conv_job_build_map(void *state);
j3d_status conv_job_convolve(void *state);

/* Compares a spread of the output's rows with the float64 reference. */
bool conv_job_check(ConvJob *job, Session *session, ConvVerdict *verdict);

/* Destroys the plans. The job can then be started again. */
void conv_job_end(ConvJob *job);
