// A search's queries, and where their answers go.
#pragma once

#include "points/walk.cuh"

struct Query {
  Position at;
  int row;
};

DEVICE void begin_search(const SearchArgs &args) {
  follow_previous_launch();
  check_offsets<THREADS>(args.fault, IN_QUERY_OFFSETS, args.query_clouds);
}

// Places follow the curve, if the queries have been sorted or are the tree's own points.
DEVICE Query query_at(const SearchArgs &args, int place) {
  if (args.queries) {
    const int row = args.order ? int(args.order[place]) : place;
    return {position_at(args.queries, args.query_stride, row), row};
  }
  const TreePoint point = points_of(args.tree)[place];
  return {point.at,
          int(min(u32(point.row), u32(args.query_clouds.rows - 1)))}; // in case this is no such tree
}

DEVICE int index_of(const SearchArgs &args, const Span &cloud, int row) {
  return row - (args.global_indices ? 0 : cloud.begin);
}

DEVICE void store_nearest(const SearchArgs &args, const Span &cloud, int query_row, int place, u64 key) {
  args.indices[i64(query_row) * args.index_stride + place] =
      key < NO_DISTANCE ? index_of(args, cloud, int(u32(key))) : -1;
  if (args.squared_distances)
    args.squared_distances[i64(query_row) * args.distance_stride + place] = float_of_bits(leading(key));
}
