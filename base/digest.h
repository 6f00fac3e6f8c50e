/* Keys and checksums: XXH3. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
  char hex[33];
} Digest;

Digest digest_of(const void *bytes, size_t length);

/* Shorter, and running: each goes on from the hash so far. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length);
uint64_t hash_text(uint64_t hash, const char *text);
