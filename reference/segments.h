/* Segments of rows, by comparison sorting and in float64. Tensors are dense and in host memory, and their
 * indices are in range. */
#pragma once

#include <stdbool.h>

#include <jit3d/operation.h>
#include <jit3d/ops/segment_map.h>
#include <jit3d/ops/segment_reduce.h>

/* These two are false if memory runs out. */
bool segments_map(const j3d_segment_map_call *call);
bool segments_order(const j3d_segment_order_call *call);

/* `reduce` is the field of that name. */
void segments_reduce(int64_t reduce, const j3d_segment_reduce_call *call);
void segments_reduce_backward(int64_t reduce, const j3d_segment_reduce_backward_call *call);
