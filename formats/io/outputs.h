/* A run's output files, which appear together once it has succeeded, or not at all.
 *
 * main opens those that the verb's options declare, and commits them. In between, file_write only stages
 * bytes in memory and refuses any other path, and file_open refuses a file that an output would replace. So
 * a verb has nothing to remember. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "formats/io/report.h"

/* Begins a run, which must be closed. */
void outputs_open(void);

/* Checks that the file can be written, and is no other output. Both strings must outlast the run. */
bool outputs_add(const char *option, const char *path);

/* After the last is added. With any output, what the verb prints is held back until the commit, and goes to
 * stderr if an output takes stdout. */
bool outputs_hold_streams(void);

/* These fail if an output is the given file, which need not exist yet. `role` is as in "the cache". */
bool outputs_spare_path(const char *path, const char *role);
bool outputs_spare_file(const struct stat *file, const char *name, const char *role);

/* `print` need not check its writes. Outside a run, the file is committed at once. */
bool outputs_write(const char *path, void (*print)(FILE *to, const void *content), const void *content);

/* For a file that is no output of the run, such as a checkpoint: it appears whole, now, and stays if the run
 * fails. */
bool outputs_write_at_once(const char *path, void (*print)(FILE *to, const void *content),
                           const void *content);

/* A verb that must know whether this succeeds may call it before main does, once it has printed its report.
 */
bool outputs_commit(void);

/* Drops what was not committed. A signal that came during the commit ends the process here. */
void outputs_close(void);
