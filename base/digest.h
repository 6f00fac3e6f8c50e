/* Keys and checksums: XXH3-128 in hexadecimal. */
#pragma once

#include <stddef.h>

typedef struct {
  char hex[33];
} Digest;

Digest digest_of(const void *bytes, size_t length);
