/* Runs BEV pooling on the device, and checks it against the reference. */
#pragma once

#include "tests/ops/bev/bev_case.h"

typedef struct {
  int lead, padding; /* elements before each tensor, and after each of its rows */
} BevSpacing;

typedef struct {
  j3d_bev_desc desc;
  j3d_bev_plan *plan;
  j3d_bev_map map;
  j3d_bev_source source;
  j3d_bev_args args;
  j3d_bev_gradients gradients;
  /* On the host, for the reference. The grid's gradient has its channels last. */
  int32_t *cells;
  float *features, *depth, *upstream;
} BevJob;

/* Plans, and uploads `source` and random values. Values that no kept point reads are infinite or NaN, as are
 * the outputs, the map, the workspace and a margin around everything. */
BevJob bev_set_up(j3d_bev_desc desc, const BevGeometry *geometry, j3d_bev_source source, BevSpacing spacing);
/* The same for dense tensors, and a source that describes the geometry. */
BevJob bev_set_up_from(j3d_bev_desc desc, const BevGeometry *geometry, BevOrigin origin);
void bev_tear_down(const BevJob *job);

/* For a test that has changed the job's values on the host. */
void bev_upload_values(const BevJob *job);
/* Copies dense host values to one of the job's tensors. */
void bev_upload(const j3d_tensor *tensor, const void *values);
/* A dense host copy. Asserts that nothing around the tensor's rows was written. */
void *bev_download(const j3d_tensor *tensor);

/* Gives what j3d_check then says. */
j3d_status bev_build(BevJob *job);

/* Each compares what is on the device with the reference. A gradient that the job leaves out is skipped. */
void bev_expect_grid(const BevJob *job);
void bev_expect_gradients(const BevJob *job);

/* Runs each pass that the built map serves, on poisoned outputs and workspace, and checks it. */
void bev_verify_passes(const BevJob *job);
/* Builds the map, spoils the source, verifies the passes and tears down. */
void bev_verify_job(BevJob job);
void bev_verify(j3d_bev_desc desc, const BevGeometry *geometry, BevOrigin origin);
void bev_verify_every_origin(j3d_bev_desc desc, const BevGeometry *geometry);

/* Pools a few times, each with a new map from another source or alignment, and expects the same bits each
 * time. */
void bev_expect_reproducible(j3d_bev_desc desc, const BevGeometry *geometry);
