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

j3d_status resource_read_embedded(const char *path, Resource *resource) {
  const EmbeddedFile *file = find_file(same, path);
  resource->text = (Text){0};
  FORMAT(resource->path, "%s", path);
  REQUIRE(file, "there is no %s", path);
  text_append(&resource->text, file->bytes, file->length);
  return text_status(&resource->text);
}

static bool is_in_overlay(const char *overlay, const char *name, char path[PATH_MAX]) {
  return overlay && format_into(path, PATH_MAX, "%s/%s", overlay, name) && access(path, F_OK) == 0;
}

bool resource_has_config(const char *name) {
  char path[PATH_MAX];
  return is_in_overlay(environment("JIT3D_CONFIG_DIR"), name, path);
}

static j3d_status read_resource(const char *folder, const char *variable, const char *name,
                                Resource *resource) {
  const char *overlay = environment(variable);
  char path[PATH_MAX];
  resource->text = (Text){0};
  if (overlay && access(overlay, X_OK) != 0)
    return FAIL(J3D_ERROR_IO, "%s is '%s', which is not a readable folder", variable, overlay);
  if (is_in_overlay(overlay, name, resource->path))
    return text_read_file(&resource->text, resource->path, MAX_RESOURCE_BYTES);
  FORMAT(path, "%s/%s", folder, name);
  return resource_read_embedded(path, resource);
}

j3d_status resource_read_template(const char *name, Resource *resource) {
  return read_resource("templates", "JIT3D_TEMPLATE_DIR", name, resource);
}

j3d_status resource_read_config(const char *name, Resource *resource) {
  return read_resource("configs", "JIT3D_CONFIG_DIR", name, resource);
}
