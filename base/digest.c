#include "base/digest.h"

#include <inttypes.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"

Digest digest_of(const void *bytes, size_t length) {
  const XXH128_hash_t hash = XXH3_128bits(bytes ? bytes : "", bytes ? length : 0);
  Digest digest;
  FORMAT(digest.hex, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  return digest;
}
