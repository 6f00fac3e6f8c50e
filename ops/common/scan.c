#include "ops/common/scan.h"

#include "templates/common/scan.h"

j3d_status scan_request(bool wide, Request *request) {
  *request = (Request){.name = "common/scan"};
  return params_set(&request->params, "Sum", wide ? "u64" : "u32");
}

/* An empty input has a tile too, which writes the total. */
static int64_t tile_count(int64_t capacity) { return max_i64(ceil_div(capacity, SCAN_TILE), 1); }

static size_t lay_out(void *workspace, int64_t capacity, ScanArgs *args) {
  Arena arena = {workspace, 0};
  args->ticket = arena_take(&arena, 1, sizeof *args->ticket);
  args->tiles = arena_take(&arena, tile_count(capacity), sizeof *args->tiles);
  return arena.used;
}

size_t scan_workspace_bytes(int64_t capacity) { return lay_out(NULL, capacity, &(ScanArgs){0}); }

j3d_status scan_exclusive(j3d_context *context, const Module *module, const ScanJob *job, j3d_stream stream) {
  REQUIRE(job->capacity <= 1 << 30, "cannot scan %lld values; the limit is 2^30", (long long)job->capacity);
  ScanArgs args = {.values = job->values,
                   .sums = job->sums,
                   .total = job->total,
                   .device_count = job->device_count,
                   .capacity = (int)job->capacity};
  TRY(j3d_fill(context, job->workspace, 0, lay_out(job->workspace, job->capacity, &args), stream));
  return LAUNCH(context, module, 0, tile_count(job->capacity), args, stream);
}
