/* A claim is a lock on one byte of an empty file, at an offset taken from the key. The kernel drops it when
 * its process dies. It belongs to the open file rather than to the process, so it also holds between threads.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/cache/location.h"

bool cache_claim(Cache *cache, const char *key, Claim *claim) {
  char path[PATH_MAX], digits[16]; /* 60 bits */
  /* Nobody should wait for a binary that will not be stored. */
  const bool can_share =
      !cache->is_failing && can_write(cache->path) && FORMAT(path, "%s.claims", cache->path);
  claim->file = can_share ? open_private(path, O_RDWR) : -1;
  if (claim->file < 0)
    return true;
  FORMAT(digits, "%.15s", key);
  struct flock byte = {.l_type = F_WRLCK, .l_start = strtoll(digits, NULL, 16), .l_len = 1};
  if (fcntl(claim->file, F_OFD_SETLK, &byte) == 0 || (errno != EAGAIN && errno != EACCES))
    return true;
  claim_release(claim);
  return false;
}

void claim_release(Claim *claim) {
  if (claim->file < 0)
    return;
  fcntl(claim->file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}); /* a forked child may have it open */
  close(claim->file);
  claim->file = -1;
}
