#include "formats/archive.h"

#include <inttypes.h>
#include <stdlib.h>

#include <zip.h>

enum { DEFLATE_MOST_EXPANSION = 1032 };

static bool is_damaged(const Archive *archive, zip_error_t *error) {
  return FAILED("%s is truncated or damaged: %s; copy or save it again", archive->file->name,
                zip_error_strerror(error));
}

bool archive_open(const File *file, const char *remedy, Archive *archive) {
  *archive = (Archive){.file = file, .remedy = remedy};
  if (!file->length) /* libzip takes that for an archive of nothing */
    return FAILED("%s is truncated: it is empty; copy or save it again", file->name);
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t *source = zip_source_buffer_create(file->bytes, file->length, 0, &error);
  archive->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
  if (!archive->zip)
    zip_source_free(source);
  const bool fine = archive->zip || is_damaged(archive, &error);
  zip_error_fini(&error);
  return fine;
}

void archive_close(Archive *archive) {
  if (archive->zip)
    zip_discard(archive->zip);
  archive->zip = NULL;
}

int64_t archive_entries(const Archive *archive) { return zip_get_num_entries(archive->zip, 0); }

const char *archive_entry_name(const Archive *archive, int64_t entry) {
  return zip_get_name(archive->zip, entry, 0);
}

bool archive_find(const Archive *archive, const char *name, int64_t *entry) {
  *entry = zip_name_locate(archive->zip, name, ZIP_FL_NODIR);
  return *entry >= 0 || FAILED("%s is an archive with no %s in it", archive->file->name, name);
}

/* Asks for a byte too many, since the checksum is compared at the end of the data. */
static bool read_entry(const Archive *archive, int64_t entry, void *to, uint64_t bytes) {
  zip_file_t *stream = zip_fopen_index(archive->zip, entry, 0);
  if (!stream)
    return is_damaged(archive, zip_get_error(archive->zip));
  uint64_t done = 0;
  int64_t got;
  while ((got = zip_fread(stream, (char *)to + done, bytes + 1 - done)) > 0)
    done += got;
  const bool fine =
      (got == 0 || is_damaged(archive, zip_file_get_error(stream))) &&
      (done == bytes ||
       FAILED("%s is damaged: a file in it is not of the size that is listed for it", archive->file->name));
  zip_fclose(stream);
  return fine;
}

bool archive_extract(const Archive *archive, int64_t entry, uint64_t most_bytes, File *content) {
  const char *name = archive->file->name;
  *content = (File){.name = name};
  zip_stat_t listed;
  if (zip_stat_index(archive->zip, entry, 0, &listed) != 0)
    return is_damaged(archive, zip_get_error(archive->zip));
  if (listed.encryption_method != ZIP_EM_NONE ||
      (listed.comp_method != ZIP_CM_STORE && listed.comp_method != ZIP_CM_DEFLATE))
    return FAILED("%s is encrypted, or compressed otherwise than by deflate; %s", name, archive->remedy);
  const uint64_t expansion = listed.comp_method == ZIP_CM_STORE ? 1 : DEFLATE_MOST_EXPANSION;
  if (listed.comp_size > archive->file->length || listed.size / expansion > listed.comp_size)
    return FAILED("%s is damaged: it is too short for the %" PRIu64 " bytes that it lists for '%.60s'", name,
                  listed.size, listed.name);
  if (listed.size > most_bytes)
    return FAILED("%s expands too far: '%.60s' has %" PRIu64 " bytes, and may have %" PRIu64, name,
                  listed.name, listed.size, most_bytes);
  unsigned char *bytes = malloc(listed.size + 1);
  *content = (File){.name = name, .bytes = bytes, .length = listed.size};
  return (bytes || FAILED("out of memory for %s", name)) && read_entry(archive, entry, bytes, listed.size);
}
