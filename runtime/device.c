/* jit3d/device.h */
#include "runtime/context.h"

#define ON_DEVICE(function, ...) context->backend->function(context->device, __VA_ARGS__)

static bool can_destroy(const j3d_context *context, const void *handle) {
  return context && context->device && handle;
}

j3d_status j3d_malloc(j3d_context *context, size_t bytes, void **memory) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(memory);
  *memory = NULL;
  const j3d_status status = bytes ? ON_DEVICE(allocate, bytes, memory) : J3D_OK;
  return status == J3D_OK ? J3D_OK : FAIL_IN(status, "cannot allocate %zu bytes", bytes);
}

void j3d_free(j3d_context *context, void *memory) {
  if (can_destroy(context, memory))
    ON_DEVICE(release, memory);
}

j3d_status j3d_malloc_mapped(j3d_context *context, size_t bytes, void **memory) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(memory);
  *memory = NULL;
  return bytes ? ON_DEVICE(allocate_mapped, bytes, memory) : J3D_OK;
}

void j3d_free_mapped(j3d_context *context, void *memory) {
  if (can_destroy(context, memory))
    ON_DEVICE(release_mapped, memory);
}

j3d_status j3d_copy(j3d_context *context, void *to, const void *from, size_t bytes, j3d_stream stream) {
  TRY(context_require_device(context));
  REQUIRE(!bytes || (to && from), "the %s of a copy of %zu bytes is NULL", to ? "source" : "destination",
          bytes);
  return bytes ? ON_DEVICE(copy, to, from, bytes, stream) : J3D_OK;
}

static j3d_status copy_and_wait(j3d_context *context, void *to, const void *from, size_t bytes,
                                j3d_stream stream) {
  uint64_t capture;
  TRY(context_require_device(context));
  TRY(context_capture_id(context, stream, &capture));
  REQUIRE(!capture, "a copy to or from the host waits, so it cannot be captured");
  TRY(j3d_copy(context, to, from, bytes, stream));
  return j3d_stream_wait(context, stream);
}

j3d_status j3d_upload(j3d_context *context, void *device, const void *host, size_t bytes, j3d_stream stream) {
  return copy_and_wait(context, device, host, bytes, stream);
}

j3d_status j3d_download(j3d_context *context, void *host, const void *device, size_t bytes,
                        j3d_stream stream) {
  return copy_and_wait(context, host, device, bytes, stream);
}

j3d_status j3d_fill(j3d_context *context, void *device, uint8_t value, size_t bytes, j3d_stream stream) {
  TRY(context_require_device(context));
  REQUIRE(!bytes || device, "the destination of a fill of %zu bytes is NULL", bytes);
  return bytes ? ON_DEVICE(fill, device, value, bytes, stream) : J3D_OK;
}

j3d_status j3d_stream_create(j3d_context *context, j3d_stream *stream) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(stream);
  return ON_DEVICE(create_stream, stream);
}

j3d_status j3d_stream_wait(j3d_context *context, j3d_stream stream) {
  TRY(context_require_device(context));
  return ON_DEVICE(wait_stream, stream);
}

void j3d_stream_destroy(j3d_context *context, j3d_stream stream) {
  if (can_destroy(context, stream))
    ON_DEVICE(destroy_stream, stream);
}

j3d_status j3d_event_create(j3d_context *context, j3d_event *event) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(event);
  return ON_DEVICE(create_event, event);
}

j3d_status j3d_event_record(j3d_context *context, j3d_event event, j3d_stream stream) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(event);
  return ON_DEVICE(record_event, event, stream);
}

j3d_status j3d_stream_follow(j3d_context *context, j3d_stream stream, j3d_event event) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(event);
  return ON_DEVICE(follow_event, stream, event);
}

j3d_status j3d_event_elapsed(j3d_context *context, j3d_event start, j3d_event end, double *microseconds) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(start);
  REQUIRE_POINTER(end);
  REQUIRE_POINTER(microseconds);
  return ON_DEVICE(elapsed, start, end, microseconds);
}

void j3d_event_destroy(j3d_context *context, j3d_event event) {
  if (can_destroy(context, event))
    ON_DEVICE(destroy_event, event);
}

j3d_status j3d_capture_begin(j3d_context *context, j3d_stream stream) {
  TRY(context_require_device(context));
  REQUIRE(stream, "the default stream cannot be captured; use one from j3d_stream_create");
  return ON_DEVICE(begin_capture, stream);
}

j3d_status j3d_capture_end(j3d_context *context, j3d_stream stream, j3d_graph *graph) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(stream);
  REQUIRE_POINTER(graph);
  return ON_DEVICE(end_capture, stream, graph);
}

j3d_status j3d_is_capturing(j3d_context *context, j3d_stream stream, int32_t *is_capturing) {
  uint64_t capture;
  TRY(context_require_device(context));
  REQUIRE_POINTER(is_capturing);
  TRY(context_capture_id(context, stream, &capture));
  *is_capturing = capture != 0;
  return J3D_OK;
}

j3d_status j3d_graph_launch(j3d_context *context, j3d_graph graph, j3d_stream stream) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(graph);
  return ON_DEVICE(launch_graph, graph, stream);
}

void j3d_graph_destroy(j3d_context *context, j3d_graph graph) {
  if (can_destroy(context, graph))
    ON_DEVICE(destroy_graph, graph);
}
