/* From a file to a frame, in this order. Each fails with J3D_ERROR_ARGUMENT for a mistake in the file. */
#pragma once

#include <pthread.h>

#include "net/graph.h"

/* read.c: the sizes, values and nodes. The graph points into `description` and `file`. */
j3d_status graph_read(Graph *graph, json_t *description, const Safetensors *file,
                      const j3d_net_options *options);

/* infer.c: each value's dtype and shape. Merges maps that are alike, and marks the nodes that matter. */
j3d_status graph_infer(Graph *graph);

/* lower.c: a step for each node, or for each chain of them that folds into one operator. */
j3d_status graph_lower(Graph *graph);

/* maps.c: how each map is built and sorted, and the steps that sort. */
j3d_status graph_prepare_maps(Graph *graph);

/* constants.c: gives each constant that a step reads its `offset` among the weights, and their total. */
size_t graph_place_constants(Graph *graph);
/* The constants on their way to the device, by a thread of their own. */
typedef struct {
  j3d_context *context;
  const char *file;
  char *weights;

  const Value **values;
  int count;
  pthread_t thread;
  j3d_stream stream;
  void *staging;
  j3d_status status;
  char message[MESSAGE_BYTES];
} Upload;

/* Takes the first three members. The graph may then gain values. Finish it if this succeeds. */
j3d_status upload_begin(Graph *graph, Upload *job);
j3d_status upload_finish(Upload *job);

/* schedule.c: each step's lane and what it waits for, and so each value's lifetime. */
void graph_schedule(Graph *graph);

/* arena.c: gives each value that has memory of its own an `offset`, and their total. */
j3d_status graph_place_values(Graph *graph, size_t *bytes);

/* ---- For those ---- */

/* row_nodes.c: the nodes that the format defines itself. */
bool is_row_node(const char *op);
j3d_status row_node_infer(Graph *graph, Node *node);

/* maps.c: fails if a layer's rows are not those of its map. */
j3d_status map_check_layer(const Node *node);

/* constants.c: replaces a weight by the same in another floating-point dtype. */
j3d_status constant_convert(Graph *graph, Value **weight, j3d_dtype dtype);
