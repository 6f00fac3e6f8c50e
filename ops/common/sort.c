#include "ops/common/sort.h"

#include "templates/common/sort.h"

typedef struct {
  void *spare_keys;
  uint32_t *spare_values;
  uint32_t *tickets, *histograms, *tiles; /* contiguous, to be zeroed together */
  size_t zeroed_bytes, bytes;
} Layout;

j3d_status sort_request(int key_bytes, Request *request) {
  *request = (Request){.name = "common/sort"};
  return params_add(&request->params, "Key=u%d", 8 * key_bytes);
}

static Layout lay_out(void *workspace, int key_bytes, int64_t passes, int64_t capacity) {
  Arena arena = {workspace, 0};
  Layout layout;
  layout.tickets = arena_take(&arena, passes, sizeof(uint32_t));
  layout.histograms = arena_take(&arena, passes * SORT_RADIX, sizeof(uint32_t));
  layout.tiles = arena_take(&arena, passes * ceil_div(capacity, SORT_TILE) * SORT_RADIX, sizeof(uint32_t));
  layout.zeroed_bytes = arena.used;
  layout.spare_keys = arena_take(&arena, capacity, key_bytes);
  layout.spare_values = arena_take(&arena, capacity, sizeof(uint32_t));
  layout.bytes = arena.used;
  return layout;
}

size_t sort_workspace_bytes(int key_bytes, int64_t capacity) {
  return lay_out(NULL, key_bytes, 8 * key_bytes / SORT_DIGIT_BITS, capacity).bytes;
}

size_t sort_counter_bytes(const SortJob *job) {
  return lay_out(NULL, job->key_bytes, ceil_div(job->bits, SORT_DIGIT_BITS), job->capacity).zeroed_bytes;
}

j3d_status sort_pairs(j3d_context *context, const Module *module, const SortJob *job, j3d_stream stream) {
  REQUIRE(job->capacity < 1 << 30, "cannot sort %lld keys; the limit is 2^30 - 1", (long long)job->capacity);
  REQUIRE(job->bits >= 1 && job->bits <= 8 * job->key_bytes, "cannot sort by %d bits of %d-byte keys",
          job->bits, job->key_bytes);
  const int64_t passes = ceil_div(job->bits, SORT_DIGIT_BITS), tiles = ceil_div(job->capacity, SORT_TILE);
  const Layout layout = lay_out(job->workspace, job->key_bytes, passes, job->capacity);
  SortArgs args = {.keys = job->keys,
                   .values = job->values,
                   .device_count = job->device_count,
                   .device_bits = job->device_bits,
                   .histograms = layout.histograms,
                   .tickets = layout.tickets,
                   .tiles = layout.tiles,
                   .capacity = (int)job->capacity,
                   .bits = job->bits};
  if (!job->has_zeroed_counters)
    TRY(j3d_fill(context, job->workspace, 0, layout.zeroed_bytes, stream));
  TRY(LAUNCH_CHAINED(context, module, SORT_COUNT_DIGITS, tiles, args, stream));
  for (; args.launch < passes; args.launch++) {
    const bool to_output = (passes - args.launch) % 2 == 1; /* so that the last pass is */
    args.sorted_keys = to_output ? job->sorted_keys : layout.spare_keys;
    args.sorted_values = to_output ? job->sorted_values : layout.spare_values;
    TRY(LAUNCH_CHAINED(context, module, SORT_PASS, tiles, args, stream));
    args.last_keys = args.sorted_keys;
    args.last_values = args.sorted_values;
    args.tiles += tiles * SORT_RADIX;
  }
  return J3D_OK;
}
