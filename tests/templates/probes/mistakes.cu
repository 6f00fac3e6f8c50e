// One block passes the input through shared memory and multiplies it by ones, with one mistake or none. Only
// the host backend runs the mistakes.
J3D_RANGE(MISTAKE, 0, 0, 7);

#include "prelude/warpgroup.cuh"
#include "probes/probe.h"

enum { NONE, NO_BARRIER, NO_COPY_WAIT, NO_PRODUCT_WAIT, SPLIT_WAVE, ENDLESS_SPIN, MISALIGNED, OUT_OF_BOUNDS };

using Ones = Vector<u32, 4>;

J3D_KERNEL(mistakes, ProbeArgs, 128, 8192) {
  auto &ones = shared_memory<Ones[512], 8192>();
  const auto *source =
      reinterpret_cast<const Ones *>(static_cast<const char *>(args.input) + (MISTAKE == MISALIGNED ? 4 : 0));
  for (int i = thread_index(); i < 512; i += 128)
    start_copy(&ones[0] + i + (MISTAKE == OUT_OF_BOUNDS), source, true);
  commit_copies();
  if (MISTAKE != NO_COPY_WAIT)
    wait_copies<0>();
  if (MISTAKE == SPLIT_WAVE && thread_index() % 2)
    sync_wave();
  while (MISTAKE == ENDLESS_SPIN && atomic_load(static_cast<const int *>(args.input)))
    yield();
  warpgroup::publish_operands();
  if (MISTAKE != NO_BARRIER)
    sync_block();

  warpgroup::Sums<32> sums = {};
  warpgroup::start_product<f16>(sums, ones, ones);
  const float early = sums.at[0];
  warpgroup::finish_products(sums);
  static_cast<float *>(args.output)[thread_index()] = MISTAKE == NO_PRODUCT_WAIT ? early : sums.at[0];
}
