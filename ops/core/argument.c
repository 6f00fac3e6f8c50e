/* Reading an operator's arguments, and the formulas over them. */
#include <stdlib.h>
#include <string.h>

#include "ops/core/declaration.h"

#define GRADIENT "grad_"

Node argument_key(const Argument *argument, const char *key) {
  const Node own = node_get(argument->node, key), inherited = node_get(argument->source, key);
  return own.yaml || !inherited.yaml ? own : inherited;
}

Node argument_about(const Argument *argument) {
  const bool is_the_same = argument->source.yaml && same(argument->source.key, argument->name);
  return is_the_same ? argument_key(argument, "about") : node_get(argument->node, "about");
}

int operator_index_of(const Operator *op, const char *name) {
  FOR_EACH_ARGUMENT(argument, op)
    if (same(argument->name, name))
      return (int)(argument - op->arguments);
  return -1;
}

/* ---- Formulas ---- */

static j3d_status resolve(const void *scope, const char *function, const char *word, Term *term) {
  const Operator *op = scope;
  const int index = operator_index_of(op, word);
  const Field *field = index < 0 ? NULL : &op->arguments[index].field;
  if (function && !(same(function, "len") && field && field_is_list(field)))
    return FAIL(J3D_ERROR_CONFIG, "%s(%s) is not the len of a list", function, word);
  if (field && field->type == FIELD_REAL)
    return FAIL(J3D_ERROR_CONFIG, "%s is not an integer", word);
  if (field) {
    *term = (Term){.kind = TERM_VARIABLE, .value = index + (function ? MAX_ARGUMENTS : 0)};
    return J3D_OK;
  }
  FOR_EACH_ARGUMENT(argument, op) {
    Scalar value;
    if (argument->field.word_count && field_parse(&argument->field, word, &value)) {
      term->value = value.integer;
      return J3D_OK;
    }
  }
  term->value = dtype_code(word);
  return term->value ? J3D_OK : FAIL(J3D_ERROR_CONFIG, "%s is neither an argument nor a value of one", word);
}

/* Gives the names in the term. */
static Names survey(const Term *term, bool *is_linear) {
  if (term->kind <= TERM_VARIABLE)
    return term->kind == TERM_VARIABLE ? name_at((int)(term->value % MAX_ARGUMENTS)) : 0;
  const Names a = survey(term->operands[0], is_linear), b = survey(term->operands[1], is_linear);
  *is_linear &=
      term->kind == TERM_ADD || term->kind == TERM_SUBTRACT || (term->kind == TERM_TIMES && !(a & b));
  return a | b | (term->operands[2] ? survey(term->operands[2], is_linear) : 0);
}

static j3d_status compile(Declaration *declaration, const Operator *op, const char *text, Formula *formula) {
  Compilation compilation = {declaration->terms, declaration->term_count, MAX_DECLARED_TERMS, resolve, op};
  TRY(expression_compile(&compilation, text, &formula->root));
  declaration->term_count = compilation.count;
  formula->names = survey(formula->root, &(bool){true});
  return J3D_OK;
}

j3d_status formula_read(Declaration *declaration, const Operator *op, Node node, Formula *formula) {
  if (!node.yaml)
    return J3D_OK;
  TRY(node_string(node, &formula->text));
  return compile(declaration, op, formula->text, formula) == J3D_OK ? J3D_OK : NODE_BLAME(node);
}

/* ---- Names and kinds ---- */

/* An argument that an earlier operator has too, or the gradient of one. */
static j3d_status inherit(const Declaration *declaration, const Operator *op, Node from, Argument *argument) {
  const char *name;
  TRY(node_string(from, &name));
  const Operator *earlier = declaration->operators;
  while (earlier < op && !same(earlier->name, name))
    earlier++;
  if (earlier == op)
    return NODE_FAIL(from, "'%s' is no earlier operator", name);
  const bool is_gradient =
      operator_index_of(earlier, argument->name) < 0 && starts_with(argument->name, GRADIENT);
  const int index = operator_index_of(earlier, argument->name + (is_gradient ? strlen(GRADIENT) : 0));
  if (index < 0 || (is_gradient && earlier->arguments[index].kind != TENSOR))
    return NODE_FAIL(from, "%s has no such argument", name);
  const Argument *original = &earlier->arguments[index];
  argument->source = original->source.yaml ? original->source : original->node;
  argument->kind = original->kind;
  argument->field = original->field;
  argument->direction = is_gradient && original->direction == IN ? OUT : IN;
  return J3D_OK;
}

static Node typed_key(const Argument *argument) {
  const Node in = argument_key(argument, "in"), out = argument_key(argument, "out");
  return in.yaml ? in : out.yaml ? out : argument_key(argument, "inout");
}

static j3d_status read_memory_kind(Argument *argument) {
  const Node typed = typed_key(argument);
  const char *type;
  TRY(node_string(typed, &type));
  argument->direction = same(typed.key, "in") ? IN : same(typed.key, "out") ? OUT : INOUT;
  argument->kind = same(type, "buffer")                    ? BUFFER
                   : same(type, "handle")                  ? HANDLE
                   : node_get(argument->node, "list").yaml ? TENSOR_LIST
                                                           : TENSOR;
  if (argument->direction == (argument->kind == TENSOR_LIST ? OUT : INOUT) && argument->kind != TENSOR)
    return NODE_FAIL(typed, "a list is `in` or `inout`, and a buffer or handle `in` or `out`");
  return J3D_OK;
}

static j3d_status read_kind(const Declaration *declaration, const Operator *op, Argument *argument) {
  const Node node = argument->node;
  const bool is_bare = node.yaml->type == YAML_SCALAR_NODE;
  if (!is_word(node.key) || *node.key <= '9' || strlen(node.key) >= WORD_BYTES || same(node.key, "size") ||
      same(node.key, "head") || operator_index_of(op, node.key) < argument - op->arguments)
    return NODE_FAIL(
        node, "an argument's name is a C name of up to 31 characters, and not size, head or a field's");
  if (!is_bare)
    TRY(node_check_mapping(node,
                           "about, from, values, range, extent, real, length, default, guess, least, alike, "
                           "in, out, inout, shape, list, when, optional, dense, counted, count, trim, "
                           "same_as, sample, compare"));
  if (is_bare || node_get(node, "from").yaml)
    return inherit(declaration, op, is_bare ? node : node_get(node, "from"), argument);
  if (typed_key(argument).yaml)
    return read_memory_kind(argument);
  argument->kind = node_get(node, "extent").yaml ? EXTENT : SCALAR;
  argument->direction = IN;
  argument->field.name = argument->name;
  return field_read(node, &argument->field);
}

static size_t member_bytes(const Argument *argument) {
  static const size_t BYTES[] = {[TENSOR] = sizeof(j3d_tensor),
                                 [TENSOR_LIST] = sizeof(j3d_tensor_list),
                                 [BUFFER] = sizeof(j3d_buffer),
                                 [HANDLE] = sizeof(void *)};
  return is_number(argument) ? field_bytes(&argument->field) : BYTES[argument->kind];
}

/* ---- The rest of each ---- */

static j3d_status read_axis(Declaration *declaration, const Operator *op, Node node, Argument *argument) {
  const char *text;
  char extent[LINE_BYTES];
  TRY(node_string(node, &text));
  if (argument->axis_count == J3D_MAX_RANK)
    return NODE_FAIL(node, "a tensor may have %d axes at most", J3D_MAX_RANK);
  Axis *axis = &argument->axes[argument->axis_count++];
  const char *condition = strstr(text, " if ");
  axis->extent.text = text;
  if (!FORMAT(extent, "%.*s", (int)(condition ? condition - text : (long)strlen(text)), text))
    return NODE_FAIL(node, "the axis is too long");
  if (compile(declaration, op, extent, &axis->extent) != J3D_OK ||
      (condition && compile(declaration, op, condition + strlen(" if "), &axis->when) != J3D_OK))
    return NODE_BLAME(node);
  bool is_linear = true;
  survey(axis->extent.root, &is_linear);
  axis->solvable = is_linear ? axis->extent.names : 0;
  argument->solvable |= axis->solvable;
  const int named = operator_index_of(op, extent);
  axis->list = named >= 0 && op->arguments[named].field.type == FIELD_INTEGERS ? named : -1;
  return J3D_OK;
}

/* A last entry that is itself a list has the columns. */
static j3d_status read_shape(Declaration *declaration, const Operator *op, Node shape, Argument *argument) {
  if (!shape.yaml)
    return NODE_FAIL(shape, "a tensor needs a shape");
  TRY(node_check_list(shape));
  for (int i = 0; i < node_count(shape); i++) {
    const Node entry = node_at(shape, i);
    if (entry.yaml->type == YAML_SEQUENCE_NODE && i + 1 == node_count(shape)) {
      argument->first_column = argument->axis_count;
      return read_shape(declaration, op, entry, argument);
    }
    TRY(read_axis(declaration, op, entry, argument));
  }
  return J3D_OK;
}

/* These keys are not inherited. */
static j3d_status read_output_name(const Operator *op, Node node, int *index) {
  const char *name;
  if (!node.yaml)
    return J3D_OK;
  TRY(node_string(node, &name));
  *index = operator_index_of(op, name);
  if (*index < 0 || op->arguments[*index].kind != TENSOR || op->arguments[*index].direction != OUT)
    return NODE_FAIL(node, "'%s' is none of the operator's outputs", name);
  return J3D_OK;
}

static j3d_status read_memory(Declaration *declaration, const Operator *op, Argument *argument) {
  TRY(formula_read(declaration, op, argument_key(argument, "when"), &argument->when));
  TRY(node_flag(argument_key(argument, "optional"), &argument->is_optional));
  TRY(node_flag(argument_key(argument, "dense"), &argument->is_dense));
  TRY(node_flag(argument_key(argument, "counted"), &argument->is_counted));
  TRY(node_flag(argument_key(argument, "trim"), &argument->is_trimmed));
  TRY(read_output_name(op, node_get(argument->node, "count"), &argument->count));
  TRY(read_output_name(op, node_get(argument->node, "same_as"), &argument->same_as));
  argument->is_counted &= argument->direction != OUT;
  if (argument->kind >= BUFFER)
    return J3D_OK;
  const Node own_type = node_get(argument->node, argument->direction == OUT ? "out" : "in");
  TRY(formula_read(declaration, op, own_type.yaml ? own_type : typed_key(argument), &argument->dtype));
  return argument->kind == TENSOR ? read_shape(declaration, op, argument_key(argument, "shape"), argument)
                                  : J3D_OK;
}

static j3d_status read_growth(Declaration *declaration, Operator *op, const Argument *argument) {
  const Node guess = node_get(argument->node, "guess");
  if (!guess.yaml)
    return J3D_OK;
  if (op->growth.argument >= 0 || argument->field.type != FIELD_INTEGER)
    return NODE_FAIL(guess, "only one integer of an operator may be guessed");
  op->growth.argument = (int)(argument - op->arguments);
  TRY(formula_read(declaration, op, guess, &op->growth.guess));
  TRY(formula_read(declaration, op, node_get(argument->node, "least"), &op->growth.least));
  return formula_read(declaration, op, node_get(argument->node, "alike"), &op->growth.alike);
}

static j3d_status read_number(Declaration *declaration, Operator *op, Argument *argument) {
  const Field *field = &argument->field;
  const Node length = argument_key(argument, "length"), fallback = argument_key(argument, "default");
  const char *text = "any";
  if (length.yaml)
    TRY(node_string(length, &text));
  if (!same(text, "any"))
    TRY(formula_read(declaration, op, length, &argument->length));
  argument->has_default = fallback.yaml;
  if (fallback.yaml)
    TRY(node_string(fallback, &text));
  if (fallback.yaml && !field_parse(field, text, &argument->constant_default)) {
    if (field->type != FIELD_INTEGER)
      return NODE_FAIL(fallback, "expected %s", field->expected);
    TRY(formula_read(declaration, op, fallback, &argument->computed_default));
  }
  return read_growth(declaration, op, argument);
}

/* The fields, and then the arguments: a mapping, or a list of them so that operators can share a part. */
static j3d_status list_nodes(const Declaration *declaration, Node own, Node nodes[MAX_ARGUMENTS],
                             int *count) {
  const bool has_parts = own.yaml && own.yaml->type == YAML_SEQUENCE_NODE;
  *count = 0;
  for (int part = -1; part < (has_parts ? node_count(own) : 1); part++) {
    const Node mapping = part < 0    ? node_get(declaration->root, "fields")
                         : has_parts ? node_at(own, part)
                                     : own;
    if (part >= 0)
      TRY(node_check_mapping(mapping, NULL));
    if (*count + node_count(mapping) > MAX_ARGUMENTS)
      return NODE_FAIL(own, "an operator may have %d fields and arguments at most", MAX_ARGUMENTS);
    for (int i = 0; i < node_count(mapping); i++)
      nodes[(*count)++] = node_at(mapping, i);
  }
  return J3D_OK;
}

static void form_groups(Operator *op) {
  for (int i = op->argument_count - 1; i >= 0; i--) {
    Argument *argument = &op->arguments[i];
    const bool is_in[ARGUMENT_GROUPS] = {[NUMBER_ARGUMENTS] = is_number(argument),
                                         [MEMORY_ARGUMENTS] = !is_number(argument),
                                         [LISTS_OF_A_LENGTH] = argument->length.root,
                                         [BUFFER_ARGUMENTS] = argument->kind == BUFFER,
                                         [TENSOR_LISTS] = argument->kind == TENSOR_LIST};
    for (ArgumentGroup group = 0; group < ARGUMENT_GROUPS; group++) {
      argument->next[group] = op->first[group];
      op->first[group] = is_in[group] ? argument : op->first[group];
    }
    op->numbers |= is_number(argument) ? argument->itself : 0;
    op->extents |= argument->kind == EXTENT ? argument->itself : 0;
  }
}

j3d_status arguments_read(Declaration *declaration, Operator *op) {
  const Node own = node_get(op->node, "arguments");
  const int field_count = declaration->operation.field_count;
  Node nodes[MAX_ARGUMENTS];
  int count;
  TRY(list_nodes(declaration, own, nodes, &count));
  if (!(op->arguments = calloc(count + 1, sizeof *op->arguments)))
    return OUT_OF_MEMORY();

  size_t offset = 0;
  for (int i = 0; i < count; i++) {
    const Node node = nodes[i];
    Argument *argument = &op->arguments[op->argument_count++];
    offset = i == field_count ? PROBLEM_BYTES + sizeof(j3d_call) : offset;
    *argument = (Argument){.name = node.key,
                           .direction = IN,
                           .index = i,
                           .itself = name_at(i),
                           .offset = offset,
                           .node = node,
                           .first_column = -1,
                           .count = -1,
                           .same_as = -1};
    if (i < field_count)
      argument->field = declaration->operation.fields[i];
    else
      TRY(read_kind(declaration, op, argument));
    offset += member_bytes(argument);
  }
  op->call_bytes = count > field_count ? offset - PROBLEM_BYTES : sizeof(j3d_call);
  if (op->call_bytes > MAX_CALL_BYTES)
    return NODE_FAIL(own, "the arguments take %zu bytes, but may take %d at most", op->call_bytes,
                     MAX_CALL_BYTES);

  for (Argument *argument = op->arguments; argument < op->arguments + op->argument_count; argument++)
    TRY(is_number(argument) ? read_number(declaration, op, argument)
                            : read_memory(declaration, op, argument));
  form_groups(op);
  return J3D_OK;
}
