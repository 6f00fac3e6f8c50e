/* Points to voxels, on the device or in plain C, with the same bits from both on every run:
 *  - an axis has round((range_max - range_min) / voxel_size) cells, halves going up, and a point lies in
 *    cell floor((p - range_min) / voxel_size), with every operation rounded to f32;
 *  - a point outside the grid, or with a coordinate that is not finite, is dropped;
 *  - voxels are numbered by their first points, and each keeps its `max_points` earliest;
 *  - once there are `max_voxels`, points of new cells are dropped, while the other voxels keep filling;
 *  - a mean is the kept points summed in order in f32, divided by their number, and rounded to the dtype. */
#ifndef JIT3D_VOXELIZE_H
#define JIT3D_VOXELIZE_H

#include "core.h"
#include "spconv.h"

typedef struct j3d_voxelize_plan j3d_voxelize_plan;

typedef struct j3d_voxelize_desc {
  size_t size;
  int32_t dims;                   /* 1 to 4: the first columns of a point are its x, y, z... */
  float voxel_size[J3D_MAX_DIMS]; /* these three are in the order of those columns */
  float range_min[J3D_MAX_DIMS];
  float range_max[J3D_MAX_DIMS];
  int32_t max_points; /* per voxel: 1 to 65536. On the device, time grows with the most that a voxel keeps */
  j3d_dtype dtype;    /* of `means`: f16, bf16 or f32. Default: f32 */
  int32_t xyz_order;  /* write coordinates in the order of the columns. Default: reversed, as z, y, x */
  int32_t empty_mean; /* fill the unused places of `voxels` with the voxel's mean. Default: with zeros */
} j3d_voxelize_desc;

/* The cells on each of the `dims` axes, in the order of the coordinates: the `shape` of a map. An axis has
 * at least 1 and fewer than 2^31, and the grid fewer than 2^63. */
J3D_API j3d_status j3d_voxelize_shape(const j3d_voxelize_desc *desc, int32_t shape[J3D_MAX_DIMS]);

/* Every output is optional: leave it all zero. None may overlap another or an input, and a row must be under
 * 2 GiB. Rows past those in use are not written, and an output's `device_rows` is not read, so it may point
 * to `voxel_count`. */
typedef struct j3d_voxelize_args {
  size_t size;
  j3d_tensor points;       /* in: f32 [up to 2^28 points, channels], with `dims` to 65536 channels */
  int64_t max_voxels;      /* up to 2^28; 0 keeps none */
  int32_t sample;          /* for the sample column of `coords`; not negative */
  j3d_tensor coords;       /* out: i32 [max_voxels, dims], or [max_voxels, 1 + dims] with the sample first */
  j3d_tensor means;        /* out: [max_voxels, channels] */
  j3d_tensor voxels;       /* out: f32 [max_voxels, max_points * channels], the kept points and padding */
  j3d_tensor point_counts; /* out: i32 [max_voxels, 1], the points that each voxel kept */
  j3d_tensor voxel_ids;    /* out: i32 [points, 1], each point's voxel even if that was full; -1 if dropped */
  int32_t *voxel_count;    /* out: the rows in use */
  int32_t *uncapped_count; /* out: the voxels that there would be without `max_voxels` */
  void *workspace;         /* device memory, aligned to 16 bytes */
  size_t workspace_bytes;
} j3d_voxelize_args;

/* ---- In plain C ---- */

/* Every pointer in `args` is to host memory, the points' `device_rows` included, and the workspace is not
 * used. It needs no context, GPU or compiler, and keeps no state: any thread or forked child may call it. */
J3D_API j3d_status j3d_voxelize_cpu(const j3d_voxelize_desc *desc, const j3d_voxelize_args *args);

/* ---- On the device ---- */

/* May compile. The plan is immutable: any threads and streams may share it. */
J3D_API j3d_status j3d_voxelize_plan_create(j3d_context *context, const j3d_voxelize_desc *desc,
                                            j3d_voxelize_plan **plan);
J3D_API void j3d_voxelize_plan_destroy(j3d_voxelize_plan *plan);

/* The workspace for up to `points` points, whatever the outputs: about 56 bytes a point. */
J3D_API j3d_status j3d_voxelize_workspace_bytes(const j3d_voxelize_plan *plan, int64_t points, size_t *bytes);

/* Every pointer in `args` is to device memory. Only queues work, so it can be captured in a graph. Reaching
 * `max_voxels` is not a fault: `uncapped_count` shows it. A point count on the device that is outside the
 * capacity is clamped, and j3d_check reports it. */
J3D_API j3d_status j3d_voxelize(const j3d_voxelize_plan *plan, const j3d_voxelize_args *args,
                                j3d_stream stream);

#endif
