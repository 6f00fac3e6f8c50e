/* Whole files, in and out. */
#pragma once

#include <stdio.h>

#include "formats/io/report.h"

typedef struct {
  const char *name;           /* for messages */
  const unsigned char *bytes; /* with no terminator */
  size_t length;
  bool is_mapped;
} File;

/* Maps a file where it can, so that refusing a large one costs nothing. It refuses one that an output of the
 * run would replace. Close it whatever this returns. */
bool file_open(const char *path, File *file);
void file_close(File *file);

/* The same for a file that `referrer` names, which must be a regular one in or below its folder. The result
 * has the referrer's name. */
bool file_open_beside(const File *referrer, const char *name, File *file);

bool file_starts_with(const File *file, const char *magic);

/* The length of UTF-8's byte order mark, which Windows editors put in front of text, or 0. */
static inline size_t file_mark_bytes(const File *file) {
  return file_starts_with(file, "\xef\xbb\xbf") ? 3 : 0;
}

/* Whether it begins with a byte order mark of UTF-16, as Excel's "Unicode text" and PowerShell's output do.
 */
bool file_is_utf16(const File *file);

/* A copy of such a file in UTF-8. Close it whatever this returns. */
bool file_decode_utf16(const File *file, File *text);

/* In either case. */
bool has_extension(const char *path, const char *extension);

/* The file appears whole or not at all, when formats/io/outputs.h says. `print` need not check its writes. */
bool file_write(const char *path, void (*print)(FILE *to, const void *content), const void *content);
