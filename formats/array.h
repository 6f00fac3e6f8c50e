/* Arrays in files: NumPy's .npy and .npz. */
#pragma once

#include "formats/io/report.h"

#define NPY_MAGIC "\x93NUMPY"

enum { MAX_RANK = 8 };

/* Row-major and little-endian, whatever the file was. */
typedef struct {
  const char *name; /* for messages */
  char kind;        /* 'f', 'i' or 'u' */
  int item_bytes;
  int rank;
  int64_t shape[MAX_RANK], count;
  void *data; /* the owner frees it, even after a failure */
} Array;

bool array_parse_npy(const char *name, const void *bytes, size_t length, Array *array);

/* Also reads a .npz that holds one array. */
bool array_read_npy(const char *path, Array *array);

/* The file appears whole or not at all. */
bool array_write_npy(const char *path, const Array *array);

double array_at(const Array *array, int64_t index);

/* The one that holds its values, or else the widest of their kind. */
j3d_dtype array_dtype(const Array *array);

/* A new copy in `dtype`. A value that does not fit is an error, and so is a float for an integer dtype. */
bool array_convert(const Array *array, j3d_dtype dtype, void **values);

/* "[2, 3]". One of a few static buffers. */
const char *array_shape_text(const Array *array);
