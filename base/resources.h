/* The templates/ and configs/ folders: what was embedded at build time, and what applications have added.
 * A file under JIT3D_TEMPLATE_DIR or JIT3D_CONFIG_DIR takes the place of the one of its name. */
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

/* The same as built in or added, whatever JIT3D_CONFIG_DIR has. */
j3d_status resource_read_embedded(const char *path, Resource *resource);

/* Whether JIT3D_CONFIG_DIR has a file of this name. */
bool resource_has_config(const char *name);

/* The name of each template, without its ".cu". */
j3d_status resources_list_templates(j3d_status (*visit)(void *user, const char *name), void *user);

/* Whether any file's path, such as "templates/fps/block.cu", begins so. */
bool resources_have_prefix(const char *prefix);

typedef struct ResourceSet {
  const EmbeddedFile *files; /* ends with a NULL path */
  const struct ResourceSet *next;
} ResourceSet;

/* Shows a set to this thread alone, to check it. NULL ends that. */
void resources_preview(ResourceSet *set);

/* Shows a set to every thread, for good. One thread at a time may preview and add. */
void resources_add(ResourceSet *set);
