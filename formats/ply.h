/* The elements of a PLY file: ASCII or binary in either byte order, of any scalar types. */
#pragma once

#include "formats/scalar.h"
#include "formats/words.h"

enum { PLY_MAX_ELEMENTS = 32, PLY_MAX_PROPERTIES = 1024 };

typedef struct {
  Word name;
  Scalar type;
  Scalar length_type; /* of a list; else all zero */
} PlyProperty;

typedef struct {
  Word name;
  int64_t rows;
  int columns;
  const PlyProperty *properties;
} PlyElement;

typedef struct {
  const char *name, *at, *end;
  Word header;
  int64_t line; /* that `at` is in, while it is in text */
  char newline; /* LF, or CR in a file that ends its lines with that alone */
  enum { PLY_UNKNOWN, PLY_ASCII, PLY_LITTLE_ENDIAN, PLY_BIG_ENDIAN } format;
  int element_count, property_count;
  PlyElement elements[PLY_MAX_ELEMENTS];
  PlyProperty properties[PLY_MAX_PROPERTIES];
  const PlyElement *vertices;
} Ply;

/* Reads the header, and checks that the file is long enough for its counts, so that they are safe to allocate
 * for. It allocates nothing, and points into `file`. */
bool ply_open(const File *file, Ply *ply);

/* The first of this name, or NULL. */
const PlyElement *ply_element(const Ply *ply, const char *name);

/* Whether the header has a comment of just this text, in either case. */
bool ply_has_comment(const Ply *ply, const char *text);

/* Where a scalar property is in an element's row, or in a vertex; or -1. */
int ply_element_column(const PlyElement *element, const char *name);
int ply_column(const Ply *ply, const char *name);

/* As a header spells it. */
const char *ply_type_name(Scalar type);

/* These read the body, once, and pass the properties of each row, or of each vertex, in the header's order.
 */
bool ply_read_rows(Ply *ply,
                   void (*visit)(void *user, const PlyElement *element, int64_t row, const double *values),
                   void *user);
bool ply_read_vertices(Ply *ply, void (*visit)(void *user, int64_t row, const double *values), void *user);
