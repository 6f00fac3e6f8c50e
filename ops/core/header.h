/* The C header of a declaration: a struct for its fields, and one for each of its operators. */
#pragma once

#include "ops/core/declaration.h"

/* Its names begin with `prefix`. */
void header_write(const Declaration *declaration, const char *prefix, Text *header);
