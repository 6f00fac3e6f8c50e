/* Reading a safetensors file: the length of a JSON header, the header, and the tensors' bytes. */
#pragma once

#include <jansson.h>

#include <jit3d/op.h>

#include "base/text.h"

typedef struct {
  const char *name;
  j3d_dtype dtype;
  int rank;
  int64_t shape[J3D_MAX_RANK], elements;
  size_t offset; /* in the file, and not always aligned */
} Weight;

typedef struct {
  json_t *header;
  size_t data_offset, data_bytes;
  Weight *weights;
  int weight_count;
} Safetensors;

/* `file` starts zeroed, and keeps no pointer to the bytes. Close it whatever these return. */
j3d_status safetensors_read_header(const void *bytes, size_t length, Safetensors *file);
j3d_status safetensors_list_weights(Safetensors *file);
void safetensors_close(Safetensors *file);

/* NULL if it is absent. */
const char *safetensors_metadata(const Safetensors *file, const char *key);

/* An object with no key twice. `what` is for the message. */
j3d_status parse_json_object(const char *what, const char *text, size_t length, json_t **object);
