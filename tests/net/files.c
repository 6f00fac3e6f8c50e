#include "tests/net/files.h"

#include <math.h>
#include <stdarg.h>

#include "reference/values.h"

json_t *json_of(const char *format, ...) {
  char text[4096];
  va_list values;
  va_start(values, format);
  vsnprintf(text, sizeof text, format, values);
  va_end(values);
  for (char *at = text; (at = strchr(at, '\''));)
    *at = '"';
  json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
  cr_assert(json, "%s", text);
  return json;
}

Draft draft_open(j3d_dtype dtype, const char *sizes, const char *inputs) {
  return (Draft){
      json_of("{'version': 1, 'sizes': {%s}, 'inputs': [%s], 'nodes': [], 'outputs': []}", sizes, inputs),
      json_object(), .random = {7}, .dtype = dtype};
}

const char *draft_weight(Draft *draft, const char *name, j3d_dtype dtype, const char *shape, double least,
                         double most) {
  json_t *extents = json_of("[%s]", shape);
  const size_t begin = draft->data.length;
  int64_t count = 1, element;
  for (size_t axis = 0; axis < json_array_size(extents); axis++)
    count *= json_integer_value(json_array_get(extents, axis));
  json_decref(extents);
  for (int64_t i = 0; i < count; i++) {
    value_store(dtype, &element, 0, least + (most - least) * random_unit(&draft->random));
    text_append(&draft->data, &element, j3d_dtype_bytes(dtype));
  }
  json_object_set_new(draft->header, name,
                      json_of("{'dtype': '%s', 'shape': [%s], 'data_offsets': [%zu, %zu]}",
                              dtype == J3D_F32   ? "F32"
                              : dtype == J3D_F16 ? "F16"
                                                 : "BF16",
                              shape, begin, draft->data.length));
  return name;
}

void draft_node_with(Draft *draft, const char *name, const char *op, const char *in, const char *out,
                     const char *with) {
  json_array_append_new(
      json_object_get(draft->description, "nodes"),
      json_of("{'name': '%s', 'op': '%s', 'in': {%s}, 'out': {%s}, 'with': {%s}}", name, op, in, out, with));
}

const char *draft_node(Draft *draft, const char *name, const char *op, const char *in, const char *with) {
  draft_node_with(draft, name, op, in, text_of("'output': '%s'", name), with);
  return name;
}

const char *draft_conv(Draft *draft, const char *name, const char *map, const char *input, int kernel, int in,
                       int out, const char *with) {
  const double bound = 1 / sqrt(kernel * in);
  const char *weight =
      draft_weight(draft, text_of("%s.weight", name), draft->dtype,
                   text_of("%d, %d, %d, %d, %d", out, kernel, kernel, kernel, in), -bound, bound);
  return draft_node(draft, name, "conv",
                    text_of("'map': '%s', 'input': '%s', 'weight': '%s'", map, input, weight), with);
}

const char *draft_linear(Draft *draft, const char *name, const char *input, int in, int out) {
  const char *weight = draft_weight(draft, text_of("%s.weight", name), J3D_F32, text_of("%d, %d", out, in),
                                    -0.4, 0.4),
             *bias =
                 draft_weight(draft, text_of("%s.bias", name), draft->dtype, text_of("%d", out), -0.5, 0.5);
  return draft_node(draft, name, "linear",
                    text_of("'input': '%s', 'weight': '%s', 'bias': '%s'", input, weight, bias), "");
}

const char *draft_norm(Draft *draft, const char *input, int channels) {
  const char *scale =
                 draft_weight(draft, text_of("%s.scale", input), J3D_F32, text_of("%d", channels), 0.5, 1.5),
             *bias =
                 draft_weight(draft, text_of("%s.shift", input), J3D_F32, text_of("%d", channels), -0.5, 0.5);
  return draft_node(draft, text_of("%s.norm", input), "affine",
                    text_of("'input': '%s', 'scale': '%s', 'bias': '%s'", input, scale, bias), "");
}

const char *draft_relu(Draft *draft, const char *input) {
  return draft_node(draft, text_of("%s.relu", input), "activation", text_of("'input': '%s'", input),
                    "'function': 'relu'");
}

void draft_outputs(Draft *draft, const char *values) {
  for (int length; *values; values += length + (values[length] == ' ')) {
    length = (int)strcspn(values, " ");
    json_array_append_new(json_object_get(draft->description, "outputs"),
                          json_of("{'name': '%.*s', 'value': '%.*s'}", length, values, length, values));
  }
}

Text draft_bytes(const Draft *draft) {
  json_object_set_new(
      draft->header, "__metadata__",
      json_pack("{s:s}", "jit3d.network", keep(json_dumps(draft->description, JSON_COMPACT))));
  const char *header = keep(json_dumps(draft->header, JSON_COMPACT));
  Text file = {0};
  text_append(&file, &(uint64_t){strlen(header)}, sizeof(uint64_t));
  text_append(&file, header, strlen(header));
  text_append(&file, text_string(&draft->data), draft->data.length);
  keep(file.data);
  return file;
}

Text draft_close(Draft *draft) {
  const Text file = draft_bytes(draft);
  json_decref(draft->description);
  json_decref(draft->header);
  text_free(&draft->data);
  return file;
}

Text unet_file(j3d_dtype dtype) {
  static const char FINE[] = "'batch': 'batch', 'shape': [6, 8, 8]",
                    COARSE[] = "'batch': 'batch', 'shape': ['6 / 2', 4, 4]";
  Draft draft = draft_open(dtype,
                           "'batch': {'value': 2}, 'sites': {'expected': 60, 'capacity': 90}, 'coarse': "
                           "{'expected': 40, 'capacity': 70}",
                           text_of("{'name': 'features', 'dtype': '%s', 'shape': ['sites', 8]}, {'name': "
                                   "'coords', 'dtype': 'i32', 'shape': ['sites', 4]}",
                                   j3d_dtype_name(dtype)));
  Draft *d = &draft;
  draft_node_with(d, "map", "submanifold_map", "'coords': 'coords'", "'map': 'fine'", FINE);
  const char *skip = draft_relu(
      d, draft_norm(d, draft_conv(d, "stem", "fine", "features", 3, 8, 8, "'outputs': 'sites'"), 8));
  draft_node_with(d, "down.map", "strided_map", "'coords': 'coords'",
                  "'map': 'halving', 'out_coords': 'coarse_coords'",
                  text_of("%s, 'kernel': [2, 2, 2], 'stride': 2, 'capacity': 'coarse'", FINE));
  const char *down = draft_relu(d, draft_conv(d, "down", "halving", skip, 2, 8, 8, "'outputs': 'coarse'"));
  draft_node_with(d, "inner.map", "submanifold_map", "'coords': 'coarse_coords'", "'map': 'inner_map'",
                  COARSE);
  const char *inner =
      draft_norm(d, draft_conv(d, "inner", "inner_map", down, 3, 8, 8, "'outputs': 'coarse'"), 8);
  const char *block =
      draft_relu(d, draft_node(d, "block", "add", text_of("'input': '%s', 'other': '%s'", down, inner), ""));
  const char *up = draft_conv(d, "up", "halving", block, 2, 8, 8, "'outputs': 'sites', 'inverse': true");
  draft_node(d, "both", "concat", text_of("'inputs': ['%s', '%s']", up, skip), "");
  draft_node(d, "reduced", "sum_columns", "'input': 'both'", "'group': 2");
  draft_node_with(d, "map again", "submanifold_map", "'coords': 'coords'", "'map': 'fine again'", FINE);
  draft_conv(d, "merge", "fine again", "reduced", 3, 8, 8, "'outputs': 'sites'");
  draft_conv(d, "unused", "fine", "merge", 3, 8, 24, "'outputs': 'sites'");
  const char *last = draft_norm(d, draft_conv(d, "last", "fine", "merge", 3, 8, 8, "'outputs': 'sites'"), 8);
  const char *shortcut = draft_norm(d, draft_linear(d, "shortcut", "both", 16, 8), 8);
  draft_node(d, "sum", "add", text_of("'input': '%s', 'other': '%s'", last, shortcut), "");
  draft_node(d, "normed", "layer_norm", "'input': 'sum'", "'epsilon': 0.1");
  draft_node(d, "scores", "activation", "'input': 'normed'", "'function': 'tanh'");
  draft_node_with(d, "dense", "to_dense", text_of("'coords': 'coarse_coords', 'features': '%s'", block),
                  "'dense': 'volume'", text_of("%s, 'channels_first': 1", COARSE));
  draft_node(d, "turned", "permute", "'input': 'volume'", "'axes': [0, 1, 4, 2, 3]");
  draft_node(d, "bev", "reshape", "'input': 'turned'", "'shape': ['batch', -1, 3, 4]");
  draft_outputs(d, "scores bev coarse_coords coords");
  return draft_close(d);
}

Draft draft_open_on_scan(void) {
  Draft draft = draft_open(J3D_F16,
                           "'points': {'expected': 300, 'capacity': 20000}, 'voxels': {'expected': 200, "
                           "'capacity': 1000}, 'down': {'expected': 200, 'capacity': 800}",
                           "{'name': 'points', 'dtype': 'f32', 'shape': ['points', 4]}");
  draft_node_with(&draft, "voxelize", "voxelize", "'points': 'points'",
                  "'coords': 'coords', 'means': 'means'",
                  "'dtype': 'f16', 'voxel_size': [2, 2, 1], 'range_min': [0, -40, -3], 'range_max': [72, 40, "
                  "1], 'max_points': 5, 'with_sample': 1, 'max_voxels': 'voxels'");
  return draft;
}

Text detector_file(void) {
  Draft draft = draft_open_on_scan(), *d = &draft;
  draft_node_with(d, "stem.map", "submanifold_map", "'coords': 'coords'", "'map': 'fine'",
                  "'batch': 1, 'shape': [4, 40, 36]");
  const char *stem =
      draft_relu(d, draft_norm(d, draft_conv(d, "stem", "fine", "means", 3, 4, 8, "'outputs': 'voxels'"), 8));
  draft_node_with(d, "down.map", "strided_map", "'coords': 'coords'",
                  "'map': 'halving', 'out_coords': 'coarse'",
                  "'batch': 1, 'shape': [4, 40, 36], 'kind': 'regular', 'kernel': [2, 2, 2], 'stride': 2, "
                  "'capacity': 'down'");
  const char *down =
      draft_relu(d, draft_norm(d, draft_conv(d, "down", "halving", stem, 2, 8, 8, "'outputs': 'down'"), 8));
  draft_node_with(d, "dense", "to_dense", text_of("'coords': 'coarse', 'features': '%s'", down),
                  "'dense': 'volume'", "'batch': 1, 'shape': [2, 20, 18], 'channels_first': 1");
  draft_node(d, "bev", "reshape", "'input': 'volume'", "'shape': [1, -1, 20, 18]");
  draft_outputs(d, "bev");
  return draft_close(d);
}
