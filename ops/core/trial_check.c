/* Judging a trial's outputs: the first variant's by the reference, and later ones' by the first's. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/core/trial.h"
#include "reference/values.h"

static j3d_status read_bound(Node compare, const char *key, double *bound) {
  const Node node = node_get(compare, key);
  const char *text;
  Scalar value;
  if (!node.yaml)
    return J3D_OK;
  TRY(node_string(node, &text));
  if (!field_parse(&(Field){.type = FIELD_REAL}, text, &value) || !(value.real >= 0))
    return NODE_FAIL(node, "expected a number from 0 up");
  *bound = value.real;
  return J3D_OK;
}

/* By default integers are exact, and other elements may be off by two roundings and 1e-5. */
static j3d_status tolerance_of(const Step *step, const Slot *slot, Tolerance *tolerance) {
  const Node compare = node_get(slot->argument->node, "compare");
  const Implementation *implementation = step->host.op->declaration->implementation;
  const double rounding = value_rounding(slot->host.dtype);
  const char *word = "";
  *tolerance = (Tolerance){rounding ? 1e-5 : 0, 2 * rounding, INFINITY, INFINITY};
  if (compare.yaml && compare.yaml->type == YAML_SCALAR_NODE)
    TRY(node_string(compare, &word));
  if (same(word, "exact")) {
    tolerance->absolute = tolerance->relative = 0;
  } else if (same(word, "none")) {
    tolerance->absolute = INFINITY;
  } else if (compare.yaml) {
    TRY(node_check_mapping(compare, "absolute, relative_l2"));
    tolerance->absolute = INFINITY;
    TRY(read_bound(compare, "absolute", &tolerance->absolute));
    TRY(read_bound(compare, "relative_l2", &tolerance->relative_l2));
  }
  if (implementation->tolerance)
    implementation->tolerance(&step->on_host, member_of(&step->host, slot->argument), tolerance);
  return J3D_OK;
}

/* Rows past a count may hold anything. The count itself is compared too. */
static j3d_tensor rows_in_use(const Slot *slot) {
  j3d_tensor tensor = slot->host;
  if (slot->count)
    tensor.rows = min_i64(tensor.rows, max_i64(*(const int32_t *)slot->count->host.data, 0));
  return tensor;
}

/* From `first` on, in whole runs. Variants agree in nearly every bit, and decoding is most of a search. */
static int64_t count_equal(const j3d_tensor *got, const void *expected, int64_t first) {
  enum { RUN = 16 };
  const int64_t bytes = (int64_t)j3d_dtype_bytes(got->dtype);
  int64_t end = first;
  while (end % RUN == 0 && end + RUN <= got->rows * got->cols &&
         !memcmp((const char *)expected + end * bytes, (const char *)got->data + end * bytes, RUN * bytes))
    end += RUN;
  return end - first;
}

static j3d_status compare(const Step *step, const Slot *slot, const void *expected) {
  const j3d_tensor in_use = rows_in_use(slot), *got = &in_use;
  const char *name = slot->argument->name;
  Tolerance most;
  double errors = 0, sizes = 0, compared = 0; /* the first two are sums of squares */
  TRY(tolerance_of(step, slot, &most));
  if ((isinf(most.absolute) && isinf(most.relative_l2)) || !tensor_bytes(got))
    return J3D_OK;
  if (expected == slot->first && !memcmp(expected, got->data, tensor_bytes(got)))
    return J3D_OK;
  const bool skips_equal = expected == slot->first && isinf(most.relative_l2); /* which needs their sizes */
  for (int64_t i = 0; i < got->rows * got->cols; i++) {
    const int64_t equal = skips_equal ? count_equal(got, expected, i) : 0;
    if (equal) {
      compared += (double)equal;
      i += equal - 1;
      continue;
    }
    const double wanted = value_load(got->dtype, expected, i), value = value_load(got->dtype, got->data, i);
    const double error = value == wanted ? 0 : fabs(value - wanted);
    if (isnan(wanted))
      continue;
    if (error != 0 && !(error <= most.absolute + most.relative * fabs(wanted)))
      return FAIL(J3D_ERROR_MISMATCH, "%s[%" PRId64 "][%" PRId64 "] is %.9g, not %.9g", name, i / got->cols,
                  i % got->cols, value, wanted);
    errors += error * error;
    sizes += isinf(wanted) ? 0 : wanted * wanted;
    compared++;
  }
  if (!compared)
    return FAIL(J3D_ERROR_MISMATCH, "the reference wrote nothing to `%s`", name);
  if (sqrt(errors / compared) > most.rms)
    return FAIL(J3D_ERROR_MISMATCH, "`%s` has an RMS error of %g, above %g", name, sqrt(errors / compared),
                most.rms);
  if (errors && sqrt(errors / sizes) > most.relative_l2)
    return FAIL(J3D_ERROR_MISMATCH, "`%s` has a relative error of %g, above %g", name, sqrt(errors / sizes),
                most.relative_l2);
  return J3D_OK;
}

static Slot *output_of(const Step *step, const Argument *argument) {
  return argument->direction & OUT && argument->kind < BUFFER ? step->slots[index_of(&step->host, argument)]
                                                              : NULL;
}

/* The reference writes where the device's results are, once they have been set aside as the first. */
static j3d_status check_by_reference(const Step *step) {
  const Operator *op = step->host.op;
  FOR_EACH_ARGUMENT(argument, op) {
    const Slot *slot = output_of(step, argument);
    if (slot && slot->initial)
      memcpy(slot->host.data, slot->initial, tensor_bytes(&slot->host));
    else if (slot)
      memset(slot->host.data, POISON, tensor_bytes(&slot->host));
  }
  TRY(hook_call(op, op->hooks->reference, &step->on_host));
  FOR_EACH_ARGUMENT(argument, op) {
    const Slot *slot = output_of(step, argument);
    if (!slot)
      continue;
    Slot written = *slot;
    written.host.data = slot->first;
    TRY(compare(step, &written, slot->host.data));
    memcpy(slot->host.data, slot->first, tensor_bytes(&slot->host)); /* which later steps read */
  }
  return J3D_OK;
}

static j3d_status check_input_is_intact(const Trial *trial, const Slot *slot) {
  const size_t bytes = tensor_bytes(&slot->host);
  Slot copy = *slot;
  if (!(copy.host.data = malloc(bytes + 1)))
    return OUT_OF_MEMORY();
  j3d_status status = slot_download(trial, &copy);
  if (status == J3D_OK && memcmp(copy.host.data, slot->host.data, bytes) != 0)
    status = FAIL(J3D_ERROR_MISMATCH, "the input `%s` was written", slot->argument->name);
  free(copy.host.data);
  return status;
}

j3d_status trial_check_step(const Trial *trial, const Step *step) {
  const Operator *op = step->host.op;
  FOR_EACH_ARGUMENT(argument, op) {
    Slot *slot = output_of(step, argument);
    if (!slot)
      continue;
    TRY(slot_download(trial, slot));
    if (trial->has_first)
      TRY(compare(step, slot, slot->first));
    else if (slot->first || (slot->first = malloc(tensor_bytes(&slot->host) + 1)))
      memcpy(slot->first, slot->host.data, tensor_bytes(&slot->host));
    else
      return OUT_OF_MEMORY();
  }
  if (trial->has_first)
    return J3D_OK;
  return op->hooks->verify      ? hook_call(op, op->hooks->verify, &step->on_host)
         : op->hooks->reference ? check_by_reference(step)
                                : J3D_OK;
}

j3d_status trial_check(Trial *trial) {
  for (const Step *step = trial->steps; step < trial->steps + trial->step_count; step++)
    TRY(trial_check_step(trial, step));
  for (const Slot *slot = trial->slots; trial->options.is_padded && slot < trial->slots + trial->slot_count;
       slot++)
    if (slot->argument->direction == IN)
      TRY(check_input_is_intact(trial, slot));
  trial->has_first = true;
  return J3D_OK;
}
