#include "gen/target.h"

#include <ctype.h>
#include <string.h>

#include "base/document.h"

static j3d_status set_features(Node list, bool declaring, Params *features) {
  TRY(node_check_list(list));
  for (int i = 0; i < node_count(list); i++) {
    const Node item = node_at(list, i);
    const char *feature;
    char macro[2 * WORD_BYTES];
    TRY(node_word(item, &feature));
    FORMAT(macro, "HAS_%s", feature);
    for (char *letter = macro; *letter; letter++)
      *letter = (char)toupper(*letter);
    if (!declaring && !params_get(features, macro))
      return NODE_FAIL(item, "'%s' is not among the features at the top of the file", feature);
    if (params_set_number(features, macro, !declaring) != J3D_OK)
      return NODE_BLAME(item);
  }
  return J3D_OK;
}

static j3d_status read_target(Node root, Node entry, Target *target) {
  const char *backend;
  int64_t wave, shared_kib;
  *target = (Target){0};
  if (!is_word(entry.key) || strlen(entry.key) >= sizeof target->name)
    return NODE_FAIL(entry, "a target's name must be a short word");
  TRY(node_check_mapping(entry, "backend, wave, shared_kib, features"));
  TRY(node_word(node_get(entry, "backend"), &backend));
  TRY(node_integer(node_get(entry, "wave"), 32, 64, &wave));
  if (wave % 32)
    return NODE_FAIL(node_get(entry, "wave"), "expected 32 or 64, found %d", (int)wave);
  TRY(node_integer(node_get(entry, "shared_kib"), 1, 1024, &shared_kib));
  FORMAT(target->backend, "%s", backend);
  target->wave = (int)wave;
  target->shared_bytes = (int)shared_kib * 1024;
  TRY(set_features(node_get(root, "features"), true, &target->features));
  return set_features(node_get(entry, "features"), false, &target->features);
}

/* An unlisted sm_NN takes the newest portable entry before it. */
static Node find_entry(Node targets, const char *name) {
  Node entry = node_get(targets, name);
  int64_t capability;
  if (starts_with(name, "sm_") && name[3] > '0' && parse_integer(name + 3, &capability) && capability < 1000)
    while (!entry.yaml && --capability > 0) {
      char older[WORD_BYTES];
      FORMAT(older, "sm_%d", (int)capability);
      entry = node_get(targets, older);
    }
  return entry;
}

static j3d_status find_in(Document *document, const char *name, Target *target) {
  Node root;
  TRY(document_open_config(document, "targets.yaml", &root));
  TRY(node_check_mapping(root, "features, targets"));
  const Node targets = node_get(root, "targets"), entry = find_entry(targets, name);
  TRY(node_check_mapping(targets, NULL));
  if (entry.yaml) {
    TRY(read_target(root, entry, target));
    FORMAT(target->name, "%s", name);
    return J3D_OK;
  }
  Text known = {0};
  for (int i = 0; i < node_count(targets); i++)
    text_printf(&known, " %s", node_at(targets, i).key);
  set_message("unknown target '%s'; the known ones are%s", name, text_string(&known));
  text_free(&known);
  return J3D_ERROR_ARGUMENT;
}

j3d_status target_find(const char *name, Target *target) {
  Document document;
  const j3d_status status = find_in(&document, name, target);
  document_close(&document);
  return status;
}

j3d_status target_for_capability(int capability, Target *target) {
  char name[WORD_BYTES];
  FORMAT(name, "sm_%da", capability);
  j3d_status status = target_find(name, target);
  FORMAT(name, "sm_%d", capability);
  if (status == J3D_ERROR_ARGUMENT)
    status = target_find(name, target);
  return status == J3D_ERROR_ARGUMENT
             ? FAIL(J3D_ERROR_UNAVAILABLE, "this GPU is %s, older than every supported target", name)
             : status;
}
