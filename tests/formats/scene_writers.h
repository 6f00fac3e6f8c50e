/* Scene files that the tests write themselves. Everything lasts until the test ends. */
#pragma once

#include "formats/scene/scene_file.h"
#include "tests/support/support.h"

/* Every value differs from its neighbours, and fits each format's range. */
Scene random_scene(int64_t count, int sh_degree);

typedef struct {
  const char *format;  /* Default: binary_little_endian */
  const char *newline; /* Default: "\n" */
  bool doubles;
  double origin[3]; /* added to the means */
  bool untidy;      /* comments, reversed and extra properties, and elements before and after the vertices */
} PlyStyle;

Text ply_of(const Scene *scene, PlyStyle style);

typedef struct {
  int version, flags;
  bool is_bare;               /* not gzipped */
  uint32_t claimed;           /* a false count for the header, and for the table of version 4 */
  const char *extension;      /* bytes that the reader does not know, where the version allows them */
  uint32_t coordinate_system; /* if not 0, in an extension after another */
} SpzStyle;

enum { SPZ_FRACTION_BITS = 10 };

Text spz_of(const Scene *scene, SpzStyle style);
Text splat_of(const Scene *scene);
Text gzipped(Text plain);

/* A copy with no byte to spare, so that the sanitizer sees a read past its end. */
File file_of(const char *name, Text text);
Text as_text(const char *string);

/* For writing more formats. */
Text kept_text(Text text);
void put_byte(Text *to, double value);
void put_real(Text *to, j3d_dtype dtype, double value);
