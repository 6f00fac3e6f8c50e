#include "base/resources.h"

#include <unistd.h>

enum { MAX_RESOURCE_BYTES = 16 << 20 };

static j3d_status read_resource(const char *folder, const char *variable, const char *name,
                                Resource *resource) {
  resource->text = (Text){0};
  const char *overlay = environment(variable);
  if (overlay) {
    if (access(overlay, X_OK) != 0)
      return FAIL(J3D_ERROR_IO, "%s is '%s', which is not a readable folder", variable, overlay);
    if (FORMAT(resource->path, "%s/%s", overlay, name) && access(resource->path, F_OK) == 0)
      return text_read_file(&resource->text, resource->path, MAX_RESOURCE_BYTES);
  }
  FORMAT(resource->path, "%s/%s", folder, name);
  for (const EmbeddedFile *file = EMBEDDED_FILES; file->path; file++)
    if (same(file->path, resource->path)) {
      text_append(&resource->text, file->bytes, file->length);
      return text_status(&resource->text);
    }
  return FAIL(J3D_ERROR_ARGUMENT, "there is no %s", resource->path);
}

j3d_status resource_read_template(const char *name, Resource *resource) {
  return read_resource("templates", "JIT3D_TEMPLATE_DIR", name, resource);
}

j3d_status resource_read_config(const char *name, Resource *resource) {
  return read_resource("configs", "JIT3D_CONFIG_DIR", name, resource);
}
