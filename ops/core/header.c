#include "ops/core/header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 4 * WORD_BYTES, MAX_DECLARATION_BYTES = 1 << 20 };

static const char *capitals(char *text) {
  for (char *at = text; *at; at++)
    *at = (char)(*at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at);
  return text;
}

static const char *type_of(const Argument *argument) {
  static const char *const NUMBERS[] = {"j3d_integer ", "double ", "j3d_integers ", "j3d_reals "};
  static const char *const OTHERS[] = {[TENSOR] = "j3d_tensor ",
                                       [TENSOR_LIST] = "j3d_tensor_list ",
                                       [BUFFER] = "j3d_buffer ",
                                       [HANDLE] = "j3d_handle *"};
  return is_number(argument) ? NUMBERS[argument->field.type] : OTHERS[argument->kind];
}

static void put_about(Text *header, const char *before, Node node) {
  const char *about;
  if (node.yaml && node_string(node, &about) == J3D_OK)
    text_printf(header, "%s%s", before, about);
}

/* With a bar before the columns of its matrix, where they are named. */
static void put_memory(Text *header, const Argument *argument) {
  text_printf(header, "%s%s%s",
              argument->direction == IN    ? "in"
              : argument->direction == OUT ? "out"
                                           : "in and out",
              argument->is_optional ? ", optional" : "", argument->when.root ? ", if " : "");
  text_printf(header, "%s", argument->when.root ? argument->when.text : "");
  if (argument->dtype.root)
    text_printf(header, ": %s", argument->dtype.text);
  for (int i = 0; i < argument->axis_count; i++)
    text_printf(header, "%s%s%s",
                i == argument->first_column ? (i ? " | " : " [| ")
                : i                         ? ", "
                                            : " [",
                argument->axes[i].extent.text, i + 1 == argument->axis_count ? "]" : "");
}

static void put_member(Text *header, const Argument *argument) {
  char member[NAME_BYTES];
  FORMAT(member, "%s%s;", type_of(argument), argument->name);
  text_printf(header, "  %-32s /* ", member);
  if (is_number(argument))
    text_printf(header, "%s%s", argument->kind == EXTENT ? "extent, " : "", argument->field.expected);
  else
    put_memory(header, argument);
  put_about(header, ". ", argument_about(argument));
  text_printf(header, " */\n");
}

/* Once an operation, however many of its operators have the argument. */
static void put_words(Text *header, const char *owner, const Argument *argument) {
  const Field *field = &argument->field;
  for (int i = 0; i < field->word_count && !argument->source.yaml; i++) {
    char name[NAME_BYTES];
    FORMAT(name, "%s_%s_%s", owner, argument->name, field->words[i].text);
    if (!dtype_code(field->words[i].text) && !isdigit((unsigned char)*field->words[i].text))
      text_printf(header, "#define %s %" PRId64 "\n", capitals(name), field->words[i].code);
  }
}

/* In order and by no name, which C++ takes too. */
static void put_default(Text *header, const Argument *argument) {
  const Scalar *value = &argument->constant_default;
  if (!is_number(argument))
    text_printf(header, argument->kind == HANDLE ? ", 0" : ", J3D_NONE");
  else if (argument->field.type == FIELD_INTEGER)
    text_printf(header, ", %" PRId64, value->integer);
  else if (argument->field.type == FIELD_REAL)
    text_printf(header, ", %s", argument->has_default ? argument->field.fallback : "0");
  else if (!value->integers.count)
    text_printf(header, ", J3D_NONE");
  else {
    text_printf(header, ", {%" PRId64 ", {", value->integers.count);
    for (const char *at = argument->field.fallback; *at; at++)
      text_printf(header, "%c", *at == 'x' ? ',' : *at);
    text_printf(header, "}}");
  }
}

static void put_operator(Text *header, const char *prefix, const char *owner, const Operator *op) {
  const Argument *first = op->arguments + op->declaration->operation.field_count,
                 *end = op->arguments + op->argument_count;
  char type[NAME_BYTES], macro[NAME_BYTES];
  FORMAT(type, "%s%s_call", prefix, op->name);
  FORMAT(macro, "%s_init", type);
  text_printf(header, "\n");
  for (const Argument *argument = first; argument < end; argument++)
    put_words(header, owner, argument);
  text_printf(header, "/* %s", op->name);
  put_about(header, ": ", node_get(op->node, "about"));
  text_printf(header, " */\ntypedef struct %s {\n  j3d_call head;\n", type);
  for (const Argument *argument = first; argument < end; argument++)
    put_member(header, argument);
  text_printf(header, "} %s;\n#define %s \\\n  {{sizeof(%s), \"%s\", J3D_NONE}", type, capitals(macro), type,
              op->name);
  for (const Argument *argument = first; argument < end; argument++)
    put_default(header, argument);
  text_printf(header, "}\n");
}

void header_write(const Declaration *declaration, const char *prefix, Text *header) {
  const Argument *fields = declaration->operators[0].arguments;
  const int field_count = declaration->operation.field_count;
  char owner[NAME_BYTES], guard[NAME_BYTES];
  FORMAT(owner, "%s%s", prefix, declaration->name);
  FORMAT(guard, "%s_declaration_h", owner);
  capitals(guard);
  text_printf(header, "/* Generated from the declaration of %s. Do not edit. */\n#ifndef %s\n#define %s\n\n",
              declaration->name, guard, guard);
  text_printf(header, "#include <jit3d/op.h>\n\n");
  for (int i = 0; i < field_count; i++)
    put_words(header, owner, &fields[i]);
  text_printf(header, "typedef struct %s_problem {\n%s", owner, field_count ? "" : "  j3d_integer unused;\n");
  for (int i = 0; i < field_count; i++)
    put_member(header, &fields[i]);
  text_printf(header, "} %s_problem;\n", owner);
  for (int i = 0; i < declaration->operator_count; i++)
    put_operator(header, prefix, owner, &declaration->operators[i]);
  text_printf(header, "\n#endif\n");
}

static j3d_status write_header_of(const char *path, const char *prefix, Declaration *declaration,
                                  Text *header) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  FORMAT(declaration->name, "%.*s", (int)strcspn(name, "."), name);
  REQUIRE(is_plain_name(declaration->name), "%s is not named after an operation, as NAME.yaml", path);
  REQUIRE((!*prefix || is_word(prefix)) && strlen(prefix) < WORD_BYTES, "'%s' cannot begin a C name", prefix);
  FORMAT(declaration->document.source.path, "%s", path);
  TRY(text_read_file(&declaration->document.source.text, path, MAX_DECLARATION_BYTES));
  TRY(declaration_read(declaration));
  if (!declaration->operator_count)
    return NODE_FAIL(node_get(declaration->root, "operators"), "there is no operator to write a header for");
  header_write(declaration, prefix, header);
  return text_status(header);
}

j3d_status j3d_declaration_header(const char *path, const char *prefix, j3d_text_visitor visit, void *user) {
  REQUIRE_POINTER(path);
  REQUIRE_POINTER(prefix);
  REQUIRE_POINTER(visit);
  Declaration *declaration = calloc(1, sizeof *declaration);
  Text header = {0};
  if (!declaration)
    return OUT_OF_MEMORY();
  j3d_status status = write_header_of(path, prefix, declaration, &header);
  if (status == J3D_OK)
    status = visit(user, header.data);
  text_free(&header);
  declaration_close(declaration);
  free(declaration);
  return status;
}
