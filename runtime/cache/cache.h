/* Binaries and tuning winners on disk; docs/cache.md has the format.
 * Reading never fails and storing a binary never fails: a fault costs one warning, and acts as a miss. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include <jit3d/cache.h>

#include "runtime/backend.h"

typedef struct {
  char path[PATH_MAX];     /* "" if there is none */
  char shipped[PATH_MAX];  /* likewise */
  char log[PATH_MAX];      /* that this host appends to */
  char log_stem[PATH_MAX]; /* how the names of all hosts' logs begin */
  void (*warn)(void *user, const char *message);
  void *user;
  bool is_default; /* nobody else keeps a file at this path */
  atomic_bool warned, was_locked;
} Cache;

/* Works out the paths, and touches no file. */
j3d_status cache_locate(Cache *cache, const j3d_context_options *options);

/* Passes the current message on, if it is the cache's first. */
void cache_warn(Cache *cache);

/* ---- Binaries ---- */

typedef struct {
  const char *key;
  int driver_version;   /* that must accept it; 0 for any */
  const char *compiler; /* that must have made it; NULL for any */
  int skip;             /* how many matches to pass over */
} BinaryQuery;

/* Intact binaries only, the newest compiler's first, and the shipped cache's last. */
bool cache_find_binary(Cache *cache, BinaryQuery query, Text *binary);

/* `entry` gives the key and the descriptive columns. Returns whether it was stored. */
bool cache_store_binary(Cache *cache, const j3d_binary_entry *entry, const CompilerInfo *compiler,
                        const Text *binary);

j3d_status cache_list_binaries(Cache *cache, j3d_status (*visit)(void *user, const j3d_binary_entry *entry),
                               void *user);

/* ---- Winners ---- */

typedef struct {
  char operation[WORD_BYTES], device[LINE_BYTES / 2], problem[LINE_BYTES];
  int64_t bucket; /* sizes up to 2^bucket */
  int64_t provisional;
  char variant[LINE_BYTES];
  int64_t run_ns, prepare_ns;
  char backend[WORD_BYTES], target[WORD_BYTES];
  Digest fingerprint; /* of the source that was measured */
  int64_t created_us;
  char provenance[LINE_BYTES];
} Winner;

typedef struct {
  Winner *items;
  int count;
} Winners;

j3d_status winners_add(Winners *winners, const Winner *winner);
void winners_free(Winners *winners);

/* Adds those with the operation, device and problem of `like`, or all if it is NULL. Final ones come first.
 */
void cache_find_winners(Cache *cache, const Winner *like, Winners *found);

/* Fails if neither the log nor the database took it. */
j3d_status cache_store_winner(Cache *cache, const Winner *winner);
