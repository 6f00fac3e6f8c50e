/* The references of the operators on segments. */
#include "reference/segments.h"

#include "base/status.h"

j3d_hook segment_map_reference, segment_order_reference, segment_reduce_reference,
    segment_reduce_backward_reference;

j3d_status segment_map_reference(const j3d_run *run) {
  return segments_map(run->call) ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status segment_order_reference(const j3d_run *run) {
  return segments_order(run->call) ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status segment_reduce_reference(const j3d_run *run) {
  segments_reduce(((const j3d_segment_reduce_problem *)run->problem)->reduce, run->call);
  return J3D_OK;
}

j3d_status segment_reduce_backward_reference(const j3d_run *run) {
  segments_reduce_backward(((const j3d_segment_reduce_problem *)run->problem)->reduce, run->call);
  return J3D_OK;
}
