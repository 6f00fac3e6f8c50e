/* From a request to loaded kernels: generate, find in the cache or compile, load. */
#pragma once

#include "runtime/context.h"

/* Lives until its context closes. */
struct Module {
  Module *next;
  Digest key, request;
  Params params;               /* the template's, and its constants */
  void *handle;                /* NULL in a spare, whose launches give J3D_ERROR_UNAVAILABLE */
  Kernel kernels[MAX_KERNELS]; /* in the template's order */
  char kernel_names[MAX_KERNELS][WORD_BYTES];
};

/* Misses are compiled in parallel, and once among the processes that share the cache. A failure does not stop
 * the other requests, and the first is returned: J3D_ERROR_UNSUPPORTED if it does not apply or the compiler
 * is too old for it, J3D_ERROR_UNAVAILABLE if it is not cached and cannot be compiled here. `modules` may be
 * NULL. If it is not, the caller needs them all, so nothing is compiled where one does not apply. */
j3d_status modules_load(j3d_context *context, const Request *requests, int count, const Module **modules);

/* Leaves binaries from the present compiler in the cache, and loads nothing. */
j3d_status modules_warm(j3d_context *context, const Request *requests, int count);

/* What the source's binary is cached under. */
Digest modules_binary_key(const j3d_context *context, const Source *source);

void modules_unload_all(j3d_context *context);

/* J3D_ERROR_UNSUPPORTED if the compiler is older than the source's J3D_LEAST_COMPILER. */
j3d_status compiler_check_suits(const CompilerInfo *compiler, const Source *source);

/* The most blocks that a launch on the stream may have `together`. A stream may have only a part of the
 * device, or no such launch at all, and then this is below 2. */
j3d_status launch_count_together(j3d_context *context, j3d_stream stream, int *blocks);

/* J3D_ERROR_UNSUPPORTED unless the stream can run the kernel in clusters of so many blocks. */
j3d_status launch_check_cluster(j3d_context *context, const Kernel *kernel, int blocks, j3d_stream stream);

/* The same for a cluster that was checked when its variant was loaded, so that only a stream with a part of
 * the device costs a query. */
j3d_status launch_cluster_fits(j3d_context *context, const Kernel *kernel, int blocks, j3d_stream stream,
                               bool *fits);

/* A launch of no blocks does nothing. J3D_ERROR_UNSUPPORTED if its blocks are too many to be together. */
j3d_status launch_with(j3d_context *context, const Launch *launch, j3d_stream stream);

#define LAUNCH(context, module, index, block_count, arguments, stream)                                       \
  launch_with(context,                                                                                       \
              &(Launch){.kernel = &(module)->kernels[index],                                                 \
                        .blocks = (block_count),                                                             \
                        .args = &(arguments),                                                                \
                        .args_bytes = sizeof(arguments)},                                                    \
              stream)

/* For a kernel that opens with follow_previous_launch: its start overlaps the end of the one before. */
#define LAUNCH_CHAINED(context, module, index, block_count, arguments, stream)                               \
  launch_with(context,                                                                                       \
              &(Launch){.kernel = &(module)->kernels[index],                                                 \
                        .blocks = (block_count),                                                             \
                        .args = &(arguments),                                                                \
                        .args_bytes = sizeof(arguments),                                                     \
                        .overlap = true},                                                                    \
              stream)

/* The blocks that give a thread to each of `items`. */
int64_t blocks_for(const Module *module, int index, int64_t items);

/* The same for a kernel whose threads loop over the items: at least one, and no more than the device runs at
 * once. */
int64_t blocks_to_fill(const j3d_context *context, const Module *module, int index, int64_t items);
