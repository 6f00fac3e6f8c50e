// A thread takes EACH elements of the output, a block apart, so that a wave reads adjacent channels.
J3D_TYPE(Element, f32, f16);
J3D_RANGE(NEIGHBORS, 3, 1, 16);
J3D_CHOICE(THREADS, 256, 128);
J3D_CHOICE(EACH, 1, 4);
J3D_CONST(PER_BLOCK, THREADS * EACH);
#include "acme_interpolate.h"

J3D_KERNEL(interpolate, acme_interpolate_call, THREADS, 0) {
  for (int turn = 0; turn < EACH; turn++) {
    const i64 element = i64(block_index()) * PER_BLOCK + turn * THREADS + thread_index();
    const i64 query = element / args.channels, channel = element % args.channels;
    if (query >= args.queries)
      return;
    const i32 *indices = tensor_row<i32>(args.indices, query);
    const f32 *weights = tensor_row<f32>(args.weights, query);
    f32 sum = 0;
    for (int i = 0; i < NEIGHBORS; i++)
      if (indices[i] >= 0 && indices[i] < args.points)
        sum += weights[i] * to_float(tensor_row<Element>(args.features, indices[i])[channel]);
    tensor_row<Element>(args.output, query)[channel] = from_float<Element>(sum);
  }
}
