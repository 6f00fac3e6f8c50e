#include "formats/io/outputs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "formats/io/destination.h"
#include "formats/io/interrupt.h"

enum { MAX_OUTPUTS = 32 };

typedef struct {
  const char *option;
  Destination destination;
  FILE *content; /* NULL until it is written */
} Output;

/* A standard stream, while its descriptor leads to a file in memory. */
typedef struct {
  bool is_held, is_an_output;
  int original;
} Stream;

static struct {
  bool is_open, is_committed;
  int count;
  Output outputs[MAX_OUTPUTS];
  Stream streams[STDERR_FILENO + 1];
} run;

#define FOR_EACH_OUTPUT(output)                                                                              \
  for (Output * (output) = run.outputs; (output) < run.outputs + run.count; (output)++)

/* A terminal or /dev/null may serve any number of purposes. */
static bool is_shareable(const Place *place) { return place->exists && S_ISCHR(place->status.st_mode); }

/* ---- The standard streams ---- */

static int memory_file(void) { return memfd_create("jit3d-output", MFD_CLOEXEC); }

/* Otherwise an output could get the descriptor of a closed stderr, and the notes that are meant for that. */
static void occupy_closed_streams(void) {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
    if (fcntl(descriptor, F_GETFD) < 0)
      open("/dev/null", O_RDONLY);
}

static bool is_an_output(int descriptor) {
  struct stat file;
  FOR_EACH_OUTPUT(output) {
    const Place *place = &output->destination.place;
    if (!is_shareable(place) && fstat(descriptor, &file) == 0 && place_is_file(place, &file))
      return true;
  }
  return false;
}

static bool hold(int descriptor) {
  Stream *stream = &run.streams[descriptor];
  stream->is_an_output = is_an_output(descriptor);
  stream->original = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  stream->is_held = stream->original >= 0;
  const int memory = stream->is_held ? memory_file() : -1;
  const bool fine = (memory >= 0 && dup2(memory, descriptor) >= 0) ||
                    FAILED("cannot write the report: %s", strerror(errno));
  if (memory >= 0)
    close(memory);
  return fine;
}

static void release(int descriptor) {
  const Stream *stream = &run.streams[descriptor];
  if (!stream->is_held)
    return;
  dup2(stream->original, descriptor);
  close(stream->original);
}

static bool print_report(void) {
  const Stream *out = &run.streams[STDOUT_FILENO];
  return (fflush(stdout) == 0 && !ferror(stdout) &&
          (!out->is_held ||
           copy_content(STDOUT_FILENO, out->is_an_output ? STDERR_FILENO : out->original))) ||
         FAILED("cannot write the report: %s", strerror(errno));
}

/* ---- Before the work ---- */

bool outputs_add(const char *option, const char *path) {
  if (run.count == MAX_OUTPUTS)
    return MISUSED("a run may write %d files at most", MAX_OUTPUTS);
  Output *added = &run.outputs[run.count++];
  *added = (Output){.option = option};
  if (!destination_open(path, &added->destination))
    return false;
  const Place *place = &added->destination.place;
  for (const Output *earlier = run.outputs; earlier < added; earlier++)
    if (!is_shareable(place) && place_is_same(place, &earlier->destination.place))
      return MISUSED("%s and %s are both %s", earlier->option, option, path);
  return true;
}

void outputs_open(void) {
  run.is_open = true;
  occupy_closed_streams();
}

bool outputs_hold_streams(void) {
  return !run.count || (hold(STDOUT_FILENO) && (!is_an_output(STDERR_FILENO) || hold(STDERR_FILENO)));
}

/* With no `name`, the message uses the output's. */
static bool spare(const Place *place, const char *name, const char *role) {
  FOR_EACH_OUTPUT(output) {
    if (place_is_same(&output->destination.place, place))
      return MISUSED("%s would replace %s %s; choose another file", output->option, role,
                     name ? name : output->destination.name);
  }
  return true;
}

bool outputs_spare_path(const char *path, const char *role) {
  Place place;
  return !run.count || !place_find(path, &place) || is_shareable(&place) || spare(&place, NULL, role);
}

bool outputs_spare_file(const struct stat *file, const char *name, const char *role) {
  const Place place = {.exists = true, .status = *file};
  return is_shareable(&place) || S_ISSOCK(file->st_mode) || spare(&place, name, role);
}

/* ---- Staging ---- */

static bool print_to_memory(const char *path, void (*print)(FILE *to, const void *content),
                            const void *content, FILE **staged) {
  const int memory = memory_file();
  *staged = memory >= 0 ? fdopen(memory, "w") : NULL;
  if (*staged)
    print(*staged, content);
  return (*staged && fflush(*staged) == 0 && !ferror(*staged)) ||
         FAILED("cannot write %s: %s", path, strerror(errno));
}

static bool stage(const char *path, void (*print)(FILE *to, const void *content), const void *content) {
  FOR_EACH_OUTPUT(output) {
    if (!output->content && strcmp(output->destination.name, path) == 0)
      return print_to_memory(path, print, content, &output->content);
  }
  return FAILED("%s is not among the outputs that the verb declares", path);
}

/* ---- After the work ---- */

static bool for_delivery(Delivery delivery, bool (*step)(Destination *destination, int content)) {
  FOR_EACH_OUTPUT(output) {
    if (output->content && output->destination.delivery == delivery &&
        !step(&output->destination, fileno(output->content)))
      return false;
  }
  return true;
}

static bool prepare_files(void) {
  return for_delivery(BY_OVERWRITE, destination_prepare) && for_delivery(BY_RENAME, destination_prepare);
}

static bool commit_files(void) {
  return for_delivery(BY_OVERWRITE, destination_commit) && for_delivery(BY_RENAME, destination_commit);
}

static bool is_uninterrupted(void) { return !was_interrupted() || FAILED("interrupted"); }

/* Streams go first: they may wait for ever, and until then a signal finds nothing on the disk to clean up. */
bool outputs_commit(void) {
  if (run.is_committed)
    return true;
  if (!run.count)
    return print_report();
  if (!for_delivery(BY_STREAM, destination_prepare))
    return false;
  interrupts_catch();
  signal(SIGPIPE, SIG_IGN);
  run.is_committed = prepare_files() && is_uninterrupted() && print_report() && commit_files();
  return run.is_committed;
}

void outputs_close(void) {
  FOR_EACH_OUTPUT(output) {
    destination_close(&output->destination);
    if (output->content)
      fclose(output->content);
  }
  fflush(stdout);
  release(STDOUT_FILENO);
  release(STDERR_FILENO);
  memset(&run, 0, sizeof run);
  interrupts_honour();
}

bool outputs_write(const char *path, void (*print)(FILE *to, const void *content), const void *content) {
  if (run.is_open)
    return stage(path, print, content);
  const bool fine = outputs_add("", path) && stage(path, print, content) &&
                    for_delivery(BY_STREAM, destination_prepare) && prepare_files() && commit_files();
  outputs_close();
  return fine;
}

bool outputs_write_at_once(const char *path, void (*print)(FILE *to, const void *content),
                           const void *content) {
  Destination destination;
  FILE *staged = NULL;
  const bool fine = destination_open(path, &destination) && print_to_memory(path, print, content, &staged) &&
                    destination_prepare(&destination, fileno(staged)) &&
                    destination_commit(&destination, fileno(staged));
  destination_close(&destination);
  if (staged)
    fclose(staged);
  return fine;
}
