/* Integer expressions over named values, as templates and search spaces write them: C's arithmetic,
 * comparison, logical and conditional operators, min, max, ceil_div, round_up, and sizeof and same_type
 * of names bound to types. */
#pragma once

#include "base/params.h"

j3d_status expression_evaluate(const char *expression, const Params *scope, int64_t *value);
