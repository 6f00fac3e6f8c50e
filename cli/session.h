/* The command's context, and the device memory that a verb takes from it. */
#pragma once

#include "cli/arguments.h"
#include "formats/array.h"
#include "formats/json.h"

enum { MAX_BUFFERS = 1024 };

typedef struct {
  int64_t compiled, cache_hits, tuned;
} Counts;

typedef struct {
  j3d_context *context;
  j3d_context_info info;
  j3d_context_options options; /* that it was opened with */
  bool json;
  Counts elsewhere; /* the work of other processes */
  void *buffers[MAX_BUFFERS];
  int buffer_count;
} Session;

typedef enum {
  NEEDS_DEVICE,   /* falls back to the host backend unless one was named, and says so */
  NEEDS_TARGET,   /* a --target will do in place of a device */
  NEEDS_COMPILER, /* as that, to fill the cache: a binary in the shipped one does not count */
  NEEDS_CACHE,    /* any backend will do */
} Need;

/* From the common options. Close the session whatever these return. */
bool session_open(Session *session, const Arguments *arguments, Need need);
bool session_open_with(Session *session, const j3d_context_options *options);
void session_close(Session *session);

bool session_is_emulated(const Session *session);
/* For verbs whose job is to compile: a shell that has tested a frozen cache may still have the variable. */
bool require_unfrozen(void);
/* Makes an empty cache if there is none. A shard with no work must leave one for its script's next step. */
void session_leave_cache(const Session *session);
Counts session_counts(Session *session);

/* The memory lasts until the session closes or frees it. */
bool session_allocate(Session *session, size_t bytes, void **memory);
/* A dense tensor, filled from `host` unless that is NULL. */
bool session_tensor(Session *session, const void *host, j3d_dtype dtype, int64_t rows, int64_t cols,
                    j3d_tensor *tensor);
void session_free_memory(Session *session);

/* A new host copy of a dense tensor, once j3d_check has passed. */
bool session_fetch(Session *session, const j3d_tensor *tensor, void **host);
/* The same, into an array that has its rank and shape. NumPy has no bf16, so that becomes f32. */
bool session_fetch_array(Session *session, const j3d_tensor *tensor, Array *array);

/* The median device time of one call, over batches of calls back to back. */
bool session_time(Session *session, j3d_status (*call)(void *state), void *state, double *microseconds);
/* The median device time of single calls, each after enough has been written to evict the L2 cache. */
bool session_time_cold(Session *session, j3d_status (*call)(void *state), void *state, double *microseconds);

/* Adds the backend, target, device and counts to the open JSON object. */
void session_describe(Session *session);
/* The same for people, to end a line. */
void session_print_counts(Session *session);
