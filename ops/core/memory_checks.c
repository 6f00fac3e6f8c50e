/* Where a call's memory lies: each piece must be there, be aligned, and lie apart from all that is written.
 */
#include <inttypes.h>

#include "ops/core/binding.h"

/* Memory that a call uses. Most pairs are told apart by their ends alone. */
typedef struct {
  const char *name, *suffix;
  const Argument *argument;
  bool is_written;
  uintptr_t begin, end;
  const j3d_tensor *tensor; /* if it may have gaps */
} Region;

typedef struct {
  Region at[2 * MAX_ARGUMENTS + 1];
  int count;
} Regions;

static void add_bytes(Regions *regions, Region region, const void *data, size_t bytes) {
  region.begin = (uintptr_t)data;
  region.end = region.begin + bytes;
  if (data && bytes)
    regions->at[regions->count++] = region;
}

static size_t span_of(const j3d_tensor *tensor) {
  const int64_t elements =
      tensor->rows && tensor->cols ? (tensor->rows - 1) * tensor_stride(tensor) + tensor->cols : 0;
  return elements * j3d_dtype_bytes(tensor->dtype);
}

static j3d_status add_buffer(Regions *regions, const char *name, const j3d_buffer *buffer, bool is_written) {
  REQUIRE(buffer->data || !buffer->bytes, "`%s` is NULL, but must hold %zu bytes", name, buffer->bytes);
  REQUIRE((uintptr_t)buffer->data % 16 == 0 || !buffer->bytes,
          "`%s` is at %p, but must be aligned to 16 bytes", name, buffer->data);
  add_bytes(regions, (Region){.name = name, .suffix = "", .is_written = is_written}, buffer->data,
            buffer->bytes);
  return J3D_OK;
}

static j3d_status add_tensor(Regions *regions, const Argument *argument, const j3d_tensor *tensor) {
  TRY(tensor_check_memory(argument->name, tensor));
  if (argument->is_dense && tensor->rows > 1 && tensor_stride(tensor) != tensor->cols)
    return FAIL_FOR(J3D_CAUSE_LAYOUT, J3D_ERROR_ARGUMENT,
                    "`%s` has a row stride of %" PRId64 ", but must be dense", argument->name,
                    tensor->row_stride);
  add_bytes(regions, (Region){argument->name, "", argument, argument->direction & OUT, .tensor = tensor},
            tensor->data, span_of(tensor));
  if (argument->is_counted) {
    REQUIRE((uintptr_t)tensor->device_rows % sizeof(int32_t) == 0, "`%s.device_rows` is not aligned for i32",
            argument->name);
    add_bytes(regions, (Region){.name = argument->name, .suffix = ".device_rows"}, tensor->device_rows,
              sizeof(int32_t));
  }
  return J3D_OK;
}

static bool overlap(const Region *a, const Region *b) {
  return a->begin < b->end && b->begin < a->end &&
         (!a->tensor || !b->tensor || tensors_overlap(a->tensor, b->tensor));
}

static bool may_be_one(const Region *output, const Region *input) {
  return input->argument && output->argument && input->argument->same_as == output->argument->index &&
         input->begin == output->begin && tensor_stride(input->tensor) == tensor_stride(output->tensor);
}

static j3d_status check_apart(const Regions *regions, const Region *one, int from) {
  for (const Region *other = regions->at + from; other < regions->at + regions->count; other++) {
    if (!(one->is_written || other->is_written) || !overlap(one, other))
      continue;
    const Region *written = one->is_written ? one : other, *rest = one->is_written ? other : one;
    REQUIRE(may_be_one(written, rest), "`%s` overlaps `%s%s`; this call cannot run in place", written->name,
            rest->name, rest->suffix);
  }
  return J3D_OK;
}

/* Items are held against the other arguments, but not against each other: there may be thousands. */
static j3d_status check_list(const Binding *binding, const Regions *regions, const Argument *argument,
                             const j3d_tensor_list *first) {
  const j3d_tensor_list *list = member_of(binding, argument);
  int64_t dtype;
  REQUIRE(list->count >= 0 && (list->items || !list->count), "`%s` has %" PRId64 " items, at %p",
          argument->name, list->count, (const void *)list->items);
  REQUIRE(list->count == first->count, "`%s` has %" PRId64 " items, but must have %" PRId64, argument->name,
          list->count, first->count);
  TRY(binding_evaluate(binding, &argument->dtype, &dtype));
  for (int64_t i = 0; i < list->count; i++) {
    const j3d_tensor *item = &list->items[i];
    const uintptr_t begin = (uintptr_t)item->data;
    j3d_status status = tensor_check(argument->name, item, stored_dtype(dtype), first->items[i].rows, 1);
    if (status == J3D_OK && item->rows > 1 && tensor_stride(item) != 1)
      status = FAIL(J3D_ERROR_ARGUMENT, "`%s` must be dense", argument->name);
    if (status == J3D_OK)
      status = check_apart(
          regions,
          &(Region){argument->name, "", NULL, argument->direction & OUT, begin, begin + span_of(item), NULL},
          0);
    if (status != J3D_OK)
      return FAIL_IN(status, "item %" PRId64, i);
  }
  return J3D_OK;
}

j3d_status binding_check_memory(const Binding *binding) {
  Regions regions;
  const j3d_tensor_list *first_list = NULL;
  regions.count = 0;
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding->op) {
    const void *member = member_of(binding, argument);
    if (argument->kind == BUFFER)
      TRY(add_buffer(&regions, argument->name, member, argument->direction & OUT));
    else if (argument->kind == TENSOR && is_present(binding, argument))
      TRY(add_tensor(&regions, argument, member));
  }
  TRY(add_buffer(&regions, "workspace", &binding_call(binding)->workspace, true));
  for (int i = 0; i < regions.count; i++)
    TRY(check_apart(&regions, &regions.at[i], i + 1));
  FOR_EACH_OF(TENSOR_LISTS, argument, binding->op)
    if (is_present(binding, argument) || !argument->is_optional) {
      first_list = first_list ? first_list : member_of(binding, argument);
      TRY(check_list(binding, &regions, argument, first_list));
    }
  return J3D_OK;
}
