# What a LiDAR detector does with boxes: assigning targets, suppressing proposals and detections, and pooling RoIs.
version: 1
problems:
  - {operation: box_overlap, size: 65536}
  - {operation: box_nms, size: [4096, 9000]}
  - {operation: points_in_boxes}
  - {operation: roi_pool}
