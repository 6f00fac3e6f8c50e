/* What NVIDIA's and AMD's libraries have in common, declared here so that building needs no vendor's header.
 * tests/headers/ holds this file, and each backend's api.h, against the real ones. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Our name, CUDA's, HIP's, and the value of both. */
#define GPU_CONSTANTS(CONSTANT)                                                                              \
  CONSTANT(GPU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, hipErrorOutOfMemory, 2)                              \
  CONSTANT(GPU_TOO_MANY_TOGETHER, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,                                   \
           hipErrorCooperativeLaunchTooLarge, 720)                                                           \
  CONSTANT(GPU_HOST_PORTABLE, CU_MEMHOSTALLOC_PORTABLE, hipHostMallocPortable, 1)                            \
  CONSTANT(GPU_HOST_MAPPED, CU_MEMHOSTALLOC_DEVICEMAP, hipHostMallocMapped, 2)                               \
  CONSTANT(GPU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, hipStreamNonBlocking, 1)                         \
  CONSTANT(GPU_EVENT_TIMED, CU_EVENT_DEFAULT, hipEventDefault, 0)                                            \
  CONSTANT(GPU_CAPTURE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, hipStreamCaptureModeThreadLocal,   \
           1)                                                                                                \
  CONSTANT(GPU_NOT_CAPTURING, CU_STREAM_CAPTURE_STATUS_NONE, hipStreamCaptureStatusNone, 0)

/* Our name, CUDA's symbol, HIP's, the result and the parameters. cuda.h picks a symbol's version by macro;
 * here it is spelled out. */
#define GPU_CALLS(CALL)                                                                                      \
  CALL(init, cuInit, hipInit, int, unsigned)                                                                 \
  CALL(version, cuDriverGetVersion, hipRuntimeGetVersion, int, int *)                                        \
  CALL(count_devices, cuDeviceGetCount, hipGetDeviceCount, int, int *)                                       \
  CALL(load, cuModuleLoadData, hipModuleLoadData, int, void **, const void *)                                \
  CALL(unload, cuModuleUnload, hipModuleUnload, int, void *)                                                 \
  CALL(find_kernel, cuModuleGetFunction, hipModuleGetFunction, int, void **, void *, const char *)           \
  CALL(allocate, cuMemAlloc_v2, hipMalloc, int, void **, size_t)                                             \
  CALL(release, cuMemFree_v2, hipFree, int, void *)                                                          \
  CALL(allocate_mapped, cuMemHostAlloc, hipHostMalloc, int, void **, size_t, unsigned)                       \
  CALL(release_mapped, cuMemFreeHost, hipHostFree, int, void *)                                              \
  CALL(fill, cuMemsetD8Async, hipMemsetD8Async, int, void *, unsigned char, size_t, void *)                  \
  CALL(create_stream, cuStreamCreate, hipStreamCreateWithFlags, int, void **, unsigned)                      \
  CALL(wait_stream, cuStreamSynchronize, hipStreamSynchronize, int, void *)                                  \
  CALL(destroy_stream, cuStreamDestroy_v2, hipStreamDestroy, int, void *)                                    \
  CALL(create_event, cuEventCreate, hipEventCreateWithFlags, int, void **, unsigned)                         \
  CALL(record_event, cuEventRecord, hipEventRecord, int, void *, void *)                                     \
  CALL(follow_event, cuStreamWaitEvent, hipStreamWaitEvent, int, void *, void *, unsigned)                   \
  CALL(wait_event, cuEventSynchronize, hipEventSynchronize, int, void *)                                     \
  CALL(elapsed, cuEventElapsedTime, hipEventElapsedTime, int, float *, void *, void *)                       \
  CALL(destroy_event, cuEventDestroy_v2, hipEventDestroy, int, void *)                                       \
  CALL(begin_capture, cuStreamBeginCapture_v2, hipStreamBeginCapture, int, void *, int)                      \
  CALL(end_capture, cuStreamEndCapture, hipStreamEndCapture, int, void *, void **)                           \
  CALL(capture_info, cuStreamGetCaptureInfo, hipStreamGetCaptureInfo, int, void *, int *, uint64_t *)        \
  CALL(instantiate, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, int, void **, void *,         \
       uint64_t)                                                                                             \
  CALL(destroy_recording, cuGraphDestroy, hipGraphDestroy, int, void *)                                      \
  CALL(launch_graph, cuGraphLaunch, hipGraphLaunch, int, void *, void *)                                     \
  CALL(destroy_graph, cuGraphExecDestroy, hipGraphExecDestroy, int, void *)

/* The same for NVRTC and hipRTC. */
#define RTC_CALLS(CALL)                                                                                      \
  CALL(create, nvrtcCreateProgram, hiprtcCreateProgram, int, void **, const char *, const char *, int,       \
       const char *const *, const char *const *)                                                             \
  CALL(destroy, nvrtcDestroyProgram, hiprtcDestroyProgram, int, void **)                                     \
  CALL(compile, nvrtcCompileProgram, hiprtcCompileProgram, int, void *, int, const char *const *)            \
  CALL(log_size, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, int, void *, size_t *)                     \
  CALL(read_log, nvrtcGetProgramLog, hiprtcGetProgramLog, int, void *, char *)                               \
  CALL(code_size, nvrtcGetCUBINSize, hiprtcGetCodeSize, int, void *, size_t *)                               \
  CALL(code, nvrtcGetCUBIN, hiprtcGetCode, int, void *, char *)                                              \
  CALL(error_string, nvrtcGetErrorString, hiprtcGetErrorString, const char *, int)

/* These make an enum, or a table of function pointers, of a vendor's own list or of a common one. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DECLARE_CONSTANT(name, value) name = (value),
#define DECLARE_CALL(name, Result, ...) Result (*name)(__VA_ARGS__);
#define DECLARE_COMMON_CONSTANT(name, cuda, hip, value) DECLARE_CONSTANT(name, value)
#define DECLARE_COMMON_CALL(name, cuda, hip, ...) DECLARE_CALL(name, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

/* And these a list of its symbols, in the table's order. */
#define SYMBOL(name, ...) #name,
#define CUDA_SYMBOL(name, cuda, hip, ...) #cuda,
#define HIP_SYMBOL(name, cuda, hip, ...) #hip,

enum { GPU_CONSTANTS(DECLARE_COMMON_CONSTANT) };

typedef struct {
  GPU_CALLS(DECLARE_COMMON_CALL)
} GpuCalls;

typedef struct {
  RTC_CALLS(DECLARE_COMMON_CALL)
} RtcCalls;
