#include "cli/cloud_file.h"

#include "cli/cloud_formats.h"

typedef enum { UNKNOWN, NPY, BIN, PLY, PCD, TABLE } Format;

static Format format_by_content(const File *file) {
  if (file_starts_with(file, NPY_MAGIC))
    return NPY;
  if (file_starts_with(file, "ply\n") || file_starts_with(file, "ply\r"))
    return PLY;
  return file_starts_with(file, "# .PCD") ? PCD : UNKNOWN;
}

static Format format_by_name(const char *name) {
  static const struct {
    const char *extension;
    Format format;
  } FORMATS[] = {{".npy", NPY},   {".bin", BIN},   {".ply", PLY},   {".pcd", PCD},   {".xyz", TABLE},
                 {".csv", TABLE}, {".tsv", TABLE}, {".txt", TABLE}, {".pts", TABLE}, {".asc", TABLE}};
  for (int i = 0; i < COUNT_OF(FORMATS); i++)
    if (has_extension(name, FORMATS[i].extension))
      return FORMATS[i].format;
  return UNKNOWN;
}

bool cloud_format_is_read_only(const char *path) {
  const Format format = format_by_name(path);
  return format == BIN || format == PCD || format == TABLE;
}

static bool parse_npy(const File *file, Cloud *cloud) {
  const bool fine = array_parse_npy(file->name, file->bytes, file->length, &cloud->values);
  cloud->stores_doubles = cloud->values.kind == 'f' && cloud->values.item_bytes == 8;
  return fine;
}

static bool parse_as_utf8(bool (*parse)(const File *file, Cloud *cloud), const File *file, Cloud *cloud) {
  if (!file_is_utf16(file))
    return parse(file, cloud);
  File text;
  const bool fine = file_decode_utf16(file, &text) && parse(&text, cloud);
  file_close(&text);
  return fine;
}

bool cloud_file_parse(const File *file, int bin_columns, Cloud *cloud) {
  *cloud = (Cloud){.values.name = file->name};
  const Format format = format_by_content(file) ? format_by_content(file) : format_by_name(file->name);
  if (format == BIN || (format == UNKNOWN && bin_columns))
    return cloud_parse_bin(file, bin_columns, cloud);
  if (bin_columns)
    return MISUSED("--columns is for a .bin file, and %s is not one", file->name);
  switch (format) {
  case NPY:
    return parse_npy(file, cloud);
  case PLY:
    return parse_as_utf8(cloud_parse_ply, file, cloud);
  case PCD:
    return parse_as_utf8(cloud_parse_pcd, file, cloud);
  case TABLE:
    return parse_as_utf8(cloud_parse_table, file, cloud);
  default:
    return FAILED("%s is not a .npy, .bin, .ply, .pcd, .xyz, .csv, .tsv, .txt, .pts or .asc file",
                  file->name);
  }
}

bool cloud_file_read(const char *path, int bin_columns, Cloud *cloud) {
  File file;
  *cloud = (Cloud){0};
  const bool fine = file_open(path, &file) && cloud_file_parse(&file, bin_columns, cloud);
  file_close(&file);
  return fine;
}
