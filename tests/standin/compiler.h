/* A compiler that takes no time: its output is the source, under a line that names the architecture. */
#pragma once

#include <stddef.h>

/* Each vendor's file defines this. */
extern const char *const KNOWN_ARCHS[];

/* Whether a program gives code or PTX depends on its options. */
int ptx_size(void *program, size_t *size);
int ptx(void *program, char *text);
