#include "base/document.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_DOCUMENT_BYTES = 1 << 20 };

static int line_at(const char *text, size_t offset) {
  int line = 1;
  for (size_t i = 0; i < offset; i++)
    line += text[i] == '\n';
  return line;
}

/* No key is known while the syntax is broken, so quote the line on which the broken construct began. */
static j3d_status syntax_error(const Resource *source, const yaml_parser_t *parser) {
  if (parser->error == YAML_MEMORY_ERROR)
    return OUT_OF_MEMORY();
  const char *text = text_string(&source->text);
  if (parser->error == YAML_READER_ERROR)
    return FAIL(J3D_ERROR_CONFIG, "%s:%d: %s; save the file as UTF-8 text", source->path,
                line_at(text, parser->problem_offset), parser->problem);
  const bool in_block = !parser->context || strstr(parser->context, "block");
  const size_t line = in_block ? parser->problem_mark.line : parser->context_mark.line;
  for (size_t i = 0; i < line && strchr(text, '\n'); i++)
    text = strchr(text, '\n') + 1;
  text += strspn(text, " \t");
  return FAIL(J3D_ERROR_CONFIG, "%s:%zu: malformed YAML at '%.*s': %s", source->path, line + 1,
              (int)strcspn(text, "\r\n"), text, parser->problem);
}

static j3d_status refuse_second_document(const Resource *source, yaml_parser_t *parser) {
  yaml_document_t next;
  if (!yaml_parser_load(parser, &next))
    return syntax_error(source, parser);
  const size_t line = next.start_mark.line + 1;
  const bool present = yaml_document_get_root_node(&next) != NULL;
  yaml_document_delete(&next);
  if (present)
    return FAIL(J3D_ERROR_CONFIG, "%s:%zu: a second YAML document begins; keep one to a file", source->path,
                line);
  return J3D_OK;
}

static j3d_status parse(Document *document, Node *root) {
  const Resource *source = &document->source;
  yaml_parser_t parser;
  if (!yaml_parser_initialize(&parser))
    return OUT_OF_MEMORY();
  /* Left to detect the encoding, libyaml skips a byte order mark and also reads UTF-16. */
  yaml_parser_set_input_string(&parser, (const unsigned char *)text_string(&source->text),
                               source->text.length);
  document->parsed = yaml_parser_load(&parser, &document->yaml);
  const j3d_status status =
      document->parsed ? refuse_second_document(source, &parser) : syntax_error(source, &parser);
  yaml_parser_delete(&parser);
  if (status == J3D_OK)
    *root = (Node){document, yaml_document_get_root_node(&document->yaml), "the document", 1};
  return status;
}

j3d_status document_open_config(Document *document, const char *name, Node *root) {
  document->parsed = false;
  TRY(resource_read_config(name, &document->source));
  return parse(document, root);
}

j3d_status document_open_file(Document *document, const char *path, Node *root) {
  *document = (Document){0};
  FORMAT(document->source.path, "%s", path);
  TRY(text_read_file(&document->source.text, path, MAX_DOCUMENT_BYTES));
  return parse(document, root);
}

void document_close(Document *document) {
  if (document->parsed)
    yaml_document_delete(&document->yaml);
  document->parsed = false;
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
    node.key = key->type == YAML_SCALAR_NODE ? (const char *)key->data.scalar.value : "?";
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
  for (int i = 0; i < node_count(node); i++) {
    const Node entry = node_at(node, i);
    if (keys && !listed(keys, entry.key))
      return NODE_FAIL(entry, "unknown key; expected one of %s", keys);
    if (node_get(node, entry.key).yaml != entry.yaml)
      return NODE_FAIL(entry, "the key is repeated");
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

j3d_status node_integer(Node node, int64_t least, int64_t most, int64_t *value) {
  const char *digits;
  TRY(node_string(node, &digits));
  if (!parse_integer(digits, value) || *value < least || *value > most)
    return NODE_FAIL(node, "'%s' is not an integer from %" PRId64 " to %" PRId64, digits, least, most);
  return J3D_OK;
}
