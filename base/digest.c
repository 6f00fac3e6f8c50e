#include "base/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

Digest digest_of(const void *bytes, size_t length) {
  const XXH128_hash_t hash = XXH3_128bits(bytes ? bytes : "", bytes ? length : 0);
  Digest digest;
  snprintf(digest.hex, sizeof digest.hex, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  return digest;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length) {
  return XXH3_64bits_withSeed(bytes ? bytes : "", bytes ? length : 0, hash);
}

uint64_t hash_text(uint64_t hash, const char *text) { return hash_bytes(hash, text, strlen(text)); }
