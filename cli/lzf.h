/* The decoder of LZF, which compressed .pcd files use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The longest copy is 264 bytes, and takes 3 to describe. */
enum { LZF_MOST_EXPANSION = 88 };

/* False unless all of the input decodes to exactly `out_bytes`. */
bool lzf_decode(const unsigned char *in, size_t in_bytes, unsigned char *out, size_t out_bytes);
