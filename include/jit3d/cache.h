/* Looking after a cache. docs/cache.md has its files and formats. */
#ifndef JIT3D_CACHE_H
#define JIT3D_CACHE_H

#include "tooling.h"

/* The library fills these two, and may add fields at their ends. */
typedef struct j3d_binary_entry {
  const char *key;
  const char *kernel; /* the template and its parameters */
  const char *backend;
  const char *target;
  const char *compiler;
  int64_t bytes;
  int32_t intact; /* its checksum holds */
} j3d_binary_entry;

typedef struct j3d_winner_entry {
  j3d_problem problem; /* `size` is the top of the size bucket */
  const char *device;
  const char *target;
  const char *variant;
  j3d_timing timing;
  const char *provenance;
  int32_t provisional;
  int32_t stale; /* its template has changed since it was measured */
} j3d_winner_entry;

J3D_API j3d_status j3d_cache_binaries(j3d_context *context,
                                      j3d_status (*visit)(void *user, const j3d_binary_entry *entry),
                                      void *user);
J3D_API j3d_status j3d_cache_winners(j3d_context *context,
                                     j3d_status (*visit)(void *user, const j3d_winner_entry *entry),
                                     void *user);

#endif
