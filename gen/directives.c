#include "gen/directives.h"

#include <inttypes.h>
#include <string.h>

#include "base/expression.h"

enum { MAX_ARGUMENTS = 16, MAX_THREADS = 1024, MAX_OPERAND_WIDTH = 256 };

typedef struct {
  char storage[1024];
  const char *at[MAX_ARGUMENTS];
  int count;
} Arguments;

/* Splits "(a, f(b, c), "d, e")" at its outer commas, and folds white space. */
static j3d_status split_arguments(const char *open, Arguments *arguments, const char **end) {
  char *out = arguments->storage, *start = out;
  int depth = 0;
  bool quoted = false;
  arguments->count = 0;
  for (const char *in = open + 1; *in && out < arguments->storage + sizeof arguments->storage; in++) {
    if (!quoted && depth == 0 && (*in == ',' || *in == ')')) {
      if (arguments->count == MAX_ARGUMENTS)
        break;
      *out++ = '\0';
      arguments->at[arguments->count++] = start;
      start = out;
      *end = in + 1;
      if (*in == ')')
        return J3D_OK;
    } else if (*in == '"') {
      quoted = !quoted;
    } else if (!strchr(" \t\r\n", *in)) {
      depth += quoted ? 0 : (*in == '(') - (*in == ')');
      *out++ = *in;
    } else if (out > start && out[-1] != ' ') {
      *out++ = ' ';
    }
  }
  return FAIL(J3D_ERROR_CONFIG, "the directive is too long or lacks its closing parenthesis");
}

static j3d_status evaluate(const Specialisation *state, const char *expression, int *value) {
  int64_t wide;
  TRY(expression_evaluate(expression, &state->scope, &wide));
  if (wide < INT32_MIN || wide > INT32_MAX)
    return FAIL(J3D_ERROR_UNSUPPORTED, "%s is %" PRId64 ", too large for an int", expression, wide);
  *value = (int)wide;
  return J3D_OK;
}

/* A parameter that the request leaves out takes the directive's second argument. */
static const char *requested(const Specialisation *state, const Arguments *arguments) {
  const char *value = params_get(&state->request->params, arguments->at[0]);
  return value ? value : arguments->at[1];
}

static j3d_status declare(Specialisation *state, const char *keyword, const char *name, const char *value) {
  text_printf(&state->source->text, "%s %s = %s", keyword, name, value);
  TRY(params_set(&state->source->params, name, value));
  return params_set(&state->scope, name, value);
}

static j3d_status declare_one_of(Specialisation *state, const Arguments *arguments, const char *keyword,
                                 j3d_status refusal) {
  const char *name = arguments->at[0], *value = requested(state, arguments);
  for (int i = 1; i < arguments->count; i++)
    if (same(arguments->at[i], value))
      return declare(state, keyword, name, value);
  Text allowed = {0};
  for (int i = 1; i < arguments->count; i++)
    text_printf(&allowed, " %s", arguments->at[i]);
  set_message("%s is %s, but must be one of%s", name, value, text_string(&allowed));
  text_free(&allowed);
  return refusal;
}

static j3d_status choice(Specialisation *state, const Arguments *arguments) {
  return declare_one_of(state, arguments, "[[maybe_unused]] constexpr int", J3D_ERROR_ARGUMENT);
}

/* The dtype belongs to the problem, so another one means "try the next variant". */
static j3d_status type(Specialisation *state, const Arguments *arguments) {
  return declare_one_of(state, arguments, "using", J3D_ERROR_UNSUPPORTED);
}

static j3d_status range(Specialisation *state, const Arguments *arguments) {
  const char *name = arguments->at[0], *value = requested(state, arguments);
  int least, most;
  int64_t number;
  TRY(evaluate(state, arguments->at[2], &least));
  TRY(evaluate(state, arguments->at[3], &most));
  REQUIRE(parse_integer(value, &number) && number >= least && number <= most,
          "%s is %s, but must be from %d to %d", name, value, least, most);
  char decimal[WORD_BYTES]; /* C++ would read "010" as octal */
  FORMAT(decimal, "%" PRId64, number);
  return declare(state, "constexpr int", name, decimal);
}

static j3d_status constant(Specialisation *state, const Arguments *arguments) {
  int value;
  TRY(evaluate(state, arguments->at[1], &value));
  text_printf(&state->source->text, "[[maybe_unused]] constexpr int %s = %d /* %s */", arguments->at[0],
              value, arguments->at[1]);
  return params_set_number(&state->scope, arguments->at[0], value);
}

static j3d_status require(Specialisation *state, const Arguments *arguments) {
  int holds;
  TRY(evaluate(state, arguments->at[0], &holds));
  if (!holds)
    return FAIL(J3D_ERROR_UNSUPPORTED, "%s (%s is false on %s)", arguments->at[1], arguments->at[0],
                state->target->name);
  text_printf(&state->source->text, "static_assert(%s)", arguments->at[0]);
  return J3D_OK;
}

static j3d_status least_compiler(Specialisation *state, const Arguments *arguments) {
  text_printf(&state->source->text, "static_assert(true, \"compiler %s or later\")", arguments->at[0]);
  return evaluate(state, arguments->at[0], &state->source->least_compiler);
}

static j3d_status kernel(Specialisation *state, const Arguments *arguments) {
  Source *source = state->source;
  if (source->kernel_count == MAX_KERNELS)
    return FAIL(J3D_ERROR_CONFIG, "a template may hold %d kernels at most", MAX_KERNELS);
  KernelShape *shape = &source->kernels[source->kernel_count++];
  if (!FORMAT(shape->name, "%s", arguments->at[0]))
    return FAIL(J3D_ERROR_CONFIG, "the name %s is too long", arguments->at[0]);
  TRY(evaluate(state, arguments->at[2], &shape->threads));
  TRY(evaluate(state, arguments->at[3], &shape->shared_bytes));
  const Target *target = state->target;
  if (shape->threads <= 0 || shape->threads > MAX_THREADS || shape->threads % target->wave)
    return FAIL(J3D_ERROR_UNSUPPORTED, "%s has %d threads, but a block on %s is whole waves of %d, up to %d",
                shape->name, shape->threads, target->name, target->wave, MAX_THREADS);
  if (shape->shared_bytes < 0 || shape->shared_bytes > target->shared_bytes)
    return FAIL(J3D_ERROR_UNSUPPORTED, "%s needs %d bytes of shared memory, but %s has %d", shape->name,
                shape->shared_bytes, target->name, target->shared_bytes);
  text_printf(&source->text, "KERNEL_ENTRY(%s, %s, %s, %s)", shape->name, arguments->at[1], arguments->at[2],
              arguments->count > 4 ? arguments->at[4] : "0");
  return J3D_OK;
}

/* As "%s%d" would, which took a quarter of the time to generate a convolution. */
static void append_numbered(Text *out, const char *before, int number) {
  const char digits[] = {(char)('0' + number / 100), (char)('0' + number / 10 % 10),
                         (char)('0' + number % 10)};
  const int length = 1 + (number > 9) + (number > 99);
  text_append(out, before, strlen(before));
  text_append(out, digits + sizeof digits - length, length);
}

/* Inline assembly cannot take an array, so spell one out. For each width N, whose accumulator d has N / 2
 * registers: MACRO(N, "{%0, ...}, and the next two operands", "+f"(d[0]), ...). */
static j3d_status operand_lists(Specialisation *state, const Arguments *arguments) {
  Text *out = &state->source->text;
  for (int i = 1; i < arguments->count; i++) {
    int count;
    TRY(evaluate(state, arguments->at[i], &count));
    if (count < 2 || count > MAX_OPERAND_WIDTH)
      return FAIL(J3D_ERROR_CONFIG, "the width is %d, but must be from 2 to %d", count, MAX_OPERAND_WIDTH);
    text_printf(out, "%s(%s, \"{", arguments->at[0], arguments->at[i]);
    for (int r = 0; r < count / 2; r++)
      append_numbered(out, r ? ", %" : "%", r);
    const int next = count / 2;
    text_printf(out, "}\", \"%%%d, %%%d\", \"{%%%d, %%%d, %%%d, %%%d}, %%%d\"", next, next + 1, next,
                next + 1, next + 2, next + 3, next + 4);
    for (int r = 0; r < count / 2; r++)
      append_numbered(out, r ? "]), \"+f\"(d[" : ", \"+f\"(d[", r);
    text_printf(out, "])) ");
  }
  text_printf(out, "static_assert(true)");
  return J3D_OK;
}

static const struct {
  const char *opening;
  int least_arguments, most_arguments;
  j3d_status (*expand)(Specialisation *state, const Arguments *arguments);
} DIRECTIVES[] = {
    {"J3D_CHOICE(", 2, MAX_ARGUMENTS, choice},
    {"J3D_TYPE(", 2, MAX_ARGUMENTS, type},
    {"J3D_RANGE(", 4, 4, range},
    {"J3D_CONST(", 2, 2, constant},
    {"J3D_REQUIRE(", 2, 2, require},
    {"J3D_KERNEL(", 4, 5, kernel},
    {"J3D_LEAST_COMPILER(", 1, 1, least_compiler},
    {"J3D_OPERAND_LISTS(", 2, MAX_ARGUMENTS, operand_lists},
};

j3d_status directive_expand(Specialisation *state, const char *line, const char **end) {
  *end = line;
  if (!starts_with(line, "J3D_"))
    return J3D_OK;
  for (int i = 0; i < COUNT_OF(DIRECTIVES); i++) {
    if (!starts_with(line, DIRECTIVES[i].opening))
      continue;
    Arguments arguments;
    TRY(split_arguments(strchr(line, '('), &arguments, end));
    if (arguments.count < DIRECTIVES[i].least_arguments || arguments.count > DIRECTIVES[i].most_arguments)
      return FAIL(J3D_ERROR_CONFIG, "%s) cannot take %d arguments", DIRECTIVES[i].opening, arguments.count);
    return DIRECTIVES[i].expand(state, &arguments);
  }
  return FAIL(J3D_ERROR_CONFIG, "unknown directive %.*s", (int)strcspn(line, "(\n"), line);
}
