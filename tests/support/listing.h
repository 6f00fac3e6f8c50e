/* Manifests as lines of text. */
#pragma once

#include "tests/support/support.h"

/* "OPERATION PARAMETERS @SIZE" for each problem. */
const char *listing(const char *path);

/* Records a command on the host backend, and expects the ready manifest to have each problem at some size. */
void expect_covered(const char *command, const char *name);
