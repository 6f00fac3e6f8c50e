// Reductions over segments. A segment is a span of places, and a place is a row or names one. A thread takes
// 16 bytes of the channels, or one channel where rows are not aligned, and goes down a short segment alone.
//
// A longer segment is cut into pieces, counted from its start. Each piece holds a multiple of PIECE_PLACES,
// whose threads find it by searching the offsets. Further launches fold the pieces' results as a tree. So no
// thread has much to do whatever the lengths, and a result depends on the segment's own rows alone.
//
// Backward takes a thread for each such part of a row, which reads its segment's gradient.
J3D_TYPE(Element, f32, f16, bf16);
J3D_CHOICE(EXTREME, 0, 1); // a minimum or maximum, and not a sum or mean
J3D_CHOICE(THREADS, 128, 256);
J3D_CHOICE(LOADS, 4, 2, 8); // rows in flight
J3D_CONST(ALIGNED, 1);

#include "segments/integers.cuh"
#include "segments/reduce.h"
#include "spconv/chunk.cuh"

using Args = SegmentReduceArgs;

// ---- Segments ----

struct Span {
  int first, count;
};

// Empty if its offsets are out of order or out of range.
DEVICE Span span_of(const Args &args, int segment) {
  const i64 first = load_integer(args.offsets, segment), end = load_integer(args.offsets, segment + 1);
  if (first >= 0 && first <= end && end <= args.places)
    return {int(first), int(end - first)};
  if (check_integer(args.fault, IN_OFFSETS, segment, first, 0, args.places))
    check_integer(args.fault, IN_OFFSETS, segment + 1, end, first, args.places);
  return {0, 0};
}

// The last that begins no later than the place, or else the first. There must be a segment.
DEVICE int segment_near(const Args &args, int place) {
  int low = 0;
  for (int high = args.segments; high - low > 1;) {
    const int middle = (low + high) / 2;
    (load_integer(args.offsets, middle) <= place ? low : high) = middle;
  }
  return low;
}

DEVICE i64 listed_row(const Args &args, int place) {
  return args.order.data ? load_integer(args.order, place) : place;
}

DEVICE bool is_row(const Args &args, i64 row) { return u64(row) < u64(args.rows); }

DEVICE bool check_place(const Args &args, int place) {
  return check_integer(args.fault, IN_ORDER, place, listed_row(args, place), 0, args.rows - 1);
}

// ---- A thread's WIDTH channels ----

struct Part {
  i64 item;
  int channel;
};

template <int WIDTH> DEVICE Part own_part(const Args &args) {
  const u64 thread = global_thread_index(THREADS), item = thread / u32(args.parts);
  return {i64(item), int(thread - item * args.parts) * WIDTH};
}

template <typename Pack, typename T> DEVICE Pack &pack_at(const Matrix &matrix, int row, int channel) {
  return *reinterpret_cast<Pack *>(row_at(static_cast<T *>(matrix.data), row, matrix.stride_bytes) + channel);
}

// As aligned as 16 bytes at most.
template <typename T, int WIDTH> struct alignas(WIDTH > 1 ? 16 : sizeof(T)) Words { T at[WIDTH]; };

template <int WIDTH>
DEVICE void store_values(const Matrix &matrix, int row, int channel, const float (&values)[WIDTH]) {
  if constexpr (WIDTH == 1)
    pack_at<Element, Element>(matrix, row, channel) = from_float<Element>(values[0]);
  else
    pack_at<Chunk, Element>(matrix, row, channel) = narrow(values);
}

template <int WIDTH> struct Total {
  Words<float, WIDTH> values;
  Words<int, WIDTH> winners;

  static DEVICE Total of_nothing() {
    Total total;
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
      total.values.at[i] = 0;
      total.winners.at[i] = -1;
    }
    return total;
  }

  // With a value from a later place.
  DEVICE void extend(int i, float value, int row) {
    float &total = values.at[i];
    if constexpr (EXTREME) {
      const bool is_first = winners.at[i] < 0, is_number = total == total, falls_short = value <= total;
      const bool wins = is_first || (is_number && !falls_short);
      total = wins ? value : total;
      winners.at[i] = wins ? row : winners.at[i];
    } else {
      total += value;
    }
  }

  static DEVICE Total load(const Args &args, int slot, int channel) {
    const i64 at = i64(slot) * args.channels + channel;
    Total total = {reinterpret_cast<const Words<float, WIDTH> &>(args.partial_values[at]), {}};
    if constexpr (EXTREME)
      total.winners = reinterpret_cast<const Words<int, WIDTH> &>(args.partial_winners[at]);
    return total;
  }

  DEVICE void keep(const Args &args, int slot, int channel) const {
    const i64 at = i64(slot) * args.channels + channel;
    reinterpret_cast<Words<float, WIDTH> &>(args.partial_values[at]) = values;
    if constexpr (EXTREME)
      reinterpret_cast<Words<int, WIDTH> &>(args.partial_winners[at]) = winners;
  }

  DEVICE void finish(const Args &args, int segment, int channel, int count) {
#pragma unroll
    for (float &value : values.at)
      if (count)
        value = EXTREME ? args.sign * value : args.is_mean ? exact_divide(value, float(count)) : value;
    store_values(args.reduced, segment, channel, values.at);
    if (EXTREME && args.winners.data)
      pack_at<Words<int, WIDTH>, int>(args.winners, segment, channel) = winners;
  }
};

// ---- Forward ----

// Places past the last repeat it.
DEVICE void list_rows(i64 (&rows)[LOADS], const Args &args, int first, int last) {
  if (args.order.data)
    return load_integers(rows, args.order, first, 1, last);
#pragma unroll
  for (int i = 0; i < LOADS; i++)
    rows[i] = min(first + i, last);
}

// Row 0 stands in for one that does not exist, so that no load waits on a branch.
template <int WIDTH> DEVICE Total<WIDTH> reduce_span(const Args &args, Span span, int channel) {
  Total<WIDTH> total = Total<WIDTH>::of_nothing();
  const int last = span.first + span.count - 1;
  bool has_stray = false;
  for (int place = span.first; place <= last; place += LOADS) {
    i64 listed[LOADS];
    int rows[LOADS];
    Values<WIDTH> packs[LOADS];
    list_rows(listed, args, place, last);
#pragma unroll
    for (int load = 0; load < LOADS; load++) {
      has_stray |= !is_row(args, listed[load]);
      rows[load] = is_row(args, listed[load]) ? int(listed[load]) : 0;
      packs[load] = pack_at<Values<WIDTH>, Element>(args.features, rows[load], channel);
    }
#pragma unroll
    for (int load = 0; load < LOADS; load++) {
      float values[WIDTH];
      widen(values, packs[load]);
#pragma unroll
      for (int i = 0; i < WIDTH; i++) // a repeat changes no extreme
        total.extend(i, EXTREME ? args.sign * values[i] : place + load <= last ? values[i] : 0, rows[load]);
    }
  }
  for (int place = span.first; has_stray && place <= last; place++)
    check_place(args, place);
  return total;
}

// The slots come first, since they take longest, and then the segments.
template <int WIDTH> DEVICE void reduce(const Args &args) {
  follow_previous_launch();
  const Part own = own_part<WIDTH>(args);
  if (own.item >= args.slots + args.segments)
    return;
  const int slot = int(own.item);
  const bool is_slot = slot < args.slots;
  const int segment = is_slot ? segment_near(args, slot * PIECE_PLACES) : slot - args.slots;
  Span span = span_of(args, segment);
  const int pieces = span.count / PIECE_PLACES;
  if (is_slot) {
    const int number = slot - ceil_div<int>(span.first, PIECE_PLACES), skipped = number * PIECE_PLACES;
    const bool has_piece = pieces > 1 && number >= 0 && number < pieces;
    if (own.channel == 0)
      args.pieces[slot] = {segment, number, has_piece ? pieces : 0};
    if (!has_piece)
      return;
    span = {span.first + skipped, number + 1 < pieces ? PIECE_PLACES : span.count - skipped};
  } else if (pieces > 1) {
    return;
  }

  Total<WIDTH> total = reduce_span<WIDTH>(args, span, own.channel);
  if (is_slot)
    total.keep(args, slot, own.channel);
  else
    total.finish(args, segment, own.channel, span.count);
}

// One level of the tree. The threads of the first slot of each branch fold it, in place.
template <int WIDTH> DEVICE void fold(const Args &args) {
  follow_previous_launch();
  const Part own = own_part<WIDTH>(args);
  if (own.item >= args.slots)
    return;
  const int slot = int(own.item), reach = args.folded * FOLDED_AT_ONCE;
  const SegmentPiece piece = args.pieces[slot];
  if (piece.count <= args.folded || piece.number % reach)
    return;

  Total<WIDTH> total = Total<WIDTH>::of_nothing();
  constexpr int IN_FLIGHT = WIDTH > 4 ? 4 : 8;
  for (int next = 0, end = min(reach, piece.count - piece.number); next < end;
       next += IN_FLIGHT * args.folded) {
    Total<WIDTH> partials[IN_FLIGHT];
#pragma unroll
    for (int load = 0; load < IN_FLIGHT; load++)
      partials[load] = next + load * args.folded < end
                           ? Total<WIDTH>::load(args, slot + next + load * args.folded, own.channel)
                           : Total<WIDTH>::of_nothing();
#pragma unroll
    for (const Total<WIDTH> &partial : partials)
#pragma unroll
      for (int i = 0; i < WIDTH; i++)
        if (!EXTREME || partial.winners.at[i] >= 0)
          total.extend(i, partial.values.at[i], partial.winners.at[i]);
  }
  if (piece.count > reach)
    total.keep(args, slot, own.channel);
  else
    total.finish(args, piece.segment, own.channel, span_of(args, piece.segment).count);
}

// Unless it is told how many registers it may take, the compiler saves a few by making loads wait.
J3D_KERNEL(segments_reduce_chunks, SegmentReduceArgs, THREADS, 0, 128) { reduce<CHUNK>(args); }
J3D_KERNEL(segments_reduce_elements, SegmentReduceArgs, THREADS, 0) { reduce<1>(args); }
J3D_KERNEL(segments_fold_chunks, SegmentReduceArgs, THREADS, 0, EXTREME && sizeof(Element) == 2 ? 128 : 0) {
  fold<CHUNK>(args);
}
J3D_KERNEL(segments_fold_elements, SegmentReduceArgs, THREADS, 0) { fold<1>(args); }

// ---- Backward ----

DEVICE int segment_of_row(const Args &args, int row) {
  if (args.labels)
    return args.labels[row];
  const i64 segment = load_integer(args.index, row);
  return check_integer(args.fault, IN_INDEX, row, segment, 0, args.segments - 1) ? int(segment) : -1;
}

template <int WIDTH> DEVICE void spread(const Args &args) {
  follow_previous_launch();
  const Part own = own_part<WIDTH>(args);
  if (own.item >= args.rows)
    return;
  const int row = int(own.item), segment = segment_of_row(args, row);
  float values[WIDTH] = {};
  if (segment >= 0) {
    widen(values, pack_at<Values<WIDTH>, Element>(args.reduced, segment, own.channel));
    if constexpr (EXTREME) {
      const auto winners = pack_at<Words<int, WIDTH>, int>(args.winners, segment, own.channel);
#pragma unroll
      for (int i = 0; i < WIDTH; i++)
        values[i] = winners.at[i] == row ? values[i] : 0;
    } else if (args.is_mean) {
      const float count = float(span_of(args, segment).count);
#pragma unroll
      for (float &value : values)
        value = exact_divide(value, count);
    }
  }
  store_values(args.features, row, own.channel, values);
}

J3D_KERNEL(segments_spread_chunks, SegmentReduceArgs, THREADS, 0) { spread<CHUNK>(args); }
J3D_KERNEL(segments_spread_elements, SegmentReduceArgs, THREADS, 0) { spread<1>(args); }

// A thread a place. The labels start as -1.
J3D_KERNEL(segments_label_rows, SegmentReduceArgs, THREADS, 0) {
  follow_previous_launch();
  const int place = int(global_thread_index(THREADS));
  if (place >= args.places)
    return;
  const int segment = segment_near(args, place);
  const Span span = span_of(args, segment);
  if (u32(place - span.first) >= u32(span.count) || !check_place(args, place))
    return;
  const i64 row = listed_row(args, place);
  if (atomic_cas(&args.labels[row], -1, segment) != -1)
    record_fault(args.fault, {FAULT_REPEATED, IN_ORDER, place, row, 0});
}
