// Tables are read and written four taps at a time. The template declares TAPS first.
#pragma once

#include "spconv/map.h"

J3D_CONST(QUADS, ceil_div(TAPS, 4));
J3D_CONST(TABLE_WIDTH, 4 * QUADS);

// False if the map has been rebuilt with other sizes. It has no branches, so that its loads overlap others.
DEVICE bool still_fits(const MapView &map) {
  const TableState(&tables)[2] = map.state->tables;
  return (tables[FORWARD].capacity == map.capacities[FORWARD]) &
         (tables[REVERSE].capacity == map.capacities[REVERSE]) &
         ((map.outputs < 0) | (map.outputs == tables[FORWARD].rows));
}

using Quad = Vector<int, 4>;
DEVICE Quad no_links() { return {{-1, -1, -1, -1}}; }

DEVICE Quad load_quad(const int *table, int row, int quad) {
  return reinterpret_cast<const Quad *>(table)[i64(row) * QUADS + quad];
}

DEVICE void store_quad(int *table, int row, int quad, const Quad &links) {
  reinterpret_cast<Quad *>(table)[i64(row) * QUADS + quad] = links;
}

DEVICE u32 taps_in(const Quad &links) {
  u32 taps = 0;
#pragma unroll
  for (int i = 0; i < 4; i++)
    taps |= u32(links.at[i] >= 0) << i;
  return taps;
}

// Groups are equal runs of taps: three groups of a 3x3x3 kernel are its z planes. The middle one is launched
// first, since most rows have taps in it.
struct TapRange {
  int first, end;
  DEVICE TapRange(int launch, int launches) {
    const int group = launches == 3 ? (launch + 1) % 3 : launches - 1 - launch;
    first = boundary(group, launches);
    end = boundary(group + 1, launches);
  }
  DEVICE bool has(int tap) const { return tap >= first && tap < end; }

private:
  static DEVICE int boundary(int group, int groups) {
    return groups == 3 ? group * TAPS / 3 : groups == 2 ? group * TAPS / 2 : group * TAPS;
  }
};
