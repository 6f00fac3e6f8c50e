/* Setting a case's steps up, and running them. */
#include "ops/core/trial.h"

#include <stdlib.h>
#include <string.h>

#include "ops/core/registry.h"

static const Declaration *declared(const Trial *trial) {
  return declaration_of(trial->options.sample.problem->operation);
}

Node trial_key(const Trial *trial, const char *key) {
  const Node special = node_get(trial->special, key);
  return special.yaml && !node_get(trial->node, key).yaml ? special
                                                          : case_key(declared(trial), trial->node, key);
}

static Slot *newest_slot(Trial *trial, const char *name) {
  for (int i = trial->slot_count - 1; i >= 0; i--)
    if (same(trial->slots[i].argument->name, name))
      return &trial->slots[i];
  return NULL;
}

static j3d_status share(Trial *trial, const Argument *argument, const void *value) {
  Setting setting = {.name = argument->name, .type = argument->field.type};
  memcpy(&setting.value, value, field_bytes(&argument->field));
  return trial_set(trial, setting);
}

/* ---- Opening ---- */

/* A number that nothing gives stays unknown, if no tensor needs it or a hook may yet give it. */
static j3d_status bind_number(Trial *trial, Step *step, const Argument *argument) {
  Binding *binding = &step->host;
  const Setting *setting = trial_setting(trial, argument->name);
  const Node node = trial_key(trial, argument->name);
  const int index = index_of(binding, argument);
  Scalar value;
  if (setting && setting->type == argument->field.type) {
    TRY(binding_set(binding, argument, &setting->value));
  } else if (node.yaml) {
    TRY(trial_read_scalar(trial, node, &argument->field, &value));
    if (binding_set(binding, argument, &value) != J3D_OK)
      return NODE_BLAME(node);
  } else if (index == binding->op->growth.argument) {
    step->finds_capacity = true;
    TRY(binding_set(binding, argument, &(Scalar){0}));
  } else if (argument->has_default || (argument->kind == SCALAR && !binding->op->hooks->sample)) {
    TRY(binding_default(binding, name_at(index)));
  }
  return is_known(binding, argument) ? share(trial, argument, member_of(binding, argument)) : J3D_OK;
}

/* An optional argument is part of the case if that names it, but not as false, or if an earlier step had it.
 */
static bool is_asked_for(Trial *trial, const Argument *argument) {
  const Node node = trial_key(trial, argument->name);
  const char *word = "";
  if (node.yaml && node.yaml->type == YAML_SCALAR_NODE)
    node_string(node, &word);
  return !argument->is_optional || (node.yaml && !same(word, "false")) ||
         trial_setting(trial, argument->name) ||
         (argument->direction == IN && newest_slot(trial, argument->name));
}

static j3d_status open_list(Trial *trial, const Step *step, Slot *slot) {
  const Node node = trial_key(trial, "lengths");
  Scalar lengths;
  int64_t dtype, total = 0;
  if (!node.yaml)
    return NODE_FAIL(trial->node, "the case needs `lengths`, for the items of `%s`", slot->argument->name);
  TRY(trial_read_scalar(trial, node, &(Field){.type = FIELD_INTEGERS, .expected = "a list, as in 300x7"},
                        &lengths));
  TRY(binding_evaluate(&step->host, &slot->argument->dtype, &dtype));
  for (int i = 0; i < lengths.integers.count; i++)
    total += lengths.integers.at[i] = (int32_t)max_i64(lengths.integers.at[i], 0);
  TRY(slot_open(trial, slot, (j3d_tensor){.dtype = stored_dtype(dtype), .rows = total, .cols = 1}));
  slot_divide(slot, &lengths.integers);
  return J3D_OK;
}

static j3d_status open_tensor(Trial *trial, const Step *step, Slot *slot) {
  const Argument *argument = slot->argument;
  Shape shape;
  TRY(binding_shape(&step->host, argument, &shape));
  const Names lacking =
      ~step->host.known | (step->finds_capacity ? name_at(step->host.op->growth.argument) : 0);
  FOR_EACH_ARGUMENT(number, step->host.op)
    if (is_number(number) &&
        lacking & (shape.row_names | shape.column_names) & name_at(index_of(&step->host, number)))
      return NODE_FAIL(trial->node, "the case needs `%s`, for the shape of `%s`", number->name,
                       argument->name);
  return slot_open(trial, slot, shape.matrix);
}

static j3d_status bind_memory(Trial *trial, Step *step, const Argument *argument) {
  Slot **slot = &step->slots[index_of(&step->host, argument)];
  if (argument->direction == IN && (*slot = newest_slot(trial, argument->name)))
    return J3D_OK;
  if (argument->direction == IN && argument->kind >= BUFFER)
    return NODE_FAIL(trial->node, "no operator before %s makes its `%s`", step->host.op->name,
                     argument->name);
  REQUIRE(trial->slot_count < MAX_SLOTS, "a case may have %d tensors at most", MAX_SLOTS);
  *slot = &trial->slots[trial->slot_count++];
  (*slot)->argument = argument;
  return argument->kind == TENSOR        ? open_tensor(trial, step, *slot)
         : argument->kind == TENSOR_LIST ? open_list(trial, step, *slot)
                                         : J3D_OK;
}

static j3d_status bind_arguments(Trial *trial, Step *step) {
  Binding *binding = &step->host;
  FOR_EACH_ARGUMENT(argument, binding->op)
    if (!is_number(argument))
      binding->numbers[index_of(binding, argument)] = is_asked_for(trial, argument);
  FOR_EACH_ARGUMENT(argument, binding->op)
    if (is_number(argument))
      TRY(bind_number(trial, step, argument));
  FOR_EACH_ARGUMENT(argument, binding->op) {
    bool allows = false;
    if (!is_number(argument) && is_present(binding, argument))
      TRY(binding_allows(binding, argument, &allows));
    if (!is_number(argument))
      binding->numbers[index_of(binding, argument)] = allows;
    if (allows)
      TRY(bind_memory(trial, step, argument));
  }
  FOR_EACH_ARGUMENT(argument, binding->op) {
    Slot *slot = step->slots[index_of(binding, argument)];
    if (slot && argument->count >= 0)
      slot->count = step->slots[argument->count];
    if (slot)
      slot_lend(slot, false, member_of(binding, argument), argument);
  }
  return J3D_OK;
}

static Slot *new_input(const Step *step, const Argument *argument) {
  Slot *slot = step->slots[index_of(&step->host, argument)];
  return slot && slot->argument == argument && argument->direction & IN ? slot : NULL;
}

/* The `sample` hook leaves the user's own data alone. */
static j3d_status fill_inputs(Trial *trial, const Step *step) {
  const Operator *op = step->host.op;
  bool has_data = false;
  FOR_EACH_ARGUMENT(argument, op) {
    const Slot *slot = new_input(step, argument);
    const Setting *given = trial_setting(trial, argument->name);
    const Node own = trial_key(trial, argument->name);
    has_data |= slot && given && given->tensor.dtype;
    if (slot && given && given->tensor.dtype)
      slot_convert(slot, given);
    else if (slot)
      TRY(slot_generate(
          trial, slot,
          own.yaml && own.yaml->type == YAML_MAPPING_NODE ? own : node_get(argument->node, "sample")));
  }
  if (op->hooks->sample && !has_data)
    TRY(hook_call(op, op->hooks->sample, &step->on_host));

  FOR_EACH_ARGUMENT(argument, op) {
    Slot *slot = new_input(step, argument);
    if (argument->kind == SCALAR)
      TRY(share(trial, argument, member_of(&step->host, argument)));
    if (slot && argument->direction == IN)
      TRY(slot_upload(trial, slot, slot->host.data));
    else if (slot && (slot->initial = malloc(tensor_bytes(&slot->host) + 1)))
      memcpy(slot->initial, slot->host.data, tensor_bytes(&slot->host));
    else if (slot)
      return OUT_OF_MEMORY();
  }
  return J3D_OK;
}

/* The operation's own operators come first, so that finding one reads no other declaration. */
static j3d_status add_step(Trial *trial, const char *name) {
  const Declaration *declaration = declared(trial);
  const Operator *op = declaration->operators, *end = op + declaration->operator_count;
  while (op < end && !same(op->name, name))
    op++;
  if (op == end)
    TRY(j3d_op_find(name, &op));
  if (trial->step_count == MAX_STEPS)
    return NODE_FAIL(trial->node, "a case may have %d steps at most", MAX_STEPS);
  Step *step = &trial->steps[trial->step_count++];
  binding_open(&step->host, op);
  step->on_host = (j3d_run){.size = sizeof(j3d_run),
                            .problem = step->host.storage,
                            .call = binding_call(&step->host),
                            .problem_size = trial->options.sample.size,
                            .earlier = step == trial->steps ? NULL : &step[-1].on_host};
  return bind_arguments(trial, step);
}

static j3d_status add_listed_steps(Trial *trial, Node names) {
  const char *name;
  for (int i = 0; i < node_count(names); i++) {
    TRY(node_string(node_at(names, i), &name));
    TRY(add_step(trial, name));
  }
  return J3D_OK;
}

/* By default a case runs the first operator and its backward, unless a field `backward` says that it has
 * none. */
static j3d_status add_steps(Trial *trial) {
  const Operator *first = declared(trial)->operators;
  TRY(add_listed_steps(trial, trial_key(trial, "prepare")));
  trial->shared_count = trial->step_count;
  if (trial_key(trial, "run").yaml)
    return add_listed_steps(trial, trial_key(trial, "run"));
  TRY(add_step(trial, first->name));
  const Setting *backward =
      operator_index_of(first, "backward") < 0 ? NULL : trial_setting(trial, "backward");
  return backward && !backward->value.integer ? J3D_OK
                                              : add_listed_steps(trial, node_get(first->node, "backward"));
}

/* A misspelt key would otherwise leave its default to be tested. Other fields may leave a step out. */
static j3d_status check_keys(const Trial *trial) {
  for (int i = 0; i < node_count(trial->node); i++) {
    const Node entry = node_at(trial->node, i);
    bool is_used = same(entry.key, "size") || same(entry.key, "prepare") || same(entry.key, "run") ||
                   same(entry.key, "lengths");
    for (int j = 0; j < trial->step_count; j++)
      is_used |= operator_index_of(trial->steps[j].host.op, entry.key) >= 0;
    for (int j = 0; j < declared(trial)->operator_count; j++)
      is_used |= operator_index_of(&declared(trial)->operators[j], entry.key) >= 0;
    if (!is_used)
      return NODE_FAIL(entry, "none of the case's operators has this argument");
  }
  return J3D_OK;
}

static j3d_status find_special_keys(Trial *trial) {
  const Node special = node_get(node_get(declared(trial)->root, "cases"), "special");
  int64_t holds = false;
  if (special.yaml)
    TRY(trial_evaluate(trial, node_get(special, "when"), &holds));
  trial->special = holds ? special : (Node){0};
  return J3D_OK;
}

/* All memory is claimed before any is filled, so that a sample that is too large is refused at once. */
static j3d_status open_trial(Sample *sample) {
  Trial *trial = (Trial *)sample;
  const TrialOptions *options = &trial->options;
  const Declaration *declaration = declared(trial);
  trial->random = (Random){1};
  TRY(case_find(declaration, options->set ? options->set : "tune", options->set ? options->name : "tune",
                &trial->node));
  for (const Argument *field = declaration->operators->arguments;
       trial->setting_count < declaration->operation.field_count; field++)
    TRY(share(trial, field, sample->problem->values + field->offset));
  TRY(find_special_keys(trial));
  if (declaration->implementation->shape_sample)
    TRY(declaration->implementation->shape_sample(trial, sample));
  TRY(add_steps(trial));
  TRY(check_keys(trial));
  trial->foreseen_bytes = 0;
  for (Step *step = trial->steps; step < trial->steps + trial->step_count; step++) {
    TRY(fill_inputs(trial, step));
    step->device = step->host;
  }
  return J3D_OK;
}

static void close_trial(Sample *sample) {
  Trial *trial = (Trial *)sample;
  for (Step *step = trial->steps; step < trial->steps + trial->step_count; step++) {
    j3d_operation_plan_destroy(step->plan);
    slot_close(trial, &step->workspace);
  }
  for (int i = 0; i < trial->slot_count; i++)
    slot_close(trial, &trial->slots[i]);
}

/* ---- Running ---- */

/* Its kernels are the context's, and its faults go aside. */
static j3d_status plan_step(const Trial *trial, Step *step, const char *variant) {
  const Sample *sample = &trial->options.sample;
  const bool is_own = step->host.op->declaration == declared(trial);
  const PlanOptions options = {.sizes = {sample->size, sample->size, sample->size},
                               .pinned = is_own ? variant : NULL,
                               .is_for_sample = true};
  Problem problem;
  if (step->plan && !is_own)
    return J3D_OK;
  j3d_operation_plan_destroy(step->plan);
  step->plan = NULL;
  TRY(binding_problem(&step->host, &problem));
  TRY(plan_create(sample->context, &problem, &options, NULL, &step->plan));
  step->plan->context = sample->aside;
  return J3D_OK;
}

static void lend_slots(Step *step) {
  FOR_EACH_ARGUMENT(argument, step->device.op) {
    Slot *slot = step->slots[index_of(&step->device, argument)];
    if (slot)
      slot_lend(slot, true, member_of(&step->device, argument), argument);
  }
  binding_call(&step->device)->workspace = step->workspace.memory;
}

/* Sizes the buffers for the step's variant, and puts all that it writes back as it was before any run. */
static j3d_status refresh(Trial *trial, Step *step) {
  j3d_call *call = binding_call(&step->device);
  lend_slots(step);
  TRY(j3d_op_measure(step->plan, call));
  TRY(slot_reserve(trial, &step->workspace, call->workspace.bytes));
  TRY(slot_poison(trial, &step->workspace));
  FOR_EACH_ARGUMENT(argument, step->device.op) {
    Slot *slot = step->slots[index_of(&step->device, argument)];
    if (!slot || argument->direction == IN)
      continue;
    if (argument->kind == BUFFER)
      TRY(slot_reserve(trial, slot, ((const j3d_buffer *)member_of(&step->device, argument))->bytes));
    TRY(slot->initial ? slot_upload(trial, slot, slot->initial) : slot_poison(trial, slot));
  }
  lend_slots(step);
  return J3D_OK;
}

/* It may depend on the variant. Later steps take it too, by its name. */
static j3d_status find_capacity(Trial *trial, Step *step) {
  const Operator *op = step->device.op;
  const char *name = op->arguments[op->growth.argument].name;
  int64_t needed;
  TRY(refresh(trial, step));
  TRY(op_run(step->plan, binding_call(&step->device), trial->options.sample.stream,
             &(CallOptions){.needed = &needed}));
  REQUIRE(needed, "the input gives %s nothing to do: it needs no `%s`", op->name, name);
  for (Step *later = step; later < trial->steps + trial->step_count; later++) {
    const int index = operator_index_of(later->device.op, name);
    if (index >= 0)
      TRY(binding_set(&later->device, &later->device.op->arguments[index], &(Scalar){.integer = needed}));
  }
  return J3D_OK;
}

static j3d_status reset(Sample *sample, const char *variant) {
  Trial *trial = (Trial *)sample;
  for (Step *step = trial->steps; step < trial->steps + trial->step_count; step++) {
    TRY(plan_step(trial, step, variant));
    if (step->finds_capacity)
      TRY(find_capacity(trial, step));
    TRY(refresh(trial, step));
  }
  return J3D_OK;
}

static j3d_status run_steps(const Trial *trial, int first, int end) {
  for (const Step *step = trial->steps + first; step < trial->steps + end; step++)
    TRY(op_run(step->plan, binding_call(&step->device), trial->options.sample.stream, NULL));
  return J3D_OK;
}

static j3d_status prepare(Sample *sample) {
  return run_steps((Trial *)sample, 0, ((Trial *)sample)->shared_count);
}

static j3d_status run(Sample *sample) {
  const Trial *trial = (Trial *)sample;
  return run_steps(trial, trial->shared_count, trial->step_count);
}

static j3d_status check(Sample *sample) { return trial_check((Trial *)sample); }

const Sampler TRIAL_SAMPLER = {sizeof(Trial), open_trial, close_trial, reset, prepare, run, check};
