#include "cli/bench/backbone_file.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "formats/io/report.h"

typedef struct {
  json_t *header, *sizes, *nodes, *outputs;
  char *weights;
  size_t weight_bytes;
  bool has_failed;
} Writer;

static json_t *named(const char *kind, int index) { return json_sprintf("%s%d", kind, index); }

static json_t *axes(const int32_t *values) { return json_pack("[iii]", values[0], values[1], values[2]); }

static void append(Writer *writer, json_t *array, json_t *item) {
  writer->has_failed |= json_array_append_new(array, item) != 0;
}

static json_t *add_entry(Writer *writer, json_t *object, json_t *name, json_t *entry) {
  writer->has_failed |= json_object_set_new(object, json_string_value(name), entry) != 0;
  return name;
}

/* These two give the name. */
static json_t *add_weight(Writer *writer, json_t *name, const void *halves, json_t *shape, int64_t count) {
  const json_int_t begin = (json_int_t)writer->weight_bytes, end = begin + count * 2;
  char *weights = realloc(writer->weights, end);
  writer->has_failed |= !weights;
  if (weights) {
    memcpy((writer->weights = weights) + begin, halves, end - begin);
    writer->weight_bytes = end;
  }
  return add_entry(writer, writer->header, name,
                   json_pack("{sssos[II]}", "dtype", "F16", "shape", shape, "data_offsets", begin, end));
}

static json_t *add_level(Writer *writer, int level, json_int_t rows, json_int_t capacity) {
  return add_entry(writer, writer->sizes, named("rows", level),
                   json_pack("{sIsI}", "expected", rows, "capacity", capacity));
}

/* The loader merges the maps that are alike. A strided one has room for a quarter more outputs. */
static void add_map(Writer *writer, const ConvCase *layer, int index, int level) {
  const bool is_strided = layer->kind != J3D_SUBMANIFOLD;
  const int64_t outputs = layer->out_sites.count;
  append(writer, writer->nodes,
         json_pack("{soss s{so} s{soso*} s{sosiso ss*so*so*so*}}", "name", named("map", index), "op",
                   is_strided ? "strided_map" : "submanifold_map", "in", "coords", named("coords", level),
                   "out", "map", named("map", index), "out_coords",
                   is_strided ? named("coords", level + 1) : NULL, "with", "kernel", axes(layer->kernel),
                   "batch", layer->sites.batch, "shape", axes(layer->sites.shape), "kind",
                   is_strided ? "regular" : NULL, "stride", is_strided ? axes(layer->stride) : NULL,
                   "padding", is_strided ? axes(layer->padding) : NULL, "capacity",
                   is_strided ? add_level(writer, level + 1, outputs, outputs + outputs / 4) : NULL));
}

static void add_layer(Writer *writer, const ConvCase *layer, int index, int level) {
  const int in = layer->in_channels, out = layer->out_channels;
  const int32_t *kernel = layer->kernel;
  json_t *weight = add_weight(writer, named("weight", index), layer->weight,
                              json_pack("[iiiii]", out, kernel[0], kernel[1], kernel[2], in),
                              (int64_t)out * conv_case_taps(layer) * in),
         *scale = add_weight(writer, named("scale", index), layer->scale, json_pack("[i]", out), out),
         *bias = add_weight(writer, named("bias", index), layer->bias, json_pack("[i]", out), out);
  append(writer, writer->nodes,
         json_pack("{soss s{sososo} s{so} s{soso}}", "name", named("conv", index), "op", "conv", "in", "map",
                   named("map", index), "input", named("features", index), "weight", weight, "out", "output",
                   named("sums", index), "with", "kernel", axes(kernel), "outputs", named("rows", level)));
  append(writer, writer->nodes,
         json_pack("{soss s{sososo} s{so}}", "name", named("norm", index), "op", "affine", "in", "input",
                   named("sums", index), "scale", scale, "bias", bias, "out", "output",
                   named("normed", index)));
  append(writer, writer->nodes,
         json_pack("{soss s{so} s{so} s{ss}}", "name", named("relu", index), "op", "activation", "in",
                   "input", named("normed", index), "out", "output", named("features", index + 1), "with",
                   "function", "relu"));
}

static char *describe(Writer *writer, const ConvCase *layers, int count, bool shows_all) {
  json_t *rows = add_level(writer, 0, layers->sites.count, layers->sites.count);
  for (int index = 0, level = 0; index < count; index++) {
    add_map(writer, &layers[index], index, level);
    level += layers[index].kind != J3D_SUBMANIFOLD;
    add_layer(writer, &layers[index], index, level);
    if (shows_all || index == count - 1)
      append(writer, writer->outputs,
             json_pack("{soso}", "name", named("layer", index), "value", named("features", index + 1)));
  }
  json_t *network =
      json_pack("{si sOsOsO s[{sssss[Oi]}{sssss[oi]}]}", "version", 1, "sizes", writer->sizes, "nodes",
                writer->nodes, "outputs", writer->outputs, "inputs", "name", "features0", "dtype", "f16",
                "shape", rows, layers->in_channels, "name", "coords0", "dtype", "i32", "shape", rows, 4);
  char *text = json_dumps(network, JSON_COMPACT);
  json_decref(network);
  return text;
}

bool backbone_file_make(const ConvCase *layers, int count, bool shows_all, void **file, size_t *bytes) {
  Writer writer = {json_object(), json_object(), json_array(), json_array(), .has_failed = false};
  char *network = describe(&writer, layers, count, shows_all);
  writer.has_failed |=
      json_object_set_new(writer.header, "__metadata__", json_pack("{ss}", "jit3d.network", network)) != 0;
  const uint64_t header_bytes = json_dumpb(writer.header, NULL, 0, JSON_COMPACT);
  *bytes = sizeof header_bytes + header_bytes + writer.weight_bytes;
  char *made = *file = writer.has_failed ? NULL : malloc(*bytes);
  if (made) {
    memcpy(made, &header_bytes, sizeof header_bytes);
    json_dumpb(writer.header, made + sizeof header_bytes, header_bytes, JSON_COMPACT);
    memcpy(made + sizeof header_bytes + header_bytes, writer.weights, writer.weight_bytes);
  }
  free(network);
  free(writer.weights);
  json_decref(json_pack("[oooo]", writer.header, writer.sizes, writer.nodes, writer.outputs));
  return made || FAILED("out of memory");
}
