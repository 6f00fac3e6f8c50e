/* A glTF 2 document and the numbers in its buffers, whatever they describe. */
#pragma once

#include <jansson.h>

#include "formats/io/file.h"
#include "formats/scalar.h"

typedef struct {
  const File *file;
  json_t *root;
  File chunk;    /* the binary part of a .glb, in `file` */
  File *buffers; /* those with a URI, once they are needed */
  size_t longest_buffer;
} Gltf;

/* From a .glb or a .gltf. Close it whatever these return. */
bool gltf_open_binary(const File *file, Gltf *gltf);
bool gltf_open_text(const File *file, Gltf *gltf);
void gltf_close(Gltf *gltf);

bool gltf_is_invalid(const Gltf *gltf, const char *subject, const char *fault);

/* The object at `index` in one of the document's lists, such as "nodes". */
bool gltf_find(const Gltf *gltf, const char *list, const json_t *index, const json_t **object);

/* The bytes of the buffer view at `index`, which stay the document's. */
bool gltf_view_bytes(Gltf *gltf, const json_t *index, File *bytes);

typedef struct {
  const unsigned char *first;
  int64_t rows, stride;
  int columns;
  Scalar type;
  double unit; /* the stored value that means 1 */
} Accessor;

/* The one at `index`, which must have this many columns. `name` is for messages. */
bool gltf_accessor(Gltf *gltf, const json_t *index, const char *name, int columns, Accessor *accessor);

double accessor_at(const Accessor *accessor, int64_t row, int64_t column);
