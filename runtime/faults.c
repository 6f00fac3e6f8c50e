#include "runtime/faults.h"

#include <stdatomic.h>
#include <string.h>

static const char *const ARRAY_NAMES[] = {[IN_LENGTHS] = "lengths",
                                          [IN_OFFSETS] = "offsets",
                                          [IN_SAMPLE_COUNTS] = "sample_counts",
                                          [IN_SAMPLE_OFFSETS] = "sample_offsets",
                                          [IN_STARTS] = "starts",
                                          [IN_INDEX] = "index",
                                          [IN_ORDER] = "order",
                                          [IN_BATCH] = "batch",
                                          [IN_RANKS_BEV] = "ranks_bev",
                                          [IN_RANKS_DEPTH] = "ranks_depth",
                                          [IN_RANKS_FEAT] = "ranks_feat",
                                          [IN_QUERY_OFFSETS] = "query_offsets",
                                          [IN_INDICES] = "indices"};

#define BAD_DATA(...) FAIL(J3D_ERROR_DATA, __VA_ARGS__)
#define OVERFLOWED(...) FAIL_FOR(J3D_CAUSE_OVERFLOW, J3D_ERROR_DATA, __VA_ARGS__)

static j3d_status report(Fault fault) {
  switch (fault.code) {
  case FAULT_COORDINATE:
    return BAD_DATA("row %lld of the coordinates has %lld in column %d, outside 0 to %lld; check the %s",
                    fault.row, fault.value, fault.column, fault.limit - 1,
                    fault.column ? "shape" : "batch size");
  case FAULT_CAPACITY:
    return BAD_DATA("a row count on the device is %lld, but the tensor holds 0 to %lld rows", fault.value,
                    fault.limit);
  case FAULT_OVERFLOW:
    return OVERFLOWED("a result has %lld rows, but the capacity given is %lld; the first %lld were kept",
                      fault.value, fault.limit, fault.limit);
  case FAULT_TOO_FEW:
    return BAD_DATA("%lld samples were asked of %lld points", fault.limit, fault.value);
  case FAULT_PAIRS:
    return OVERFLOWED("the Gaussians need a `pair_capacity` of %lld, but it is %lld, so none was drawn",
                      fault.value, fault.limit);
  case FAULT_OUTDATED:
    return BAD_DATA(
        "a layer ran on a map that was rebuilt since it was prepared, so its results are not valid; capture "
        "the build in the same graph, or keep the map's sizes and prepare it after each build");
  case FAULT_ENTRY:
    return BAD_DATA("entry %lld of `%s` is %lld, but must be at %s %lld", fault.row,
                    ARRAY_NAMES[fault.column], fault.value, fault.value < fault.limit ? "least" : "most",
                    fault.limit);
  case FAULT_SAME_CELL:
    return BAD_DATA("interval %lld is not the only one for cell %lld, so one of them was left out; give each "
                    "cell one interval, or pool by coordinates",
                    fault.row, fault.value);
  case FAULT_CAMERA:
    return BAD_DATA("camera %lld has a value that is not finite, or a focal length of 0, or was packed from "
                    "matrices that no camera has",
                    fault.row);
  case FAULT_NAN_POSITION:
    return BAD_DATA(
        "the position of point %lld is NaN, so it was left out; to drop a point, make it infinite",
        fault.row);
  case FAULT_STRAY_VOXEL:
    return BAD_DATA("the window of query %lld has %lld in `table`, but there are only %lld points", fault.row,
                    fault.value, fault.limit);
  case FAULT_OVERLAP:
    return fault.row < 0
               ? BAD_DATA("intervals overlap, so some points were left out; put each point in one")
               : BAD_DATA("intervals overlap at point %lld, which counts for only one of them", fault.row);
  case FAULT_SAME_POINT:
    return BAD_DATA("entry %lld of `ranks_depth` is not the only one for point %lld, which counts only once",
                    fault.row, fault.value);
  case FAULT_NOT_THE_RUNS:
    return BAD_DATA("the intervals must be the runs of equal `ranks_bev`, each given once, but differ from "
                    "them at its entry %lld",
                    fault.row);
  case FAULT_REPEATED:
    return BAD_DATA("entry %lld of `%s` is not the only one for row %lld, but a gradient needs each row "
                    "listed at most once",
                    fault.row, ARRAY_NAMES[fault.column], fault.value);
  default:
    return FAIL(J3D_ERROR_DEVICE, "a kernel overwrote the fault record, which has code %d", fault.code);
  }
}

static bool is_written(const Fault *fault) {
  return fault->code != FAULT_NONE && fault->code != FAULT_BEING_WRITTEN;
}

/* Moves the most serious fault out of the record, while other streams' kernels may be writing to it. */
static j3d_status take_fault(j3d_context *context, j3d_stream stream, Fault *taken, bool *has_more) {
  Fault first[FAULT_KINDS];
  TRY(j3d_download(context, first, context->fault, sizeof first, stream));
  const int kind = is_written(&first[FIRST_BAD_DATA]) ? FIRST_BAD_DATA : FIRST_OVERFLOW;
  *has_more = kind == FIRST_BAD_DATA && is_written(&first[FIRST_OVERFLOW]);
  if (!is_written(&first[kind]))
    return J3D_OK;
  /* That copy may have read the details before they were written. They stay as they are until the code is
   * cleared, and then belong to the next kernel at once. */
  TRY(j3d_download(context, taken, &context->fault[kind], sizeof *taken, stream));
  return j3d_upload(context, &context->fault[kind].code, &(int){FAULT_NONE}, sizeof(int), stream);
}

/* The flag is cleared before the record is read, so a fault that comes too late to be read sets it again. */
static j3d_status report_if_flagged(j3d_context *context, j3d_stream stream) {
  if (!atomic_load(context->fault_flag))
    return J3D_OK;
  atomic_store(context->fault_flag, 0);
  Fault fault = {.code = FAULT_NONE};
  bool has_more = false;
  const j3d_status status = take_fault(context, stream, &fault, &has_more);
  if (status != J3D_OK || has_more)
    atomic_store(context->fault_flag, 1);
  TRY(status);
  return fault.code == FAULT_NONE ? J3D_OK : report(fault);
}

j3d_status j3d_check(j3d_context *context, j3d_stream stream) {
  uint64_t capture;
  TRY(context_require_device(context));
  TRY(context_capture_id(context, stream, &capture));
  REQUIRE(!capture, "j3d_check waits, so it cannot be captured");
  TRY(j3d_stream_wait(context, stream));
  pthread_mutex_lock(&context->faults_lock);
  const j3d_status status = report_if_flagged(context, stream);
  pthread_mutex_unlock(&context->faults_lock);
  return status;
}

j3d_status j3d_fault_flag(j3d_context *context, const volatile int32_t **flag) {
  TRY(context_require_device(context));
  REQUIRE_POINTER(flag);
  *flag = (const volatile int32_t *)context->fault_flag;
  return J3D_OK;
}

j3d_status faults_open(j3d_context *context) {
  void *flag; /* the mailboxes follow it, since mapping memory is slow */
  TRY(context->backend->allocate_mapped(context->device, (1 + MAILBOXES) * sizeof(Mailbox), &flag));
  context->fault_flag = flag;
  context->mailboxes = memset((Mailbox *)flag + 1, 0, MAILBOXES * sizeof(Mailbox));
  atomic_init(context->fault_flag, 0);
  const FaultRecord empty = {.flag = flag};
  j3d_stream stream; /* a private one waits for none of the caller's work */
  TRY(j3d_malloc(context, sizeof empty, (void **)&context->fault));
  TRY(j3d_stream_create(context, &stream));
  const j3d_status status = j3d_upload(context, context->fault, &empty, sizeof empty, stream);
  j3d_stream_destroy(context, stream);
  return status;
}

void faults_close(j3d_context *context) {
  if (!context->fault_flag)
    return;
  for (int kind = 0; kind < FAULT_KINDS && report_if_flagged(context, NULL) != J3D_OK; kind++) {
    prefix_message("a fault was never checked");
    context_warn(context);
  }
  j3d_free(context, context->fault);
  context->backend->release_mapped(context->device, (void *)context->fault_flag);
}
