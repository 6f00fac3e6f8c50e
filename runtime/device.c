/* jit3d/device.h, and the fault record. */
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

j3d_status j3d_graph_launch(j3d_context *context, j3d_graph graph, j3d_stream stream) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(graph);
  return ON_DEVICE(launch_graph, graph, stream);
}

void j3d_graph_destroy(j3d_context *context, j3d_graph graph) {
  if (can_destroy(context, graph))
    ON_DEVICE(destroy_graph, graph);
}

static const char *const ARRAY_NAMES[] = {[IN_LENGTHS] = "lengths",
                                          [IN_OFFSETS] = "offsets",
                                          [IN_SAMPLE_COUNTS] = "sample_counts",
                                          [IN_SAMPLE_OFFSETS] = "sample_offsets",
                                          [IN_STARTS] = "starts",
                                          [IN_RANKS_BEV] = "ranks_bev",
                                          [IN_RANKS_DEPTH] = "ranks_depth",
                                          [IN_RANKS_FEAT] = "ranks_feat"};

j3d_status j3d_check(j3d_context *context, j3d_stream stream) {
  Fault fault;
  TRY(context_require_device(context));
  TRY(j3d_download(context, &fault, context->fault, sizeof fault, stream));
  if (fault.code == FAULT_NONE)
    return J3D_OK;
  TRY(j3d_upload(context, context->fault, &(Fault){0}, sizeof fault, stream));
  if (fault.code == FAULT_COORDINATE)
    return FAIL(J3D_ERROR_DATA,
                "row %lld of the coordinates has %lld in column %d, outside 0 to %lld; check the %s",
                fault.row, fault.value, fault.column, fault.limit - 1, fault.column ? "shape" : "batch size");
  if (fault.code == FAULT_OUTDATED)
    return FAIL(
        J3D_ERROR_DATA,
        "a layer ran on a map that was rebuilt since it was prepared, so its results are not valid; capture "
        "the build in the same graph, or keep the map's sizes and prepare it after each build");
  if (fault.code == FAULT_OVERFLOW)
    return FAIL(J3D_ERROR_DATA,
                "a result has %lld rows, but the capacity given is %lld; the first %lld were kept",
                fault.value, fault.limit, fault.limit);
  if (fault.code == FAULT_PAIRS)
    return FAIL(J3D_ERROR_DATA,
                "the Gaussians need a `pair_capacity` of %lld, but it is %lld, so none was drawn",
                fault.value, fault.limit);
  if (fault.code == FAULT_ENTRY)
    return FAIL(J3D_ERROR_DATA, "entry %lld of `%s` is %lld, but must be at %s %lld", fault.row,
                ARRAY_NAMES[fault.column], fault.value, fault.value < fault.limit ? "least" : "most",
                fault.limit);
  if (fault.code == FAULT_SAME_CELL)
    return FAIL(J3D_ERROR_DATA,
                "interval %lld is not the only one for cell %lld, so one of them was left out; give each "
                "cell one interval, or pool by coordinates",
                fault.row, fault.value);
  if (fault.code == FAULT_CAPACITY)
    return FAIL(J3D_ERROR_DATA, "a row count on the device is %lld, but the tensor holds 0 to %lld rows",
                fault.value, fault.limit);
  return FAIL(J3D_ERROR_DATA, "%lld samples were asked of %lld points", fault.limit, fault.value);
}
