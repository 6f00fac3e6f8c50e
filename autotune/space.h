/* An operation's search space, defaults and short list: those of its declaration, unless JIT3D_CONFIG_DIR has
 * others in spaces/. It knows nothing of targets. */
#pragma once

#include "autotune/operation.h"
#include "base/document.h"

#define DECLARATION_KEYS "fields, sizes, operators, cases, manifest, template, variants, defaults, shortlist"

/* Variant texts, each once, in order of arrival. */
typedef struct {
  char (*items)[LINE_BYTES];
  int count, capacity;
} VariantList;

j3d_status variants_add(VariantList *list, const char *text);
bool variants_contain(const VariantList *list, const char *text);
void variants_free(VariantList *list);

typedef struct {
  const Problem *problem;
  Document document; /* empty if the root is the declaration's own */
  Node root;
  bool defers_spares; /* its candidates leave their spare requests uncompiled */
} Space;

/* Close the space whatever this returns. */
j3d_status space_open(Space *space, const Problem *problem);
void space_close(Space *space);

static inline const char *space_path(const Space *space) { return space->root.document->source.path; }

/* Also puts the parameters in the space's order, so that one variant has one text. */
j3d_status space_parse_variant(const Space *space, const char *text, Variant *variant);

/* Adds the entries of "defaults" or "shortlist" whose conditions hold. */
j3d_status space_add_listed(const Space *space, const char *list, int64_t size, VariantList *variants);

/* Adds every combination that is worth trying at this size. */
j3d_status space_add_all(const Space *space, int64_t size, VariantList *variants);

j3d_status space_is_worth_trying(const Space *space, const Variant *variant, int64_t size, bool *worth);
