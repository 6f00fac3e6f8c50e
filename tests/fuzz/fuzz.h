/* One libFuzzer program for every reader. FUZZ_TARGET names the one to run. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
  const char *name; /* also that of its seeds */
  void (*read)(const unsigned char *bytes, size_t length);
} FuzzTarget;

/* Each list ends with a NULL name. */
extern const FuzzTarget LIBRARY_TARGETS[], COMMAND_TARGETS[], DATASET_TARGETS[];

/* Beside what the sanitizers find, a target states what must hold of any result. */
#define EXPECT(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* Counts an input that its reader took, which shows that the seeds get past the first checks. */
void fuzz_accepted(void);
