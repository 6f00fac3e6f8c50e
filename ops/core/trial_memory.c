/* A trial's tensors, on the host and on the device. */
#include <stdlib.h>
#include <string.h>

#include "ops/core/trial.h"

enum { PADDING = 3 }; /* elements before the first row, and after each */

static size_t row_bytes(const j3d_tensor *tensor) { return tensor->cols * j3d_dtype_bytes(tensor->dtype); }

static bool has_gaps(const Slot *slot) { return slot->device.data != slot->memory.data; }

j3d_status slot_reserve(Trial *trial, Slot *slot, size_t bytes) {
  const Sample *sample = &trial->options.sample;
  if (bytes <= slot->memory.bytes)
    return J3D_OK;
  trial->device_bytes += bytes - slot->memory.bytes;
  if (sample->most_bytes && trial->device_bytes + trial->foreseen_bytes > sample->most_bytes)
    return FAIL(J3D_ERROR_UNSUPPORTED, "the sample would take more than %zu bytes", sample->most_bytes);
  j3d_free(sample->context, slot->memory.data);
  slot->memory = (j3d_buffer){0};
  TRY(j3d_malloc(sample->context, bytes, &slot->memory.data));
  slot->memory.bytes = bytes;
  return J3D_OK;
}

j3d_status slot_open(Trial *trial, Slot *slot, j3d_tensor shape) {
  const Argument *argument = slot->argument;
  const size_t element = j3d_dtype_bytes(shape.dtype),
               lead = trial->options.is_padded ? PADDING * element : 0;
  REQUIRE(shape.rows <= INT32_MAX && shape.cols <= INT32_MAX / 8, "`%s` would be too large", argument->name);
  slot->host = slot->device = shape;
  if (lead && !argument->is_dense && argument->kind == TENSOR)
    slot->device.row_stride = shape.cols + PADDING;
  TRY(slot_reserve(trial, slot, lead + tensor_bytes(&slot->device)));
  slot->device.data = lead ? (char *)slot->memory.data + lead : slot->memory.data;
  slot->host.data = calloc(tensor_bytes(&shape) + 1, 1);
  return slot->host.data ? J3D_OK : OUT_OF_MEMORY();
}

void slot_close(const Trial *trial, Slot *slot) {
  j3d_free(trial->options.sample.context, slot->memory.data);
  free(slot->host.data);
  free(slot->initial);
  free(slot->first);
}

j3d_status slot_poison(const Trial *trial, const Slot *slot) {
  const Sample *sample = &trial->options.sample;
  return j3d_fill(sample->context, slot->memory.data, POISON, slot->memory.bytes, sample->stream);
}

static char *row_in(const Slot *slot, char *image, int64_t row) {
  return image + ((char *)slot->device.data - (char *)slot->memory.data) +
         row * tensor_stride_bytes(&slot->device);
}

j3d_status slot_upload(const Trial *trial, const Slot *slot, const void *values) {
  const Sample *sample = &trial->options.sample;
  if (!has_gaps(slot))
    return j3d_upload(sample->context, slot->memory.data, values, slot->memory.bytes, sample->stream);
  char *image = malloc(slot->memory.bytes);
  if (!image)
    return OUT_OF_MEMORY();
  memset(image, POISON, slot->memory.bytes);
  for (int64_t row = 0; row < slot->host.rows; row++)
    memcpy(row_in(slot, image, row), (const char *)values + row * row_bytes(&slot->host),
           row_bytes(&slot->host));
  const j3d_status status =
      j3d_upload(sample->context, slot->memory.data, image, slot->memory.bytes, sample->stream);
  free(image);
  return status;
}

j3d_status slot_download(const Trial *trial, const Slot *slot) {
  const Sample *sample = &trial->options.sample;
  if (!has_gaps(slot))
    return j3d_download(sample->context, slot->host.data, slot->memory.data, slot->memory.bytes,
                        sample->stream);
  char *image = malloc(slot->memory.bytes);
  j3d_status status =
      image ? j3d_download(sample->context, image, slot->memory.data, slot->memory.bytes, sample->stream)
            : OUT_OF_MEMORY();
  for (int64_t row = 0; status == J3D_OK && row < slot->host.rows; row++) {
    memcpy((char *)slot->host.data + row * row_bytes(&slot->host), row_in(slot, image, row),
           row_bytes(&slot->host));
    memset(row_in(slot, image, row), POISON, row_bytes(&slot->host));
  }
  for (size_t at = 0; status == J3D_OK && at < slot->memory.bytes; at++)
    if ((unsigned char)image[at] != POISON)
      status = FAIL(J3D_ERROR_MISMATCH, "a gap beside the rows of `%s` was written", slot->argument->name);
  free(image);
  return status;
}

void slot_divide(Slot *slot, const j3d_integers *lengths) {
  for (int side = 0; side < 2; side++) {
    j3d_tensor item = side ? slot->device : slot->host;
    for (int i = 0; i < lengths->count; i++) {
      item.rows = lengths->at[i];
      slot->items[side][i] = item;
      item.data = (char *)item.data + tensor_bytes(&item);
    }
    *(side ? &slot->device_list : &slot->host_list) = (j3d_tensor_list){slot->items[side], lengths->count};
  }
}

void slot_lend(Slot *slot, bool on_device, void *member, const Argument *argument) {
  if (argument->kind == TENSOR) {
    j3d_tensor *tensor = member;
    *tensor = on_device ? slot->device : slot->host;
    if (argument->is_counted && slot->count)
      tensor->device_rows = on_device ? slot->count->device.data : slot->count->host.data;
  } else if (argument->kind == TENSOR_LIST) {
    *(j3d_tensor_list *)member = on_device ? slot->device_list : slot->host_list;
  } else if (argument->kind == BUFFER) {
    *(j3d_buffer *)member = slot->memory;
  } else {
    *(j3d_handle **)member = &slot->handle;
  }
}
