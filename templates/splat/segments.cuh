// One wave would take too long over a long bin's patch, so the bin's sorted pairs are cut into segments, each
// of which is walked as a bin is. A segment first finds how much light it lets through, and multiplies that
// of those before it into the light that reaches it. Then it blends, and leaves its sums, to which those of
// the farther segments are added last. So the nearest has the image, and the next one what lies behind a
// segment.
#pragma once

// Those of one bin, from near to far.
struct Segments {
  u32 first, end;

  static DEVICE Segments unpacked(u32 both) { return {both >> 16, both & 0xffff}; }
  DEVICE u32 packed() const { return first << 16 | end; }
};
