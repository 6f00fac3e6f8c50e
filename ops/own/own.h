/* An operation that an application has registered. */
#pragma once

#include <jit3d/operation.h>

#include "autotune/operation.h"
#include "base/resources.h"

enum { MAX_FIELDS = 16 };

typedef struct {
  Operation operation;
  j3d_operation_desc desc; /* for its callbacks */
  char name[WORD_BYTES];
  ProblemField fields[MAX_FIELDS];
  DeclaredField declared[MAX_FIELDS];
  ResourceSet resources;
} OwnOperation;

struct j3d_variant {
  j3d_context *context;
  const LoadedVariant *loaded;
};

/* Up to 31 of a-z, 0-9 and _, beginning with a letter: manifests are read without regard to case. */
bool own_is_name(const char *name);

/* Reads the `fields` of the operation's space. */
j3d_status own_read_fields(OwnOperation *own);

/* Finds the mistakes in the space and the templates that show without a compiler. */
j3d_status own_check(const OwnOperation *own);

/* Hands the tuner's calls on to the application's callbacks. */
void own_connect_callbacks(Operation *operation);
