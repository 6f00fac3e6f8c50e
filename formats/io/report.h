/* What the command says: failures, notes and progress, on stderr. */
#pragma once

#include <stdbool.h>

#include <jit3d/jit3d.h>

#include "base/numbers.h"

enum { EXIT_WRONG_CALL = 2 };

/* Functions return false to fail, after recording why for their thread. main prints it. */
void record_failure(int exit_code, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define FAILED(...) (record_failure(1, __VA_ARGS__), false)
#define MISUSED(...) (record_failure(EXIT_WRONG_CALL, __VA_ARGS__), false)
const char *failure_message(void);
int failure_exit_code(void);

static inline bool ok(j3d_status status) { return status == J3D_OK || FAILED("%s", j3d_last_error()); }

void note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* One line that rewrites itself, on a terminal only. A NULL `what` clears it. */
void show_progress(const char *what, int done, int total);

/* For long work. Off a terminal, as in a scheduler's log, it gives a plain line every half minute. */
void show_lasting_progress(const char *what, int done, int total);
