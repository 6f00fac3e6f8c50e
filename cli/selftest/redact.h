/* Keeps a user's paths out of a report that they will send on. */
#pragma once

#include <stddef.h>

/* Copies as much of `text` as fits, with "<path>" for each absolute path, and for each that begins with a
 * setting such as JIT3D_TEMPLATE_DIR. */
void redact(const char *text, char *redacted, size_t capacity);
