/* Memory, streams, events and graphs on any backend, for callers without a GPU runtime of their own.
 * On the cuda and hip backends the handles are the vendor's own, and mix freely with the caller's. */
#ifndef JIT3D_DEVICE_H
#define JIT3D_DEVICE_H

#include "core.h"

typedef void *j3d_event;
typedef void *j3d_graph;

/* Device memory, aligned to 256 bytes. Zero bytes gives NULL. */
J3D_API j3d_status j3d_malloc(j3d_context *context, size_t bytes, void **memory);
J3D_API void j3d_free(j3d_context *context, void *memory);

/* Page-locked host memory, which kernels reach at the same address. It suits a few words, such as counts. */
J3D_API j3d_status j3d_malloc_mapped(j3d_context *context, size_t bytes, void **memory);
J3D_API void j3d_free_mapped(j3d_context *context, void *memory);

/* Copies between host and device in stream order, and waits until the copy is done. */
J3D_API j3d_status j3d_upload(j3d_context *context, void *device, const void *host, size_t bytes,
                              j3d_stream stream);
J3D_API j3d_status j3d_download(j3d_context *context, void *host, const void *device, size_t bytes,
                                j3d_stream stream);

/* Queues a copy or a fill of device memory. */
J3D_API j3d_status j3d_copy(j3d_context *context, void *to, const void *from, size_t bytes,
                            j3d_stream stream);
J3D_API j3d_status j3d_fill(j3d_context *context, void *device, uint8_t value, size_t bytes,
                            j3d_stream stream);

/* A stream that does not synchronise with the default one. */
J3D_API j3d_status j3d_stream_create(j3d_context *context, j3d_stream *stream);
J3D_API j3d_status j3d_stream_wait(j3d_context *context, j3d_stream stream);
J3D_API void j3d_stream_destroy(j3d_context *context, j3d_stream stream);

J3D_API j3d_status j3d_event_create(j3d_context *context, j3d_event *event);
J3D_API j3d_status j3d_event_record(j3d_context *context, j3d_event event, j3d_stream stream);
/* Later work on the stream waits for the event's last recording. If that was captured, the stream joins the
 * capture, and must be followed in turn by the capturing stream before it ends. */
J3D_API j3d_status j3d_stream_follow(j3d_context *context, j3d_stream stream, j3d_event event);
/* Waits for `end`. */
J3D_API j3d_status j3d_event_elapsed(j3d_context *context, j3d_event start, j3d_event end,
                                     double *microseconds);
J3D_API void j3d_event_destroy(j3d_context *context, j3d_event event);

/* Between begin and end, work queued on `stream` (not the default one) is recorded instead of run. */
J3D_API j3d_status j3d_capture_begin(j3d_context *context, j3d_stream stream);
J3D_API j3d_status j3d_capture_end(j3d_context *context, j3d_stream stream, j3d_graph *graph);
J3D_API j3d_status j3d_is_capturing(j3d_context *context, j3d_stream stream, int32_t *is_capturing);
J3D_API j3d_status j3d_graph_launch(j3d_context *context, j3d_graph graph, j3d_stream stream);
J3D_API void j3d_graph_destroy(j3d_context *context, j3d_graph graph);

#endif
