/* The operations that manifests can name. */
#pragma once

#include "autotune/operation.h"

j3d_status operation_find(const char *name, const Operation **operation);

/* For good. One thread at a time may add, while any number find. */
void operation_add(Operation *operation);

/* Checks a caller's problem, and gives it its typical size if it has none. */
j3d_status problem_resolve(const j3d_problem *given, Problem *problem, int64_t *size);
