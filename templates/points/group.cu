// Gathering rows by lists of indices. Where channels come last, a team of threads copies an entry's row, or
// mixes a query's. Where they come first, a thread takes a slab of one entry's channels, so that a wave
// writes adjacent entries. group_backward.cuh has the gradients.
#include "points/entries.cuh"

J3D_KERNEL(group_channels_last, GroupArgs, THREADS, 0) {
  begin_with_checks<THREADS>(args);
  const Team team(args);
  if (team.item >= args.entries)
    return;
  const int entry = int(team.item), row[] = {checked_row(args, entry)};
  for (int channel = team.first_channel; channel < args.channels; channel += team.channel_step) {
    Quad quad[1];
    load_quads(args, args.features, row, channel, 0, quad);
    store_quad(args, args.results, entry, channel, quad[0]);
  }
}

J3D_KERNEL(group_channels_first, GroupArgs, THREADS, 0) {
  begin_with_checks<THREADS>(args);
  const u32 slabs = ceil_div<u32>(args.channels, SLAB);
  const int entry = int(block_index() / slabs) * THREADS + thread_index();
  const int first_channel = int(block_index() % slabs) * SLAB;
  if (entry >= args.entries)
    return;
  const int row = checked_row(args, entry), present = args.channels - first_channel;
  int rows[SLAB / QUAD];
#pragma unroll
  for (int &each : rows)
    each = row;
  Quad quads[SLAB / QUAD];
  load_quads(args, args.features, rows, first_channel, QUAD, quads);
  Element *channel = strided_channels(args, entry) + i64(first_channel) * args.samples;
#pragma unroll
  for (int i = 0; i < SLAB; i++, channel += args.samples)
    if (i < present)
      *channel = quads[i / QUAD].at[i % QUAD];
}

J3D_KERNEL(group_mix, GroupArgs, THREADS, 0) {
  begin_with_checks<THREADS>(args);
  const Team team(args);
  if (team.item >= args.query_clouds.rows)
    return;
  const int query = int(team.item), end = (query + 1) * args.samples;
  const Span cloud = cloud_of_query(args, query);
  for (int channel = team.first_channel; channel < args.channels; channel += team.channel_step) {
    Sums sums = {};
    for (int entry = query * args.samples; entry < end; entry += LOADS) {
      int rows[LOADS];
      float weights[LOADS];
      Quad quads[LOADS];
#pragma unroll
      for (int i = 0; i < LOADS; i++) {
        rows[i] = row_named(cloud, entry + i < end ? args.indices[entry + i] : -1);
        weights[i] = entry + i < end ? args.weights[entry + i] : 0;
      }
      load_quads(args, args.features, rows, channel, 0, quads);
#pragma unroll
      for (int i = 0; i < LOADS; i++)
        add_to(sums, quads[i], rows[i] < 0 ? 0 : weights[i]);
    }
    store_quad(args, args.results, query, channel, rounded(sums));
  }
#pragma unroll 1
  for (int entry = query * args.samples + team.first_channel / QUAD; entry < end;
       entry += team.channel_step / QUAD)
    check_index(args, cloud, entry);
}

#include "points/group_backward.cuh"
#include "points/vector_pool.cuh"
