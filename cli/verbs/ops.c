/* jit3d ops: the operators and their arguments, from their declarations. */
#include <jit3d/op.h>

#include "cli/operators.h"
#include "cli/verbs.h"

static void print_names(const json_t *op, const char *unless_direction) {
  size_t i;
  const json_t *argument;
  const char *before = "";
  json_array_foreach(json_object_get(op, "arguments"), i, argument) {
    if (!*text_at(argument, "direction") || text_is(argument, "direction", unless_direction))
      continue;
    const char *mark = flag_at(argument, "optional") || *text_at(argument, "when_text") ? "*" : "";
    printf("%s%s`%s`%s", before, mark, text_at(argument, "name"), mark);
    before = ", ";
  }
}

static void print_operators(const json_t *all, bool as_markdown) {
  size_t i;
  const json_t *op;
  if (as_markdown)
    puts("| operator | operation | reads | writes | |\n|---|---|---|---|---|");
  json_array_foreach(all, i, op) {
    printf(as_markdown ? "| `%s` | `%s` | " : "%-22s %-14s ", text_at(op, "name"), text_at(op, "operation"));
    for (int side = 0; as_markdown && side < 2; side++) {
      print_names(op, side ? "in" : "out");
      fputs(" | ", stdout);
    }
    printf("%s%s\n", text_at(op, "about"), as_markdown ? " |" : "");
  }
}

static void print_if_any(const char *before, const char *text) {
  if (*text)
    printf("%s%s", before, text);
}

static void print_argument(const json_t *argument) {
  size_t i;
  const json_t *axis;
  printf("  %-24s %-6s %s%s", text_at(argument, "name"), text_at(argument, "direction"),
         text_at(argument, "expected"), text_at(argument, "dtype_text"));
  if (text_is(argument, "kind", "tensor")) {
    fputs(" [", stdout);
    json_array_foreach(json_object_get(argument, "shape"), i, axis)
      print_if_any(i ? ", " : "", text_at(axis, "text"));
    fputs("]", stdout);
  } else if (*text_at(argument, "direction")) {
    printf("%s%s", *text_at(argument, "dtype_text") ? " " : "", text_at(argument, "kind"));
  }
  print_if_any("; if ", text_at(argument, "when_text"));
  print_if_any("; default ", text_at(argument, "default"));
  print_if_any("; ", flag_at(argument, "optional")  ? "optional"
                     : flag_at(argument, "extent")  ? "from the shapes"
                     : flag_at(argument, "guessed") ? "found if it is left out"
                                                    : "");
  print_if_any(". ", text_at(argument, "about"));
  puts("");
}

static void print_arguments(const json_t *op) {
  size_t i;
  const json_t *argument;
  printf("%s", text_at(op, "name"));
  print_if_any(": ", text_at(op, "about"));
  puts("");
  json_array_foreach(json_object_get(op, "arguments"), i, argument)
    print_argument(argument);
}

static j3d_status print_text(void *user, const char *text) {
  (void)user;
  fputs(text, stdout);
  return J3D_OK;
}

static bool verb_ops(Session *session, const Arguments *arguments) {
  const char *header = option(arguments, "--header");
  const bool as_markdown = option(arguments, "--markdown");
  if (!!header + as_markdown + (arguments->count || session->json) > 1)
    return MISUSED("--header and --markdown go with no operator and no other format");
  if (header)
    return ok(j3d_declaration_header(header, "", print_text, NULL));

  const j3d_op *op;
  const json_t *shown = operators_all();
  if (!shown || (arguments->count && !operator_find(arguments->positional[0], &op, &shown)))
    return false;
  if (session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_copy_of(arguments->count ? "operator" : "operators", shown);
    json_close('}');
  } else if (arguments->count) {
    print_arguments(shown);
  } else {
    print_operators(shown, as_markdown);
  }
  return true;
}

const Verb VERB_OPS = {
    .name = "ops",
    .run = verb_ops,
    .need = NEEDS_CACHE,
    .most_positional = 1,
    .options = "--target= --header= --markdown",
    .usage = " [OPERATOR|--markdown|--header DECLARATION.yaml]",
    .summary = "list the operators or one's arguments, or print the C header of a declaration",
};
