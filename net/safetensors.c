#include "net/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_HEADER_BYTES = 16 << 20 };

static const char METADATA[] = "__metadata__";

j3d_status parse_json_object(const char *what, const char *text, size_t length, json_t **object) {
  json_error_t error = {0};
  *object = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
  if (!*object && (!*error.text || json_error_code(&error) == json_error_out_of_memory))
    return OUT_OF_MEMORY();
  REQUIRE(*object, "%s is not JSON: %s, at byte %d", what, error.text, error.position);
  REQUIRE(json_is_object(*object), "%s is not a JSON object", what);
  return J3D_OK;
}

j3d_status safetensors_read_header(const void *bytes, size_t length, Safetensors *file) {
  uint64_t header_bytes;
  const char *text = bytes;
  REQUIRE(length > sizeof header_bytes && text[sizeof header_bytes] == '{', "it is not a safetensors file");
  memcpy(&header_bytes, bytes, sizeof header_bytes);
  REQUIRE(header_bytes <= MAX_HEADER_BYTES, "its header has %" PRIu64 " bytes, but may have at most %d",
          header_bytes, MAX_HEADER_BYTES);
  file->data_offset = sizeof header_bytes + header_bytes;
  REQUIRE(file->data_offset <= length, "it is cut short: it has %zu bytes, but its header alone takes %zu",
          length, file->data_offset);
  file->data_bytes = length - file->data_offset;
  return parse_json_object("its header", text + sizeof header_bytes, header_bytes, &file->header);
}

const char *safetensors_metadata(const Safetensors *file, const char *key) {
  return json_string_value(json_object_get(json_object_get(file->header, METADATA), key));
}

static j3d_status read_dtype(const char *name, j3d_dtype *dtype) {
  static const char *const NAMES[] = {
      [J3D_F32] = "F32", [J3D_F16] = "F16", [J3D_BF16] = "BF16", [J3D_I32] = "I32", [J3D_I64] = "I64"};
  for (int i = 0; i < COUNT_OF(NAMES); i++)
    if (NAMES[i] && same(NAMES[i], name)) {
      *dtype = i;
      return J3D_OK;
    }
  return FAIL(J3D_ERROR_ARGUMENT, "its dtype is %.20s, but must be F32, F16, BF16, I32 or I64", name);
}

static j3d_status read_weight(const Safetensors *file, json_t *entry, Weight *weight, size_t *total_bytes) {
  const char *dtype;
  json_t *shape;
  json_int_t begin, end;
  int64_t bytes;
  json_error_t error;
  REQUIRE(!json_unpack_ex(entry, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape,
                          "data_offsets", &begin, &end),
          "%s", error.text);
  TRY(read_dtype(dtype, &weight->dtype));
  REQUIRE(json_is_array(shape) && json_array_size(shape) <= J3D_MAX_RANK,
          "its shape must be a list of up to %d extents", J3D_MAX_RANK);
  weight->elements = 1;
  for (; weight->rank < (int)json_array_size(shape); weight->rank++) {
    const json_t *given = json_array_get(shape, weight->rank);
    const int64_t extent = weight->shape[weight->rank] = json_integer_value(given);
    REQUIRE(json_is_integer(given) && extent >= 0 &&
                !__builtin_mul_overflow(weight->elements, extent, &weight->elements),
            "its shape is impossible");
  }
  REQUIRE(begin >= 0 && end >= begin &&
              !__builtin_mul_overflow(weight->elements, j3d_dtype_bytes(weight->dtype), &bytes) &&
              end - begin == bytes,
          "its `data_offsets` do not suit its shape");
  REQUIRE((uint64_t)end <= file->data_bytes, "the file is cut short, by at least %" PRIu64 " bytes",
          (uint64_t)end - file->data_bytes);
  weight->offset = file->data_offset + begin;
  *total_bytes += bytes;
  return J3D_OK;
}

j3d_status safetensors_list_weights(Safetensors *file) {
  const char *name;
  json_t *entry;
  size_t total_bytes = 0;
  if (!(file->weights = calloc(json_object_size(file->header) + 1, sizeof *file->weights)))
    return OUT_OF_MEMORY();
  json_object_foreach(file->header, name, entry) {
    if (same(name, METADATA))
      continue;
    Weight *weight = &file->weights[file->weight_count++];
    weight->name = name;
    if (read_weight(file, entry, weight, &total_bytes) != J3D_OK)
      return FAIL_IN(J3D_ERROR_ARGUMENT, "tensor '%.255s'", name);
  }
  REQUIRE(total_bytes == file->data_bytes, "its tensors take %zu bytes, but %zu follow its header",
          total_bytes, file->data_bytes);
  return J3D_OK;
}

void safetensors_close(Safetensors *file) {
  json_decref(file->header);
  free(file->weights);
}
