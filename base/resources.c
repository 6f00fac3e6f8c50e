#include "base/resources.h"

#include <string.h>
#include <unistd.h>

enum { MAX_RESOURCE_BYTES = 16 << 20 };

/* Sets are only ever put in front, so readers need no lock. */
static const ResourceSet BUILT_IN = {EMBEDDED_FILES, NULL};
static const ResourceSet *_Atomic newest = &BUILT_IN;
static _Thread_local const ResourceSet *previewed;

void resources_preview(ResourceSet *set) {
  if (set)
    set->next = newest;
  previewed = set;
}

void resources_add(ResourceSet *set) {
  set->next = newest;
  newest = set;
}

static const EmbeddedFile *find_file(bool (*matches)(const char *path, const char *wanted),
                                     const char *wanted) {
  for (const ResourceSet *set = previewed ? previewed : newest; set; set = set->next)
    for (const EmbeddedFile *file = set->files; file->path; file++)
      if (matches(file->path, wanted))
        return file;
  return NULL;
}

bool resources_have_prefix(const char *prefix) { return find_file(starts_with, prefix); }

j3d_status resources_list_templates(j3d_status (*visit)(void *user, const char *name), void *user) {
  for (const ResourceSet *set = newest; set; set = set->next)
    for (const EmbeddedFile *file = set->files; file->path; file++) {
      const char *path = strchr(file->path, '/') + 1;
      char name[PATH_MAX];
      if (ends_with(path, ".cu") && FORMAT(name, "%.*s", (int)(strlen(path) - strlen(".cu")), path))
        TRY(visit(user, name));
    }
  return J3D_OK;
}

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
  const EmbeddedFile *file = find_file(same, resource->path);
  REQUIRE(file, "there is no %s", resource->path);
  text_append(&resource->text, file->bytes, file->length);
  return text_status(&resource->text);
}

j3d_status resource_read_template(const char *name, Resource *resource) {
  return read_resource("templates", "JIT3D_TEMPLATE_DIR", name, resource);
}

j3d_status resource_read_config(const char *name, Resource *resource) {
  return read_resource("configs", "JIT3D_CONFIG_DIR", name, resource);
}
