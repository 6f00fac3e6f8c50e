/* A wave runs until all of its lanes wait on something outside it, and only then the next one. Waves so drift
 * as far apart as the barriers allow, which is what shows a missing barrier. */
#include "runtime/host/scheduler.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { SHARED_ALIGNMENT = 1024, SHUFFLED_CLUSTERS_ALIVE = 3, MAX_IDLE_ROUNDS = 10000 };

/* Threads that have ended no longer count at block and cluster barriers. */
typedef struct {
  int expected, arrived;
  unsigned generation;
} Barrier;

typedef struct {
  Barrier barrier;
  WaveOperation operation;
  void *operands[MAX_WAVE];
} Wave;

typedef struct {
  Barrier barrier;
  Barrier cluster_barrier; /* in use in a cluster's first block */
  unsigned char *shared;
} Block;

typedef struct {
  Thread thread;
  Fiber fiber;
  Wave *wave;
  Block *block;
  const Barrier *waiting_at;
  unsigned waiting_since;
  bool yielded, ended;
} Lane;

typedef struct {
  Scheduler *scheduler;
  const Launch *launch;
  Fiber fiber;
  Lane *lanes, *current;
  Wave *waves;
  Block *blocks;
  int cluster, blocks_alive;
  int running;
  bool progressed;
  j3d_status status;
} Grid;

static _Thread_local Grid *grid;

/* ---- On a fiber ---- */

Thread *this_thread(void) { return &grid->current->thread; }

int shared_size(void) { return grid->launch->kernel->shared_bytes; }

static Block *first_of_cluster(const Lane *lane) { return lane->block - lane->thread.place.cluster_rank; }

void abandon_launch(j3d_status status) {
  grid->status = status;
  fiber_finish(&grid->current->fiber, &grid->fiber);
}

void trap(const char *format, ...) {
  char reason[LINE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  const ThreadPlace *place = &this_thread()->place;
  abandon_launch(FAIL(J3D_ERROR_DEVICE, "thread %d of block %d: %s", place->thread, place->block, reason));
}

void *shared_of_rank(int rank) {
  if (rank < 0 || rank >= grid->cluster)
    trap("there is no block %d in a cluster of %d", rank, grid->cluster);
  const Block *block = first_of_cluster(grid->current) + rank;
  if (block->barrier.expected == 0)
    trap("block %d of the cluster has ended, and its shared memory is gone", rank);
  return block->shared;
}

static bool release_if_full(Barrier *barrier) {
  if (barrier->arrived < barrier->expected)
    return false;
  barrier->arrived = 0;
  barrier->generation++;
  return true;
}

/* The last to arrive steps aside too, or it would always be the first to go on. */
static void arrive_and_wait(Barrier *barrier) {
  Lane *lane = grid->current;
  lane->waiting_at = barrier;
  lane->waiting_since = barrier->generation;
  barrier->arrived++;
  if (release_if_full(barrier) && barrier != &lane->wave->barrier) {
    grid->progressed = true;
    for (int i = 0; i < grid->blocks_alive * grid->launch->kernel->threads; i++)
      grid->lanes[i].yielded |= grid->lanes[i].waiting_at == barrier;
  }
  fiber_switch(&lane->fiber, &grid->fiber);
  lane->waiting_at = NULL;
}

void sync_block(void) { arrive_and_wait(&grid->current->block->barrier); }

void sync_cluster(void) { arrive_and_wait(&first_of_cluster(grid->current)->cluster_barrier); }

void wave_collective(void *operands, WaveOperation complete) {
  Wave *wave = grid->current->wave;
  const int lanes = wave->barrier.expected;
  if (wave->barrier.arrived && wave->operation != complete)
    trap("the lanes of a wave are in different collective operations");
  wave->operation = complete;
  wave->operands[this_thread()->place.thread & (lanes - 1)] = operands;
  if (wave->barrier.arrived + 1 == lanes)
    complete(wave->operands, lanes);
  arrive_and_wait(&wave->barrier);
}

void yield_thread(void) {
  grid->current->yielded = true;
  fiber_switch(&grid->current->fiber, &grid->fiber);
}

void note_progress(void) { grid->progressed = true; }

static void leave(Barrier *barrier) {
  barrier->expected--;
  release_if_full(barrier);
}

static void run_lane(void) {
  fiber_started(&grid->fiber);
  void (*kernel)(const void *args);
  memcpy(&kernel, &grid->launch->kernel->function, sizeof kernel);
  kernel(grid->launch->args);

  Lane *lane = grid->current;
  if (lane->thread.products.count)
    trap("the kernel ended without waiting for a warpgroup product");
  lane->ended = true;
  grid->running--;
  grid->progressed = true;
  leave(&lane->block->barrier);
  leave(&first_of_cluster(lane)->cluster_barrier);
  fiber_finish(&lane->fiber, &grid->fiber);
}

/* ---- On the caller's stack ---- */

/* Visits 0 to count - 1 once each: in order, or from a random start in steps coprime to the count. */
typedef struct {
  int64_t at, step, count;
} Tour;

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

static Tour plan_tour(Scheduler *scheduler, int64_t count) {
  if (!scheduler->shuffle)
    return (Tour){0, 1, count};
  uint64_t *state = &scheduler->shuffle;
  *state ^= *state << 13;
  *state ^= *state >> 7;
  *state ^= *state << 17;
  Tour tour = {(int64_t)(*state >> 33) % count, (int64_t)(*state >> 2 & INT32_MAX) % count, count};
  while (common_divisor(tour.step, count) != 1)
    tour.step++;
  return tour;
}

static int64_t next_stop(Tour *tour) {
  const int64_t stop = tour->at;
  tour->at += tour->step;
  if (tour->at >= tour->count)
    tour->at -= tour->count;
  return stop;
}

static bool can_run(const Lane *lane) {
  return !lane->ended && !lane->yielded &&
         !(lane->waiting_at && lane->waiting_at->generation == lane->waiting_since);
}

static void run_wave(Lane *lanes) {
  const int size = grid->scheduler->wave;
  for (int i = 0; i < size; i++)
    lanes[i].yielded = false;
  Tour tour = plan_tour(grid->scheduler, size);
  for (int idle = 0; idle < size && grid->status == J3D_OK; idle++) {
    grid->current = &lanes[next_stop(&tour)];
    if (can_run(grid->current)) {
      fiber_switch(&grid->fiber, &grid->current->fiber);
      idle = -1;
    }
  }
}

static j3d_status report_deadlock(void) {
  const Lane *lane = grid->lanes;
  while (lane->ended)
    lane++;
  const char *cause = !lane->waiting_at                           ? "spins on a value that never comes"
                      : lane->waiting_at == &lane->wave->barrier  ? "waits for the rest of its wave"
                      : lane->waiting_at == &lane->block->barrier ? "waits at a block barrier"
                                                                  : "waits at a cluster barrier";
  return FAIL(J3D_ERROR_DEVICE, "deadlock: thread %d of block %d %s", lane->thread.place.thread,
              lane->thread.place.block, cause);
}

static j3d_status run_to_end(void) {
  const int size = grid->scheduler->wave, waves = grid->running / size;
  for (int idle_rounds = 0; grid->running && grid->status == J3D_OK;) {
    grid->progressed = false;
    Tour tour = plan_tour(grid->scheduler, waves);
    for (int i = 0; i < waves; i++)
      run_wave(grid->lanes + next_stop(&tour) * size);
    idle_rounds = grid->progressed ? 0 : idle_rounds + 1;
    if (idle_rounds == MAX_IDLE_ROUNDS)
      return report_deadlock();
  }
  return grid->status;
}

static void start_block(int index, int rank) {
  const Kernel *kernel = grid->launch->kernel;
  const int slot = grid->blocks_alive++, size = grid->scheduler->wave;
  Block *block = &grid->blocks[slot];
  block->barrier = (Barrier){.expected = kernel->threads};
  block->cluster_barrier = (Barrier){.expected = kernel->threads * grid->cluster};
  memset(block->shared, POISON, (size_t)kernel->shared_bytes);
  for (int thread = 0; thread < kernel->threads; thread++) {
    const int number = slot * kernel->threads + thread;
    Lane *lane = &grid->lanes[number];
    *lane = (Lane){.thread = lane->thread, .wave = &grid->waves[number / size], .block = block};
    lane->thread.place = (ThreadPlace){thread, index, (int)grid->launch->blocks, rank, block->shared};
    lane->thread.copies.count = 0;
    lane->wave->barrier = (Barrier){.expected = size};
    fiber_prepare(&lane->fiber, &grid->scheduler->stacks, number, run_lane);
  }
  grid->running += kernel->threads;
}

static j3d_status run_clusters(int most_blocks) {
  const int threads = most_blocks * grid->launch->kernel->threads;
  if (!grid->lanes || !grid->waves || !grid->blocks)
    return OUT_OF_MEMORY();
  TRY(stacks_reserve(&grid->scheduler->stacks, threads));
  for (int i = 0; i < most_blocks; i++) /* an allocation each, so that a sanitizer sees their ends */
    if (posix_memalign((void **)&grid->blocks[i].shared, SHARED_ALIGNMENT, max_i64(shared_size(), 1)) != 0)
      return OUT_OF_MEMORY();

  Tour tour = plan_tour(grid->scheduler, grid->launch->blocks / grid->cluster);
  for (int64_t left = tour.count; left;) {
    for (grid->blocks_alive = 0; left && grid->blocks_alive < most_blocks; left--) {
      const int first = (int)next_stop(&tour) * grid->cluster;
      for (int rank = 0; rank < grid->cluster; rank++)
        start_block(first + rank, rank);
    }
    TRY(run_to_end());
  }
  return J3D_OK;
}

j3d_status scheduler_run(Scheduler *scheduler, const Launch *launch) {
  const int cluster = launch->cluster ? launch->cluster : 1;
  REQUIRE(launch->blocks % cluster == 0, "%d blocks are not whole clusters of %d", (int)launch->blocks,
          cluster);
  const int most_blocks =
      launch->together ? (int)launch->blocks : cluster * (scheduler->shuffle ? SHUFFLED_CLUSTERS_ALIVE : 1);
  const int threads = most_blocks * launch->kernel->threads;
  Grid state = {.scheduler = scheduler,
                .launch = launch,
                .cluster = cluster,
                .lanes = calloc(threads, sizeof(Lane)),
                .waves = calloc(threads / scheduler->wave, sizeof(Wave)),
                .blocks = calloc(most_blocks, sizeof(Block))};
  grid = &state;
  const j3d_status status = run_clusters(most_blocks);
  grid = NULL;
  for (int i = 0; state.lanes && i < threads; i++) {
    free(state.lanes[i].thread.copies.items);
    free(state.lanes[i].thread.products.items);
  }
  for (int i = 0; state.blocks && i < most_blocks; i++)
    free(state.blocks[i].shared);
  free(state.lanes);
  free(state.waves);
  free(state.blocks);
  return status;
}
