/* The benchmark of the training loss, which is a declared case under a name of its own. */
#include <stdio.h>

#include "cli/bench/bench.h"

enum { EMULATED_PIXELS = 1000, FULL_HD_PIXELS = 1920 * 1080 };

void bench_image_loss_name(const Bench *bench, char *name, size_t capacity) {
  snprintf(name, capacity, "train/loss/%s/fwd+bwd", session_is_emulated(bench->session) ? "1k" : "1080p");
}

bool bench_image_loss(const Bench *bench) {
  const int64_t pixels = session_is_emulated(bench->session) ? EMULATED_PIXELS : FULL_HD_PIXELS;
  return bench_case(bench, &(j3d_case){"bench", "planar", {"image_loss", "backward=1", pixels}});
}
