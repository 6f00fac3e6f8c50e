// A thread a pair of floats: rounds them to Element and widens them again.
J3D_TYPE(Element, f16, bf16);

#include "probes/probe.h"

J3D_KERNEL(round_trip, ProbeArgs, 64, 0) {
  const int first = 2 * (block_index() * 64 + thread_index());
  const u32 word = pack<Element>(static_cast<const float *>(args.input) + first);
  static_cast<float *>(args.output)[first] = unpack<Element>(word, false);
  static_cast<float *>(args.output)[first + 1] = unpack<Element>(word, true);
}
