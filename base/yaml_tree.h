/* YAML text to a tree with no cycle, repeated key, merge key or control character in it. libyaml's own loader
 * has no limits and leaves merging to its caller, so the tree is built here from its parser's events. */
#pragma once

#include <yaml.h>

#include "base/resources.h"

/* They hold reading to a time in proportion to the text. docs/manifests.md states them. */
enum { YAML_MAX_DEPTH = 16, YAML_MAX_KEYS = 256, YAML_MAX_ANCHORS = 256, YAML_MAX_ALIASED_VALUES = 1000000 };

typedef enum { KEYS_AS_TYPED, KEYS_IN_LOWER_CASE } KeyCase;

/* `tree` starts zeroed. Delete it whatever this returns. */
j3d_status yaml_tree_build(const Resource *source, KeyCase key_case, yaml_document_t *tree);
