/* The J3D_ declarations by which a template talks to the generator; docs/templates.md lists them. */
#pragma once

#include "gen/generate.h"

typedef struct {
  const Request *request;
  const Target *target;
  Source *source;
  Params scope; /* the target's constants, then each parameter and constant as it is declared */
} Specialisation;

/* If `line` begins with a directive, obeys it, appends its expansion and sets `end` past its closing
 * parenthesis, which may be on a later line. Otherwise sets `end` to `line`. */
j3d_status directive_expand(Specialisation *state, const char *line, const char **end);
