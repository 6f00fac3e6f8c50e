/* Winners as YAML: what `cache export` writes, and what `cache merge` and configs/winners.yaml hold.
 * docs/cache.md has the format. */
#pragma once

#include "autotune/operation.h"
#include "base/document.h"

/* `entry` is the winner's mapping, for messages. */
typedef j3d_status (*WinnerVisitor)(void *state, Winner *winner, Node entry);

/* Checks the form of every field, but not that this process knows the operation, target or variant. */
j3d_status winner_file_read(Node root, WinnerVisitor visit, void *state);

/* Appends a document. Neighbours that share a device share an entry of `devices`. */
j3d_status winner_file_write(const Winners *winners, Text *yaml);

/* Checks the winner's problem against its operation, and spells it in full, as lookups do. */
j3d_status winner_complete_problem(Winner *winner, const Operation *operation, Node entry);
