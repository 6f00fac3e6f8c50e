/* Zip archives in memory, through libzip. Their files are stored or deflated. */
#pragma once

#include "formats/io/file.h"

#define ZIP_MAGIC "PK\3\4"

typedef struct {
  const File *file;
  struct zip *zip;
  const char *remedy; /* for one that is encrypted, or compressed in another way */
} Archive;

/* Close it whatever this returns. */
bool archive_open(const File *file, const char *remedy, Archive *archive);
void archive_close(Archive *archive);

int64_t archive_entries(const Archive *archive);

/* NULL if it cannot be read. */
const char *archive_entry_name(const Archive *archive, int64_t entry);

/* The first entry of this name in any folder. */
bool archive_find(const Archive *archive, const char *name, int64_t *entry);

/* The result has the archive's name. Close it whatever this returns. */
bool archive_extract(const Archive *archive, int64_t entry, uint64_t most_bytes, File *content);
