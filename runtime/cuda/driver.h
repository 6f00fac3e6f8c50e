/* The part of the CUDA Driver API that jit3d calls, declared here so that building needs no CUDA header. */
#pragma once

#include <stdint.h>

#include "base/status.h"

enum {
  CU_OUT_OF_MEMORY = 2,
  CU_DEVICE_MULTIPROCESSORS = 16,
  CU_DEVICE_MAJOR = 75,
  CU_DEVICE_MINOR = 76,
  CU_DEVICE_SHARED_OPT_IN = 97,
  CU_FUNCTION_MAX_DYNAMIC_SHARED = 8,
  CU_LAUNCH_COOPERATIVE = 2,
  CU_LAUNCH_CLUSTER = 4,
  CU_LAUNCH_PROGRAMMATIC_SERIALIZATION = 6,
  CU_STREAM_NON_BLOCKING = 1,
  CU_CAPTURE_THREAD_LOCAL = 1,
  CU_CAPTURE_NONE = 0,
};

typedef struct {
  int id;
  union {
    uint64_t padding[8];
    unsigned cluster[3];
    int flag;
  } value;
} CuLaunchAttribute;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
  CuLaunchAttribute *attributes;
  unsigned attribute_count;
} CuLaunchConfig;

/* Name, the suffix of the entry point that cuda.h would pick, and parameters. All return a CUresult. */
#define CUDA_DRIVER_CALLS(CALL)                                                                              \
  CALL(cuInit, "", unsigned)                                                                                 \
  CALL(cuDriverGetVersion, "", int *)                                                                        \
  CALL(cuGetErrorName, "", int, const char **)                                                               \
  CALL(cuGetErrorString, "", int, const char **)                                                             \
  CALL(cuDeviceGetCount, "", int *)                                                                          \
  CALL(cuDeviceGet, "", int *, int)                                                                          \
  CALL(cuDeviceGetName, "", char *, int, int)                                                                \
  CALL(cuDeviceGetAttribute, "", int *, int, int)                                                            \
  CALL(cuDevicePrimaryCtxRetain, "", void **, int)                                                           \
  CALL(cuDevicePrimaryCtxRelease, "_v2", int)                                                                \
  CALL(cuCtxGetCurrent, "", void **)                                                                         \
  CALL(cuCtxGetDevice, "", int *)                                                                            \
  CALL(cuCtxPushCurrent, "_v2", void *)                                                                      \
  CALL(cuCtxPopCurrent, "_v2", void **)                                                                      \
  CALL(cuModuleLoadData, "", void **, const void *)                                                          \
  CALL(cuModuleUnload, "", void *)                                                                           \
  CALL(cuModuleGetFunction, "", void **, void *, const char *)                                               \
  CALL(cuFuncSetAttribute, "", void *, int, int)                                                             \
  CALL(cuLaunchKernelEx, "", const CuLaunchConfig *, void *, void **, void **)                               \
  CALL(cuMemAlloc, "_v2", void **, size_t)                                                                   \
  CALL(cuMemFree, "_v2", void *)                                                                             \
  CALL(cuMemcpyAsync, "", void *, const void *, size_t, void *)                                              \
  CALL(cuMemsetD8Async, "", void *, unsigned char, size_t, void *)                                           \
  CALL(cuStreamCreate, "", void **, unsigned)                                                                \
  CALL(cuStreamSynchronize, "", void *)                                                                      \
  CALL(cuStreamDestroy, "_v2", void *)                                                                       \
  CALL(cuEventCreate, "", void **, unsigned)                                                                 \
  CALL(cuEventRecord, "", void *, void *)                                                                    \
  CALL(cuEventSynchronize, "", void *)                                                                       \
  CALL(cuEventElapsedTime, "", float *, void *, void *)                                                      \
  CALL(cuEventDestroy, "_v2", void *)                                                                        \
  CALL(cuStreamBeginCapture, "_v2", void *, int)                                                             \
  CALL(cuStreamEndCapture, "", void *, void **)                                                              \
  CALL(cuStreamGetCaptureInfo, "_v2", void *, int *, uint64_t *, void **, void **, size_t *)                 \
  CALL(cuGraphInstantiateWithFlags, "", void **, void *, unsigned long long)                                 \
  CALL(cuGraphLaunch, "", void *, void *)                                                                    \
  CALL(cuGraphDestroy, "", void *)                                                                           \
  CALL(cuGraphExecDestroy, "", void *)

typedef struct {
#define DECLARE(name, suffix, ...) int (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)
  CUDA_DRIVER_CALLS(DECLARE)
#undef DECLARE
  int version;
} Driver;

/* Loads and initialises the driver. */
j3d_status driver_open(Driver *driver);

/* Turns a CUresult into a status, with a message that names the call. */
j3d_status driver_status(const Driver *driver, int result, const char *call);
