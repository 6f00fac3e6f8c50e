// Finding a cloud's rows and a row's cloud. Both stay in range whatever the offsets hold.
#pragma once

#include "common/fault.cuh"
#include "points/clouds.h"

struct Span {
  int begin, end;
};

DEVICE int start_of(const Clouds &clouds, int cloud) {
  return clouds.offsets ? int(min(u32(clouds.offsets[cloud]), u32(clouds.rows))) : cloud * clouds.share;
}

DEVICE Span span_of(const Clouds &clouds, int cloud) {
  const int begin = start_of(clouds, cloud);
  return {begin, max(begin, start_of(clouds, cloud + 1))};
}

DEVICE int cloud_of(const Clouds &clouds, int row) {
  if (clouds.count > 1 && !clouds.offsets)
    return int(u32(row) / u32(clouds.share));
  int low = 0;
  for (int high = clouds.count; high - low > 1;) {
    const int middle = (low + high) / 2;
    const bool has_begun = clouds.offsets[middle] <= row;
    low = has_begun ? middle : low;
    high = has_begun ? high : middle;
  }
  return low;
}

// The grid's first wave reports offsets that do not rise from 0 to the rows. `array` is their name.
template <int THREADS> DEVICE void check_offsets(Fault *fault, int array, const Clouds &clouds) {
  if (!clouds.offsets || global_thread_index(THREADS) >= WAVE)
    return;
#pragma unroll 1
  for (int i = lane_index(); i <= clouds.count; i += WAVE) {
    const int least = i == clouds.count ? clouds.rows : i ? clouds.offsets[i - 1] : 0;
    check_entry(fault, array, i, clouds.offsets[i], least, i ? clouds.rows : 0);
  }
}
