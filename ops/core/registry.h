/* The operations and operators that can be named: the built-in ones, and an application's. */
#pragma once

#include "ops/core/declaration.h"

typedef struct {
  const char *name;
  const Implementation *implementation;
  _Atomic(const Declaration *) declaration; /* read at its first use */
} BuiltIn;

/* Written by tools/embed.sh: for each configs/ops/NAME.yaml, `NAME_implementation`. Ends with a NULL name. */
extern BuiltIn BUILT_INS[];

typedef struct Registered {
  Declaration declaration;
  const struct Registered *_Atomic next;
} Registered;

/* For good. One thread at a time may add, while any number find. */
void registry_add(Registered *added);

/* The built-in ones in order, and then the application's. NULL after the last. */
j3d_status registry_at(int index, const Declaration **declaration);

j3d_status operation_find(const char *name, const Operation **operation);

/* Checks a caller's problem, and gives it its typical size if it has none. */
j3d_status problem_resolve(const j3d_problem *given, Problem *problem, int64_t *size);

/* Finds the mistakes in an application's space and templates that show without a compiler. */
j3d_status space_check(const Declaration *declaration);

/* The tuner's way to an application that launches its kernels itself, and the callbacks that it then uses. */
extern const Sampler CALLBACK_SAMPLER;
const j3d_operation_desc *registered_description(const Operation *operation);
