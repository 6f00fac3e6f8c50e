#include "cli/operators.h"

static j3d_status add_description(void *list, const char *text) {
  return json_array_append_new(list, json_loads(text, 0, NULL)) == 0 ? J3D_OK : J3D_ERROR_MEMORY;
}

static j3d_status add_operator(void *list, const char *name) {
  const j3d_op *op;
  const j3d_status status = j3d_op_find(name, &op);
  return status == J3D_OK ? j3d_op_describe(op, add_description, list) : status;
}

json_t *operators_all(void) {
  static json_t *list;
  if (list)
    return list;
  list = json_array();
  const j3d_status status = j3d_ops(add_operator, list);
  if (status != J3D_OK) {
    record_failure(1, "cannot list the operators: %s",
                   status == J3D_ERROR_MEMORY ? "out of memory" : j3d_last_error());
    json_decref(list);
    list = NULL;
  }
  return list;
}

bool operator_find(const char *name, const j3d_op **op, const json_t **description) {
  const json_t *all = operators_all();
  *description = json_array_get(all, index_where(all, "name", name));
  return all && (j3d_op_find(name, op) == J3D_OK || MISUSED("%s", j3d_last_error()));
}

int index_where(const json_t *list, const char *key, const char *text) {
  for (size_t i = 0; i < json_array_size(list); i++)
    if (text_is(json_array_get(list, i), key, text))
      return (int)i;
  return -1;
}
