// The area that two rotated rectangles share.
//
// Clamping one's outline into the other leaves a closed curve that encloses just their intersection. Its area
// is a sum over four edges, each continuous in the corners. So there is no list of vertices to sort, and
// edges that coincide or are nearly parallel are no special case.
#pragma once

#include "boxes/box.cuh"

struct alignas(16) Footprint {
  f32 x, y;
  f32 reach; // a little more than half the diagonal; NaN if the box is empty
  int group; // boxes of different groups never meet
  f32 half_length, half_width;
  Direction direction;
};

DEVICE bool is_position(f32 value) { return magnitude(value) <= LARGEST_BOX_VALUE; }
DEVICE bool is_size(f32 value) { return value > 0 && value <= LARGEST_BOX_VALUE; }

// From a row of 5 or 7 columns.
DEVICE Footprint footprint_of(const f32 *box, int columns, bool ignore_heading = false) {
  const f32 x = box[0], y = box[1], length = box[columns / 2], width = box[columns / 2 + 1];
  const f32 heading = ignore_heading ? 0 : box[columns - 1];
  const bool is_solid =
      is_position(x) && is_position(y) && is_position(heading) && is_size(length) && is_size(width);
  const f32 reach = is_solid ? 0.5001f * quick_square_root(length * length + width * width) : not_a_number();
  return {x, y, reach, 0, length / 2, width / 2, direction_of(heading)};
}

DEVICE f32 area_of(const Footprint &box) { return unfused_multiply(2 * box.half_length, 2 * box.half_width); }

DEVICE bool may_meet(const Footprint &a, const Footprint &b) {
  const f32 x = b.x - a.x, y = b.y - a.y, reach = a.reach + b.reach;
  return (x * x + y * y < reach * reach) & (a.group == b.group);
}

DEVICE f32 clamped(f32 value, f32 bound) { return min_number(max_number(value, -bound), bound); }

// The mean of clamped(x, bound) as x goes from one value to another.
DEVICE f32 mean_clamped(f32 from, f32 to, f32 bound) {
  const f32 low = min_number(from, to), high = max_number(from, to);
  const f32 inner_low = clamped(low, bound), inner_high = clamped(high, bound);
  const f32 below = max_number(min_number(high, -bound) - low, 0), within = inner_high - inner_low,
            above = max_number(high - max_number(low, bound), 0);
  const f32 length = below + within + above;
  const f32 integral = bound * (above - below) + within * (inner_low + inner_high) / 2;
  return length > 1e-30f ? quick_divide(integral, length) : inner_low;
}

struct Corner {
  f32 x, y;
};

// The integral of x dy along an edge, once that is clamped into the box whose frame it is in.
DEVICE f32 edge_area(Corner from, Corner to, const Footprint &box) {
  const f32 first_y = clamped(from.y, box.half_width), last_y = clamped(to.y, box.half_width);
  const auto x_at = [&](f32 y) {
    return from.x + (to.x - from.x) * saturated(quick_divide(y - from.y, to.y - from.y));
  };
  return (last_y - first_y) * mean_clamped(x_at(first_y), x_at(last_y), box.half_length);
}

// Of footprints that may meet. It works in the smaller one's frame, where that one has no rounding error.
DEVICE f32 shared_area(const Footprint &one, const Footprint &other) {
  const bool is_smaller = area_of(one) <= area_of(other);
  const Footprint a = is_smaller ? Footprint(one) : Footprint(other),
                  b = is_smaller ? Footprint(other) : Footprint(one);
  const Direction u = a.direction, v = b.direction;
  const f32 x = (b.x - a.x) * u.cosine + (b.y - a.y) * u.sine,
            y = (b.y - a.y) * u.cosine - (b.x - a.x) * u.sine;
  const bool is_parallel = u.cosine == v.cosine && u.sine == v.sine; // so that equal boxes give exactly 1
  const f32 cosine = is_parallel ? 1 : u.cosine * v.cosine + u.sine * v.sine,
            sine = is_parallel ? 0 : u.cosine * v.sine - u.sine * v.cosine;

  // A separating axis gives exactly 0, where the sum would leave its rounding errors.
  const f32 along = magnitude(cosine), across = magnitude(sine);
  if (magnitude(x) >= a.half_length + along * b.half_length + across * b.half_width ||
      magnitude(y) >= a.half_width + across * b.half_length + along * b.half_width ||
      magnitude(x * cosine + y * sine) >= b.half_length + along * a.half_length + across * a.half_width ||
      magnitude(y * cosine - x * sine) >= b.half_width + across * a.half_length + along * a.half_width)
    return 0;

  const auto corner = [&](f32 forward, f32 left) {
    return Corner{x + (forward * cosine - left * sine), y + (forward * sine + left * cosine)};
  };
  const Corner front_left = corner(b.half_length, b.half_width),
               back_left = corner(-b.half_length, b.half_width),
               back_right = corner(-b.half_length, -b.half_width),
               front_right = corner(b.half_length, -b.half_width);
  const f32 area = edge_area(front_right, front_left, a) + edge_area(front_left, back_left, a) +
                   edge_area(back_left, back_right, a) + edge_area(back_right, front_right, a);
  return min_number(max_number(area, 0), area_of(a));
}

// Of two areas or volumes. It is at most 1.
DEVICE f32 over_union(f32 shared, f32 a, f32 b) {
  return shared > 0 ? exact_divide(shared, a + b - shared) : 0;
}
