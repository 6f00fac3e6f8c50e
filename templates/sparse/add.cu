// The sum of two sparse tensors, from their rows sorted by cell, which makes each site a run in row order. A
// thread a row marks the first of each run, and a scan of the marks numbers the sites. Then a thread for each
// chunk of a first row adds up its run. Backward takes a thread a chunk.
#include "sparse/add.h"
#include "sparse/features.cuh"

DEVICE bool continues_run(const KeyedRows &sorted, int index) {
  return index > 0 && sorted.keys[index] == sorted.keys[index - 1];
}

struct Source {
  const Addend &addend;
  int row;
};

DEVICE Source source_of(const AddArgs &args, int rows_of_a, int number) {
  return {args.addends[number >= rows_of_a], number < rows_of_a ? number : number - rows_of_a};
}

DEVICE void note_place(const Source &source, int place) {
  if (source.addend.places.data)
    *row_of<int>(source.addend.places, source.row) = place;
}

J3D_KERNEL(add_mark_firsts, AddArgs, THREADS, 0) {
  follow_previous_launch();
  const int index = int(global_thread_index(THREADS));
  if (index >= *args.sorted.count)
    return;
  const int number = args.sorted.rows[index];
  if (number >= 0) {
    args.firsts[number] = !continues_run(args.sorted, index);
  } else {
    args.firsts[~number] = 0;
    note_place(source_of(args, rows_in_use(args.addends[0].sites), ~number), -1);
  }
}

J3D_KERNEL(add_sum_rows, AddArgs, THREADS, 0) {
  follow_previous_launch();
  const ChunkPlace own = own_chunk();
  const int count = *args.sorted.count, rows_of_a = rows_in_use(args.addends[0].sites);
  if (global_thread_index(THREADS) == 0)
    publish_count(args.fault, args.count, args.uncapped_count, i64(*args.total), args.capacity);
  if (own.row >= count)
    return;
  int index = int(own.row);
  const int first = args.sorted.rows[index];
  if (first < 0 || continues_run(args.sorted, index))
    return;

  const int place = int(args.firsts[first]) < args.capacity ? int(args.firsts[first]) : -1;
  float sums[CHUNK];
  do {
    const Source source = source_of(args, rows_of_a, args.sorted.rows[index]);
    float values[CHUNK];
    widen(values, load_chunk(source.addend.features, source.row, own.channel));
#pragma unroll
    for (int j = 0; j < CHUNK; j++)
      sums[j] = index == own.row ? values[j] : sums[j] + values[j];
    if (own.channel == 0)
      note_place(source, place);
  } while (++index < count && continues_run(args.sorted, index));

  if (place < 0)
    return;
  store_chunk(args.features, place, own.channel, narrow(sums));
  if (own.channel == 0) {
    const Source source = source_of(args, rows_of_a, first);
    store_site(row_of<int>(args.coords, place), 0, 0, load_site(source.addend.sites, source.row));
  }
}

J3D_KERNEL(add_backward, AddBackwardArgs, THREADS, 0) {
  follow_previous_launch();
  const ChunkPlace own = own_chunk();
  if (own.row >= checked_rows(args.fault, args.device_rows, args.capacity))
    return;
  const int place = *row_of<int>(args.places, int(own.row));
  store_chunk(args.gradient, int(own.row), own.channel,
              load_chunk(args.sum_gradient, place < args.sum_rows ? place : -1, own.channel));
}
