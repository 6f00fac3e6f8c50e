// A thread takes a point, and a wave shares the search for the boxes near its points.
J3D_CONST(THREADS, 128);
J3D_CONST(FRAME_BYTES, THREADS * 32);

#include "boxes/scene.cuh"

J3D_KERNEL(points_in_boxes, PointsInBoxesArgs, THREADS, FRAME_BYTES) {
  follow_previous_launch();
  check_offsets<THREADS>(args.scene);
  const i64 row = global_thread_index(THREADS);
  if (args.mask.data && row < args.scene.rows)
    for (int box = 0; box < args.scene.box_count; box++)
      row_of<unsigned char>(args.mask, box)[row] = false;

  int first = -1;
  for_each_box_holding(args.scene, row, shared_memory<Frame[THREADS], FRAME_BYTES>(),
                       [&](int box, i64, Point) {
                         first = first < 0 ? box : first;
                         if (args.mask.data)
                           row_of<unsigned char>(args.mask, box)[row] = true;
                       });
  if (args.first && row < args.scene.rows)
    args.first[row] = first;
}
