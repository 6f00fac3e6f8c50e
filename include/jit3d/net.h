/* Running a whole network from one file. docs/networks.md is the guide, and docs/network-files.md the format.
 *
 * A j3d_net holds the weights, and any threads may share it. An instance holds the memory of one frame: make
 * one for each thread or stream. Destroy instances before their net, and that before its context. */
#ifndef JIT3D_NET_H
#define JIT3D_NET_H

#include "tooling.h"

/* ---- Loading ---- */

typedef struct j3d_net j3d_net;

/* Checks the file, folds its layers, uploads the weights, and loads the kernels for the file's own sizes. A
 * damaged, oversize or newer file is J3D_ERROR_CONFIG. With a NULL or compile-only context, the net can be
 * asked about but has no instances. */
J3D_API j3d_status j3d_net_load(j3d_context *context, const char *path, j3d_net **net);
J3D_API j3d_status j3d_net_load_memory(j3d_context *context, const void *file, size_t bytes, j3d_net **net);
J3D_API void j3d_net_destroy(j3d_net *net);

typedef struct j3d_net_info {
  size_t size;
  const char *description; /* the file's JSON, `extra` included. It lives as long as the net */
  int32_t inputs, outputs, sizes;
  int32_t nodes; /* in the file */
  int32_t steps; /* that run, once nodes are folded and shared */
  size_t weight_bytes;
} j3d_net_info;

J3D_API j3d_status j3d_net_query(const j3d_net *net, j3d_net_info *info);

/* What the network plans at the file's sizes, to warm or to tune. They live as long as the net. */
J3D_API j3d_status j3d_net_problems(const j3d_net *net, const j3d_problem **problems, size_t *count);

/* ---- Instances ---- */

typedef struct j3d_net_instance j3d_net_instance;

/* Replaces one of the file's `sizes`: a row count's capacity, or a parameter such as the batch. */
typedef struct j3d_net_setting {
  const char *name;
  int64_t value;
  int64_t expected; /* of a row count: the rows to choose kernels for. 0: the file's */
} j3d_net_setting;

typedef struct j3d_net_options {
  size_t size;
  const j3d_net_setting *settings;
  int32_t setting_count;
  double capacity_scale;   /* multiplies the capacities and expected rows that are not set. 0 means 1 */
  j3d_allocator allocator; /* of the arena, and kept until the instance is destroyed. Default: j3d_malloc */
  int32_t no_graph;        /* launch step by step on the caller's stream, for a debugger or a profiler */
} j3d_net_options;

/* Plans every step, which may compile and tune, and allocates the arena. `options` may be NULL. */
J3D_API j3d_status j3d_net_instance_create(const j3d_net *net, const j3d_net_options *options,
                                           j3d_net_instance **instance);
/* Finish its frames first. */
J3D_API void j3d_net_instance_destroy(j3d_net_instance *instance);

/* The instance's device memory: all but the weights, the inputs and the outputs. */
J3D_API j3d_status j3d_net_arena_bytes(const j3d_net_instance *instance, size_t *bytes);

/* An input or an output. Its strings live as long as the net. */
typedef struct j3d_net_port {
  size_t size;
  const char *name;
  j3d_dtype dtype;
  int32_t rank;
  int64_t shape[J3D_MAX_RANK]; /* if it has a `count`, the first is the capacity */
  size_t bytes;                /* of that shape, dense */
  int32_t count;               /* the index of the size that counts its rows, or -1 */
  int64_t rows;                /* the first axis in the last frame that was waited for */
  const int32_t *device_rows;  /* with a `count`: the same on the device, for work queued after a frame */
} j3d_net_port;

J3D_API j3d_status j3d_net_input(const j3d_net_instance *instance, int32_t index, j3d_net_port *port);
J3D_API j3d_status j3d_net_output(const j3d_net_instance *instance, int32_t index, j3d_net_port *port);

typedef struct j3d_net_size {
  size_t size;
  const char *name;
  int32_t is_count; /* rows that vary from frame to frame, and not a parameter */
  int64_t value;    /* the capacity, or the parameter's value */
  int64_t expected;
  int64_t rows;   /* in the last frame that was waited for */
  int64_t needed; /* the most that a frame has asked for. Beyond an overflow, later counts are too low */
} j3d_net_size;

J3D_API j3d_status j3d_net_size_query(const j3d_net_instance *instance, int32_t index, j3d_net_size *size);

/* ---- Running ---- */

/* Queues a frame: a launch for each input, which copies it, and then one graph. It neither allocates nor
 * waits.
 *
 * `inputs` has a matrix for each input, in device memory: its columns are the last of several axes, and a
 * vector is one column. Its rows, or its `device_rows`, may be any number up to the capacity, and its address
 * may change freely. `outputs` has a buffer for each output, aligned to 16 bytes and of at least its port's
 * `bytes`. Rows past a count are left undefined. A graph is recorded for each new set of output addresses,
 * and the last eight are kept. If `stream` is capturing, the steps join that capture.
 *
 * An instance's frames must follow each other, as they do on one stream. Input rows beyond the capacity, or
 * an earlier frame's overflow that has not been reported, fail as in j3d_net_wait, and queue nothing. */
J3D_API j3d_status j3d_net_run(j3d_net_instance *instance, const j3d_tensor *inputs,
                               const j3d_buffer *outputs, j3d_stream stream);

/* Waits for the stream, and updates the `rows` of ports and sizes. If a frame since the last wait outgrew a
 * capacity, this is J3D_ERROR_DATA with J3D_CAUSE_OVERFLOW, and the message names the node and the size
 * needed: make an instance with a larger one. Bad data is reported as by j3d_check. */
J3D_API j3d_status j3d_net_wait(j3d_net_instance *instance, j3d_stream stream);

/* ---- Looking inside ---- */

/* A call of an operator. It is valid during the visit. */
typedef struct j3d_net_step {
  size_t size;
  const char *name; /* of its first node */
  const char *op;
  const char *folded; /* the kinds of node that it took in, such as "affine add relu" */
  j3d_problem problem;

  /* These are set by j3d_net_profile. */
  double microseconds;
  int64_t rows;      /* that it wrote, if it has a `count` */
  j3d_tensor coords; /* of a step that builds a map: its output sites, in device memory */

  int32_t count; /* the index of the size that counts the rows it writes, or -1 */
} j3d_net_step;

/* As j3d_text_visitor. */
typedef j3d_status (*j3d_net_step_visitor)(void *user, const j3d_net_step *step);

J3D_API j3d_status j3d_net_steps(const j3d_net *net, j3d_net_step_visitor visit, void *user);

/* Runs a frame one step at a time, waiting for each and timing it. It uses a stream of its own, so the inputs
 * must be complete. Otherwise as j3d_net_run and j3d_net_wait. */
J3D_API j3d_status j3d_net_profile(j3d_net_instance *instance, const j3d_tensor *inputs,
                                   const j3d_buffer *outputs, j3d_net_step_visitor visit, void *user);

#endif
