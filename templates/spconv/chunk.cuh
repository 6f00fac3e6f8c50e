// Moving rows of features 16 bytes at a time, in narrower pieces where their width or alignment demands it.
#pragma once

J3D_CONST(CHUNK, 16 / sizeof(Element));

// Whole words, not elements: registers then stay packed between a load and its use.
template <int BYTES> struct Bytes : Vector<u32, BYTES / 4> {};
template <> struct Bytes<2> : Vector<u16, 1> {};
template <int COUNT> using Values = Bytes<COUNT * sizeof(Element)>;
using Chunk = Values<CHUNK>;

template <int COUNT> DEVICE void widen(float (&values)[COUNT], Values<COUNT> packed) {
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    values[i] = unpack<Element>(packed.at[i * 4 / CHUNK], i % 2);
}

template <int COUNT> DEVICE Values<COUNT> narrow(const float (&values)[COUNT]) {
  Values<COUNT> packed;
  if constexpr (sizeof packed == 2) {
    const float pair[] = {values[0], 0};
    packed.at[0] = u16(pack<Element>(pair));
  }
#pragma unroll
  for (int i = 0; i < COUNT * 4 / CHUNK; i++)
    packed.at[i] = pack<Element>(&values[i * CHUNK / 4]);
  return packed;
}

// Runs of COUNT values in a row of WIDTH channels. `start` points at `channel`, which the row has; channels
// past the row's end read as zero.
template <int WIDTH, int COUNT = CHUNK, bool IS_ALIGNED = ALIGNED> struct Row {
  static constexpr int PIECE = !IS_ALIGNED ? 1 : WIDTH % COUNT ? WIDTH & -WIDTH : COUNT;
  static constexpr int PIECES = COUNT / PIECE;
  using Piece = Values<PIECE>;

  static DEVICE bool has_piece(int channel, int piece) {
    return WIDTH % COUNT == 0 || channel + piece * PIECE < WIDTH;
  }

  static DEVICE Values<COUNT> load(const Element *start, int channel, bool present = true) {
    Values<COUNT> values = {};
#pragma unroll
    for (int i = 0; i < PIECES; i++)
      if (present && has_piece(channel, i))
        reinterpret_cast<Piece *>(&values)[i] = reinterpret_cast<const Piece *>(start)[i];
    return values;
  }

  // Starts a run, or zeros, on its way: to `shared` if the target copies asynchronously, else to `held`.
  static DEVICE void fetch(Values<COUNT> &shared, Values<COUNT> &held, const Element *start, int channel,
                           bool present) {
    if constexpr (!HAS_ASYNC_COPY)
      held = load(start, channel, present);
    else
#pragma unroll
      for (int i = 0; i < PIECES; i++)
        start_copy(reinterpret_cast<Piece *>(&shared) + i, reinterpret_cast<const Piece *>(start) + i,
                   present && has_piece(channel, i));
  }

  // The same for the run that is `row` rows on from `start`, or zeros if that is negative.
  static DEVICE void gather(Values<COUNT> &shared, Values<COUNT> &held, const Element *start, int channel,
                            int row, u32 stride_bytes) {
#if NATIVE_ROW_COPY
    if constexpr (sizeof(Piece) == 16)
      copy_row_async(&shared, start, row, stride_bytes);
    else
#endif
      fetch(shared, held, row_at(start, max(row, 0), stride_bytes), channel, row >= 0);
  }

  static DEVICE void store(Element *start, int channel, const Values<COUNT> &values) {
#pragma unroll
    for (int i = 0; i < PIECES; i++)
      if (has_piece(channel, i))
        reinterpret_cast<Piece *>(start)[i] = reinterpret_cast<const Piece *>(&values)[i];
  }
};
