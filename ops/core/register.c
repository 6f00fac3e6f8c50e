/* j3d_operation_register: copies an application's description, checks it, and only then shows it to all. */
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/core/header.h"
#include "ops/core/registry.h"

enum { MAX_FILES = 64, MAX_TEXT_BYTES = 1 << 20, TYPICAL_SIZE = 1 << 16 };

typedef struct {
  Registered registered;
  j3d_operation_desc desc; /* for its callbacks */
  Implementation implementation;
  ResourceSet resources;
  EmbeddedFile files[2 + MAX_FILES + 1]; /* the declaration, the files, its header, and a NULL path */
  char paths[2 + MAX_FILES][3 * WORD_BYTES];
  int file_count;
} Registration;

const j3d_operation_desc *registered_description(const Operation *operation) {
  return &((const Registration *)operation)->desc;
}

static j3d_status check_description(const j3d_operation_desc *desc) {
  REQUIRE(desc->name && desc->space && desc->files, "the operation's `%s` is NULL",
          !desc->name    ? "name"
          : !desc->space ? "space"
                         : "files");
  REQUIRE(is_plain_name(desc->name),
          "'%s' cannot name an operation; use up to 31 of a-z, 0-9 and _, and begin with a letter",
          desc->name);
  const int callbacks = !!desc->open_sample + !!desc->close_sample + !!desc->run + !!desc->check;
  REQUIRE(callbacks % 4 == 0,
          "%s has %d of `open_sample`, `close_sample`, `run` and `check`; give all or none", desc->name,
          callbacks);
  REQUIRE(desc->typical_size > 0 && desc->typical_size <= desc->largest_size,
          "`typical_size` is %" PRId64 " and `largest_size` %" PRId64 "; they must rise in that order from 1",
          desc->typical_size, desc->largest_size);
  return J3D_OK;
}

/* Editors put a byte order mark in front of files, and a compiler takes none in the middle of its source. */
static j3d_status copy_text(EmbeddedFile *file, const char *text) {
  static const char MARK[] = "\xef\xbb\xbf";
  REQUIRE(text, "%s has no text; `files` is name, text, name, text, ..., NULL", file->path);
  text += starts_with(text, MARK) ? strlen(MARK) : 0;
  file->length = strlen(text);
  REQUIRE(file->length <= MAX_TEXT_BYTES, "%s has %zu bytes, but may have %d at most", file->path,
          file->length, MAX_TEXT_BYTES);
  file->bytes = (const unsigned char *)strdup(text);
  return file->bytes ? J3D_OK : OUT_OF_MEMORY();
}

static bool is_file_name(const char *name) {
  char stem[WORD_BYTES];
  const char *dot = strchr(name, '.');
  return dot && strlen(name) < sizeof stem && FORMAT(stem, "%.*s", (int)(dot - name), name) &&
         is_word(stem) && is_word(dot + 1);
}

static bool has_file(const Registration *registration, const char *path) {
  for (int i = 0; i < registration->file_count; i++)
    if (same(registration->files[i].path, path))
      return true;
  return false;
}

static j3d_status add_file(Registration *registration, const char *path, const char *text) {
  EmbeddedFile *file = &registration->files[registration->file_count];
  FORMAT(registration->paths[registration->file_count], "%s", path);
  file->path = registration->paths[registration->file_count++];
  return copy_text(file, text);
}

static j3d_status copy_files(Registration *registration) {
  const j3d_operation_desc *desc = &registration->desc;
  char path[LINE_BYTES];
  FORMAT(path, "configs/ops/%s.yaml", desc->name);
  TRY(add_file(registration, path, desc->space));
  for (const char *const *pair = desc->files; *pair; pair += 2) {
    REQUIRE(registration->file_count <= MAX_FILES, "%s has more than %d files", desc->name, MAX_FILES);
    REQUIRE(is_file_name(pair[0]), "'%.40s' cannot name a file; use one like sum.cu, of up to 31 characters",
            pair[0]);
    FORMAT(path, "templates/%s/%s", desc->name, pair[0]);
    REQUIRE(!has_file(registration, path), "the file %s is given twice", pair[0]);
    TRY(add_file(registration, path, pair[1]));
  }
  return J3D_OK;
}

/* So that a template can include it, and take an operator's struct as its argument. */
static j3d_status add_header(Registration *registration) {
  const Declaration *declaration = &registration->registered.declaration;
  char path[LINE_BYTES];
  Text header = {0};
  FORMAT(path, "templates/%s/%s.h", declaration->name, declaration->name);
  if (!declaration->operator_count || has_file(registration, path))
    return J3D_OK;
  header_write(declaration, "", &header);
  j3d_status status = text_status(&header);
  if (status == J3D_OK)
    status = add_file(registration, path, header.data);
  text_free(&header);
  return status;
}

static j3d_status declare(Registration *registration) {
  const j3d_operation_desc *desc = &registration->desc;
  Declaration *declaration = &registration->registered.declaration;
  FORMAT(declaration->name, "%s", desc->name);
  declaration->operation =
      (Operation){.typical_size = desc->typical_size, .largest_size = desc->largest_size};
  registration->implementation.operators = desc->operators;
  TRY(resource_read_embedded(registration->files[0].path, &declaration->document.source));
  TRY(declaration_read(declaration));
  TRY(declaration_implement(declaration, &registration->implementation));
  for (const Operator *op = declaration->operators; op < declaration->operators + declaration->operator_count;
       op++) {
    const Operator *other;
    const j3d_status status = j3d_op_find(op->name, &other);
    REQUIRE(status != J3D_OK, "the operator name %s is taken", op->name);
    TRY(only_lack_of_memory(status));
  }
  if (desc->run)
    declaration->operation.sampler = &CALLBACK_SAMPLER;
  TRY(add_header(registration));
  return space_check(declaration);
}

static j3d_status admit(Registration *registration) {
  char folder[2 * WORD_BYTES];
  FORMAT(folder, "templates/%s/", registration->desc.name);
  REQUIRE(!resources_have_prefix(folder) && !resources_have_prefix(registration->files[0].path),
          "the name %s is taken", registration->desc.name);
  registration->resources.files = registration->files;
  resources_preview(&registration->resources);
  const j3d_status status = declare(registration);
  resources_preview(NULL);
  TRY(status);
  resources_add(&registration->resources); /* first, so that whoever finds the operation finds its files */
  registry_add(&registration->registered);
  return J3D_OK;
}

static void discard(Registration *registration) {
  declaration_close(&registration->registered.declaration);
  for (const EmbeddedFile *file = registration->files; file->path; file++)
    free((void *)file->bytes);
  free(registration);
}

j3d_status j3d_operation_register(const j3d_operation_desc *desc) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  j3d_operation_desc known;
  TRY(READ_SIZED(j3d_operation_desc, &known, desc));
  known.largest_size = known.largest_size ? known.largest_size : INT32_MAX;
  known.typical_size = known.typical_size ? known.typical_size : min_i64(TYPICAL_SIZE, known.largest_size);
  TRY(check_description(&known));
  Registration *registration = calloc(1, sizeof *registration);
  if (!registration)
    return OUT_OF_MEMORY();
  registration->desc = known;
  j3d_status status = copy_files(registration);
  if (status == J3D_OK) {
    pthread_mutex_lock(&lock);
    status = admit(registration);
    pthread_mutex_unlock(&lock);
  }
  if (status != J3D_OK)
    discard(registration);
  return status;
}
