/* What a j3d_context holds. */
#pragma once

#include <pthread.h>

#include "runtime/cache/cache.h"
#include "runtime/mailbox.h"
#include "templates/common/fault.h"

typedef struct Module Module;

/* Those of one operation and the context's target, for any device. */
typedef struct ShippedWinners {
  struct ShippedWinners *next;
  char operation[WORD_BYTES];
  Winners winners;
  bool is_built_in;
} ShippedWinners;

struct j3d_context {
  const Backend *backend;
  Target target;
  Device *device; /* NULL if it only compiles */
  bool borrows_device;
  DeviceInfo device_info;
  Fault *fault;                /* the start of a FaultRecord on the device */
  _Atomic int32_t *fault_flag; /* in mapped host memory */
  Mailbox *mailboxes;          /* likewise */
  _Atomic uint32_t taken_mailboxes;
  Cache cache;
  j3d_tune_mode tune;
  bool frozen, deterministic;
  char record[PATH_MAX]; /* "" if it records nothing */
  void (*log)(void *user, const char *message);
  void (*progress)(void *user, const char *stage, int64_t done, int64_t total);

  pthread_mutex_t compiler_lock, modules_lock, faults_lock, winners_lock;
  pthread_mutex_t launches_lock; /* keeps other threads' launches out of a run that must stay together */
  _Atomic uint64_t map_writes;   /* how often work that writes to a map has been queued */
  Compiler *compiler;            /* opened at the first miss */
  Module *modules;
  ShippedWinners *shipped_winners; /* read when an operation first asks */

  _Atomic int64_t compiled, cache_hits, tuned;
  _Atomic int64_t auto_tuning_us;
};

/* A context on the same device with a fault record of its own, for work on data that the application never
 * sees. It has no cache and no callbacks, and can launch the other's kernels. Close it first. */
j3d_status context_open_aside(const j3d_context *context, j3d_context **aside);

j3d_status context_require_device(const j3d_context *context);

/* Loads the compiler, the first time. */
j3d_status context_compiler(j3d_context *context, const CompilerInfo **info);

/* Hands the current message to the application. */
void context_warn(const j3d_context *context);

/* These do nothing unless the application listens. Call them on its thread. */
void context_log(const j3d_context *context, const char *format, ...) PRINTF_LIKE(2);
void context_progress(const j3d_context *context, const char *stage, int64_t done, int64_t total);

/* A number for the capture in progress on the stream, or 0. */
j3d_status context_capture_id(j3d_context *context, j3d_stream stream, uint64_t *id);
