// The reverse table of a regular or transposed map: cleared, then a thread for every four taps of an output
// enters their links. Through one tap an input has at most one reader, so no two threads meet.
J3D_RANGE(TAPS, 27, 1, 4095);

#include "spconv/table.cuh"

J3D_CONST(THREADS, 256);

J3D_KERNEL(reverse_clear, ReverseArgs, THREADS, 0) {
  follow_previous_launch();
  TableState &state = args.state->tables[REVERSE];
  fill_words<THREADS>(args.reverse, i64(state.rows) * QUADS, ~0u);
  if (global_thread_index(THREADS) == 0)
    state.launches[0] = 1;
}

J3D_KERNEL(reverse_scatter, ReverseArgs, THREADS, 0) {
  follow_previous_launch();
  const i64 item = global_thread_index(THREADS);
  const int output = int(item / QUADS), quad = int(item % QUADS);
  if (output >= args.state->tables[FORWARD].rows)
    return;
  const Quad inputs = load_quad(args.forward, output, quad);
#pragma unroll
  for (int i = 0; i < 4; i++)
    if (inputs.at[i] >= 0)
      args.reverse[i64(inputs.at[i]) * TABLE_WIDTH + (quad * 4 + i)] = output;
}
