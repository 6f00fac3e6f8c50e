#include "formats/scene/gltf_document.h"

#include <ctype.h>
#include <math.h>
#include <resolv.h>
#include <stdlib.h>

#include "formats/json.h"

bool gltf_is_invalid(const Gltf *gltf, const char *subject, const char *fault) {
  return FAILED("%s is not valid glTF: %s %s", gltf->file->name, subject, fault);
}

/* ---- The containers ---- */

static bool parse_json(Gltf *gltf, const File *text) {
  if (!json_parse(text, &gltf->root))
    return false;
  const char *version = json_string_value(json_object_get(json_object_get(gltf->root, "asset"), "version"));
  if (!version || strncmp(version, "2.", 2) != 0)
    return FAILED("%s is not in version 2 of glTF", gltf->file->name);
  gltf->buffers = calloc(json_array_size(json_object_get(gltf->root, "buffers")) + 1, sizeof(File));
  return gltf->buffers || FAILED("out of memory for %s", gltf->file->name);
}

bool gltf_open_text(const File *file, Gltf *gltf) {
  *gltf = (Gltf){.file = file};
  return parse_json(gltf, file);
}

static bool truncated(const File *file) {
  return FAILED("%s is truncated; copy or save it again", file->name);
}

/* Leaves `chunk` alone if the one at `start` is of another type. */
static bool take_chunk(const File *file, size_t *start, const char type[4], File *chunk) {
  struct {
    uint32_t bytes;
    char type[4];
  } header;
  if (file->length - *start < sizeof header)
    return truncated(file);
  memcpy(&header, file->bytes + *start, sizeof header);
  *start += sizeof header;
  if (file->length - *start < header.bytes)
    return truncated(file);
  if (memcmp(header.type, type, sizeof header.type) == 0)
    *chunk = (File){file->name, file->bytes + *start, header.bytes, false};
  *start += header.bytes;
  return true;
}

bool gltf_open_binary(const File *file, Gltf *gltf) {
  *gltf = (Gltf){.file = file};
  struct {
    char magic[4];
    uint32_t version, bytes;
  } header;
  if (file->length < sizeof header)
    return truncated(file);
  memcpy(&header, file->bytes, sizeof header);
  if (memcmp(header.magic, "glTF", sizeof header.magic) != 0 || header.version != 2)
    return FAILED("%s is not a .glb file of version 2", file->name);
  File text = {0};
  size_t start = sizeof header;
  return (header.bytes <= file->length || truncated(file)) && take_chunk(file, &start, "JSON", &text) &&
         (text.bytes || gltf_is_invalid(gltf, "its first chunk", "is not JSON")) &&
         (start >= header.bytes || take_chunk(file, &start, "BIN", &gltf->chunk)) && parse_json(gltf, &text);
}

void gltf_close(Gltf *gltf) {
  for (size_t i = 0; gltf->buffers && i < json_array_size(json_object_get(gltf->root, "buffers")); i++)
    file_close(&gltf->buffers[i]);
  free(gltf->buffers);
  json_decref(gltf->root);
}

/* ---- Buffers ---- */

bool gltf_find(const Gltf *gltf, const char *list, const json_t *index, const json_t **object) {
  int64_t place;
  *object = json_to_count(index, &place) ? json_array_get(json_object_get(gltf->root, list), place) : NULL;
  return json_is_object(*object) || gltf_is_invalid(gltf, list, "lacks an entry that is referred to");
}

/* A size that is absent is 0. */
static bool read_size(const Gltf *gltf, const json_t *object, const char *key, int64_t *size) {
  const json_t *value = json_object_get(object, key);
  return json_to_count(value, size) || !value || gltf_is_invalid(gltf, key, "is not a whole number");
}

static bool decode_data_uri(const Gltf *gltf, const char *uri, File *buffer) {
  static const char MARK[] = ";base64,";
  const char *mark = strstr(uri, MARK);
  const size_t room = strlen(uri);
  unsigned char *bytes = malloc(room);
  if (!bytes)
    return FAILED("out of memory for %s", gltf->file->name);
  const int length = mark ? b64_pton(mark + strlen(MARK), bytes, room) : -1;
  *buffer = (File){gltf->file->name, bytes, max_i64(length, 0), false};
  return length >= 0 || gltf_is_invalid(gltf, "a buffer's data", "is not base64");
}

static bool open_relative_uri(const Gltf *gltf, const char *uri, File *buffer) {
  char *path = calloc(strlen(uri) + 1, 1);
  for (char *to = path; to && *uri; to++) {
    const bool is_escape = *uri == '%' && isxdigit((unsigned char)uri[1]) && isxdigit((unsigned char)uri[2]);
    *to = (char)(is_escape ? strtol((char[]){uri[1], uri[2], '\0'}, NULL, 16) : *uri);
    uri += is_escape ? 3 : 1;
  }
  const bool fine = (path || FAILED("out of memory")) && file_open_beside(gltf->file, path, buffer);
  free(path);
  return fine;
}

static bool load_buffer(Gltf *gltf, const json_t *index, const File **loaded) {
  const json_t *object;
  if (!gltf_find(gltf, "buffers", index, &object))
    return false;
  const char *uri = json_string_value(json_object_get(object, "uri"));
  File *buffer = &gltf->buffers[(size_t)json_real_value(index)];
  *loaded = uri ? buffer : &gltf->chunk;
  if (!uri)
    return gltf->chunk.bytes || gltf_is_invalid(gltf, "a buffer", "has neither a URI nor a binary chunk");
  if (buffer->bytes)
    return true;
  if (strncmp(uri, "data:", strlen("data:")) == 0)
    return decode_data_uri(gltf, uri, buffer);
  const bool fine = open_relative_uri(gltf, uri, buffer);
  gltf->longest_buffer = max_i64((int64_t)gltf->longest_buffer, (int64_t)buffer->length);
  return fine;
}

bool gltf_view_bytes(Gltf *gltf, const json_t *index, File *bytes) {
  const json_t *view;
  const File *buffer;
  int64_t offset, length;
  if (!gltf_find(gltf, "bufferViews", index, &view) || !read_size(gltf, view, "byteOffset", &offset) ||
      !read_size(gltf, view, "byteLength", &length) ||
      !load_buffer(gltf, json_object_get(view, "buffer"), &buffer))
    return false;
  if (offset + length > (int64_t)buffer->length)
    return FAILED("%s is truncated or damaged: a buffer is too short for a view of it", gltf->file->name);
  *bytes = (File){gltf->file->name, buffer->bytes + offset, length, false};
  return true;
}

/* ---- Accessors ---- */

static bool read_type(const Gltf *gltf, const json_t *object, const char *name, Accessor *accessor) {
  static const char *const SHAPES[] = {[1] = "SCALAR", [2] = "VEC2", [3] = "VEC3", [4] = "VEC4"};
  static const struct {
    int code;
    Scalar type;
    double most;
  } TYPES[] = {{5120, {'i', 1}, INT8_MAX},
               {5121, {'u', 1}, UINT8_MAX},
               {5122, {'i', 2}, INT16_MAX},
               {5123, {'u', 2}, UINT16_MAX},
               {5126, {'f', 4}, 1}};
  for (int i = 0; i < COUNT_OF(TYPES); i++)
    if (json_real_value(json_object_get(object, "componentType")) == TYPES[i].code &&
        json_is_text(json_object_get(object, "type"), SHAPES[accessor->columns])) {
      accessor->type = TYPES[i].type;
      accessor->unit = json_is_true(json_object_get(object, "normalized")) ? TYPES[i].most : 1;
      return true;
    }
  return gltf_is_invalid(gltf, name, "has the wrong type");
}

bool gltf_accessor(Gltf *gltf, const json_t *index, const char *name, int columns, Accessor *accessor) {
  *accessor = (Accessor){.columns = columns};
  const json_t *object, *view;
  if (!gltf_find(gltf, "accessors", index, &object) || !read_type(gltf, object, name, accessor))
    return false;
  const json_t *view_index = json_object_get(object, "bufferView");
  if (!view_index || json_object_get(object, "sparse"))
    return FAILED("%s has %s in a sparse or compressed accessor; save it without", gltf->file->name, name);
  File bytes;
  int64_t offset;
  if (!gltf_find(gltf, "bufferViews", view_index, &view) || !gltf_view_bytes(gltf, view_index, &bytes) ||
      !read_size(gltf, view, "byteStride", &accessor->stride) ||
      !read_size(gltf, object, "byteOffset", &offset) || !read_size(gltf, object, "count", &accessor->rows))
    return false;
  const int64_t row_bytes = (int64_t)columns * accessor->type.bytes;
  const int64_t room = (int64_t)bytes.length - offset - row_bytes;
  accessor->stride = accessor->stride ? accessor->stride : row_bytes;
  if (accessor->stride < row_bytes || room < 0 || accessor->rows - 1 > room / accessor->stride)
    return gltf_is_invalid(gltf, name, "does not fit its buffer view");
  accessor->first = bytes.bytes + offset;
  return true;
}

double accessor_at(const Accessor *accessor, int64_t row, int64_t column) {
  const double stored = scalar_load(
      accessor->type, accessor->first + row * accessor->stride + column * accessor->type.bytes, false);
  return accessor->unit == 1 ? stored : fmax(stored / accessor->unit, -1);
}
