/* Comparing settled lists of winners. */
#pragma once

#include "runtime/cache/cache.h"

/* The one with the same key as `winner`, or NULL. */
const Winner *winners_rival(const Winners *settled, const Winner *winner);

/* Drops those that `known` has, or has a later rival of. */
void winners_keep_new(Winners *winners, const Winners *known);

bool winners_equal(const Winners *a, const Winners *b);
