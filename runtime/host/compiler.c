#include "runtime/host/compiler.h"

#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/host/sanitizer.h"

enum { MAX_BINARY_BYTES = 256 << 20, MAX_ARGUMENTS = 32 };

struct Compiler {
  CompilerInfo info;
  char program[PATH_MAX];
};

/* The macro on the first line keeps one machine's binaries from another's in a shared cache. */
const char *const CXX_OPTIONS[] = {
#if defined(__aarch64__)
    "-DHOST_AARCH64",
#else
    "-DHOST_X86_64",
#endif
#if SANITIZED
    "-O0",
    "-g1",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
#else
    "-O1",
#endif
    "-std=c++17",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    NULL};

/* Returns an errno. */
static int spawn(const char *const *arguments, int output, pid_t *child) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (!error)
    error = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  if (!error)
    error = posix_spawnp(child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

/* Runs a program with both of its outputs collected. J3D_ERROR_UNAVAILABLE if it cannot start.
 * They go to a file, since a pipe would stay open for as long as a child that another thread forks. */
static j3d_status run(const char *const *arguments, Text *output, bool *succeeded) {
  const int file = memfd_create("jit3d-compiler-output", MFD_CLOEXEC);
  if (file < 0)
    return FAIL(J3D_ERROR_IO, "cannot make a memory file: %s", strerror(errno));
  pid_t child;
  const int error = spawn(arguments, file, &child);
  int exit_status = 0; /* stays 0 if the application ignores SIGCHLD; a missing output then tells */
  if (!error)
    (void)TEMP_FAILURE_RETRY(waitpid(child, &exit_status, 0));
  lseek(file, 0, SEEK_SET);
  char block[4096];
  for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(file, block, sizeof block))) > 0;)
    text_append(output, block, (size_t)got);
  close(file);
  if (error == ENOMEM)
    return OUT_OF_MEMORY();
  if (error)
    return FAIL(J3D_ERROR_UNAVAILABLE,
                "the host backend needs a C++ compiler, and '%s' cannot be run (%s); install g++, or set "
                "JIT3D_CXX to one",
                arguments[0], strerror(error));
  *succeeded = exit_status == 0;
  return text_status(output);
}

j3d_status cxx_open(int driver_version, Compiler **compiler) {
  (void)driver_version;
  Compiler *opened = calloc(1, sizeof *opened);
  if (!opened)
    return OUT_OF_MEMORY();
  FORMAT(opened->program, "%s", environment("JIT3D_CXX") ? environment("JIT3D_CXX") : "c++");
  Text banner = {0};
  bool succeeded = false;
  j3d_status status = run((const char *const[]){opened->program, "--version", NULL}, &banner, &succeeded);
  if (status == J3D_OK && !succeeded)
    status = FAIL(J3D_ERROR_UNAVAILABLE, "'%s --version' failed; set JIT3D_CXX to a working C++ compiler",
                  opened->program);
  FORMAT(opened->info.name, "%.*s", (int)strcspn(text_string(&banner), "\n"), text_string(&banner));
  text_free(&banner);
  if (status == J3D_OK)
    *compiler = opened;
  else
    free(opened);
  return status;
}

void cxx_close(Compiler *compiler) { free(compiler); }

static j3d_status compile_files(const Compiler *compiler, const Source *source, const char *input,
                                const char *output, Text *binary) {
  FILE *file = fopen(input, "we");
  const bool written = file && fputs(source->text.data, file) >= 0;
  if ((file && fclose(file) != 0) || !written) {
    const int error = errno;
    return FAIL(status_of_errno(error), "cannot write %s: %s", input, strerror(error));
  }

  const char *arguments[MAX_ARGUMENTS] = {compiler->program, input, "-o", output};
  memcpy(arguments + 4, CXX_OPTIONS, sizeof CXX_OPTIONS);
  Text log = {0};
  bool succeeded = false;
  j3d_status status = run(arguments, &log, &succeeded);
  if (status == J3D_OK && (!succeeded || access(output, F_OK) != 0))
    status = FAIL(J3D_ERROR_COMPILE, "%s failed\n%s", compiler->program, text_string(&log));
  text_free(&log);
  return status == J3D_OK ? text_read_file(binary, output, MAX_BINARY_BYTES) : status;
}

j3d_status cxx_compile(Compiler *compiler, const Target *target, const Source *source, Text *binary) {
  (void)target;
  char folder[PATH_MAX], input[PATH_MAX], output[PATH_MAX];
  const char *temporary = environment("TMPDIR") ? environment("TMPDIR") : "/tmp";
  if (!FORMAT(folder, "%s/jit3d-XXXXXX", temporary) || !mkdtemp(folder))
    return FAIL(J3D_ERROR_IO, "cannot make a folder in %s (%s); set TMPDIR to a writable one", temporary,
                strerror(errno));
  FORMAT(input, "%s/kernel.cpp", folder);
  FORMAT(output, "%s/kernel.so", folder);
  const j3d_status status = compile_files(compiler, source, input, output, binary);
  unlink(input);
  unlink(output);
  rmdir(folder);
  return status;
}
