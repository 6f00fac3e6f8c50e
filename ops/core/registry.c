#include "ops/core/registry.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/spelling.h"

static const Registered *_Atomic first_registered;

void registry_add(Registered *added) {
  const Registered *_Atomic *end = &first_registered;
  while (*end)
    end = &((Registered *)*end)->next;
  *end = added;
}

static j3d_status read_source(const BuiltIn *built_in, Resource *source) {
  char path[LINE_BYTES];
  FORMAT(path, "configs/ops/%s.yaml", built_in->name);
  return resource_read_embedded(path, source);
}

static j3d_status read_built_in(const BuiltIn *built_in, Declaration *declaration) {
  FORMAT(declaration->name, "%s", built_in->name);
  TRY(read_source(built_in, &declaration->document.source));
  TRY(declaration_read(declaration));
  return declaration_implement(declaration, built_in->implementation);
}

/* Threads that come at once each read it, and one copy is kept: a lock could be left held by a fork. */
static j3d_status declaration_for(BuiltIn *built_in, const Declaration **declaration) {
  if ((*declaration = built_in->declaration))
    return J3D_OK;
  Declaration *fresh = calloc(1, sizeof *fresh);
  if (!fresh)
    return OUT_OF_MEMORY();
  const j3d_status status = read_built_in(built_in, fresh);
  if (status == J3D_OK && atomic_compare_exchange_strong(&built_in->declaration, declaration, fresh)) {
    *declaration = fresh;
    return J3D_OK;
  }
  declaration_close(fresh);
  free(fresh);
  return status;
}

/* Gives one of the two, or neither after the last. */
static const char *name_at_place(int index, BuiltIn **built_in, const Registered **registered) {
  for (*built_in = BUILT_INS, *registered = NULL; (*built_in)->name; ++*built_in)
    if (index-- == 0)
      return (*built_in)->name;
  *built_in = NULL;
  for (*registered = first_registered; *registered && index > 0; index--)
    *registered = (*registered)->next;
  return *registered ? (*registered)->declaration.name : NULL;
}

j3d_status registry_at(int index, const Declaration **declaration) {
  BuiltIn *built_in;
  const Registered *registered;
  name_at_place(index, &built_in, &registered);
  *declaration = registered ? &registered->declaration : NULL;
  return built_in ? declaration_for(built_in, declaration) : J3D_OK;
}

static j3d_status refuse_name(const char *kind, const char *name, Text *known) {
  set_message("unknown %s '%s'; the known ones are%s", kind, name, text_string(known));
  suggest_nearest(name, text_string(known));
  text_free(known);
  return J3D_ERROR_ARGUMENT;
}

j3d_status operation_find(const char *name, const Operation **operation) {
  BuiltIn *built_in;
  const Registered *registered;
  const char *each;
  for (int i = 0; (each = name_at_place(i, &built_in, &registered)); i++)
    if (same(each, name)) {
      const Declaration *declaration = registered ? &registered->declaration : NULL;
      if (!registered)
        TRY(declaration_for(built_in, &declaration));
      *operation = &declaration->operation;
      return J3D_OK;
    }
  Text known = {0};
  for (int i = 0; (each = name_at_place(i, &built_in, &registered)); i++)
    text_printf(&known, " %s", each);
  return refuse_name("operation", name, &known);
}

/* As registry_at. */
static j3d_status operator_at(int index, const Operator **op) {
  const Declaration *declaration;
  for (int i = 0;; i++, index -= declaration->operator_count) {
    TRY(registry_at(i, &declaration));
    if (!declaration || index < declaration->operator_count) {
      *op = declaration ? &declaration->operators[index] : NULL;
      return J3D_OK;
    }
  }
}

j3d_status j3d_ops(j3d_text_visitor visit, void *user) {
  REQUIRE_POINTER(visit);
  for (int i = 0;; i++) {
    const Operator *op;
    TRY(operator_at(i, &op));
    if (!op)
      return J3D_OK;
    TRY(visit(user, op->name));
  }
}

static j3d_status add_name(void *known, const char *name) {
  text_printf(known, " %s", name);
  return J3D_OK;
}

/* Reading all declarations takes milliseconds, so one is left unread if its text lacks the name as a key. */
static j3d_status may_declare(const BuiltIn *built_in, const char *name, bool *may) {
  char key[2 * WORD_BYTES];
  Resource source;
  if ((*may = !built_in || built_in->declaration) || !FORMAT(key, "\n  %s:", name))
    return J3D_OK;
  const j3d_status status = read_source(built_in, &source);
  *may = strstr(text_string(&source.text), key);
  text_free(&source.text);
  return status;
}

j3d_status j3d_op_find(const char *name, const j3d_op **op) {
  REQUIRE_POINTER(name);
  REQUIRE_POINTER(op);
  BuiltIn *built_in;
  const Registered *registered;
  *op = NULL;
  for (int index = 0; name_at_place(index, &built_in, &registered); index++) {
    const Declaration *declaration = NULL;
    bool may;
    TRY(may_declare(built_in, name, &may));
    if (may)
      TRY(registry_at(index, &declaration));
    for (int i = 0; declaration && i < declaration->operator_count; i++)
      if (same(declaration->operators[i].name, name)) {
        *op = &declaration->operators[i];
        return J3D_OK;
      }
  }
  Text known = {0};
  j3d_ops(add_name, &known);
  return refuse_name("operator", name, &known);
}

j3d_status problem_resolve(const j3d_problem *given, Problem *problem, int64_t *size) {
  REQUIRE(given && given->operation, "the problem or its operation is NULL");
  const Operation *operation;
  Params params = {0};
  TRY(operation_find(given->operation, &operation));
  TRY(params_add(&params, "%s", given->parameters ? given->parameters : ""));
  REQUIRE(given->size >= 0 && given->size <= operation->largest_size,
          "the size is %" PRId64 ", but %s takes up to %" PRId64, given->size, operation->name,
          operation->largest_size);
  *size = given->size ? given->size : operation->typical_size;
  return problem_make(operation, &params, problem);
}
