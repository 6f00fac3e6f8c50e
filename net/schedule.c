/* Deals the steps out to the lanes, in their order. Each lane keeps a vector clock: how many steps of every
 * lane are known to be done. A step waits only for what that clock does not yet cover. */
#include "net/passes.h"

/* A large map is built at most so many maps ahead of the layers, so that it can take an earlier one's memory.
 */
enum { MAPS_AHEAD = 2, LARGE_MAP_ROWS = 1 << 16 };

typedef struct {
  int finished[LANES][LANES];
  Step *last_layer;
  Step *milestones[MAPS_AHEAD]; /* the steps of the main lane just before it turned to each recent map */
} Schedule;

static bool prepares_a_map(const Step *step) {
  return is_among(step->call.op, "conv_prepare conv_grouped_prepare");
}

static int lane_of(const Graph *graph, const Step *step) {
  const Value *map = node_handle(&step->call, true);
  if (map)
    return map->count && map->count->writer == map->writer && map->writer ? SITES_LANE : LINKS_LANE;
  return prepares_a_map(step) ? LINKS_LANE : step == graph->tallies->step ? SITES_LANE : MAIN_LANE;
}

static void need(Step *needs[LANES], Step *step) {
  if (step && (!needs[step->lane] || needs[step->lane]->place < step->place))
    needs[step->lane] = step;
}

static void list_needs(const Schedule *schedule, const Step *step, Step *needs[LANES]) {
  for (const Port *port = step->call.ports; port; port = port->next) {
    const Value *value = port->value, *root = value_root(port->value);
    for (int lane = 0; !port->is_output && lane < LANES; lane++)
      need(needs, root->written[lane]);
    if (value->count && value->count->step != step)
      need(needs, value->count->step);
    if (value->kind == HANDLE_VALUE && port->is_output && value->count &&
        value->count->value >= LARGE_MAP_ROWS)
      need(needs, schedule->milestones[0]);
  }
}

static void touch(Value *value, Step *step) {
  value->first[step->lane] = value->first[step->lane] ? value->first[step->lane] : step;
  value->last[step->lane] = step;
}

/* A handle stands for the buffers that were written with it. */
static void touch_values(Schedule *schedule, Step *step) {
  touch(step->workspace, step);
  for (const Port *port = step->call.ports; port; port = port->next) {
    Value *root = value_root(port->value);
    if (root->kind == HANDLE_VALUE && step->lane == MAIN_LANE && !root->first[MAIN_LANE])
      for (int i = 0; i < MAPS_AHEAD; i++)
        schedule->milestones[i] = i + 1 < MAPS_AHEAD ? schedule->milestones[i + 1] : schedule->last_layer;
    touch(root, step);
    if (port->is_output || prepares_a_map(step))
      root->written[step->lane] = step;
    if (port->is_output && port->value->count && !port->value->count->step)
      port->value->count->step = step;
    for (const Port *sibling = root->kind == HANDLE_VALUE ? root->step->call.ports : NULL; sibling;
         sibling = sibling->next)
      if (sibling->value->kind == BUFFER_VALUE)
        touch(sibling->value, step);
  }
}

static void place_step(Schedule *schedule, Step *step) {
  Step *needs[LANES] = {0};
  int *finished = schedule->finished[step->lane];
  list_needs(schedule, step, needs);
  for (int lane = LANES - 1; lane >= 0; lane--) { /* a later lane's step often follows an earlier one's */
    Step *needed = needs[lane];
    if (!needed || needed->place <= finished[lane])
      continue;
    step->waits[lane] = needed;
    needed->is_awaited = true;
    for (int other = 0; other < LANES; other++)
      finished[other] =
          (int)max_i64(finished[other], other == lane ? needed->place : needed->finished[other]);
  }
  for (int lane = 0; lane < LANES; lane++)
    step->finished[lane] = finished[lane];
  step->place = ++finished[step->lane];
  touch_values(schedule, step);
}

void graph_schedule(Graph *graph) {
  Schedule schedule = {0};
  for (int lane = MAIN_LANE + 1; lane < LANES; lane++) /* they branch off once the inputs are in */
    schedule.finished[lane][MAIN_LANE] = graph->input_count;
  for (Step *step = graph->steps; step; step = step->next) {
    step->lane = lane_of(graph, step);
    place_step(&schedule, step);
    if (step->lane == MAIN_LANE)
      schedule.last_layer = step;
  }
}
