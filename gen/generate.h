/* (template, named parameters, target) -> one self-contained source text. Touches no device and no compiler.
 */
#pragma once

#include "base/digest.h"
#include "gen/target.h"

enum { MAX_KERNELS = 10 };

/* A template under templates/, without ".cu", and values for its parameters. */
typedef struct {
  char name[2 * WORD_BYTES];
  Params params;
  bool is_spare; /* only unusual calls launch it, so whoever can plan again need not compile it yet */
} Request;

typedef struct {
  char name[WORD_BYTES];
  int threads, shared_bytes;
} KernelShape;

typedef struct {
  Text text;
  Digest digest;              /* of the text */
  char label[2 * LINE_BYTES]; /* the request, for people */
  Params params;              /* every parameter, defaults included */
  Params constants;           /* those, the J3D_CONSTs and the target's features */
  int least_compiler;         /* major * 100 + minor, or 0 */
  int kernel_count;
  KernelShape kernels[MAX_KERNELS]; /* in the template's order */
} Source;

/* `vendor` names the folder under prelude/. A parameter that is unknown or out of range is
 * J3D_ERROR_ARGUMENT; a request that is well formed but cannot be met on this target is
 * J3D_ERROR_UNSUPPORTED. On success the caller frees `source->text`. */
j3d_status generate(const Request *request, const Target *target, const char *vendor, Source *source);
