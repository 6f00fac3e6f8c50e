// Pooling cell by cell, in an order that the map fixes. A thread sums one chunk of a few cells (tile.cuh) and
// writes them, empty or not, so the grid is written once and never zeroed. No thread sums many rows: a first
// kernel sums the pieces of the long cells, and the second, which overlaps it, adds those up.
J3D_CHOICE(FUSED, 0, 1);
J3D_CHOICE(BATCH, 4, 1, 8); // rows of each cell in flight

#include "bev/span.cuh"
#include "bev/tile.cuh"

// Without room for them, the compiler would wait for each load before the next.
J3D_CONST(PIECE_BATCH, 8);
J3D_CONST(PIECE_REGISTERS, 24 + CHUNK + PIECE_BATCH * (4 + 2 * FUSED));
J3D_CONST(CELL_REGISTERS, min(20 + EACH * (CHUNK + 2 + BATCH * (4 + 2 * FUSED)), 65536 / THREADS));

DEVICE u32 divided(u32 number, const Divisor &by) { return u32(u64(number) * by.multiplier >> by.shift); }

// Point number `point`, or zeros if that is negative.
struct Term {
  Packed features;
  float weight = 1;

  DEVICE void load(const BevArgs &args, int point, int chunk) {
    if constexpr (FUSED) {
      const u32 plane = divided(point, args.by_image_pixels), image = divided(plane, args.by_depths);
      features = load_chunk(
          args.features, point < 0 ? -1 : int(point - (plane - image) * (args.height * args.width)), chunk);
      weight = point < 0 ? 0 : to_float(static_cast<const Element *>(args.depth)[point]);
    } else {
      features = load_chunk<ONCE>(args.features, point, chunk);
    }
  }
};

// Takes ROWS points of every span at a time, so that all their loads are in flight together.
template <int ROWS, int SPANS>
DEVICE void sum_spans(const BevArgs &args, const Span (&spans)[SPANS], int chunk, Floats (&sums)[SPANS]) {
  int longest = 0;
#pragma unroll
  for (const Span &span : spans)
    longest = max(longest, span.length);
  for (int done = 0; done < longest; done += ROWS) {
    int points[SPANS * ROWS];
    Term terms[SPANS * ROWS];
#pragma unroll
    for (int i = 0; i < SPANS * ROWS; i++) {
      const Span &span = spans[i / ROWS];
      const int place = done + i % ROWS;
      points[i] = place < span.length ? span.start + place : -1;
    }
    if (args.map.list) {
#pragma unroll
      for (int &point : points)
        point = point < 0 ? -1 : args.map.list[point];
    }
#pragma unroll
    for (int i = 0; i < SPANS * ROWS; i++)
      terms[i].load(args, points[i], chunk);
#pragma unroll
    for (int i = 0; i < SPANS * ROWS; i++)
      sums[i / ROWS].add(widened(terms[i].features), terms[i].weight);
  }
}

J3D_KERNEL(bev_pieces, BevArgs, THREADS, 0, PIECE_REGISTERS) {
  const Seat seat;
  follow_previous_launch();
  const int count = seat.is_used ? piece_count(args.map) : 0;
  for (int i = seat.tile * GROUPS + seat.group; i < count; i += block_count() / SLICES * GROUPS) {
    Floats sum[1] = {};
    sum_spans<PIECE_BATCH, 1>(args, {{args.map.pieces[i].start, args.map.pieces[i].length}}, seat.chunk, sum);
    scratch_chunk(args, i, seat.chunk) = sum[0];
  }
}

DEVICE Floats sum_pieces(const BevArgs &args, int first, int chunk) {
  const int end = first + args.map.pieces[first].left;
  wait_previous_launch();
  Floats sum = {};
#pragma unroll 4
  for (int piece = first; piece < end; piece++)
    sum.add(load_scratch(args, piece, chunk));
  return sum;
}

// It starts only once the first kernel has waited for all earlier work, so it may read the inputs at once.
J3D_KERNEL(bev_cells, BevArgs, THREADS, TILE_BYTES, CELL_REGISTERS) {
  const GridTile tile(args);
  allow_next_launch();
  Span spans[EACH];
  bool is_long[EACH];
#pragma unroll
  for (int i = 0; i < EACH; i++)
    spans[i] = tile.cell(i) < 0 ? Span{} : span_of(args.map, tile.cell(i));
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    is_long[i] = spans[i].length > args.map.longest;
    spans[i].length = is_long[i] ? 0 : spans[i].length;
  }
  Floats sums[EACH] = {};
  sum_spans<BATCH>(args, spans, tile.chunk, sums);
#pragma unroll
  for (int i = 0; i < EACH; i++)
    if (is_long[i])
      sums[i] = sum_pieces(args, spans[i].start, tile.chunk);
  tile.store(sums);
  if (block_index() == 0)
    wait_previous_launch(); // so that later work, which waits for this kernel, waits for both
}
