/* The command line of `jit3d run`: operators, each followed by its NAME=VALUE words. */
#pragma once

#include <jit3d/op.h>

#include "cli/arguments.h"
#include "cli/operators.h"
#include "formats/array.h"

enum { MAX_STEPS = 16, MAX_VALUES = 96, MAX_FILES = 256 };

typedef struct {
  const j3d_op *op;
  const char *name;
  const json_t *arguments; /* as they are declared */
  j3d_value values[MAX_VALUES];
  const j3d_value *sources[MAX_VALUES]; /* in an earlier step, for a value that comes from there */
  j3d_handle handles[MAX_VALUES];
} Step;

/* A tensor, or an item of a list. */
typedef struct {
  const char *word, *path;
  Step *step;
  int index, item;
  bool is_output;
  Array array; /* with no data */
} ChainFile;

typedef struct {
  Step steps[MAX_STEPS];
  int step_count;
  ChainFile files[MAX_FILES]; /* in the order of the command line */
  int file_count;
} Chain;

/* Parses the scalars, and opens no file. The chain starts zeroed. */
bool chain_parse(const Arguments *arguments, Chain *chain);

static inline const json_t *step_argument(const Step *step, int index) {
  return json_array_get(step->arguments, index);
}

/* NULL if there is none. */
ChainFile *chain_find_file(Chain *chain, const Step *step, int index, int item, bool is_output);
