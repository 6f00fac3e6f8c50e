/* Runs a grid on the calling thread, one fiber for each thread of the blocks that are alive. */
#pragma once

#include "runtime/backend.h"
#include "runtime/host/fiber.h"
#include "templates/prelude/host/emulator.h"

enum { MAX_WAVE = 64, POISON = 0xff };

typedef struct {
  void *target;
  const void *source;
  uint64_t a, b;
  int size, group;
  MatrixFormat format;
  bool is_transposed, overwrites;
} Deferred;

/* Asynchronous operations that a thread has issued, in commit groups, and not yet waited for. */
typedef struct {
  Deferred *items;
  int count, capacity;
  int committed;
} DeferredQueue;

typedef struct {
  ThreadPlace place;
  DeferredQueue copies, products;
} Thread;

typedef struct {
  Stacks stacks;
  int wave;
  uint64_t shuffle; /* a random state; while it is 0, threads and blocks run in order */
} Scheduler;

j3d_status scheduler_run(Scheduler *scheduler, const Launch *launch);

/* The rest is for the running fiber. */

Thread *this_thread(void);
int shared_size(void);
void *shared_of_rank(int rank);

/* Waits for the whole wave. The last lane to arrive calls `complete` with every lane's operands. */
typedef void (*WaveOperation)(void *const *operands, int lanes);
void wave_collective(void *operands, WaveOperation complete);

void sync_block(void);
void sync_cluster(void);
void yield_thread(void);
void note_progress(void);

/* Ends the launch with an error. */
_Noreturn void trap(const char *format, ...) PRINTF_LIKE(1);
/* Likewise, for a failure that is not the kernel's. */
_Noreturn void abandon_launch(j3d_status status);
