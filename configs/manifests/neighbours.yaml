# The searches and grouping of PV-RCNN, Voxel R-CNN, PointNet++ and Point Transformer V1 and V2.
version: 1
problems:
  # Key points, a level of voxels, and a whole scan or room.
  - {operation: neighbours, size: [4096, 32768, 131072, 1048576]}
  # 128 regions of 216 queries, for one sample and for four.
  - {operation: voxel_query, size: [27648, 110592]}
  - {operation: group, dtype: [f32, f16], size: [4096, 131072]}
