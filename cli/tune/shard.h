/* One machine's part of a manifest. It follows from the problems alone, never from a cache, so that machines
 * that know nothing of each other agree on it. */
#pragma once

#include "cli/arguments.h"

typedef struct {
  j3d_problem *items; /* their strings are the manifest's */
  int count;
} Problems;

/* A network file serves as a manifest too. One of the two is set. */
typedef struct {
  j3d_manifest *yaml;
  j3d_net *net;
} Manifest;

/* With advice that only the command can give. It starts zeroed. Close it whatever this returns. */
bool manifest_load(const char *path, Manifest *manifest);
void manifest_close(Manifest *manifest);

/* A copy of the manifest's. Free `items` whatever this returns. */
bool problems_copy(const Manifest *manifest, Problems *problems);

typedef enum { BY_PARAMETERS, BY_PARAMETERS_AND_BUCKET } Distinction;

/* Drops all but the first of the problems that are not distinct, and then those outside --shard I/N. */
bool problems_keep_shard(Problems *problems, Distinction distinction, const Arguments *arguments);
