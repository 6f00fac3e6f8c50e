// The gradients, without atomics. A stable sort brings each row's entries together as a run, and a team of
// threads sums each run and writes its row, listed or not. No thread sums many terms: the pieces that lie
// within one run are summed first, in two levels. Where channels come first, an entry's are far apart, so a
// block first turns a tile of entries into rows, and merges those that name the same one: lists repeat much,
// within themselves and each other.
#pragma once

#include "points/entries.cuh"

J3D_CONST(TILE, 256); // entries, and threads. The order of the sums depends on it, so it is not tuned
J3D_CONST(TILE_BYTES, TILE * (36 + 2) * 4);

DEVICE Sums *sums_at(const GroupArgs &args, float *rows, int row, int channel) {
  return reinterpret_cast<Sums *>(rows) + i64(row) * ceil_div<int>(args.channels, QUAD) + channel / QUAD;
}

// ---- Keys ----

J3D_KERNEL(group_list_entries, GroupArgs, THREADS, 0) {
  begin_with_checks<THREADS>(args);
  fill_words<THREADS>(args.zeroed, args.zeroed_vectors, 0);
  for (i64 entry = global_thread_index(THREADS); entry < args.entries; entry += i64(block_count()) * THREADS)
    args.keys[entry] = min(u32(checked_row(args, int(entry))), u32(args.clouds.rows));
}

struct Tile {
  Sums values[TILE][SLAB / QUAD + 1]; // the spare quad keeps the entries in different banks
  Vector<int, 4> rows[TILE / 4];
  int next[TILE]; // entry with the same row, or TILE
};

// Links this thread's entry to the next with its row, and tells whether it is the first with that row.
DEVICE bool link_entries(Tile &tile, int row) {
  const int own = thread_index();
  tile.rows[own / 4].at[own % 4] = row;
  sync_block();
  int next = TILE, first = own;
#pragma unroll 8
  for (int quad = TILE / 4 - 1; quad >= 0; quad--) {
    const Vector<int, 4> others = tile.rows[quad];
#pragma unroll
    for (int i = 3; i >= 0; i--) {
      next = others.at[i] == row && first > own ? first : next;
      first = others.at[i] == row ? 4 * quad + i : first;
    }
  }
  tile.next[own] = next;
  return first == own && row >= 0;
}

J3D_KERNEL(group_merge_entries, GroupArgs, TILE, TILE_BYTES, 64) {
  constexpr int QUADS = SLAB / QUAD;
  Tile &tile = shared_memory<Tile, TILE_BYTES>();
  begin_with_checks<TILE>(args);
  fill_words<TILE>(args.zeroed, args.zeroed_vectors, 0);
  const int base = block_index() * TILE, own = thread_index(), entry = base + own;
  if (base >= args.entries)
    return;
  const int row = entry < args.entries ? checked_row(args, entry) : -1;
  const bool leads = link_entries(tile, row);
  if (entry < args.entries)
    args.keys[entry] = leads ? row : args.clouds.rows;
  sync_block();
  tile.rows[own / 4].at[own % 4] = leads ? row : -1;

  for (int first_channel = 0; first_channel < args.channels; first_channel += SLAB) {
    const int present = row < 0 ? 0 : args.channels - first_channel;
    const Element *source = strided_channels(args, entry) + i64(first_channel) * args.samples;
    Element slab[SLAB];
#pragma unroll
    for (int i = 0; i < SLAB; i++, source += args.samples)
      slab[i] = i < present ? *source : Element{};
    sync_block();
#pragma unroll
    for (int i = 0; i < SLAB; i++)
      tile.values[own][i / QUAD].at[i % QUAD] = to_float(slab[i]);
    sync_block();

    const int quad = own % QUADS, channel = first_channel + quad * QUAD;
    for (int leader = own / QUADS; leader < TILE && channel < args.channels; leader += TILE / QUADS) {
      if (tile.rows[leader / 4].at[leader % 4] < 0)
        continue;
      Sums sums = {};
      for (int member = leader; member < TILE; member = tile.next[member])
        add_to(sums, tile.values[member][quad]);
      *sums_at(args, args.merged, base + leader, channel) = sums;
    }
  }
}

// ---- Sums ----

J3D_KERNEL(group_find_runs, GroupArgs, THREADS, 0) {
  follow_previous_launch();
  const int place = int(global_thread_index(THREADS));
  if (place >= args.entries || args.sorted_keys[place] >= u32(args.clouds.rows))
    return;
  const u32 row = args.sorted_keys[place];
  Span &run = static_cast<Span *>(args.runs)[row];
  if (place == 0 || args.sorted_keys[place - 1] != row)
    run.begin = place;
  if (place + 1 == args.entries || args.sorted_keys[place + 1] != row)
    run.end = place + 1;
}

// Of the sorted entries from `begin` to `end`.
DEVICE void add_entries(const GroupArgs &args, Sums &sums, int begin, int end, int channel) {
  for (int place = begin; place < end; place += LOADS) {
    int entries[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; i++)
      entries[i] = place + i < end ? int(args.sorted_entries[place + i]) : -1;
    if (args.merged) {
      Sums terms[LOADS];
#pragma unroll
      for (int i = 0; i < LOADS; i++)
        terms[i] = entries[i] < 0 ? Sums{} : *sums_at(args, args.merged, entries[i], channel);
#pragma unroll
      for (const Sums &term : terms)
        add_to(sums, term);
      continue;
    }
    Quad terms[LOADS];
    float weights[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; i++)
      weights[i] = args.weights && entries[i] >= 0 ? args.weights[entries[i]] : 1;
    if (args.weights)
#pragma unroll
      for (int &entry : entries)
        entry = entry < 0 ? -1 : result_of(args, entry);
    load_quads(args, args.results, entries, channel, 0, terms);
#pragma unroll
    for (int i = 0; i < LOADS; i++)
      add_to(sums, terms[i], weights[i]);
  }
}

// Of the pieces of a level, which at level 0 are the entries.
DEVICE void add_pieces(const GroupArgs &args, Sums &sums, int level, int begin, int end, int channel) {
  if (level == 0)
    return add_entries(args, sums, begin, end, channel);
  float *pieces = level == 1 ? args.pieces[0] : args.pieces[1];
#pragma unroll 4
  for (int piece = begin; piece < end; piece++)
    add_to(sums, *sums_at(args, pieces, piece, channel));
}

J3D_KERNEL(group_sum_pieces, GroupArgs, THREADS, 0) {
  static_assert(PIECE_LEVELS == 2);
  follow_previous_launch();
  const Team team(args);
  const int length = args.level == 1 ? PIECE : PIECE * PIECE;
  if (team.item >= args.entries / length)
    return;
  const int piece = int(team.item), first = piece * length;
  const u32 row = args.sorted_keys[first];
  if (row >= u32(args.clouds.rows) || args.sorted_keys[first + length - 1] != row)
    return;
  for (int channel = team.first_channel; channel < args.channels; channel += team.channel_step) {
    Sums sums = {};
    add_pieces(args, sums, args.level - 1, piece * PIECE, (piece + 1) * PIECE, channel);
    *sums_at(args, args.level == 1 ? args.pieces[0] : args.pieces[1], piece, channel) = sums;
  }
}

J3D_KERNEL(group_sum_rows, GroupArgs, THREADS, 0) {
  follow_previous_launch();
  const Team team(args);
  if (team.item >= args.clouds.rows)
    return;
  const Span run = static_cast<const Span *>(args.runs)[team.item];
  for (int channel = team.first_channel; channel < args.channels; channel += team.channel_step) {
    Sums sums = {};
    Span left = run;
    // Each level adds the two ends that fill no piece of the next.
    for (int level = 0; left.begin < left.end; level++) {
      const Span whole = {ceil_div<int>(left.begin, PIECE), left.end / PIECE};
      const bool is_last = level == PIECE_LEVELS || whole.begin >= whole.end;
      add_pieces(args, sums, level, left.begin, is_last ? left.end : whole.begin * PIECE, channel);
      if (is_last)
        break;
      add_pieces(args, sums, level, whole.end * PIECE, left.end, channel);
      left = whole;
    }
    store_quad(args, args.features, int(team.item), channel, rounded(sums));
  }
}
