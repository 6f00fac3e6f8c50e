#include "formats/io/file.h"

#include <errno.h>
#include <iconv.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "formats/io/outputs.h"

static bool map(FILE *stream, File *file) {
  struct stat status;
  if (fstat(fileno(stream), &status) != 0 || !S_ISREG(status.st_mode))
    return false;
  const void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fileno(stream), 0);
  if (bytes != MAP_FAILED)
    *file = (File){file->name, bytes, status.st_size, true};
  return file->is_mapped;
}

/* For pipes, whose length is not known. */
static bool read_in_growing_blocks(FILE *stream, File *file) {
  for (size_t capacity = 1 << 16;; capacity *= 2) {
    unsigned char *grown = realloc((void *)file->bytes, capacity);
    if (!grown)
      return false;
    file->bytes = grown;
    file->length += fread(grown + file->length, 1, capacity - file->length, stream);
    if (file->length < capacity)
      return !ferror(stream);
  }
}

bool file_open(const char *path, File *file) {
  *file = (File){.name = path};
  struct stat status;
  if (stat(path, &status) == 0 && !outputs_spare_file(&status, path, "the input"))
    return false;
  FILE *stream = fopen(path, "rb");
  const bool fine = stream && (map(stream, file) || read_in_growing_blocks(stream, file));
  const int error = errno;
  if (stream)
    fclose(stream);
  return fine || FAILED("cannot read %s: %s", path, strerror(error));
}

bool file_open_beside(const File *referrer, const char *name, File *file) {
  *file = (File){0};
  if (*name == '/' || strstr(name, "://") || strncmp(name, "../", 3) == 0 || strstr(name, "/../"))
    return FAILED("%s refers to '%.200s', which is outside its folder; put the file beside it",
                  referrer->name, name);
  const char *slash = strrchr(referrer->name, '/');
  const int folder_length = slash ? (int)(slash + 1 - referrer->name) : 0;
  char path[PATH_MAX];
  struct stat status;
  if (snprintf(path, sizeof path, "%.*s%s", folder_length, referrer->name, name) >= (int)sizeof path ||
      stat(path, &status) != 0 || !S_ISREG(status.st_mode))
    return FAILED("%s needs the file '%.200s' beside it", referrer->name, name);
  const bool fine = file_open(path, file);
  file->name = referrer->name;
  return fine;
}

void file_close(File *file) {
  if (file->is_mapped)
    munmap((void *)file->bytes, file->length);
  else
    free((void *)file->bytes);
  *file = (File){0};
}

bool file_starts_with(const File *file, const char *magic) {
  return file->length >= strlen(magic) && memcmp(file->bytes, magic, strlen(magic)) == 0;
}

bool file_is_utf16(const File *file) {
  return file_starts_with(file, "\xff\xfe") || file_starts_with(file, "\xfe\xff");
}

bool file_decode_utf16(const File *file, File *text) {
  const size_t capacity = file->length / 2 * 3;
  char *from = (char *)file->bytes, *to = malloc(capacity);
  *text = (File){.name = file->name, .bytes = (unsigned char *)to};
  iconv_t decoder = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)decoder == -1)
    return FAILED("this system cannot decode the UTF-16 of %s; save it as UTF-8", file->name);
  size_t unread = file->length, room = capacity;
  const bool fine =
      (to || FAILED("out of memory for %s", file->name)) &&
      (iconv(decoder, &from, &unread, &to, &room) != (size_t)-1 ||
       FAILED("%s is truncated or damaged: byte %zu is not UTF-16", file->name, file->length - unread));
  text->length = capacity - room;
  iconv_close(decoder);
  return fine;
}

bool has_extension(const char *path, const char *extension) {
  return strlen(path) >= strlen(extension) &&
         strcasecmp(path + strlen(path) - strlen(extension), extension) == 0;
}

bool file_write(const char *path, void (*print)(FILE *to, const void *content), const void *content) {
  return outputs_write(path, print, content);
}
