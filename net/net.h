/* What the handles of jit3d/net.h hold. */
#pragma once

#include "net/graph.h"

struct j3d_net {
  j3d_context *context; /* NULL if it has no device */
  Safetensors file;
  json_t *description;
  Graph graph;
  j3d_problem *problems;
  size_t problem_count;
  j3d_dispatcher *dispatcher;
  char *weights;
  size_t weight_bytes;
};

/* The passes that need no device. Close the graph whatever this returns. */
j3d_status net_build_graph(const j3d_net *net, const j3d_net_options *options, Graph *graph,
                           size_t *weight_bytes);

/* Gives each step its arguments and workspace, and each buffer its size. */
j3d_status net_plan_steps(const j3d_net *net, Graph *graph, j3d_stream stream);

j3d_net_step step_describe(const Graph *graph, const Step *step);

/* A row of the `record` of tally_rows. */
typedef struct {
  _Atomic int32_t rows, needed, overflowed;
} Tally;

/* A frame as a graph, which has the outputs' addresses in it. */
typedef struct {
  j3d_graph graph;
  void *outputs[MAX_OUTPUTS];
  uint64_t last_frame;
} Recording;

enum { RECORDINGS = 8 };

struct j3d_net_instance {
  const j3d_net *net;
  j3d_context *context;
  Graph graph;
  j3d_allocator allocator;
  bool no_graph;

  void *arena;
  size_t arena_bytes;
  int32_t (*counters)[COUNTERS]; /* by size, on the device */
  Tally *tallies;                /* by size, in mapped memory */

  j3d_stream streams[LANES];
  j3d_event started, ended[LANES];
  Recording recordings[RECORDINGS];
  uint64_t frames;
};

static inline const int32_t *device_rows_of(const j3d_net_instance *instance, const Size *count) {
  return count ? &instance->counters[count - instance->graph.sizes][ROWS_IN_USE] : NULL;
}
