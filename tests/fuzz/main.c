#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static const FuzzTarget *chosen;
static long tried, accepted;

void fuzz_fail(const char *condition, const char *file, int line) {
  printf("%s:%d: expected %s\n", file, line, condition);
  fflush(stdout);
  abort();
}

void fuzz_accepted(void) { accepted++; }

static void report(void) { printf("%s: %ld inputs, %ld accepted\n", chosen->name, tried, accepted); }

/* Without a target, lists them. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  const FuzzTarget *const lists[] = {LIBRARY_TARGETS, COMMAND_TARGETS, DATASET_TARGETS, NULL};
  const char *name = getenv("FUZZ_TARGET");
  for (int i = 0; lists[i]; i++)
    for (const FuzzTarget *target = lists[i]; target->name; target++)
      if (!name)
        puts(target->name);
      else if (strcmp(name, target->name) == 0)
        chosen = target;
  if (!name)
    exit(0);
  EXPECT(chosen);
  return atexit(report);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  tried++;
  chosen->read(bytes, length);
  return 0;
}
