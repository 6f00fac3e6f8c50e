#include "formats/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/npy.h"
#include "formats/npz.h"
#include "reference/values.h"

bool array_parse_npy(const char *name, const void *bytes, size_t length, Array *array) {
  NpyHeader header;
  *array = (Array){.name = name};
  if (!npy_parse_header(name, bytes, length, &header))
    return false;
  if (npy_has_records(&header))
    return FAILED("%s holds records with named fields; save a plain array of numbers", name);
  if (!npy_parse_number_type(header.descr, array))
    return FAILED("%s has the dtype '%.*s'; save it as integers or as float16, 32 or 64", name,
                  (int)strcspn(header.descr, "'\""), header.descr);
  return npy_read_items(&header, array);
}

static bool parse_npz(const File *file, Array *array) {
  Npz npz;
  File npy = {0};
  const bool fine =
      npz_open(file, &npz) &&
      (npz.count == 1 || FAILED("%s holds the arrays %s, but one is needed; save that one alone", file->name,
                                npz_names_text(&npz))) &&
      npz_extract(&npz, 0, &npy) && array_parse_npy(npy.name, npy.bytes, npy.length, array);
  file_close(&npy);
  npz_close(&npz);
  return fine;
}

bool array_read_npy(const char *path, Array *array) {
  File file;
  *array = (Array){.name = path};
  const bool fine = file_open(path, &file) && (file_starts_with(&file, ZIP_MAGIC)
                                                   ? parse_npz(&file, array)
                                                   : array_parse_npy(path, file.bytes, file.length, array));
  file_close(&file);
  return fine;
}

static void print_extents(const Array *array, char *text, size_t capacity) {
  *text = '\0';
  for (int axis = 0; axis < array->rank; axis++)
    snprintf(text + strlen(text), capacity - strlen(text), "%s%" PRId64, axis ? ", " : "",
             array->shape[axis]);
}

const char *array_shape_text(const Array *array) {
  static char texts[4][256];
  static int turn;
  char extents[sizeof texts[0] - 2], *text = texts[turn++ % COUNT_OF(texts)];
  print_extents(array, extents, sizeof extents);
  snprintf(text, sizeof texts[0], "[%s]", extents);
  return text;
}

static void print_npy(FILE *file, const void *content) {
  enum { PREAMBLE_BYTES = 10, ALIGNMENT = 64 };
  const Array *array = content;
  char extents[256], header[512];
  print_extents(array, extents, sizeof extents);
  const int length =
      snprintf(header, sizeof header, "{'descr': '<%c%d', 'fortran_order': False, 'shape': (%s%s), }",
               array->kind, array->item_bytes, extents, array->rank == 1 ? "," : "");
  const int padded = (PREAMBLE_BYTES + length + ALIGNMENT) / ALIGNMENT * ALIGNMENT - PREAMBLE_BYTES;
  fprintf(file, "%s%c%c%c%c%-*s\n", NPY_MAGIC, 1, 0, padded & 0xff, padded >> 8, padded - 1, header);
  fwrite(array->data, array->item_bytes, array->count, file);
}

bool array_write_npy(const char *path, const Array *array) { return file_write(path, print_npy, array); }

double array_at(const Array *array, int64_t index) {
  if (array->kind == 'f')
    return array->item_bytes == 8
               ? ((const double *)array->data)[index]
               : value_load(array->item_bytes == 2 ? J3D_F16 : J3D_F32, array->data, index);
  uint64_t bits = 0;
  memcpy(&bits, (const char *)array->data + index * array->item_bytes, array->item_bytes);
  const int unused = 64 - 8 * array->item_bytes;
  return array->kind == 'u' ? (double)bits : (double)((int64_t)(bits << unused) >> unused);
}

j3d_dtype array_dtype(const Array *array) {
  const int bytes = array->item_bytes;
  if (array->kind == 'f')
    return bytes == 2 ? J3D_F16 : bytes == 4 ? J3D_F32 : J3D_F64;
  return array->kind == 'u' && bytes == 1 ? J3D_U8 : bytes < (array->kind == 'u' ? 4 : 8) ? J3D_I32 : J3D_I64;
}

static bool store_if_it_fits(j3d_dtype dtype, void *values, int64_t index, double value) {
  const double end = dtype == J3D_U8 ? 0x1p8 : dtype == J3D_I32 ? 0x1p31 : 0x1p63;
  if (!value_rounding(dtype) && (value < (dtype == J3D_U8 ? 0 : -end) || value >= end))
    return false;
  value_store(dtype, values, index, value);
  return !isfinite(value) || isfinite(value_load(dtype, values, index));
}

bool array_convert(const Array *array, j3d_dtype dtype, void **values) {
  if (!value_rounding(dtype) && array->kind == 'f' && array->count)
    return FAILED("%s holds floats, but must hold integers", array->name);
  *values = malloc(array->count * j3d_dtype_bytes(dtype) + 1);
  if (!*values)
    return FAILED("out of memory for %s", array->name);
  if (array->kind != 'u' && array_dtype(array) == dtype && array->item_bytes == (int)j3d_dtype_bytes(dtype)) {
    memcpy(*values, array->data, array->count * array->item_bytes);
    return true;
  }
  for (int64_t i = 0; i < array->count; i++)
    if (!store_if_it_fits(dtype, *values, i, array_at(array, i)))
      return FAILED("element %" PRId64 " of %s is %g, which does not fit in %s", i, array->name,
                    array_at(array, i), j3d_dtype_name(dtype));
  return true;
}
