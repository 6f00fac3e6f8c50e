/* Binaries and tuning winners on disk; docs/cache.md has the format.
 * A fault in reading costs one warning, and acts as a miss. Only lack of memory is an error, since it says
 * nothing of what the cache holds. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include <jit3d/cache.h>

#include "runtime/backend.h"

typedef struct {
  char path[PATH_MAX], log[PATH_MAX];      /* that this host writes; "" if there is no cache */
  char stem[PATH_MAX], log_stem[PATH_MAX]; /* how the names of every host's two files begin */
  char shipped[PATH_MAX];                  /* the stem of a cache that is only read, or "" */
  void (*warn)(void *user, const char *message);
  void *user;
  int lock_patience_ms, claim_patience_ms;
  bool is_default; /* nobody else keeps a file at this path */
  atomic_bool warned, was_locked;
  atomic_bool is_failing; /* the last use of its database did */
} Cache;

/* Works out the paths, and touches no file. */
j3d_status cache_locate(Cache *cache, const j3d_context_options *options);

/* Closes the file that was kept open for the next lookup. */
void cache_let_go(void);

/* Passes the current message on, if it is the cache's first. */
void cache_warn(Cache *cache);

/* ---- Upkeep: as in jit3d/cache.h ---- */

/* J3D_ERROR_IO if there is neither a database nor a log. */
j3d_status cache_require_files(const Cache *cache);
j3d_status cache_verify(Cache *cache, j3d_text_visitor report, void *user);
j3d_status cache_prune(Cache *cache, int64_t max_bytes, int64_t *dropped);

/* ---- Binaries ---- */

typedef struct {
  const char *key;
  int driver_version;   /* that must accept it; 0 for any */
  const char *compiler; /* that must have made it; NULL for any */
  int skip;             /* how many matches to pass over */
} BinaryQuery;

/* Intact binaries only: this host's first, and of those the newest compiler's. Writes nothing on a hit.
 * After a miss, text_status(binary) tells whether memory ran out. */
bool cache_find_binary(Cache *cache, BinaryQuery query, Text *binary);

/* `entry` gives the key and the descriptive columns. */
j3d_status cache_store_binary(Cache *cache, const j3d_binary_entry *entry, const CompilerInfo *compiler,
                              const Text *binary);

/* Makes it count as new when the cache is pruned, and undoes any write that was cut short. Fails
 * only for lack of memory. */
j3d_status cache_renew_binary(Cache *cache, const char *key, const char *compiler);

j3d_status cache_list_binaries(Cache *cache, j3d_status (*visit)(void *user, const j3d_binary_entry *entry),
                               void *user);

/* ---- Claims ---- */

/* The right to compile one binary, among the threads and processes of this host. It ends with its process. */
typedef struct {
  int file; /* -1 if it holds nothing */
} Claim;

/* False if another has it. Where claims cannot work, everyone gets one. Never waits. */
bool cache_claim(Cache *cache, const char *key, Claim *claim);
void claim_release(Claim *claim);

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
  int count, capacity;
} Winners;

j3d_status winners_add(Winners *winners, const Winner *winner);
j3d_status winners_add_all(Winners *winners, const Winners *more);
void winners_free(Winners *winners);

/* Keeps the latest of each key, and sorts them by device, then problem, with final ones first. The result
 * does not depend on the order they came in. */
void winners_settle(Winners *winners);

/* Fills an empty list with at least those that have the operation, device and problem of `like`, where "" is
 * any device; or all if it is NULL. The shipped cache's come last. Fails only for lack of memory. */
j3d_status cache_find_winners(Cache *cache, const Winner *like, Winners *found);
/* All but the shipped cache's, settled. */
j3d_status cache_own_winners(Cache *cache, Winners *found);

/* It replaces any with its key. Fails if neither the log nor the database took it. */
j3d_status cache_store_winner(Cache *cache, const Winner *winner);
/* Stores those that are later than any with their key, and leaves only them in `winners`. */
j3d_status cache_merge_winners(Cache *cache, Winners *winners);

/* Makes this host's log and database each hold the winners of both. */
j3d_status cache_mirror_winners(Cache *cache);
/* Whether losing this host's database would lose no winner. */
bool cache_log_is_complete(Cache *cache);
