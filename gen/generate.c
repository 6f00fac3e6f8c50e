#include "gen/generate.h"

#include <stdlib.h>
#include <string.h>

#include "base/resources.h"
#include "gen/directives.h"

enum { MAX_FILES = 32 };

typedef struct {
  Specialisation state;
  const char *vendor;
  int file_count;
  char files[MAX_FILES][3 * WORD_BYTES];
} Generator;

static j3d_status include_once(Generator *generator, const char *name);

/* A name without a folder is beside the file that includes it. */
static j3d_status expand_include(Generator *generator, const char *includer, const char *quoted) {
  static const char VENDOR_FOLDER[] = "prelude/vendor/";
  const int length = (int)strcspn(quoted + 1, "\"\n");
  char written[3 * WORD_BYTES], resolved[4 * WORD_BYTES];
  if (starts_with(quoted, "<jit3d/op.h>")) /* from an operation's generated header */
    return include_once(generator, "prelude/call.cuh");
  if (quoted[0] != '"' || !FORMAT(written, "%.*s", length, quoted + 1))
    return FAIL(J3D_ERROR_CONFIG,
                "a template may only include other templates, as \"name\" or \"folder/name\"");
  const char *slash = strchr(written, '/') ? NULL : strrchr(includer, '/');
  if (starts_with(written, VENDOR_FOLDER))
    FORMAT(resolved, "prelude/%s/%s", generator->vendor, written + strlen(VENDOR_FOLDER));
  else
    FORMAT(resolved, "%.*s%s", slash ? (int)(slash + 1 - includer) : 0, includer, written);
  return include_once(generator, resolved);
}

/* The end of the lines from `text` on that need no expanding. Most need none, so they go in one piece. */
static const char *skip_plain_lines(const char *text, int *line) {
  for (const char *end; *text != '#' && *text != 'J' && (end = strchr(text, '\n')); text = end + 1)
    ++*line;
  return text;
}

/* Copies a file out, with #line marks that keep the compiler's messages pointing into it. */
static j3d_status expand_file(Generator *generator, const char *name, const char *text) {
  Text *out = &generator->state.source->text;
  bool in_step = false;
  for (int line = 1; *text; line++) {
    const char *rest = text;
    j3d_status status = J3D_OK;
    if (starts_with(text, "#include ")) {
      status = expand_include(generator, name, text + strlen("#include "));
      in_step = false;
    } else if (starts_with(text, "#pragma once")) {
      in_step = false;
    } else {
      if (!in_step)
        text_printf(out, "#line %d \"templates/%s\"\n", line, name);
      status = directive_expand(&generator->state, text, &rest);
      text_append(out, rest, strcspn(rest, "\n"));
      text_append(out, "\n", 1);
      in_step = !memchr(text, '\n', (size_t)(rest - text));
    }
    if (status != J3D_OK)
      return FAIL_IN(status, "%s:%d", name, line);
    for (; text < rest; text++)
      line += *text == '\n';
    text += strcspn(text, "\n");
    text += *text == '\n';
    const char *plain = text;
    text = in_step ? skip_plain_lines(text, &line) : text;
    text_append(out, plain, (size_t)(text - plain));
  }
  return J3D_OK;
}

static j3d_status include_once(Generator *generator, const char *name) {
  for (int i = 0; i < generator->file_count; i++)
    if (same(generator->files[i], name))
      return J3D_OK;
  if (generator->file_count == MAX_FILES || !FORMAT(generator->files[generator->file_count], "%s", name))
    return FAIL(J3D_ERROR_CONFIG, "too many includes, or too long a name, at %s", name);
  generator->file_count++;
  Resource resource;
  j3d_status status = resource_read_template(name, &resource);
  if (status == J3D_OK)
    status = expand_file(generator, name, text_string(&resource.text));
  text_free(&resource.text);
  return status;
}

static j3d_status describe_target(Specialisation *state) {
  const Target *target = state->target;
  state->scope = target->features;
  TRY(params_set_number(&state->scope, "WAVE", target->wave));
  for (int i = 0; i < state->scope.count; i++)
    text_printf(&state->source->text, "#define %s %s\n", state->scope.items[i].name,
                state->scope.items[i].value);
  return J3D_OK;
}

static j3d_status refuse_unknown_parameters(const Specialisation *state) {
  const Params *given = &state->request->params;
  for (int i = 0; i < given->count; i++) {
    if (params_get(&state->source->params, given->items[i].name))
      continue;
    Text known = {0};
    for (int j = 0; j < state->source->params.count; j++)
      text_printf(&known, " %s", state->source->params.items[j].name);
    set_message("%s has no parameter %s; it has%s", state->request->name, given->items[i].name,
                known.length ? text_string(&known) : " none");
    text_free(&known);
    return J3D_ERROR_ARGUMENT;
  }
  return J3D_OK;
}

static j3d_status specialise(Generator *generator) {
  Specialisation *state = &generator->state;
  Source *source = state->source;
  char file[3 * WORD_BYTES], values[LINE_BYTES];
  FORMAT(file, "%s.cu", state->request->name);
  TRY(describe_target(state));
  TRY(include_once(generator, "prelude/prelude.cuh"));
  TRY(include_once(generator, file));
  TRY(refuse_unknown_parameters(state));
  TRY(text_status(&source->text));
  if (source->kernel_count == 0)
    return FAIL(J3D_ERROR_CONFIG, "%s declares no J3D_KERNEL", file);
  TRY(params_format(&state->source->params, values));
  FORMAT(source->label, "%s%s%s", state->request->name, *values ? " " : "", values);
  source->constants = state->scope;
  source->digest = digest_of(source->text.data, source->text.length);
  return J3D_OK;
}

j3d_status generate(const Request *request, const Target *target, const char *vendor, Source *source) {
  *source = (Source){0};
  Generator generator = {.state = {.request = request, .target = target, .source = source}, .vendor = vendor};
  const j3d_status status = specialise(&generator);
  if (status != J3D_OK)
    text_free(&source->text);
  return status;
}
