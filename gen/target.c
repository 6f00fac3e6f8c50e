#include "gen/target.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/document.h"
#include "base/numbers.h"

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

static void drop_features(Target *target) {
  for (int i = 0; i < target->features.count; i++)
    FORMAT(target->features.items[i].value, "0");
}

/* What follows "sm_" or "compute_", else "". */
static const char *nvidia_part(const char *name) {
  return starts_with(name, "sm_") || starts_with(name, "compute_") ? strchr(name, '_') + 1 : "";
}

static Node nvidia_relative(Node targets, const char *name) {
  const char *number = nvidia_part(name);
  Node entry = node_get(targets, name);
  int64_t capability;
  if (*number > '0' && parse_integer(number, &capability) && capability < 1000)
    for (; !entry.yaml && capability > 0; capability--) {
      char older[WORD_BYTES];
      FORMAT(older, "sm_%d", (int)capability);
      entry = node_get(targets, older);
    }
  return entry;
}

/* A name is "gfx", a generation, and a hexadecimal digit each for the series and the chip. Matrix
 * instructions change between series, so only a series known to share them keeps its relative's features. */
static const char *amd_relative(const char *name, bool *keeps_features) {
  static const char *const SERIES[][2] = {
      {"94", "gfx942"}, {"95", "gfx942"}, {"110", "gfx1100"}, {"115", "gfx1100"}, {"120", "gfx1201"}};
  const char *digits = starts_with(name, "gfx") ? name + strlen("gfx") : "";
  const size_t length = strlen(digits);
  const bool is_gfx9 = length == 3 && *digits == '9',
             is_later = length == 4 && *digits != '0' && strspn(digits, "0123456789") >= 2;
  if (!(is_gfx9 || is_later) || strspn(digits, "0123456789abcdef") != length)
    return NULL;
  for (int i = 0; i < COUNT_OF(SERIES); i++)
    if (strlen(SERIES[i][0]) == length - 1 && starts_with(digits, SERIES[i][0]))
      return SERIES[i][1];
  *keeps_features = false;
  return is_gfx9 ? "gfx90a" : "gfx1100";
}

static Node find_entry(Node targets, const char *name, bool *keeps_features) {
  const Node entry = nvidia_relative(targets, name);
  const char *relative = entry.yaml ? NULL : amd_relative(name, keeps_features);
  return relative ? node_get(targets, relative) : entry;
}

static size_t length_without_suffixes(const char *name) {
  static const char *const SUFFIXES[] = {":sramecc+", ":sramecc-", ":xnack+", ":xnack-"};
  const char *const first = name + strcspn(name, ":"), *rest = first;
  for (int i = 0; i < COUNT_OF(SUFFIXES); i++)
    if (starts_with(rest, SUFFIXES[i]))
      rest += strlen(SUFFIXES[i]);
  return starts_with(name, "gfx") && !*rest ? (size_t)(first - name) : strlen(name);
}

static j3d_status find_in(Document *document, const char *name, Target *target) {
  Node root;
  char plain[WORD_BYTES];
  bool keeps_features = true;
  TRY(document_open_config(document, "targets.yaml", &root));
  TRY(node_check_mapping(root, "features, targets"));
  const bool fits = FORMAT(plain, "%.*s", (int)length_without_suffixes(name), name);
  const Node targets = node_get(root, "targets"), entry = find_entry(targets, plain, &keeps_features);
  TRY(node_check_mapping(targets, NULL));
  if (fits && entry.yaml) {
    TRY(read_target(root, entry, target));
    FORMAT(target->name, "%s", plain);
    if (!keeps_features)
      drop_features(target);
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

static j3d_status find_for_device(const char *name, Target *target) {
  const j3d_status status = target_find(name, target);
  return status == J3D_ERROR_ARGUMENT
             ? FAIL(J3D_ERROR_UNAVAILABLE, "this GPU is %s, older than every supported target", name)
             : status;
}

j3d_status target_for_capability(int capability, Target *target) {
  char name[WORD_BYTES];
  FORMAT(name, "sm_%da", capability);
  const j3d_status status = target_find(name, target);
  FORMAT(name, "sm_%d", capability);
  return status == J3D_ERROR_ARGUMENT ? find_for_device(name, target) : status;
}

j3d_status target_for_amd_gpu(const char *name, int wave, Target *target) {
  char plain[WORD_BYTES];
  FORMAT(plain, "%.*s", (int)strcspn(name, ":"), name);
  TRY(find_for_device(plain, target));
  if (wave != 32 && wave != 64)
    return FAIL(J3D_ERROR_UNAVAILABLE, "this %s has waves of %d, not 32 or 64", plain, wave);
  if (wave != target->wave)
    drop_features(target); /* a matrix instruction's layout depends on the wave */
  target->wave = wave;
  return J3D_OK;
}

int target_capability(const Target *target) { return (int)strtol(nvidia_part(target->name), NULL, 10); }

bool target_is_virtual(const Target *target) { return starts_with(target->name, "compute_"); }

/* A letter after the number marks features that later GPUs lack. */
static bool is_portable(const Target *target) { return isdigit(target->name[strlen(target->name) - 1]); }

j3d_status target_fit_to_device(const Target *native, Target *target) {
  if (!*target->name || same(target->name, native->name)) {
    *target = *native;
    return J3D_OK;
  }
  const int capability = target_capability(target);
  REQUIRE(
      capability && capability <= target_capability(native) && is_portable(target),
      "the target %s was asked for, but the device is %s; the host backend can stand in for other targets",
      target->name, native->name);
  if (capability < target_capability(native))
    FORMAT(target->name, "compute_%d", capability);
  target->shared_bytes = (int)min_i64(target->shared_bytes, native->shared_bytes);
  return J3D_OK;
}

j3d_status target_fits_in_ptx(const Target *target, int capability, bool *fits) {
  char name[WORD_BYTES];
  Target ptx;
  FORMAT(name, "compute_%d", capability);
  const j3d_status status = target_find(name, &ptx);
  *fits = status == J3D_OK;
  for (int i = 0; *fits && i < target->features.count; i++) {
    const char *feature = target->features.items[i].name;
    *fits = params_number(&target->features, feature) <= params_number(&ptx.features, feature);
  }
  return only_lack_of_memory(status);
}
