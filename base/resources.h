/* The templates/ and configs/ folders, embedded at build time.
 * A file under JIT3D_TEMPLATE_DIR or JIT3D_CONFIG_DIR takes the place of the embedded one of its name. */
#pragma once

#include <limits.h>

#include "base/text.h"

typedef struct {
  const char *path;
  const unsigned char *bytes;
  size_t length;
} EmbeddedFile;

/* Written by tools/embed.sh. Ends with a NULL path. */
extern const EmbeddedFile EMBEDDED_FILES[];

typedef struct {
  char path[PATH_MAX]; /* for messages */
  Text text;
} Resource;

/* Free `resource->text` whatever these return. */
j3d_status resource_read_template(const char *name, Resource *resource);
j3d_status resource_read_config(const char *name, Resource *resource);
