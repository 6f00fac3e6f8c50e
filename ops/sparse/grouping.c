#include "ops/sparse/grouping.h"

#include "ops/common/sort.h"

enum { KEY_BYTES = 8 };

j3d_status grouping_requests(const Problem *problem, Request requests[GROUPING_REQUESTS]) {
  requests[GROUPING_KEYS] = (Request){.name = "sparse/keys"};
  TRY(params_set(&requests[GROUPING_KEYS].params, "DIMS", params_get(&problem->params, "dims")));
  return sort_request(KEY_BYTES, &requests[GROUPING_SORT]);
}

GroupingSpace grouping_lay_out(Arena *arena, int64_t capacity) {
  GroupingSpace space;
  space.unsorted.count = space.sorted.count = arena_take(arena, 1, sizeof(int));
  space.unsorted.keys = arena_take(arena, capacity, KEY_BYTES);
  space.unsorted.rows = arena_take(arena, capacity, sizeof(int));
  space.sorted.keys = arena_take(arena, capacity, KEY_BYTES);
  space.sorted.rows = arena_take(arena, capacity, sizeof(int));
  space.sort_workspace = arena_take(arena, (int64_t)sort_workspace_bytes(KEY_BYTES, capacity), 1);
  return space;
}

j3d_status group_rows(j3d_context *context, const Module *const modules[GROUPING_REQUESTS],
                      const GroupingJob *job, j3d_stream stream, KeyedRows *grouped) {
  const GroupingSpace *space = &job->space;
  const int64_t capacity = (int64_t)job->lists[0].capacity + job->lists[1].capacity;
  const int64_t groups = job->by_sample ? job->grid.extent[0] : grid_cells(&job->grid);
  const KeysArgs args = {.lists = {job->lists[0], job->lists[1]},
                         .grid = job->grid,
                         .keyed = space->unsorted,
                         .fault = context->fault,
                         .stray_key = groups,
                         .by_sample = job->by_sample};
  const Module *keys = modules[GROUPING_KEYS];
  TRY(LAUNCH_CHAINED(context, keys, 0, blocks_for_any(keys, 0, capacity), args, stream));
  if (job->by_sample && groups == 1) {
    *grouped = space->unsorted;
    return J3D_OK;
  }
  *grouped = space->sorted;
  const SortJob sort = {.key_bytes = KEY_BYTES,
                        .bits = 64 - __builtin_clzll(args.stray_key),
                        .keys = space->unsorted.keys,
                        .values = (const uint32_t *)space->unsorted.rows,
                        .sorted_keys = space->sorted.keys,
                        .sorted_values = (uint32_t *)space->sorted.rows,
                        .device_count = space->unsorted.count,
                        .capacity = capacity,
                        .workspace = space->sort_workspace};
  return sort_pairs(context, modules[GROUPING_SORT], &sort, stream);
}
