/* A stream is a series of runs, each told by the top three bits of its first byte:
 *   000nnnnn, then n + 1 bytes        those bytes
 *   nnnddddd dddddddd                 n + 2 bytes, copied from d + 1 back in the output
 *   111ddddd nnnnnnnn dddddddd        n + 9 bytes, likewise */
#include "cli/lzf.h"

#include <string.h>

bool lzf_decode(const unsigned char *in, size_t in_bytes, unsigned char *out, size_t out_bytes) {
  size_t read = 0, written = 0;
  while (read < in_bytes) {
    const size_t kind = in[read] >> 5, low_bits = in[read] & 31;
    read++;
    if (kind == 0) {
      const size_t length = low_bits + 1;
      if (length > in_bytes - read || length > out_bytes - written)
        return false;
      memcpy(out + written, in + read, length);
      read += length;
      written += length;
      continue;
    }
    const bool is_long = kind == 7;
    if (read + is_long >= in_bytes)
      return false;
    const size_t length = kind + 2 + (is_long ? in[read++] : 0);
    const size_t distance = (low_bits << 8 | in[read++]) + 1;
    if (distance > written || length > out_bytes - written)
      return false;
    for (const size_t end = written + length; written < end; written++) /* it may overlap itself */
      out[written] = out[written - distance];
  }
  return written == out_bytes;
}
