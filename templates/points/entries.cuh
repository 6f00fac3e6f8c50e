// What grouping and its gradient share: the row that an entry names, and rows as quads of channels.
#pragma once

J3D_TYPE(Element, f32, f16, bf16);
J3D_CHOICE(THREADS, 256, 128);
J3D_CHOICE(LOADS, 4, 2, 8); // rows in flight, where a thread sums several

#include "points/clouds.cuh"
#include "points/group.h"

using Quad = Vector<Element, QUAD>;
using Words = Vector<u32, sizeof(Quad) / 4>; // a quad that stays packed between its load and its use
using Sums = Vector<float, QUAD>;

template <int BLOCK> DEVICE void begin_with_checks(const GroupArgs &args) {
  follow_previous_launch();
  check_offsets<BLOCK>(args.fault, IN_OFFSETS, args.clouds);
  check_offsets<BLOCK>(args.fault, IN_QUERY_OFFSETS, args.query_clouds);
}

DEVICE int query_of(const GroupArgs &args, int entry) { return int(u32(entry) / u32(args.samples)); }

DEVICE Span cloud_of_query(const GroupArgs &args, int query) {
  return span_of(args.clouds, cloud_of(args.query_clouds, query));
}

// -1 for none.
DEVICE int row_named(const Span &cloud, int index) {
  return u32(index) < u32(cloud.end - cloud.begin) ? cloud.begin + index : -1;
}

// Callers that make an empty list name point 0 do so in empty clouds too.
DEVICE void check_index(const GroupArgs &args, const Span &cloud, int entry) {
  check_entry(args.fault, IN_INDICES, entry, args.indices[entry], -1, max(cloud.end - cloud.begin - 1, 0));
}

DEVICE int checked_row(const GroupArgs &args, int entry) {
  const Span cloud = cloud_of_query(args, query_of(args, entry));
  const int row = row_named(cloud, args.indices[entry]);
  if (row < 0)
    check_index(args, cloud, entry);
  return row;
}

DEVICE int cell_count(const VectorGrid &grid) { return grid.sides[0] * grid.sides[1] * grid.sides[2]; }

// The row of the results that a weighted entry adds to, or -1.
DEVICE int result_of(const GroupArgs &args, int entry) {
  if (!args.grid.dealt)
    return query_of(args, entry);
  const int cell = args.grid.dealt[entry], cells = cell_count(args.grid);
  return u32(cell) < u32(cells) ? query_of(args, entry) * cells + cell : -1;
}

// Where channels come first: the entry's first, from which the others are `samples` apart.
DEVICE Element *strided_channels(const GroupArgs &args, int entry) {
  return static_cast<Element *>(args.results.data) +
         i64(query_of(args, entry)) * (args.channels - 1) * args.samples + entry;
}

// A team of threads takes an item, such as a row, and each of them every so many quads of it.
struct Team {
  i64 item;
  int first_channel, channel_step;

  DEVICE explicit Team(const GroupArgs &args)
      : item(global_thread_index(THREADS) >> args.team_bits),
        first_channel(QUAD * (thread_index() & ((1 << args.team_bits) - 1))),
        channel_step(QUAD << args.team_bits) {}
};

// Quad i is of `rows[i]`, or zeros if that is negative, and from `channel + i * step`. All are in flight at
// once.
template <int COUNT>
DEVICE void load_quads(const GroupArgs &args, const Matrix &matrix, const int (&rows)[COUNT], int channel,
                       int step, Quad (&quads)[COUNT]) {
  const Element *first = static_cast<const Element *>(matrix.data) + channel;
  const auto start = [&](int i) { return row_at(first, rows[i], matrix.stride_bytes) + i * step; };
  const auto has = [&](int i, int j) { return rows[i] >= 0 && channel + i * step + j < args.channels; };
  if (args.is_aligned) {
    Words words[COUNT] = {};
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (has(i, 0))
        words[i] = *reinterpret_cast<const Words *>(start(i));
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      quads[i] = reinterpret_cast<const Quad &>(words[i]);
    return;
  }
#pragma unroll
  for (int i = 0; i < COUNT * QUAD; i++)
    quads[i / QUAD].at[i % QUAD] = has(i / QUAD, i % QUAD) ? start(i / QUAD)[i % QUAD] : Element{};
}

DEVICE void store_quad(const GroupArgs &args, const Matrix &matrix, int row, int channel, const Quad &quad) {
  Element *start = row_at(static_cast<Element *>(matrix.data), row, matrix.stride_bytes) + channel;
  if (args.is_aligned) {
    *reinterpret_cast<Quad *>(start) = quad;
    return;
  }
#pragma unroll
  for (int i = 0; i < QUAD; i++)
    if (channel + i < args.channels)
      start[i] = quad.at[i];
}

template <typename T> DEVICE void add_to(Sums &sums, const Vector<T, QUAD> &term, float weight = 1) {
#pragma unroll
  for (int i = 0; i < QUAD; i++)
    sums.at[i] = multiply_add(to_float(term.at[i]), weight, sums.at[i]);
}

DEVICE Quad rounded(const Sums &sums) {
  Quad quad;
#pragma unroll
  for (int i = 0; i < QUAD; i++)
    quad.at[i] = from_float<Element>(sums.at[i]);
  return quad;
}
