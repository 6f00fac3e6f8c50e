/* The table of functions behind which a backend compiles and runs kernels. */
#pragma once

#include <jit3d/device.h>

#include "gen/generate.h"

typedef struct Compiler Compiler; /* each backend's own, beginning with a CompilerInfo */
typedef struct Device Device;     /* each backend's own */

typedef struct {
  char name[LINE_BYTES];
  int version;      /* major * 100 + minor; orders binaries, and meets J3D_LEAST_COMPILER */
  int least_driver; /* that can load its binaries for the context's target */
} CompilerInfo;

typedef struct {
  char model[LINE_BYTES / 2];
  int driver_version; /* of CUDA or ROCm: major * 1000 + minor * 10 */
  int multiprocessors;
} DeviceInfo;

typedef struct {
  void *function;
  int threads, shared_bytes;
} Kernel;

typedef struct {
  const Kernel *kernel;
  int64_t blocks;
  const void *args;
  size_t args_bytes;
  int cluster;   /* blocks per cluster; 0 for none */
  bool overlap;  /* the kernel calls wait_previous_launch itself, so it may start early */
  bool together; /* all blocks are alive at once; count_together says how many can be */
} Launch;

typedef struct {
  const char *name;
  const char *vendor;         /* its folder under prelude/ */
  const char *default_target; /* if it needs no device to have one */
  bool is_emulation;
  bool compiles_in_threads;
  const char *const *options; /* NULL-terminated; part of every binary's key */

  /* `driver_version` is 0 without a device. */
  j3d_status (*open_compiler)(int driver_version, Compiler **compiler);
  void (*close_compiler)(Compiler *compiler);
  /* Optional: names the one target that the compiler will be used for, before its info is read. */
  void (*aim_compiler)(Compiler *compiler, const Target *target);
  j3d_status (*compile)(Compiler *compiler, const Target *target, const Source *source, Text *binary);

  /* `ordinal` is -1 for the current device. `target` is the one asked for, or has no name; a real device
   * replaces it with the one that it will run. J3D_ERROR_UNAVAILABLE comes with "the reason; the cure". */
  j3d_status (*open)(int ordinal, Target *target, DeviceInfo *info, Device **device);
  void (*close)(Device *device);

  j3d_status (*load)(Device *device, const Text *binary, void **module);
  void (*unload)(Device *device, void *module);
  j3d_status (*find_kernel)(Device *device, void *module, const KernelShape *shape, void **function);
  /* J3D_ERROR_UNSUPPORTED if the driver finds the blocks too many to be together. */
  j3d_status (*launch)(Device *device, const Launch *launch, j3d_stream stream);
  /* The blocks, one a multiprocessor, that a launch on the stream can keep alive at once. Below 2 if it can
   * promise nothing. */
  j3d_status (*count_together)(Device *device, j3d_stream stream, int *blocks);
  /* Only called on a target with clusters. */
  j3d_status (*largest_cluster)(Device *device, const Kernel *kernel, j3d_stream stream, int *blocks);

  j3d_status (*allocate)(Device *device, size_t bytes, void **memory);
  void (*release)(Device *device, void *memory);
  /* Page-locked host memory, which kernels reach at the same address. */
  j3d_status (*allocate_mapped)(Device *device, size_t bytes, void **memory);
  void (*release_mapped)(Device *device, void *memory);
  j3d_status (*copy)(Device *device, void *to, const void *from, size_t bytes, j3d_stream stream);
  j3d_status (*fill)(Device *device, void *memory, uint8_t value, size_t bytes, j3d_stream stream);

  j3d_status (*create_stream)(Device *device, j3d_stream *stream);
  j3d_status (*wait_stream)(Device *device, j3d_stream stream);
  void (*destroy_stream)(Device *device, j3d_stream stream);

  j3d_status (*create_event)(Device *device, j3d_event *event);
  j3d_status (*record_event)(Device *device, j3d_event event, j3d_stream stream);
  j3d_status (*follow_event)(Device *device, j3d_stream stream, j3d_event event);
  j3d_status (*elapsed)(Device *device, j3d_event start, j3d_event end, double *microseconds);
  void (*destroy_event)(Device *device, j3d_event event);

  j3d_status (*begin_capture)(Device *device, j3d_stream stream);
  j3d_status (*end_capture)(Device *device, j3d_stream stream, j3d_graph *graph);
  /* A number for the capture in progress on the stream, or 0. */
  j3d_status (*capture_id)(Device *device, j3d_stream stream, uint64_t *id);
  j3d_status (*launch_graph)(Device *device, j3d_graph graph, j3d_stream stream);
  void (*destroy_graph)(Device *device, j3d_graph graph);
} Backend;

extern const Backend CUDA_BACKEND, HIP_BACKEND, HOST_BACKEND;

/* NULL for an unknown name. */
const Backend *backend_named(const char *name);
