#include "base/yaml_tree.h"

#include <string.h>

#include "base/spelling.h"

typedef struct {
  char name[64];
  int node;
  int64_t values; /* in it, with its aliases written out */
} Anchor;

typedef struct {
  const Resource *source;
  KeyCase key_case;
  yaml_document_t *tree;
  yaml_parser_t parser;
  yaml_event_t event; /* the present one */
  int64_t values, aliased_values;
  int anchor_count;
  Anchor anchors[YAML_MAX_ANCHORS];
} Builder;

static j3d_status blame(const Builder *builder, yaml_mark_t mark) {
  return FAIL_IN(J3D_ERROR_CONFIG, "%s:%zu", builder->source->path, mark.line + 1);
}

#define FAIL_AT(builder, mark, ...) (set_message(__VA_ARGS__), blame(builder, mark))
#define FAIL_HERE(builder, ...) FAIL_AT(builder, (builder)->event.start_mark, __VA_ARGS__)

/* ---- Events ---- */

static yaml_mark_t mark_at(const Text *text, size_t offset) {
  yaml_mark_t mark = {0};
  for (size_t i = 0; i < offset && i < text->length; i++)
    mark.line += text->data[i] == '\n';
  return mark;
}

static j3d_status encoding_error(const Builder *builder) {
  return FAIL_AT(builder, mark_at(&builder->source->text, builder->parser.problem_offset),
                 "%s; save the file as UTF-8 text", builder->parser.problem);
}

/* Text pasted from a web page has these, and they cannot be seen. */
static void mention_no_break_space(const Text *text) {
  const char *space = strstr(text_string(text), "\xc2\xa0");
  if (space)
    set_message("%s; line %zu has a no-break space, which YAML does not take for a space", j3d_last_error(),
                mark_at(text, (size_t)(space - text->data)).line + 1);
}

/* No key is known while the syntax is broken, so quote the line on which the broken construct began. */
static j3d_status syntax_error(const Builder *builder) {
  const yaml_parser_t *parser = &builder->parser;
  if (parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '\t')
    return FAIL_AT(builder, parser->problem_mark, "YAML does not allow a tab here; indent with spaces");
  const bool in_block = !parser->context || strstr(parser->context, "block");
  const yaml_mark_t mark = in_block ? parser->problem_mark : parser->context_mark;
  if (parser->encoding != YAML_UTF8_ENCODING)
    return FAIL_AT(builder, mark, "malformed YAML: %s", parser->problem);
  const char *text = text_string(&builder->source->text);
  for (size_t i = 0; i < mark.line && strchr(text, '\n'); i++)
    text = strchr(text, '\n') + 1;
  text += strspn(text, " \t");
  int length = 0;
  while (length < 200 && (unsigned char)text[length] >= ' ')
    length++;
  set_message("malformed YAML at '%.*s': %s", length, text, parser->problem);
  mention_no_break_space(&builder->source->text);
  return blame(builder, mark);
}

static j3d_status advance(Builder *builder) {
  yaml_event_delete(&builder->event);
  if (yaml_parser_parse(&builder->parser, &builder->event))
    return J3D_OK;
  const yaml_error_type_t error = builder->parser.error;
  return error == YAML_READER_ERROR                                  ? encoding_error(builder)
         : error == YAML_SCANNER_ERROR || error == YAML_PARSER_ERROR ? syntax_error(builder)
                                                                     : OUT_OF_MEMORY();
}

/* ---- Nodes. Adding one moves them all, so they are held by number ---- */

static j3d_status build_node(Builder *builder, int depth, int *node);

static yaml_node_t *node_of(const Builder *builder, int node) {
  return yaml_document_get_node(builder->tree, node);
}

static char *text_of(const Builder *builder, int scalar) {
  return (char *)node_of(builder, scalar)->data.scalar.value;
}

static j3d_status place(const Builder *builder, int added, int *node) {
  if (!added)
    return OUT_OF_MEMORY();
  node_of(builder, added)->start_mark = builder->event.start_mark;
  *node = added;
  return J3D_OK;
}

static j3d_status build_scalar(const Builder *builder, int *node) {
  yaml_char_t *value = builder->event.data.scalar.value;
  const int length = (int)builder->event.data.scalar.length;
  for (int i = 0; i < length; i++)
    if (value[i] < ' ' && value[i] != '\n' && value[i] != '\t')
      return FAIL_HERE(builder, "a value holds the control character %d", value[i]);
  return place(builder,
               yaml_document_add_scalar(builder->tree, NULL, value, length, builder->event.data.scalar.style),
               node);
}

static j3d_status build_list(Builder *builder, int depth, int *list) {
  const yaml_sequence_style_t style = builder->event.data.sequence_start.style;
  TRY(place(builder, yaml_document_add_sequence(builder->tree, NULL, style), list));
  for (int item;;) {
    TRY(advance(builder));
    if (builder->event.type == YAML_SEQUENCE_END_EVENT)
      return J3D_OK;
    TRY(build_node(builder, depth + 1, &item));
    if (!yaml_document_append_sequence_item(builder->tree, *list, item))
      return OUT_OF_MEMORY();
  }
}

static bool has_key(const Builder *builder, int mapping, int key) {
  const yaml_node_t *node = node_of(builder, mapping);
  for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
       pair++)
    if (same(text_of(builder, pair->key), text_of(builder, key)))
      return true;
  return false;
}

static j3d_status add_pair(const Builder *builder, int mapping, yaml_node_pair_t pair) {
  const yaml_node_t *node = node_of(builder, mapping);
  if (node->data.mapping.pairs.top - node->data.mapping.pairs.start == YAML_MAX_KEYS)
    return FAIL_AT(builder, node->start_mark, "a mapping has more than the limit of %d keys", YAML_MAX_KEYS);
  return yaml_document_append_mapping_pair(builder->tree, mapping, pair.key, pair.value) ? J3D_OK
                                                                                         : OUT_OF_MEMORY();
}

static j3d_status merge_one(const Builder *builder, int mapping, int other) {
  const yaml_node_t *node = node_of(builder, other);
  if (node->type != YAML_MAPPING_NODE)
    return FAIL_AT(builder, node_of(builder, mapping)->start_mark,
                   "<<: expected a mapping or a list of them");
  for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
       pair++)
    if (!has_key(builder, mapping, pair->key))
      TRY(add_pair(builder, mapping, *pair));
  return J3D_OK;
}

/* A mapping's own keys come first, and then those of the earlier of the others. */
static j3d_status merge(const Builder *builder, int mapping, int others) {
  const yaml_node_t *node = node_of(builder, others);
  if (node->type != YAML_SEQUENCE_NODE)
    return merge_one(builder, mapping, others);
  for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
    TRY(merge_one(builder, mapping, *item));
  return J3D_OK;
}

static j3d_status build_key(Builder *builder, int depth, int *key) {
  if (builder->event.type != YAML_SCALAR_EVENT)
    return FAIL_HERE(builder, "expected a name as the key");
  TRY(build_node(builder, depth, key));
  if (builder->key_case == KEYS_IN_LOWER_CASE)
    make_lower_case(text_of(builder, *key));
  return J3D_OK;
}

static j3d_status build_mapping(Builder *builder, int depth, int *mapping) {
  TRY(place(builder, yaml_document_add_mapping(builder->tree, NULL, YAML_ANY_MAPPING_STYLE), mapping));
  int merged = 0;
  for (yaml_node_pair_t pair;;) {
    TRY(advance(builder));
    if (builder->event.type == YAML_MAPPING_END_EVENT)
      return merged ? merge(builder, *mapping, merged) : J3D_OK;
    TRY(build_key(builder, depth + 1, &pair.key));
    const bool merges = same(text_of(builder, pair.key), "<<");
    if (merges ? merged : has_key(builder, *mapping, pair.key))
      return FAIL_HERE(builder, "%s: the key is repeated", text_of(builder, pair.key));
    TRY(advance(builder));
    TRY(build_node(builder, depth + 1, merges ? &merged : &pair.value));
    if (!merges)
      TRY(add_pair(builder, *mapping, pair));
  }
}

static j3d_status unknown_alias(const Builder *builder, const char *name) {
  Text known = {0};
  for (int i = 0; i < builder->anchor_count; i++)
    text_printf(&known, " %s", builder->anchors[i].name);
  set_message("*%s names no anchor that ends before it", name);
  suggest_nearest(name, text_string(&known));
  text_free(&known);
  return blame(builder, builder->event.start_mark);
}

static j3d_status follow_alias(Builder *builder, int *node) {
  const char *name = (const char *)builder->event.data.alias.anchor;
  int index = builder->anchor_count - 1; /* a name may be used again */
  while (index >= 0 && !same(builder->anchors[index].name, name))
    index--;
  if (index < 0)
    return unknown_alias(builder, name);
  *node = builder->anchors[index].node;
  builder->values += builder->anchors[index].values;
  builder->aliased_values += builder->anchors[index].values;
  if (builder->aliased_values > YAML_MAX_ALIASED_VALUES)
    return FAIL_HERE(builder, "the aliases stand for more than the limit of %d values",
                     YAML_MAX_ALIASED_VALUES);
  return J3D_OK;
}

static const char *anchor_of(const yaml_event_t *event) {
  return (const char *)(event->type == YAML_SCALAR_EVENT           ? event->data.scalar.anchor
                        : event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.anchor
                                                                   : event->data.mapping_start.anchor);
}

/* From the present event to the node's last. An anchor counts from there, so nothing contains itself. */
static j3d_status build_node(Builder *builder, int depth, int *node) {
  const yaml_event_type_t type = builder->event.type;
  if (type == YAML_ALIAS_EVENT)
    return follow_alias(builder, node);
  if (type != YAML_SCALAR_EVENT && depth > YAML_MAX_DEPTH)
    return FAIL_HERE(builder, "lists and mappings nest deeper than the limit of %d", YAML_MAX_DEPTH);
  Anchor anchor = {0};
  if (anchor_of(&builder->event) && !FORMAT(anchor.name, "%s", anchor_of(&builder->event)))
    return FAIL_HERE(builder, "the name of the anchor &%s... is too long", anchor.name);
  const int64_t earlier_values = builder->values++;
  TRY(type == YAML_SCALAR_EVENT           ? build_scalar(builder, node)
      : type == YAML_SEQUENCE_START_EVENT ? build_list(builder, depth, node)
                                          : build_mapping(builder, depth, node));
  if (!*anchor.name)
    return J3D_OK;
  if (builder->anchor_count == YAML_MAX_ANCHORS)
    return FAIL_HERE(builder, "there are more than the limit of %d anchors", YAML_MAX_ANCHORS);
  anchor.node = *node;
  anchor.values = builder->values - earlier_values;
  builder->anchors[builder->anchor_count++] = anchor;
  return J3D_OK;
}

static j3d_status build_document(Builder *builder) {
  for (int root = 0; builder->event.type != YAML_STREAM_END_EVENT;) {
    TRY(advance(builder));
    if (builder->event.type != YAML_DOCUMENT_START_EVENT)
      continue;
    if (root)
      return FAIL_HERE(builder, "a second YAML document begins; keep one to a file");
    TRY(advance(builder));
    TRY(build_node(builder, 1, &root));
  }
  return J3D_OK;
}

j3d_status yaml_tree_build(const Resource *source, KeyCase key_case, yaml_document_t *tree) {
  Builder builder = {.source = source, .key_case = key_case, .tree = tree};
  if (!yaml_document_initialize(tree, NULL, NULL, NULL, true, true) ||
      !yaml_parser_initialize(&builder.parser))
    return OUT_OF_MEMORY();
  /* Left to detect the encoding, libyaml skips a byte order mark and also reads UTF-16. */
  yaml_parser_set_input_string(&builder.parser, (const unsigned char *)text_string(&source->text),
                               source->text.length);
  const j3d_status status = build_document(&builder);
  yaml_event_delete(&builder.event);
  yaml_parser_delete(&builder.parser);
  return status;
}
