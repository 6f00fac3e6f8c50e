#include "tests/net/oracle.h"

#include <math.h>

#include "base/expression.h"
#include "reference/values.h"

typedef struct {
  Exact values[256];
  int count;
  Params parameters;
  const json_t *node;
} Oracle;

#define AT(matrix, row, column) (matrix)->at[(row) * (matrix)->columns + (column)]
#define FOR_EACH_CELL(matrix)                                                                                \
  for (int64_t row = 0; row < (matrix).rows; row++)                                                          \
    for (int64_t column = 0; column < (matrix).columns; column++)

Exact exact_matrix(int64_t rows, int64_t columns) {
  return (Exact){.rank = 2,
                 .shape = {rows, columns},
                 .rows = rows,
                 .columns = columns,
                 .at = keep(calloc(rows * columns + 1, sizeof(double)))};
}

static const Exact *named(const Oracle *oracle, const json_t *name) {
  for (int i = 0; name && i < oracle->count; i++)
    if (same(oracle->values[i].name, json_string_value(name)))
      return &oracle->values[i];
  return NULL;
}

static const json_t *part(const Oracle *oracle, const char *group, const char *key) {
  return json_object_get(json_object_get(oracle->node, group), key);
}
static const Exact *input(const Oracle *oracle, const char *argument) {
  return named(oracle, part(oracle, "in", argument));
}

static const Exact *give(Oracle *oracle, const char *argument, Exact value) {
  value.name = part(oracle, "out", argument) ? json_string_value(part(oracle, "out", argument)) : "";
  oracle->values[oracle->count] = value;
  return &oracle->values[oracle->count++];
}

/* An entry of a list, or the one number that stands for all. */
static double number(const Oracle *oracle, const json_t *scalars, const char *key, size_t index,
                     double otherwise) {
  const json_t *given = json_object_get(scalars, key);
  int64_t value;
  given = json_is_array(given) ? json_array_get(given, index) : given;
  if (!json_is_string(given))
    return json_is_true(given) ? 1 : given ? json_number_value(given) : otherwise;
  OK(expression_evaluate(json_string_value(given), &oracle->parameters, &value));
  return (double)value;
}

static double scalar(const Oracle *oracle, const char *key, size_t index) {
  return number(oracle, json_object_get(oracle->node, "with"), key, index, 0);
}

/* ---- Sites ---- */

static int64_t find_or_add(Exact *sites, const double site[4]) {
  int64_t row = 0;
  while (row < sites->rows && (AT(sites, row, 0) != site[0] || AT(sites, row, 1) != site[1] ||
                               AT(sites, row, 2) != site[2] || AT(sites, row, 3) != site[3]))
    row++;
  memcpy(&AT(sites, row, 0), site, 4 * sizeof *site);
  sites->rows += row == sites->rows;
  return row;
}

static void voxelize(Oracle *oracle) {
  const Exact *points = input(oracle, "points");
  Exact coords = exact_matrix(points->rows, 4), means = exact_matrix(points->rows, points->columns),
        kept = exact_matrix(points->rows, 1);
  coords.rows = 0;
  for (int64_t point = 0; point < points->rows; point++) {
    double site[4] = {0};
    for (int axis = 0; axis < 3; axis++)
      site[3 - axis] = floor((AT(points, point, axis) - scalar(oracle, "range_min", axis)) /
                             scalar(oracle, "voxel_size", axis));
    const int64_t row = find_or_add(&coords, site);
    for (int64_t column = 0; kept.at[row] < scalar(oracle, "max_points", 0) && column < means.columns;
         column++)
      AT(&means, row, column) += (AT(points, point, column) - AT(&means, row, column)) / (kept.at[row] + 1);
    kept.at[row]++;
  }
  means.rows = coords.rows;
  give(oracle, "coords", coords);
  give(oracle, "means", means);
}

/* Strided maps here have a kernel as large as their stride, so each input reaches one output. */
static void make_map(Oracle *oracle, bool is_strided) {
  const Exact *sites = input(oracle, "coords");
  Exact reached = exact_matrix(sites->rows, 4);
  reached.rows = 0;
  for (int64_t row = 0; is_strided && row < sites->rows; row++) {
    double site[4] = {AT(sites, row, 0)};
    for (int axis = 0; axis < 3; axis++)
      site[1 + axis] = floor(AT(sites, row, 1 + axis) / scalar(oracle, "stride", axis));
    find_or_add(&reached, site);
  }
  const Exact *out_sites = is_strided ? give(oracle, "out_coords", reached) : sites;
  give(oracle, "map",
       (Exact){.in_sites = sites, .out_sites = out_sites, .window = json_object_get(oracle->node, "with")});
}

/* The tap through which an input site feeds an output site, or -1. */
static int64_t tap_between(const Oracle *oracle, const Exact *map, int64_t in, int64_t out) {
  int64_t tap = AT(map->in_sites, in, 0) == AT(map->out_sites, out, 0) ? 0 : -1;
  for (int axis = 0; tap >= 0 && axis < 3; axis++) {
    const int64_t kernel = (int64_t)number(oracle, map->window, "kernel", axis, 3),
                  centre = map->in_sites == map->out_sites ? kernel / 2 : 0;
    const int64_t step = centre + (int64_t)(AT(map->in_sites, in, 1 + axis) -
                                            AT(map->out_sites, out, 1 + axis) *
                                                number(oracle, map->window, "stride", axis, 1));
    tap = step >= 0 && step < kernel ? tap * kernel + step : -1;
  }
  return tap;
}

static Exact convolve(const Oracle *oracle) {
  const Exact *map = input(oracle, "map"), *x = input(oracle, "input"), *weight = input(oracle, "weight");
  const bool is_inverse = scalar(oracle, "inverse", 0) != 0;
  const Exact y = exact_matrix((is_inverse ? map->in_sites : map->out_sites)->rows, weight->shape[0]);
  for (int64_t row = 0; row < y.rows; row++)
    for (int64_t source = 0; source < x->rows; source++) {
      const int64_t tap =
          is_inverse ? tap_between(oracle, map, row, source) : tap_between(oracle, map, source, row);
      for (int64_t i = 0; tap >= 0 && i < y.columns * x->columns; i++)
        AT(&y, row, i / x->columns) +=
            AT(weight, i / x->columns * (weight->rows / y.columns) + tap, i % x->columns) *
            AT(x, source, i % x->columns);
    }
  return y;
}

/* With the channels first. */
static Exact densify(const Oracle *oracle) {
  const Exact *sites = input(oracle, "coords"), *x = input(oracle, "features");
  const int64_t batch = (int64_t)scalar(oracle, "batch", 0), depth = (int64_t)scalar(oracle, "shape", 0),
                height = (int64_t)scalar(oracle, "shape", 1), width = (int64_t)scalar(oracle, "shape", 2);
  Exact y = exact_matrix(batch * x->columns * depth * height, width);
  y.rank = 5;
  memcpy(y.shape, (int64_t[]){batch, x->columns, depth, height, width}, sizeof(int64_t[5]));
  FOR_EACH_CELL(*x) {
    const int64_t plane =
        ((int64_t)AT(sites, row, 0) * x->columns + column) * depth + (int64_t)AT(sites, row, 1);
    AT(&y, plane * height + (int64_t)AT(sites, row, 2), (int64_t)AT(sites, row, 3)) = AT(x, row, column);
  }
  return y;
}

/* ---- Rows ---- */

static Exact permute(const Oracle *oracle, const Exact *x) {
  const Exact y = exact_matrix(x->rows * x->columns, 1);
  for (int64_t i = 0; i < y.rows; i++) {
    int64_t place[J3D_MAX_RANK] = {0}, rest = i, target = 0;
    for (int axis = x->rank - 1; axis >= 0; rest /= x->shape[axis--])
      place[axis] = rest % x->shape[axis];
    for (int axis = 0; axis < x->rank; axis++)
      target =
          target * x->shape[(int)scalar(oracle, "axes", axis)] + place[(int)scalar(oracle, "axes", axis)];
    y.at[target] = x->at[i];
  }
  return y;
}

static Exact concatenate(const Oracle *oracle) {
  const json_t *names = part(oracle, "in", "inputs");
  int64_t columns = 0;
  for (size_t i = 0; i < json_array_size(names); i++)
    columns += named(oracle, json_array_get(names, i))->columns;
  const Exact y = exact_matrix(named(oracle, json_array_get(names, 0))->rows, columns);
  for (size_t i = json_array_size(names); i-- > 0;) {
    const Exact *x = named(oracle, json_array_get(names, i));
    columns -= x->columns;
    FOR_EACH_CELL(*x)
    AT(&y, row, columns + column) = AT(x, row, column);
  }
  return y;
}

static double factor(const Oracle *oracle, const char *argument, int64_t column, double otherwise) {
  const Exact *weight = input(oracle, argument);
  return weight ? weight->at[column % weight->rows] : otherwise;
}

/* One element of a node that works on each row of `input` alone, before any scale and bias. */
static double element(const Oracle *oracle, const char *op, const double *x, int64_t columns, int64_t row,
                      int64_t column) {
  const Exact *other = input(oracle, "other"), *weight = input(oracle, "weight");
  const int64_t group = (int64_t)scalar(oracle, "group", 0);
  double sum = 0, squares = 0;
  if (other)
    return same(op, "add")        ? x[column] + AT(other, row, column % other->columns)
           : same(op, "subtract") ? x[column] - AT(other, row, column % other->columns)
                                  : x[column] * AT(other, row, column % other->columns);
  if (same(op, "activation"))
    return same(json_string_value(part(oracle, "with", "function")), "relu") ? fmax(x[column], 0)
                                                                             : tanh(x[column]);
  if (same(op, "columns"))
    return x[(int)scalar(oracle, "indices", column)];
  if (same(op, "cast") || same(op, "affine"))
    return x[column];
  for (int64_t i = 0; i < columns; i++) {
    sum += weight ? AT(weight, column, i) * x[i] : !group || i / group == column ? x[i] : 0;
    squares += x[i] * x[i];
  }
  const double mean = sum / (double)columns;
  return same(op, "layer_norm") ? (x[column] - mean) / sqrt(squares / (double)columns - mean * mean +
                                                            scalar(oracle, "epsilon", 0))
                                : sum;
}

static Exact map_rows(const Oracle *oracle, const char *op, const Exact *x) {
  const Exact y =
      exact_matrix(x->rows, same(op, "linear")    ? input(oracle, "weight")->rows
                            : same(op, "columns") ? (int64_t)json_array_size(part(oracle, "with", "indices"))
                            : same(op, "sum_columns") ? x->columns / (int64_t)scalar(oracle, "group", 0)
                                                      : x->columns);
  FOR_EACH_CELL(y)
  AT(&y, row, column) =
      element(oracle, op, &AT(x, row, 0), x->columns, row, column) * factor(oracle, "scale", column, 1) +
      factor(oracle, "bias", column, 0);
  return y;
}

static Exact gather(const Exact *x, const Exact *indices) {
  const Exact y = exact_matrix(indices->rows, x->columns);
  FOR_EACH_CELL(y)
  AT(&y, row, column) = AT(x, (int64_t)indices->at[row], column);
  return y;
}

static Exact samples_of(const Exact *ends) {
  const Exact y = exact_matrix((int64_t)ends->at[ends->rows - 1], 1);
  for (int64_t i = 0; i < y.rows * ends->rows; i++)
    y.at[i % y.rows] += ends->at[i / y.rows] <= (double)(i % y.rows);
  return y;
}

static Exact average_samples(const Oracle *oracle) {
  const Exact *sites = input(oracle, "coords"), *x = input(oracle, "features");
  const Exact y = exact_matrix((int64_t)scalar(oracle, "batch", 0), x->columns),
              seen = exact_matrix(y.rows, y.columns);
  FOR_EACH_CELL(*x) {
    const int64_t sample = (int64_t)AT(sites, row, 0);
    AT(&y, sample, column) += (AT(x, row, column) - AT(&y, sample, column)) / ++AT(&seen, sample, column);
  }
  return y;
}

static void run_node(Oracle *oracle) {
  const char *op = json_string_value(json_object_get(oracle->node, "op"));
  const Exact *x = input(oracle, "input");
  if (same(op, "voxelize"))
    voxelize(oracle);
  else if (ends_with(op, "_map"))
    make_map(oracle, same(op, "strided_map"));
  else if (same(op, "to_dense"))
    give(oracle, "dense", densify(oracle));
  else if (same(op, "global_pool"))
    give(oracle, "pooled", average_samples(oracle));
  else
    give(oracle, "output",
         same(op, "conv")          ? convolve(oracle)
         : same(op, "concat")      ? concatenate(oracle)
         : same(op, "permute")     ? permute(oracle, x)
         : same(op, "reshape")     ? *x
         : same(op, "gather_rows") ? gather(x, input(oracle, "indices"))
         : same(op, "row_samples") ? samples_of(input(oracle, "ends"))
                                   : map_rows(oracle, op, x));
}

/* ---- The file ---- */

static Exact read_weight(const char *name, const json_t *entry, const char *data) {
  const json_t *shape = json_object_get(entry, "shape");
  const char *type = json_string_value(json_object_get(entry, "dtype"));
  const j3d_dtype dtype = same(type, "F32") ? J3D_F32 : same(type, "F16") ? J3D_F16 : J3D_BF16;
  const int64_t begin = json_integer_value(json_array_get(json_object_get(entry, "data_offsets"), 0)),
                bytes = json_integer_value(json_array_get(json_object_get(entry, "data_offsets"), 1)) - begin,
                columns = json_array_size(shape) > 1
                              ? json_integer_value(json_array_get(shape, json_array_size(shape) - 1))
                              : 1;
  const void *aligned = memcpy(keep(malloc(bytes)), data + begin, bytes);
  Exact weight = exact_matrix(bytes / (int64_t)j3d_dtype_bytes(dtype) / columns, columns);
  weight.name = name;
  weight.shape[0] = json_integer_value(json_array_get(shape, 0));
  for (int64_t i = 0; i < weight.rows * columns; i++)
    weight.at[i] = value_load(dtype, aligned, i);
  return weight;
}

void oracle_run(Text file, const Exact *inputs, Exact *outputs) {
  Oracle *oracle = keep(calloc(1, sizeof *oracle));
  const char *name;
  json_t *entry;
  size_t i, header_bytes;
  memcpy(&header_bytes, file.data, sizeof header_bytes);
  json_t *header = json_loadb(file.data + 8, header_bytes, 0, NULL),
         *description = json_loads(
             json_string_value(json_object_get(json_object_get(header, "__metadata__"), "jit3d.network")), 0,
             NULL);
  json_object_foreach(header, name, entry) if (!same(name, "__metadata__")) oracle->values[oracle->count++] =
      read_weight(name, entry, file.data + 8 + header_bytes);
  json_object_foreach(json_object_get(description, "sizes"), name, entry)
      OK(params_set_number(&oracle->parameters, name, json_integer_value(json_object_get(entry, "value"))));
  json_array_foreach(json_object_get(description, "inputs"), i, entry) {
    oracle->values[oracle->count] = inputs[i];
    oracle->values[oracle->count++].name = json_string_value(json_object_get(entry, "name"));
  }
  json_array_foreach(json_object_get(description, "nodes"), i, entry) {
    oracle->node = entry;
    run_node(oracle);
  }
  json_array_foreach(json_object_get(description, "outputs"), i, entry)
    outputs[i] = *named(oracle, json_object_get(entry, "value"));
  json_decref(description);
  json_decref(header);
}
