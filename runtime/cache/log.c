#include "runtime/cache/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cache/location.h"
#include "runtime/cache/record.h"

enum { MAX_LOG_BYTES = 1 << 30 };

static j3d_status load(const char *path, Text *log) {
  return is_absent(path) ? J3D_OK : text_read_file(log, path, MAX_LOG_BYTES);
}

/* Cuts out the line at `offset` and steps past it. A zero ends one too: a crash can leave a run of them. */
static const char *next_line(Text *log, size_t *offset) {
  if (*offset >= log->length)
    return NULL;
  char *line = log->data + *offset;
  const size_t length = strcspn(line, "\r\n");
  line[length] = '\0';
  *offset += length + 1;
  return line;
}

j3d_status log_read(const char *path, const Winner *like, Winners *found) {
  char prefix[RECORD_PREFIX_BYTES];
  Text log = {0};
  size_t offset = 0;
  Winner winner;
  record_prefix(like, prefix);
  j3d_status status = load(path, &log);
  for (const char *line; status == J3D_OK && (line = next_line(&log, &offset));)
    if (starts_with(line, prefix) && record_parse(line, &winner))
      status = winners_add(found, &winner);
  text_free(&log);
  return status;
}

j3d_status log_count_damaged(const char *path, int *lines) {
  Text log = {0};
  size_t offset = 0;
  const j3d_status status = load(path, &log);
  *lines = 0;
  for (const char *line; (line = next_line(&log, &offset));)
    *lines += *line && !record_is_intact(line);
  text_free(&log);
  return status;
}

/* One write, so that the lines of several processes do not mix. */
static j3d_status append(const char *path, const Text *lines) {
  const int file = open_private(path, O_WRONLY | O_APPEND);
  if (file < 0)
    return FAIL(J3D_ERROR_IO, "cannot open the winner log %s: %s", path, strerror(errno));
  errno = ENOSPC; /* what a short write means */
  const bool written = write(file, lines->data, lines->length) == (ssize_t)lines->length && fsync(file) == 0;
  const int error = errno;
  close(file);
  return written ? J3D_OK : FAIL(J3D_ERROR_IO, "cannot write the winner log %s: %s", path, strerror(error));
}

j3d_status log_append(const char *path, const Winners *winners) {
  if (!winners->count)
    return J3D_OK;
  Text lines = {0};
  text_printf(&lines, "\n"); /* closes a line that a crash left open */
  for (int i = 0; i < winners->count; i++) {
    record_format(&winners->items[i], &lines);
    text_printf(&lines, "\n");
  }
  const j3d_status status = lines.failed ? text_status(&lines) : append(path, &lines);
  text_free(&lines);
  return status;
}
