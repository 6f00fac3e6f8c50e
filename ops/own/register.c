/* j3d_operation_register: copies an application's description, checks it, and only then shows it to all. */
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/own/own.h"
#include "ops/registry.h"

enum { MAX_FILES = 64, MAX_TEXT_BYTES = 1 << 20, TYPICAL_SIZE = 1 << 16 };

typedef struct {
  OwnOperation own;
  EmbeddedFile files[1 + MAX_FILES + 1]; /* the space first, and a NULL path last */
  char paths[1 + MAX_FILES][3 * WORD_BYTES];
} Registration;

static j3d_status check_description(const j3d_operation_desc *desc) {
  REQUIRE(desc->name && desc->space && desc->files, "the operation's `%s` is NULL",
          !desc->name    ? "name"
          : !desc->space ? "space"
                         : "files");
  REQUIRE(own_is_name(desc->name),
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

static j3d_status copy_files(Registration *registration, const j3d_operation_desc *desc) {
  EmbeddedFile *files = registration->files;
  FORMAT(registration->paths[0], "configs/spaces/%s.yaml", desc->name);
  files[0].path = registration->paths[0];
  TRY(copy_text(&files[0], desc->space));
  int count = 1;
  for (const char *const *pair = desc->files; *pair; pair += 2, count++) {
    REQUIRE(count <= MAX_FILES, "%s has more than %d files", desc->name, MAX_FILES);
    REQUIRE(is_file_name(pair[0]), "'%.40s' cannot name a file; use one like sum.cu, of up to 31 characters",
            pair[0]);
    FORMAT(registration->paths[count], "templates/%s/%s", desc->name, pair[0]);
    files[count].path = registration->paths[count];
    for (int i = 0; i < count; i++)
      REQUIRE(!same(files[i].path, files[count].path), "the file %s is given twice", pair[0]);
    TRY(copy_text(&files[count], pair[1]));
  }
  return J3D_OK;
}

static void describe(Registration *registration, const j3d_operation_desc *desc) {
  OwnOperation *own = &registration->own;
  FORMAT(own->name, "%s", desc->name);
  own->desc = *desc;
  own->resources.files = registration->files;
  own->operation = (Operation){.name = own->name,
                               .fields = own->fields,
                               .declared = own->declared,
                               .typical_size = desc->typical_size,
                               .largest_size = desc->largest_size};
  if (desc->run)
    own_connect_callbacks(&own->operation);
}

static bool is_taken(const Registration *registration) {
  const Operation *unused;
  char folder[2 * WORD_BYTES];
  FORMAT(folder, "templates/%s/", registration->own.name);
  return operation_find(registration->own.name, &unused) == J3D_OK || resources_have_prefix(folder) ||
         resources_have_prefix(registration->files[0].path);
}

static j3d_status admit(Registration *registration) {
  OwnOperation *own = &registration->own;
  REQUIRE(!is_taken(registration), "the name %s is taken", own->name);
  resources_preview(&own->resources);
  j3d_status status = own_read_fields(own);
  if (status == J3D_OK)
    status = own_check(own);
  resources_preview(NULL);
  TRY(status);
  resources_add(&own->resources); /* first, so that whoever finds the operation finds its files */
  operation_add(&own->operation);
  return J3D_OK;
}

static void discard(Registration *registration) {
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
  describe(registration, &known);
  j3d_status status = copy_files(registration, &known);
  if (status == J3D_OK) {
    pthread_mutex_lock(&lock);
    status = admit(registration);
    pthread_mutex_unlock(&lock);
  }
  if (status != J3D_OK)
    discard(registration);
  return status;
}
