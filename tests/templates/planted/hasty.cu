// Sampling that is fast because it is wrong, in the way that FLAW picks. A thread a sample.
J3D_RANGE(FLAW, 0, 0, 4);
J3D_TYPE(Element, f32);
J3D_RANGE(DIMS, 3, 3, 3);

#include "fps/fps.h"

enum { FIRST_POINTS, WRITES_NOTHING, CRASHES, HANGS, DOES_NOT_COMPILE };
static_assert(FLAW != DOES_NOT_COMPILE, "planted");

J3D_KERNEL(hasty, FpsArgs, 128, 0) {
  if (FLAW == FIRST_POINTS && thread_index() < args.samples)
    static_cast<int *>(args.indices)[block_index() * args.index_stride + thread_index()] = thread_index();
  if (FLAW == CRASHES)
    atomic_store(const_cast<int *>(args.device_rows), 1);
  while (FLAW == HANGS && *static_cast<volatile int *>(args.indices) != 0) {
  }
}
