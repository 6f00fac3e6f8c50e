/* A cloud that NumPy saved: an array of numbers or of records, alone or in a .npz. */
#include <stdlib.h>

#include "formats/cloud/axis_names.h"
#include "formats/cloud/cloud_formats.h"
#include "formats/npy.h"
#include "formats/npz.h"

/* ---- Records ---- */

enum { MAX_RECORD_BYTES = 1 << 20 };

/* Where each of the cloud's columns is in a record. */
typedef struct {
  int bytes;
  struct {
    int offset;
    bool big_endian;
  } columns[MAX_NAMED_COLUMNS];
} RecordLayout;

/* Moves `at` past a Python string and the comma after it. */
static bool take_string(const char **at, Word *string) {
  const char *end = **at == '\'' || **at == '"' ? strchr(*at + 1, **at) : NULL;
  if (!end)
    return false;
  *string = (Word){*at + 1, end - *at - 1};
  *at = end + 1 + strspn(end + 1, ", ");
  return true;
}

/* Sets the size of one of a field's items, and their kind if they are numbers. Text, dates and padding are
 * not. */
static bool parse_field_type(Word name, Word descr, Array *field) {
  if (word_is(descr, "|b1"))
    descr = word_of("|u1");
  if (npy_parse_number_type(descr.start, field))
    return true;
  const long size =
      descr.length > 2 && strchr("SUVMm", descr.start[1]) ? strtol(descr.start + 2, NULL, 10) : -1;
  if (size < 0 || size > MAX_RECORD_BYTES)
    return FAILED("%s has a field '%.*s' of the dtype '%.*s'; save it as numbers, or leave it out",
                  field->name, WORD(name), WORD(descr));
  field->item_bytes = (int)size * (descr.start[1] == 'U' ? 4 : 1);
  return true;
}

/* ('x', '<f4') or ('normal', '<f4', (3,)). */
static bool take_field(const char **at, RecordLayout *layout, Cloud *cloud) {
  Word name, descr;
  Array field = {.name = cloud->values.name, .count = 1};
  if (*(*at)++ != '(' || !take_string(at, &name) || !take_string(at, &descr))
    return FAILED("%s has nested or malformed fields; save plain ones, or an array of numbers", field.name);
  if (!parse_field_type(name, descr, &field) || (**at == '(' && !npy_parse_shape(*at, &field)))
    return false;
  *at += strspn(*at, "(0123456789L, )");
  *at -= (*at)[-1] == '('; /* which opens the next field */
  if (field.count * field.item_bytes > MAX_RECORD_BYTES - layout->bytes)
    return FAILED("%s has records of more than %d bytes", field.name, MAX_RECORD_BYTES);
  for (int i = 0; field.kind && i < field.count; i++) {
    const int column = cloud->named_count;
    if (!cloud_add_field_column(cloud, name, i, field.count, (Scalar){field.kind, field.item_bytes}))
      return false;
    layout->columns[column].offset = layout->bytes + i * field.item_bytes;
    layout->columns[column].big_endian = *descr.start == '>';
  }
  layout->bytes += (int)field.count * field.item_bytes;
  return true;
}

static bool name_axes(Cloud *cloud) {
  Word names[MAX_NAMED_COLUMNS];
  int axes[AXES];
  for (int i = 0; i < cloud->named_count; i++)
    names[i] = word_of(cloud->named[i].name);
  if (find_named_axes(names, cloud->named_count, axes) != AXES_NAMED)
    return FAILED("%s has records whose fields do not name one position; name three of them x, y and z",
                  cloud->values.name);
  for (int axis = 0; axis < AXES; axis++)
    snprintf(cloud->named[axes[axis]].name, sizeof cloud->named->name, "%c", "xyz"[axis]);
  return true;
}

/* Records of any shape are one cloud, as an image of depths is. */
static bool parse_records(const NpyHeader *header, Cloud *cloud) {
  RecordLayout layout = {0};
  for (const char *at = header->descr + 1; *at != ']';)
    if (!take_field(&at, &layout, cloud))
      return false;
  Array records = {.name = cloud->values.name, .item_bytes = layout.bytes};
  const bool fine =
      name_axes(cloud) && npy_read_items(header, &records) && cloud_resize(cloud, records.count);
  for (int64_t point = 0; fine && point < records.count; point++) {
    const char *record = (const char *)records.data + point * layout.bytes;
    for (int i = 0; i < cloud->named_count; i++)
      cloud_row(cloud, point)[i] =
          scalar_load(cloud->named[i].type, record + layout.columns[i].offset, layout.columns[i].big_endian);
  }
  free(records.data);
  return fine && cloud_arrange(cloud, true);
}

bool cloud_parse_npy(const File *file, Cloud *cloud) {
  NpyHeader header;
  if (!npy_parse_header(file->name, file->bytes, file->length, &header))
    return false;
  if (npy_has_records(&header))
    return parse_records(&header, cloud);
  const bool fine = array_parse_npy(file->name, file->bytes, file->length, &cloud->values);
  cloud->stores_doubles = cloud->values.kind == 'f' && cloud->values.item_bytes == 8;
  return fine;
}

/* ---- Archives ---- */

static bool read_whole_cloud(const Npz *npz, int array, Cloud *cloud) {
  File npy;
  const bool fine = npz_extract(npz, array, &npy) && cloud_parse_npy(&npy, cloud);
  file_close(&npy);
  return fine;
}

/* The first axis says how many points there are. */
static bool store_axis(const Array *values, int axis, Cloud *cloud) {
  if (axis == 0 && !cloud_resize(cloud, values->count))
    return false;
  if (values->count != cloud_points(cloud))
    return FAILED("%s has %" PRId64 " values of x, but %" PRId64 " of %c", values->name, cloud_points(cloud),
                  values->count, "xyz"[axis]);
  cloud->named[axis].type = (Scalar){values->kind, values->item_bytes};
  for (int64_t point = 0; point < values->count; point++)
    cloud_row(cloud, point)[axis] = array_at(values, point);
  return true;
}

static bool read_by_axis(const Npz *npz, const int arrays[AXES], Cloud *cloud) {
  bool fine = true;
  for (int axis = 0; fine && axis < AXES; axis++)
    fine = cloud_add_column(cloud, (Word){&"xyz"[axis], 1}, (Scalar){0});
  for (int axis = 0; fine && axis < AXES; axis++) {
    File npy;
    Array values = {0};
    fine = npz_extract(npz, arrays[axis], &npy) &&
           array_parse_npy(npy.name, npy.bytes, npy.length, &values) && store_axis(&values, axis, cloud);
    free(values.data);
    file_close(&npy);
  }
  return fine && cloud_arrange(cloud, true);
}

static bool read_archive(const Npz *npz, Cloud *cloud) {
  int clouds = 0, array = 0, axes[AXES];
  for (int i = 0; i < npz->count; i++)
    if (npz->count == 1 || names_points(npz->names[i])) {
      array = i;
      clouds++;
    }
  const bool has_axes = find_named_axes(npz->names, npz->count, axes) == AXES_NAMED;
  if (clouds + has_axes != 1)
    return FAILED("%s holds the arrays %s, and which is the cloud is not clear; save that one alone",
                  npz->archive.file->name, npz_names_text(npz));
  return has_axes ? read_by_axis(npz, axes, cloud) : read_whole_cloud(npz, array, cloud);
}

bool cloud_parse_npz(const File *file, Cloud *cloud) {
  Npz npz;
  const bool fine = npz_open(file, &npz) && read_archive(&npz, cloud);
  npz_close(&npz);
  return fine;
}
