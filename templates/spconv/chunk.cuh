// Moving rows of features 16 bytes at a time, in narrower pieces where their width or alignment demands it.
#pragma once

J3D_CONST(CHUNK, 16 / sizeof(Element));
using Chunk = Vector<Element, CHUNK>;

// The chunk that starts at `channel` in a row of WIDTH channels. Channels past the row's end read as zero.
template <int WIDTH> struct Row {
  static constexpr int PIECE = !ALIGNED ? 1 : WIDTH % CHUNK ? WIDTH & -WIDTH : CHUNK;
  static constexpr int PIECES = CHUNK / PIECE;
  using Piece = Vector<Element, PIECE>;

  static DEVICE bool has_piece(int channel, int piece) {
    return WIDTH % CHUNK == 0 || channel + piece * PIECE < WIDTH;
  }

  static DEVICE void start_copy_of(Chunk &shared, const Element *row, int channel, bool present) {
    const Piece *source = reinterpret_cast<const Piece *>(row + channel);
#pragma unroll
    for (int i = 0; i < PIECES; i++)
      start_copy(reinterpret_cast<Piece *>(&shared) + i, source + i, present && has_piece(channel, i));
  }

  static DEVICE Chunk load(const Element *row, int channel) {
    Chunk chunk = {};
#pragma unroll
    for (int i = 0; i < PIECES; i++)
      if (has_piece(channel, i))
        reinterpret_cast<Piece *>(&chunk)[i] = reinterpret_cast<const Piece *>(row + channel)[i];
    return chunk;
  }

  static DEVICE void store(Element *row, int channel, const Chunk &chunk) {
#pragma unroll
    for (int i = 0; i < PIECES; i++)
      if (has_piece(channel, i))
        reinterpret_cast<Piece *>(row + channel)[i] = reinterpret_cast<const Piece *>(&chunk)[i];
  }
};

template <typename T> DEVICE T *row_at(T *rows, int row, int stride_bytes) {
  return (T *)((const char *)rows + i64(row) * stride_bytes);
}
