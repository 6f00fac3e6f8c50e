// Moving rows of features 16 bytes at a time, in narrower pieces where their width or alignment demands it.
#pragma once

J3D_CONST(CHUNK, 16 / sizeof(Element));

// Whole words, not elements: registers then stay packed between a load and its use.
template <int BYTES> struct Bytes : Vector<u32, BYTES / 4> {};
template <> struct Bytes<2> : Vector<u16, 1> {};
using Chunk = Bytes<16>;

DEVICE void widen(float (&values)[CHUNK], Chunk chunk) {
#pragma unroll
  for (int i = 0; i < CHUNK; i++)
    values[i] = unpack<Element>(chunk.at[i * 4 / CHUNK], i % 2);
}

DEVICE Chunk narrow(const float (&values)[CHUNK]) {
  Chunk chunk;
#pragma unroll
  for (int i = 0; i < 4; i++)
    chunk.at[i] = pack<Element>(&values[i * CHUNK / 4]);
  return chunk;
}

// Chunks of a row of WIDTH channels. `start` points at `channel`; channels past the row's end read as zero.
template <int WIDTH> struct Row {
  static constexpr int PIECE = !ALIGNED ? 1 : WIDTH % CHUNK ? WIDTH & -WIDTH : CHUNK;
  static constexpr int PIECES = CHUNK / PIECE;
  using Piece = Bytes<PIECE * sizeof(Element)>;

  static DEVICE bool has_piece(int channel, int piece) {
    return WIDTH % CHUNK == 0 || channel + piece * PIECE < WIDTH;
  }

  static DEVICE void start_copy_of(Chunk &shared, const Element *start, int channel, bool present) {
#pragma unroll
    for (int i = 0; i < PIECES; i++)
      start_copy(reinterpret_cast<Piece *>(&shared) + i, reinterpret_cast<const Piece *>(start) + i,
                 present && has_piece(channel, i));
  }

  static DEVICE Chunk load(const Element *start, int channel) {
    Chunk chunk = {};
#pragma unroll
    for (int i = 0; i < PIECES; i++)
      if (has_piece(channel, i))
        reinterpret_cast<Piece *>(&chunk)[i] = reinterpret_cast<const Piece *>(start)[i];
    return chunk;
  }

  static DEVICE void store(Element *start, int channel, const Chunk &chunk) {
#pragma unroll
    for (int i = 0; i < PIECES; i++)
      if (has_piece(channel, i))
        reinterpret_cast<Piece *>(start)[i] = reinterpret_cast<const Piece *>(&chunk)[i];
  }
};

template <typename T> DEVICE T *row_at(T *first, u32 row, u32 stride_bytes) {
  return (T *)((const char *)first + u64(row) * stride_bytes);
}
