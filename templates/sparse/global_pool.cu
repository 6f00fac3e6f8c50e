// Each sample's maximum or average, from rows that are grouped by sample. A sample is cut into pieces of
// PIECE_ROWS rows. A block reduces a cache line's width of one piece, and in the next kernel a block reduces
// a few channels of all of a sample's pieces, so sums have a fixed order. Backward takes a thread a chunk.
J3D_CHOICE(AVERAGE, 0, 1);

#include "sparse/features.cuh"
#include "sparse/global_pool.h"

J3D_CONST(PIECE_BYTES, THREADS * 8 * CHUNK);
J3D_CONST(FINISH_BYTES, THREADS * 8);

DEVICE Partial no_rows() { return AVERAGE ? Partial{0, 0} : Partial{float_of_bits(0xff800000), -1}; }

// The rows of `later` come after those of `total`.
DEVICE Partial extend(Partial total, Partial later) {
  if constexpr (AVERAGE)
    return {total.value + later.value, total.tally + later.tally};
  const bool is_nan = (bits_of(total.value) & 0x7fffffff) > 0x7f800000;
  return total.tally < 0 || !(is_nan || later.value <= total.value) ? later : total;
}

DEVICE Partial combine(Partial a, Partial b) {
  return AVERAGE || u32(a.tally) < u32(b.tally) ? extend(a, b) : extend(b, a);
}

// Combines in pairs the partials that are WIDTH apart, and leaves the results at the front.
template <int WIDTH, int COUNT> DEVICE void fold(Partial (&shared)[COUNT]) {
  sync_block();
#pragma unroll
  for (int half = COUNT / 2; half >= WIDTH; half /= 2) {
    for (int i = thread_index(); i < half; i += THREADS)
      shared[i] = combine(shared[i], shared[i + half]);
    sync_block();
  }
}

DEVICE int start_of(const GlobalPoolArgs &args, int sample) {
  return args.starts ? args.starts[sample] : sample * *args.grouped.count;
}

// This leaves room for every sample's pieces without a prefix sum over them.
DEVICE i64 first_piece_of(const GlobalPoolArgs &args, int sample) {
  return i64(start_of(args, sample)) / PIECE_ROWS + sample;
}

DEVICE int sample_of(const GlobalPoolArgs &args, int piece) {
  int low = 0;
  for (int high = args.grid.extent[0]; high - low > 1;) {
    const int middle = low + (high - low) / 2;
    (first_piece_of(args, middle) <= piece ? low : high) = middle;
  }
  return low;
}

// A thread for each row, and one for the end.
J3D_KERNEL(global_pool_find_starts, GlobalPoolArgs, THREADS, 0) {
  follow_previous_launch();
  const i64 place = global_thread_index(THREADS), count = *args.grouped.count;
  if (place > count)
    return;
  const u64 own = place < count ? args.grouped.keys[place] : args.grid.extent[0];
  for (u64 sample = place ? args.grouped.keys[place - 1] + 1 : 0; sample <= own; sample++)
    args.starts[sample] = int(place);
}

J3D_KERNEL(global_pool_pieces, GlobalPoolArgs, THREADS, PIECE_BYTES) {
  constexpr int ACROSS = CHUNKS > 4 ? PIECE_CHUNKS : CHUNKS > 2 ? 4 : CHUNKS, DOWN = THREADS / ACROSS;
  constexpr int WIDTH = ACROSS * CHUNK, STRIPES = (CHANNELS + WIDTH - 1) / WIDTH;
  constexpr int LOADS = ACROSS > 2 ? 8 : PIECE_ROWS / DOWN; // in flight
  follow_previous_launch();
  const int piece = block_index() / STRIPES, first_channel = block_index() % STRIPES * WIDTH;
  const int sample = sample_of(args, piece);
  const int begin = start_of(args, sample) + int(piece - first_piece_of(args, sample)) * PIECE_ROWS;
  const int end = min(begin + PIECE_ROWS, start_of(args, sample + 1));
  if (begin >= end)
    return;

  const int channel = first_channel + thread_index() % ACROSS * CHUNK;
  Partial totals[CHUNK];
#pragma unroll
  for (Partial &total : totals)
    total = no_rows();
  for (int place = begin + thread_index() / ACROSS; place < end && channel < CHANNELS;
       place += LOADS * DOWN) {
    int rows[LOADS];
    Chunk chunks[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; i++)
      rows[i] = place + i * DOWN < end ? args.grouped.rows[place + i * DOWN] : -1;
#pragma unroll
    for (int i = 0; i < LOADS; i++)
      chunks[i] = load_chunk(args.features, rows[i], channel);
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
      float values[CHUNK];
      widen(values, chunks[i]);
#pragma unroll
      for (int j = 0; j < CHUNK; j++)
        if (rows[i] >= 0)
          totals[j] = extend(totals[j], {values[j], AVERAGE ? 1 : rows[i]});
    }
  }

  auto &shared = shared_memory<Partial[THREADS * CHUNK], PIECE_BYTES>();
#pragma unroll
  for (int j = 0; j < CHUNK; j++)
    shared[thread_index() * CHUNK + j] = totals[j];
  fold<WIDTH>(shared);
  if (thread_index() < min(WIDTH, CHANNELS - first_channel))
    args.partials[i64(piece) * CHANNELS + first_channel + thread_index()] = shared[thread_index()];
}

J3D_KERNEL(global_pool_finish, GlobalPoolArgs, THREADS, FINISH_BYTES) {
  constexpr int WIDTH = FINISH_CHANNELS, STRIPES = (CHANNELS + WIDTH - 1) / WIDTH;
  follow_previous_launch();
  const int sample = block_index() / STRIPES;
  const int channel = block_index() % STRIPES * WIDTH + thread_index() % WIDTH;
  const int rows = channel < CHANNELS ? start_of(args, sample + 1) - start_of(args, sample) : 0;
  const i64 first_piece = first_piece_of(args, sample);
  Partial total = no_rows();
#pragma unroll 8
  for (int piece = thread_index() / WIDTH; piece < ceil_div<int>(rows, PIECE_ROWS); piece += THREADS / WIDTH)
    total = combine(total, args.partials[(first_piece + piece) * CHANNELS + channel]);

  auto &shared = shared_memory<Partial[THREADS], FINISH_BYTES>();
  shared[thread_index()] = total;
  fold<WIDTH>(shared);
  if (thread_index() >= WIDTH || channel >= CHANNELS)
    return;
  total = shared[thread_index()];
  const float result = AVERAGE ? exact_divide(total.value, float(total.tally)) : total.value;
  row_of<Element>(args.pooled, sample)[channel] =
      from_float<Element>(total.tally == no_rows().tally ? 0 : result);
  if (args.tallies.data && (!AVERAGE || channel == 0))
    row_of<int>(args.tallies, sample)[channel] = total.tally;
}

J3D_KERNEL(global_pool_backward, GlobalPoolArgs, THREADS, 0) {
  follow_previous_launch();
  const ChunkPlace own = own_chunk();
  if (own.row >= checked_rows(args.fault, args.sites.device_rows, args.sites.capacity))
    return;
  const int row = int(own.row);
  const Site site = load_site(args.sites, row);
  float values[CHUNK] = {};
  if (check_inside(args.fault, args.grid, site, row)) {
    const int *tallies = row_of<int>(args.tallies, site.at[0]);
    widen(values, load_chunk(args.pooled, site.at[0], own.channel));
#pragma unroll
    for (int j = 0; j < CHUNK; j++)
      if constexpr (AVERAGE)
        values[j] = exact_divide(values[j], float(*tallies));
      else if (own.channel + j < CHANNELS && tallies[own.channel + j] != row)
        values[j] = 0;
  }
  store_chunk(args.features, row, own.channel, narrow(values));
}
