#include "cli/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/file.h"
#include "reference/values.h"

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, MAX_HEADER_BYTES = 4096 };

/* Where the value of a key of the header's dictionary begins, or "". */
static const char *header_value(const char *header, const char *key) {
  const char *at = strstr(header, key);
  return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool parse_dtype(const char *descr, Array *array) {
  if (*descr == '[')
    return FAILED("%s holds records with named fields; save a plain array of numbers", array->name);
  char *end = NULL;
  const bool has_order = *descr && strchr("<>|=", *descr) && descr[1];
  const long bytes = has_order ? strtol(descr + 2, &end, 10) : 0;
  if (!has_order || !strchr("fiu", descr[1]) ||
      (bytes != 2 && bytes != 4 && bytes != 8 && (bytes != 1 || descr[1] == 'f')))
    return FAILED("%s has the dtype '%.*s'; save it as integers or as float16, 32 or 64", array->name,
                  (int)strcspn(descr, "'\""), descr);
  array->kind = descr[1];
  array->item_bytes = (int)bytes;
  return true;
}

static bool parse_shape(const char *at, Array *array) {
  int64_t bound = array->item_bytes; /* leaves zeros out, so that no product of extents can overflow later */
  array->count = 1;
  bool fine = *at == '(';
  for (at += fine; fine && *(at += strspn(at, " ,L")) != ')';) {
    char *end;
    const int64_t extent = strtoll(at, &end, 10);
    fine = end != at && extent >= 0 && array->rank < MAX_RANK &&
           !__builtin_mul_overflow(bound, extent ? extent : 1, &bound);
    if (fine) {
      array->shape[array->rank++] = extent;
      array->count *= extent;
    }
    at = end;
  }
  return fine || FAILED("%s has a malformed or impossible shape in its header", array->name);
}

static void copy_in_our_order(const char *from, bool big_endian, bool column_major, Array *array) {
  const int size = array->item_bytes;
  if (!big_endian && !column_major) {
    memcpy(array->data, from, array->count * size);
    return;
  }
  for (int64_t i = 0; i < array->count; i++) {
    int64_t source = column_major ? 0 : i, rest = i;
    for (int axis = array->rank - 1; column_major && axis >= 0; rest /= array->shape[axis--])
      source = source * array->shape[axis] + rest % array->shape[axis];
    for (int byte = 0; byte < size; byte++)
      ((char *)array->data)[i * size + byte] = from[source * size + (big_endian ? size - 1 - byte : byte)];
  }
}

bool array_parse_npy(const char *name, const void *bytes, size_t length, Array *array) {
  const unsigned char *file = bytes;
  *array = (Array){.name = name};
  if (memcmp(file, NPY_MAGIC, length < MAGIC_BYTES ? length : MAGIC_BYTES) != 0)
    return FAILED("%s is not a .npy file%s; write it with numpy.save", name,
                  length > 1 && file[0] == 'P' && file[1] == 'K' ? " but an archive" : "");
  const int version = length > MAGIC_BYTES ? file[MAGIC_BYTES] : 1;
  if (version < 1 || version > 3)
    return FAILED("%s is in version %d of the .npy format; save it in 1, 2 or 3", name, version);
  const size_t header_at = version == 1 ? 10 : 12;
  size_t header_bytes = 0;
  for (size_t i = header_at; length >= header_at && i > MAGIC_BYTES + 2; i--)
    header_bytes = header_bytes << 8 | file[i - 1];
  if (length < header_at + header_bytes)
    return FAILED("%s is truncated: it ends after %zu bytes, inside its header; copy or save it again", name,
                  length);

  char header[MAX_HEADER_BYTES] = {0};
  memcpy(header, file + header_at, header_bytes < sizeof header ? header_bytes : sizeof header - 1);
  const char *descr = header_value(header, "descr"), *order = header_value(header, "fortran_order");
  if (!*descr || (*order != 'T' && *order != 'F'))
    return FAILED("%s has a malformed header; write it with numpy.save", name);
  if (!parse_dtype(descr, array) || !parse_shape(header_value(header, "shape"), array))
    return false;
  const size_t present = length - header_at - header_bytes, needed = (size_t)array->count * array->item_bytes;
  if (present != needed)
    return FAILED("%s is %s: its shape %s needs %zu bytes of data, and it has %zu; copy or save it again",
                  name, present < needed ? "truncated" : "too long", array_shape_text(array), needed,
                  present);
  array->data = malloc(needed + 1);
  if (!array->data)
    return FAILED("out of memory for %s", name);
  copy_in_our_order((const char *)file + header_at + header_bytes, *descr == '>', *order == 'T', array);
  return true;
}

bool array_read_npy(const char *path, Array *array) {
  File file;
  *array = (Array){.name = path};
  const bool fine = file_open(path, &file) && array_parse_npy(path, file.bytes, file.length, array);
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

bool array_convert(const Array *array, j3d_dtype dtype, void **values) {
  if (dtype == J3D_I32 && array->kind == 'f' && array->count)
    return FAILED("%s holds floats, but must hold integers", array->name);
  *values = malloc(array->count * j3d_dtype_bytes(dtype) + 1);
  if (!*values)
    return FAILED("out of memory for %s", array->name);
  if (array->kind == 'f' && dtype != J3D_BF16 && array->item_bytes == (int)j3d_dtype_bytes(dtype)) {
    memcpy(*values, array->data, array->count * array->item_bytes);
    return true;
  }
  for (int64_t i = 0; i < array->count; i++) {
    const double value = array_at(array, i);
    if (dtype != J3D_I32)
      value_store(dtype, *values, i, value);
    if (dtype == J3D_I32 ? value < INT32_MIN || value > INT32_MAX
                         : isfinite(value) && !isfinite(value_load(dtype, *values, i)))
      return FAILED("element %" PRId64 " of %s is %g, which does not fit in %s", i, array->name, value,
                    j3d_dtype_name(dtype));
    if (dtype == J3D_I32)
      ((int32_t *)*values)[i] = (int32_t)value;
  }
  return true;
}
