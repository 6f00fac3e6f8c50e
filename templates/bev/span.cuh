// Where a map lists a cell's points.
#pragma once

#include "bev/map.h"

struct Span {
  int start, length;
};

DEVICE u32 pack_span(const BevMap &map, const Span &span) {
  return u32(span.start) << map.length_bits | span.length;
}

DEVICE Span span_of(const BevMap &map, int cell) {
  const u32 word = map.spans[cell];
  return {int(word >> map.length_bits), int(word & ((1u << map.length_bits) - 1))};
}

DEVICE int piece_count(const BevMap &map) { return int(min(map.counts[0], u32(map.piece_capacity))); }
