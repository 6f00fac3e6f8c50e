#include "base/document.h"

#include <inttypes.h>
#include <string.h>

#include "base/spelling.h"

j3d_status document_parse(Document *document, KeyCase key_case, Node *root) {
  TRY(text_status(&document->source.text));
  TRY(yaml_tree_build(&document->source, key_case, &document->yaml));
  *root = (Node){document, yaml_document_get_root_node(&document->yaml), "the document", 1};
  return J3D_OK;
}

j3d_status document_open_config(Document *document, const char *name, Node *root) {
  document->yaml = (yaml_document_t){0};
  TRY(resource_read_config(name, &document->source));
  return document_parse(document, KEYS_AS_TYPED, root);
}

j3d_status document_open_file(Document *document, const char *path, size_t limit, KeyCase key_case,
                              Node *root) {
  *document = (Document){0};
  FORMAT(document->source.path, "%s", path);
  TRY(text_read_file(&document->source.text, path, limit));
  return document_parse(document, key_case, root);
}

void document_close(Document *document) {
  yaml_document_delete(&document->yaml);
  text_free(&document->source.text);
}

static bool is(Node node, yaml_node_type_t type) { return node.yaml && node.yaml->type == type; }

int node_count(Node node) {
  if (is(node, YAML_MAPPING_NODE))
    return (int)(node.yaml->data.mapping.pairs.top - node.yaml->data.mapping.pairs.start);
  if (is(node, YAML_SEQUENCE_NODE))
    return (int)(node.yaml->data.sequence.items.top - node.yaml->data.sequence.items.start);
  return node.yaml != NULL;
}

Node node_at(Node node, int index) {
  yaml_document_t *yaml = &node.document->yaml;
  if (is(node, YAML_MAPPING_NODE)) {
    const yaml_node_pair_t pair = node.yaml->data.mapping.pairs.start[index];
    const yaml_node_t *key = yaml_document_get_node(yaml, pair.key);
    node.key = (const char *)key->data.scalar.value;
    node.line = (int)key->start_mark.line + 1;
    node.yaml = yaml_document_get_node(yaml, pair.value);
  } else if (is(node, YAML_SEQUENCE_NODE)) {
    node.yaml = yaml_document_get_node(yaml, node.yaml->data.sequence.items.start[index]);
    node.line = (int)node.yaml->start_mark.line + 1;
  }
  return node;
}

Node node_get(Node mapping, const char *key) {
  for (int i = 0; is(mapping, YAML_MAPPING_NODE) && i < node_count(mapping); i++)
    if (same(node_at(mapping, i).key, key))
      return node_at(mapping, i);
  return (Node){mapping.document, NULL, key, mapping.line};
}

void node_locate(Node node) { prefix_message("%s:%d: %s", node.document->source.path, node.line, node.key); }

static bool listed(const char *keys, const char *key) {
  for (const char *at = keys; *at; at += strspn(at, ", ")) {
    const size_t length = strcspn(at, ",");
    if (length == strlen(key) && starts_with(at, key))
      return true;
    at += length;
  }
  return false;
}

j3d_status node_check_mapping(Node node, const char *keys) {
  if (!is(node, YAML_MAPPING_NODE))
    return NODE_FAIL(node, "expected a mapping%s%s", keys ? " with the keys " : "", keys ? keys : "");
  for (int i = 0; keys && i < node_count(node); i++) {
    const Node entry = node_at(node, i);
    if (listed(keys, entry.key))
      continue;
    set_message("unknown key; expected one of %s", keys);
    suggest_nearest(entry.key, keys);
    return NODE_BLAME(entry);
  }
  return J3D_OK;
}

j3d_status node_check_list(Node node) {
  return !node.yaml || is(node, YAML_SEQUENCE_NODE) ? J3D_OK : NODE_FAIL(node, "expected a list");
}

j3d_status node_string(Node node, const char **value) {
  if (!is(node, YAML_SCALAR_NODE))
    return NODE_FAIL(node, "%s", node.yaml ? "expected a single value" : "the key is missing");
  *value = (const char *)node.yaml->data.scalar.value;
  return J3D_OK;
}

j3d_status node_word(Node node, const char **value) {
  TRY(node_string(node, value));
  return is_word(*value) && strlen(*value) < 32 ? J3D_OK
                                                : NODE_FAIL(node, "'%s' is not a short word", *value);
}

j3d_status node_flag(Node node, bool *value) {
  const char *text = "false";
  if (node.yaml)
    TRY(node_string(node, &text));
  *value = same(text, "true");
  return *value || same(text, "false") ? J3D_OK : NODE_FAIL(node, "expected true or false");
}

j3d_status node_integer(Node node, int64_t least, int64_t most, int64_t *value) {
  const char *digits;
  TRY(node_string(node, &digits));
  if (!parse_typed_integer(digits, value) || *value < least || *value > most)
    return NODE_FAIL(node, "'%s' is not an integer from %" PRId64 " to %" PRId64, digits, least, most);
  return J3D_OK;
}
