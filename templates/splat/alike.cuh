// Neighbouring pairs often share a bin, and then one lane goes to its counter for them all.
#pragma once

#include "splat/splat.h"

struct Alike {
  LaneMask lanes;
  bool is_leader; // never of pairs that reach no patch

  DEVICE explicit Alike(const SplatEntry &entry)
      : lanes(wave_match(entry.patches ? entry.bin : ~0u)),
        is_leader(entry.patches && !(lanes & lanes_below())) {}
};
