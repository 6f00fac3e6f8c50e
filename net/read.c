/* From the JSON of docs/network-files.md to sizes, values and nodes. */
#include <inttypes.h>
#include <math.h>
#include <search.h>
#include <string.h>

#include "net/passes.h"

enum { MAX_NAME_BYTES = 255 };

typedef struct {
  Graph *graph;
  struct hsearch_data values; /* by name */
} Reader;

static j3d_status read_name(const json_t *given, const char *what, const char **name) {
  *name = json_string_value(given);
  REQUIRE(*name && **name && strlen(*name) <= MAX_NAME_BYTES, "%s must be a string of 1 to %d bytes", what,
          MAX_NAME_BYTES);
  for (const char *at = *name; *at; at++)
    REQUIRE((unsigned char)*at >= ' ', "%s has a control character", what);
  return J3D_OK;
}

static j3d_status read_list(const json_t *description, const char *key, int least, int most, int *count) {
  const json_t *list = json_object_get(description, key);
  *count = (int)min_i64((int64_t)json_array_size(list), INT32_MAX);
  REQUIRE(json_is_array(list) && *count >= least && *count <= most, "`%s` must be a list of %d to %d entries",
          key, least, most);
  return J3D_OK;
}

/* ---- Sizes ---- */

static j3d_status read_size(json_t *given, Size *size) {
  json_error_t error;
  json_int_t value, expected = 0, limit = 0;
  REQUIRE(is_word(size->name) && strlen(size->name) <= MAX_NAME_BYTES &&
              (*size->name < '0' || *size->name > '9'),
          "its name must be a C identifier");
  size->is_count = !json_object_get(given, "value");
  REQUIRE(!(size->is_count ? json_unpack_ex(given, &error, JSON_STRICT, "{s:I, s:I, s?I}", "capacity", &value,
                                            "expected", &expected, "limit", &limit)
                           : json_unpack_ex(given, &error, JSON_STRICT, "{s:I}", "value", &value)),
          "%s", error.text);
  REQUIRE(limit >= 0, "its `limit` is negative");
  size->value = value;
  size->expected = expected;
  size->limit = limit;
  return J3D_OK;
}

static int64_t scaled(int64_t rows, double scale) {
  return (int64_t)fmin(ceil((double)rows * scale), MAX_ROWS);
}

static j3d_status set_size(Size *size, const j3d_net_options *options) {
  const double scale = options->capacity_scale;
  Size set = *size;
  if (size->is_count && scale)
    set.value = scaled(size->value, scale), set.expected = scaled(size->expected, scale);
  for (const j3d_net_setting *setting = options->settings;
       setting && setting < options->settings + options->setting_count; setting++)
    if (same(setting->name, size->name))
      set.value = setting->value, set.expected = setting->expected ? setting->expected : size->expected;
  REQUIRE(!set.is_count || (set.value >= 1 && set.value <= MAX_ROWS && set.expected >= 0),
          "it has a capacity of %" PRId64 " and expects %" PRId64
          " rows, but a capacity must be from 1 to %d",
          set.value, set.expected, MAX_ROWS);
  size->value = set.limit ? min_i64(set.value, set.limit) : set.value;
  size->expected = set.is_count ? min_i64(max_i64(set.expected, 1), size->value) : set.value;
  return J3D_OK;
}

static j3d_status read_sizes(Graph *graph, json_t *sizes, const j3d_net_options *options) {
  const char *name;
  json_t *given;
  REQUIRE(!sizes || (json_is_object(sizes) && json_object_size(sizes) <= MAX_SIZES),
          "`sizes` must be an object with up to %d keys", MAX_SIZES);
  for (int i = 0; i < options->setting_count; i++)
    REQUIRE(options->settings[i].name && json_object_get(sizes, options->settings[i].name),
            "the network has no size `%s`", options->settings[i].name ? options->settings[i].name : "(NULL)");
  json_object_foreach(sizes, name, given) {
    Size *size = &graph->sizes[graph->size_count++];
    size->name = name;
    TRY_IN(read_size(given, size) ?: set_size(size, options), "size `%.255s`", name);
  }
  const Value counters = {.name = "counters",
                          .dtype = J3D_I32,
                          .rank = 2,
                          .shape = {graph->size_count, COUNTERS},
                          .is_external = true};
  return graph_add_value(graph, counters, &graph->counters);
}

/* ---- Values ---- */

static j3d_status define(Reader *reader, Value value, Value **defined) {
  ENTRY *entry;
  TRY(graph_add_value(reader->graph, value, defined));
  if (!hsearch_r((ENTRY){(char *)value.name, *defined}, ENTER, &entry, &reader->values))
    return OUT_OF_MEMORY();
  REQUIRE(entry->data == *defined, "the value '%s' is defined twice", value.name);
  return J3D_OK;
}

static j3d_status look_up(Reader *reader, const json_t *given, Value **value) {
  const char *name;
  ENTRY *entry;
  TRY(read_name(given, "a value's name", &name));
  REQUIRE(hsearch_r((ENTRY){(char *)name, NULL}, FIND, &entry, &reader->values),
          "'%s' is no input, weight or result of an earlier node", name);
  *value = entry->data;
  return (*value)->recipe ? value_check_shape(*value) : J3D_OK;
}

static j3d_status define_weight(Reader *reader, const Weight *weight) {
  Recipe *recipe;
  TRY(GRAPH_NEW(reader->graph, &recipe));
  recipe->weight = weight;
  Value value = {.name = weight->name,
                 .dtype = weight->dtype,
                 .rank = weight->rank,
                 .recipe = recipe,
                 .is_external = true};
  memcpy(value.shape, weight->shape, sizeof value.shape);
  return define(reader, value, &(Value *){NULL});
}

static j3d_status read_input(Reader *reader, json_t *given, Terminal *input) {
  Value value = {.must_be_dense = true};
  const json_t *shape = json_object_get(given, "shape");
  TRY(check_keys(given, "name dtype shape"));
  TRY(read_name(json_object_get(given, "name"), "`name`", &value.name));
  REQUIRE(is_among(string_at(given, "dtype"), "f16 bf16 f32 i32 i64"),
          "`dtype` must be f16, bf16, f32, i32 or i64");
  TRY(j3d_dtype_parse(string_at(given, "dtype"), &value.dtype));
  TRY(read_list(given, "shape", 0, J3D_MAX_RANK, &value.rank));
  if ((value.count = graph_find_count(reader->graph, json_array_get(shape, 0)))) {
    value.shape[0] = value.count->value;
    value.count->is_of_inputs = true;
  }
  for (int axis = value.count != NULL; axis < value.rank; axis++)
    TRY_IN(graph_evaluate(reader->graph, json_array_get(shape, axis), &value.shape[axis]), "`shape`");
  TRY(value_check_shape(&value));
  input->name = value.name;
  return define(reader, value, &input->value);
}

static j3d_status read_output(Reader *reader, json_t *given, Terminal *output) {
  TRY(check_keys(given, "name value"));
  TRY(read_name(json_object_get(given, "name"), "`name`", &output->name));
  return look_up(reader, json_object_get(given, "value"), &output->value);
}

/* ---- Nodes ---- */

/* A list gives a port for each entry. They are added last first, so that the node has them in order. */
static j3d_status read_ports_in(Reader *reader, Node *node, json_t *ports) {
  const char *argument;
  json_t *given;
  json_object_foreach(ports, argument, given) {
    const bool is_list = json_is_array(given) && same(argument, "inputs");
    for (size_t i = is_list ? json_array_size(given) : 1; i-- > 0;) {
      Port port = {.argument = argument};
      TRY(look_up(reader, is_list ? json_array_get(given, i) : given, &port.value));
      TRY(graph_add_port(reader->graph, node, port));
    }
  }
  return J3D_OK;
}

static j3d_status read_ports_out(Reader *reader, Node *node, json_t *ports) {
  const char *argument;
  json_t *given;
  json_object_foreach(ports, argument, given) {
    Value value = {.writer = node};
    Port port = {.argument = argument, .is_output = true};
    TRY(read_name(given, "a value's name", &value.name));
    TRY(define(reader, value, &port.value));
    TRY(graph_add_port(reader->graph, node, port));
  }
  return J3D_OK;
}

static j3d_status read_parts(Reader *reader, json_t *given, Node *node) {
  json_t *in = json_object_get(given, "in"), *out = json_object_get(given, "out"),
         *with = json_object_get(given, "with");
  REQUIRE((!in || json_is_object(in)) && json_is_object(out) && (!with || json_is_object(with)),
          "`in`, `out` and `with` must be objects");
  TRY(graph_keep(reader->graph, with ? json_copy(with) : json_object(), &node->with));
  TRY(read_ports_in(reader, node, in));
  return read_ports_out(reader, node, out);
}

static j3d_status read_node(Reader *reader, json_t *given, int index) {
  Graph *graph = reader->graph;
  Node *node;
  TRY(GRAPH_NEW(graph, &node));
  TRY_IN(check_keys(given, "name op in out with") ?: read_name(json_object_get(given, "name"), "`name`", &node->name)
                                                  ?: read_name(json_object_get(given, "op"), "`op`", &node->op), "node %d", index);
  TRY_IN_NODE(read_parts(reader, given, node), node);
  node->previous = graph->last_node;
  *(graph->last_node ? &graph->last_node->next : &graph->nodes) = node;
  graph->last_node = node;
  return J3D_OK;
}

static j3d_status read_values(Reader *reader, const json_t *description, const Safetensors *file) {
  Graph *graph = reader->graph;
  for (int i = 0; i < file->weight_count; i++)
    TRY(define_weight(reader, &file->weights[i]));
  for (int i = 0; i < graph->input_count; i++)
    TRY_IN(read_input(reader, json_array_get(json_object_get(description, "inputs"), i), &graph->inputs[i]),
           "input %d", i);
  for (int i = 0; i < graph->node_count; i++)
    TRY(read_node(reader, json_array_get(json_object_get(description, "nodes"), i), i));
  for (int i = 0; i < graph->output_count; i++)
    TRY_IN(
        read_output(reader, json_array_get(json_object_get(description, "outputs"), i), &graph->outputs[i]),
        "output %d", i);
  return J3D_OK;
}

j3d_status graph_read(Graph *graph, json_t *description, const Safetensors *file,
                      const j3d_net_options *options) {
  TRY(check_keys(description, "version sizes inputs nodes outputs extra"));
  TRY(read_list(description, "inputs", 1, MAX_INPUTS, &graph->input_count));
  TRY(read_list(description, "nodes", 0, MAX_NODES, &graph->node_count));
  TRY(read_list(description, "outputs", 1, MAX_OUTPUTS, &graph->output_count));
  TRY(read_sizes(graph, json_object_get(description, "sizes"), options));

  size_t names = file->weight_count + graph->input_count;
  for (int i = 0; i < graph->node_count; i++)
    names +=
        json_object_size(json_object_get(json_array_get(json_object_get(description, "nodes"), i), "out"));
  Reader reader = {.graph = graph};
  if (!hcreate_r(2 * names, &reader.values))
    return OUT_OF_MEMORY();
  const j3d_status status = read_values(&reader, description, file);
  hdestroy_r(&reader.values);
  return status;
}
