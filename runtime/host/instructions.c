#include "runtime/host/instructions.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/host/formats.h"
#include "runtime/host/matrix.h"

static const ThreadPlace *place(void) { return &this_thread()->place; }

/* ---- Exchanges within a wave ---- */

typedef struct {
  unsigned value;
  int lane;
  uint64_t result;
} Exchange;

static void complete_nothing(void *const *operands, int lanes) { (void)operands, (void)lanes; }

static void sync_wave(void) { wave_collective(NULL, complete_nothing); }

static void complete_shuffle(void *const *operands, int lanes) {
  for (int lane = 0; lane < lanes; lane++) {
    Exchange *own = operands[lane];
    own->result = ((const Exchange *)operands[own->lane & (lanes - 1)])->value;
  }
}

static unsigned shuffle(unsigned value, int lane) {
  Exchange exchange = {.value = value, .lane = lane};
  wave_collective(&exchange, complete_shuffle);
  return (unsigned)exchange.result;
}

static void complete_ballot(void *const *operands, int lanes) {
  uint64_t votes = 0;
  for (int lane = 0; lane < lanes; lane++)
    votes |= (uint64_t)((const Exchange *)operands[lane])->value << lane;
  for (int lane = 0; lane < lanes; lane++)
    ((Exchange *)operands[lane])->result = votes;
}

static unsigned long long ballot(int vote) {
  Exchange exchange = {.value = vote != 0};
  wave_collective(&exchange, complete_ballot);
  return exchange.result;
}

/* ---- Asynchronous operations take effect at their wait ---- */

void defer(DeferredQueue *queue, Deferred item) {
  if (queue->count == queue->capacity) {
    const int capacity = 2 * queue->capacity + 16;
    Deferred *items = realloc(queue->items, capacity * sizeof *items);
    if (!items)
      abandon_launch(OUT_OF_MEMORY());
    queue->items = items;
    queue->capacity = capacity;
  }
  item.group = queue->committed;
  queue->items[queue->count++] = item;
}

int count_due(const DeferredQueue *queue, int still_pending) {
  int due = 0;
  while (due < queue->count && queue->items[due].group < queue->committed - still_pending)
    due++;
  return due;
}

void retire(DeferredQueue *queue, int count) {
  queue->count -= count;
  if (count)
    memmove(queue->items, queue->items + count, queue->count * sizeof *queue->items);
}

void check_access(const void *shared, int bytes) {
  const ptrdiff_t offset = (const unsigned char *)shared - place()->shared;
  if (offset < 0 || offset + bytes > shared_size() || offset % bytes)
    trap("a %d-byte access at offset %td of %d bytes of shared memory", bytes, offset, shared_size());
}

/* The target is poisoned at once, so that a thread still reading it shows too. */
static void copy_async(void *shared, const void *global, int bytes, int present) {
  check_access(shared, bytes);
  if ((uintptr_t)global % bytes)
    trap("a %d-byte copy from the misaligned address %p", bytes, global);
  memset(shared, POISON, bytes);
  defer(&this_thread()->copies,
        (Deferred){.target = shared, .source = present ? global : NULL, .size = bytes});
}

static void commit_copies(void) { this_thread()->copies.committed++; }

static void wait_copies(int still_pending) {
  DeferredQueue *queue = &this_thread()->copies;
  const int due = count_due(queue, still_pending);
  for (const Deferred *copy = queue->items; due && copy < queue->items + due; copy++)
    if (copy->source)
      memcpy(copy->target, copy->source, copy->size);
    else
      memset(copy->target, 0, copy->size);
  retire(queue, due);
}

const Emulator EMULATOR = {
    .place = place,
    .sync_wave = sync_wave,
    .sync_block = sync_block,
    .sync_cluster = sync_cluster,
    .yield = yield_thread,
    .note_progress = note_progress,
    .cluster_shared = shared_of_rank,
    .shuffle = shuffle,
    .ballot = ballot,
    .f16_to_float = f16_to_float,
    .float_to_f16 = float_to_f16,
    .copy_async = copy_async,
    .commit_copies = commit_copies,
    .wait_copies = wait_copies,
    .ldmatrix_x4 = ldmatrix_x4,
    .mma = mma,
    .amd_product = amd_product,
    .wgmma = wgmma,
    .wgmma_from_registers = wgmma_from_registers,
    .wgmma_commit = wgmma_commit,
    .wgmma_wait = wgmma_wait,
};
