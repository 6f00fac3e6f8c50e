/* Non-maximum suppression: a sort, and then two launches for each chunk of boxes. */
#include "templates/boxes/nms.h"

#include <inttypes.h>

#include <jit3d/ops/box_nms.h>

#include "ops/boxes/boxes.h"
#include "ops/common/sort.h"

enum { OWN, SORT, REQUESTS };
enum { KEY_BYTES = 8, MOST_SURVIVOR_SLICES = 128 };

static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)problem;
  *count = REQUESTS;
  requests[OWN] = variant->request;
  return sort_request(KEY_BYTES, &requests[SORT]);
}

static size_t lay_out(const j3d_run *run, void *workspace, NmsArgs *args, SortJob *sort) {
  const j3d_box_nms_call *call = run->call;
  const int64_t rows = call->batch * call->box_count;
  const int64_t chunk =
      min_i64(round_up(call->box_count, constant_of(run, "WAVE")), constant_of(run, "CHUNK"));
  Arena arena = {workspace, 0};
  args->candidates = arena_take(&arena, rows, FOOTPRINT_BYTES);
  args->survivors = arena_take(&arena, rows, FOOTPRINT_BYTES);
  args->is_dropped = arena_take(&arena, rows, 1);
  args->rivals = arena_take(&arena, call->batch * chunk * chunk / 8, 1);
  if (!tensor_is_given(&call->scores))
    return arena.used;
  *sort = (SortJob){.key_bytes = KEY_BYTES,
                    .bits = 32 + ceil_log2(call->batch),
                    .capacity = rows,
                    .has_zeroed_counters = true};
  sort->keys = args->keys = arena_take(&arena, rows, KEY_BYTES);
  sort->sorted_keys = arena_take(&arena, rows, KEY_BYTES);
  args->order = sort->sorted_values = arena_take(&arena, rows, sizeof *args->order);
  args->sort_counters = sort->workspace =
      arena_take(&arena, (int64_t)sort_workspace_bytes(KEY_BYTES, rows), 1);
  args->sort_counter_bytes = (long long)sort_counter_bytes(sort);
  return arena.used;
}

static int64_t place_count(const j3d_box_nms_call *call) {
  return call->batch * max_i64(max_i64(call->box_count, call->limit), 1);
}

static j3d_status measure(const j3d_run *run) {
  j3d_box_nms_call *call = run->call;
  REQUIRE(place_count(call) < 1 << 30,
          "`boxes` or `kept` has %" PRId64 " places, but must have fewer than 2^30", place_count(call));
  if (run->variant) /* the host needs no workspace */
    call->head.workspace.bytes = lay_out(run, NULL, &(NmsArgs){0}, &(SortJob){0});
  return J3D_OK;
}

static j3d_status settle_chunks(const j3d_run *run, NmsArgs *args) {
  const int64_t chunk = constant_of(run, "CHUNK"), wave = constant_of(run, "WAVE");
  for (args->first = 0; args->first < args->box_count; args->first += (int)chunk) {
    args->waves = (int)ceil_div(min_i64(args->box_count - args->first, chunk), wave);
    args->survivor_slices =
        (int)min_i64(ceil_div(min_i64(args->first, args->limit), wave), MOST_SURVIVOR_SLICES);
    const int64_t tasks = (int64_t)args->batch * args->waves * (args->survivor_slices + args->waves);
    TRY(launch_threads(run, NMS_COMPARE, tasks * wave, args, sizeof *args));
    TRY(launch_threads(run, NMS_DECIDE, args->batch * chunk, args, sizeof *args));
  }
  return J3D_OK;
}

static j3d_status suppress(const j3d_run *run) {
  const j3d_box_nms_call *call = run->call;
  NmsArgs args = {.boxes = rows_of(&call->boxes),
                  .scores = rows_of(&call->scores),
                  .groups = rows_of(&call->groups),
                  .kept = rows_of(&call->kept),
                  .counts = call->counts.data,
                  .batch = (int)call->batch,
                  .box_count = (int)call->box_count,
                  .columns = (int)call->columns,
                  .limit = (int)call->limit,
                  .ignore_heading = (int)call->ignore_heading,
                  .threshold = (float)call->threshold,
                  .min_score = (float)call->min_score};
  SortJob sort = {0};
  lay_out(run, call->head.workspace.data, &args, &sort);
  if (sort.capacity) {
    TRY(launch_threads(run, NMS_KEYS, sort.capacity, &args, sizeof args));
    TRY(sort_pairs(run->context, run_modules(run)[SORT], &sort, run->stream));
  }
  TRY(launch_threads(run, NMS_GATHER, place_count(call), &args, sizeof args));
  return settle_chunks(run, &args);
}

const Implementation box_nms_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(box_nms), suppress, measure, .reference = box_nms_reference,
                                         .verify = box_nms_verify, .sample = box_nms_sample},
                                        {0}},
    .list_requests = list_requests,
};
