/* YAML documents whose every error gives file, line and key. */
#pragma once

#include "base/yaml_tree.h"

typedef struct {
  Resource source;
  yaml_document_t yaml;
} Document;

/* A value, or with `yaml` NULL the absence of one; `line` is then that of the mapping that lacks it. */
typedef struct {
  Document *document;
  yaml_node_t *yaml;
  const char *key;
  int line;
} Node;

/* Close the document whatever these return. Nodes and their strings live until then. */
j3d_status document_open_config(Document *document, const char *name, Node *root);
j3d_status document_open_file(Document *document, const char *path, size_t limit, KeyCase key_case,
                              Node *root);
/* For a document that is zeroed but for its `source`. */
j3d_status document_parse(Document *document, KeyCase key_case, Node *root);
void document_close(Document *document);

/* A mapping. `keys` lists those allowed, as "a, b, c"; NULL allows any. */
j3d_status node_check_mapping(Node node, const char *keys);
/* A list, or nothing. */
j3d_status node_check_list(Node node);

Node node_get(Node mapping, const char *key);
/* The entries of a list or mapping. Any other value counts as a list of itself. */
int node_count(Node node);
Node node_at(Node node, int index);

j3d_status node_string(Node node, const char **value);
j3d_status node_word(Node node, const char **value);
/* An absent one is false. */
j3d_status node_flag(Node node, bool *value);
j3d_status node_integer(Node node, int64_t least, int64_t most, int64_t *value);

/* Puts the node's place in front of the current message. */
void node_locate(Node node);
#define NODE_BLAME(node) (node_locate(node), J3D_ERROR_CONFIG)
#define NODE_FAIL(node, ...) (set_message(__VA_ARGS__), NODE_BLAME(node))
