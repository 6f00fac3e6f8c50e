/* The hooks of the operators on boxes that run on the host, and the checks that their launches share. */
#pragma once

#include <jit3d/operation.h>

j3d_hook box_overlap_reference, box_overlap_sample, box_overlap_aligned_reference, box_overlap_aligned_sample;
j3d_hook box_nms_reference, box_nms_verify, box_nms_sample;
j3d_hook points_in_boxes_reference, points_in_boxes_sample;
j3d_hook roi_grid_pool_reference, roi_grid_pool_backward_reference, roi_grid_pool_sample;
j3d_hook roi_point_pool_reference, roi_point_pool_sample;

j3d_status box_dims_check(int64_t dims, int64_t columns);
j3d_status equal_shares_check(int64_t batch, int64_t rows, const j3d_tensor *offsets);

/* Fills samples of `count` boxes each, of 5 or 7 columns. */
void boxes_generate(const j3d_tensor *boxes, int64_t count, uint64_t seed);
