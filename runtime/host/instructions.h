/* What the threads of a kernel do together, or asynchronously. */
#pragma once

#include "runtime/host/scheduler.h"

extern const Emulator EMULATOR;

/* An asynchronous operation joins a queue, is carried out once it is due, and is then retired. */
void defer(DeferredQueue *queue, Deferred item);
int count_due(const DeferredQueue *queue, int still_pending);
void retire(DeferredQueue *queue, int count);

/* Traps unless the bytes are aligned and within the block's shared memory. */
void check_access(const void *shared, int bytes);
