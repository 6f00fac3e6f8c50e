/* BEV pooling as the tuner sees it: both passes over the user's cells or a generated camera rig, with the map
 * ready. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/tooling.h>

#include "ops/bev/bev.h"
#include "reference/bev.h"
#include "reference/frustum.h"
#include "reference/values.h"

/* Each input has an output of its shape: the grid's gradient the grid, and the others their gradients. */
enum { GRID, FEATURES, DEPTH, TENSORS };

typedef struct {
  Sample base;
  Pooling pooling;
  int32_t *cells; /* each point's, or -1; on the host */
  j3d_bev_map map;
  j3d_bev_source source;
  j3d_tensor inputs[TENSORS], outputs[TENSORS];
  void *values[TENSORS]; /* the inputs, on the host */
} BevSample;

static int64_t elements(const j3d_tensor *tensor) { return tensor->rows * tensor->cols; }

/* Where an output starts in the tuner's one buffer. */
static size_t output_offset(const BevSample *sample, int which) {
  Arena arena = {0};
  for (int i = 0; i < which; i++)
    arena_take(&arena, 1, tensor_bytes(&sample->inputs[i]));
  return arena.used;
}

static j3d_bev_map map_of_data(const j3d_tuning_data *data) {
  return (j3d_bev_map){.batch = data->grid[0],
                       .z = data->grid[1],
                       .x = data->grid[2],
                       .y = data->grid[3],
                       .points = data->cells.rows};
}

static j3d_status size_of_data(const Params *problem, const j3d_tuning_data *data, int64_t *size) {
  (void)problem;
  const j3d_bev_map map = map_of_data(data);
  *size = map.points;
  if (!*size)
    return FAIL(J3D_ERROR_UNSUPPORTED, "the data has no cells of a grid");
  REQUIRE(map.batch > 0 && map.z > 0 && map.x > 0 && map.y > 0 &&
              (double)map.batch * map.z * map.x * map.y <= INT32_MAX,
          "the grid is %d x %d x %d x %d, but must have from 1 to 2^31 - 1 cells", map.batch, map.z, map.x,
          map.y);
  return tensor_check("cells", &data->cells, J3D_I32, *size, 4);
}

static j3d_bev_map map_of_rig(int64_t size) {
  const Frustum frustum = frustum_generate(1, size);
  return (j3d_bev_map){.batch = 1,
                       .z = frustum.extent[2],
                       .x = frustum.extent[0],
                       .y = frustum.extent[1],
                       .points = frustum_points(&frustum),
                       .depths = frustum.depths,
                       .height = frustum.height,
                       .width = frustum.width};
}

static void shape_sample(BevSample *sample, const Params *problem, bool fused, int64_t size) {
  sample->pooling = pooling_of(sample->base.context, problem, fused);
  sample->map = sample->base.data ? map_of_data(sample->base.data) : map_of_rig(size);
  sample->inputs[GRID] = bev_grid_shape(&sample->pooling, &sample->map);
  sample->inputs[FEATURES] = bev_features_shape(&sample->pooling, &sample->map);
  sample->inputs[DEPTH] =
      (j3d_tensor){.dtype = sample->pooling.dtype, .rows = fused * sample->map.points, .cols = fused};
  sample->map.memory_bytes =
      bev_map_lay_out(&sample->map, bev_map_contents(&sample->pooling, J3D_BEV_BOTH_PASSES), &(BevMap){0});
  sample->source.workspace_bytes = bev_workspace_bytes(&sample->pooling, &sample->map);
  sample->base.output_bytes = output_offset(sample, TENSORS);
}

static size_t device_bytes(const Params *problem, bool fused, int64_t size) {
  BevSample sample = {0};
  shape_sample(&sample, problem, fused, size);
  return 2 * sample.base.output_bytes + sample.map.memory_bytes + sample.source.workspace_bytes +
         sample.map.points * 3 * sizeof(float);
}

static j3d_status upload_positions(BevSample *sample, int64_t size) {
  const Frustum frustum = frustum_generate(1, size);
  j3d_bev_source *source = &sample->source;
  for (int axis = 0; axis < 3; axis++) {
    source->lower[axis] = frustum.lower[axis];
    source->step[axis] = frustum.step[axis];
  }
  source->positions = (j3d_tensor){.dtype = J3D_F32, .rows = sample->map.points, .cols = 3};
  float *positions = frustum_positions(&frustum);
  sample->cells = frustum_cells(&frustum);
  const j3d_status status =
      positions && sample->cells
          ? device_copy_of(sample->base.context, positions, tensor_bytes(&source->positions),
                           sample->base.stream, &source->positions.data)
          : OUT_OF_MEMORY();
  free(positions);
  return status;
}

static int32_t cell_at(const j3d_bev_map *map, const int32_t *coords) {
  const int32_t x = coords[0], y = coords[1], z = coords[2], batch = coords[3];
  const bool is_inside =
      (x | y | z | batch) >= 0 && x < map->x && y < map->y && z < map->z && batch < map->batch;
  return is_inside ? ((batch * map->z + z) * map->x + x) * map->y + y : -1;
}

static j3d_status upload_cells(BevSample *sample, const j3d_tensor *given) {
  j3d_tensor *coords = &sample->source.coords;
  if (!(sample->cells = calloc(given->rows, sizeof *sample->cells)))
    return OUT_OF_MEMORY();
  for (int64_t row = 0; row < given->rows; row++)
    sample->cells[row] = cell_at(&sample->map, (const int32_t *)given->data + row * tensor_stride(given));
  *coords = (j3d_tensor){
      .dtype = J3D_I32, .rows = given->rows, .cols = given->cols, .row_stride = given->row_stride};
  const size_t bytes = ((given->rows - 1) * tensor_stride(given) + given->cols) * sizeof(int32_t);
  return device_copy_of(sample->base.context, given->data, bytes, sample->base.stream, &coords->data);
}

static j3d_status open_sample(Sample *base, const Params *problem, bool fused, int64_t size) {
  BevSample *sample = (BevSample *)base;
  Random random = {1};
  shape_sample(sample, problem, fused, size);
  TRY(j3d_malloc(base->context, base->output_bytes, &base->output));
  TRY(j3d_malloc(base->context, sample->map.memory_bytes, &sample->map.memory));
  TRY(j3d_malloc(base->context, sample->source.workspace_bytes, &sample->source.workspace));
  for (int i = 0; i < (fused ? TENSORS : DEPTH); i++) {
    j3d_tensor *input = &sample->inputs[i];
    sample->outputs[i] = *input;
    sample->outputs[i].data = (char *)base->output + output_offset(sample, i);
    if (!(sample->values[i] = values_random(&random, input->dtype, elements(input), 1)))
      return OUT_OF_MEMORY();
    TRY(device_copy_of(base->context, sample->values[i], tensor_bytes(input), base->stream, &input->data));
  }
  return base->data ? upload_cells(sample, &base->data->cells) : upload_positions(sample, size);
}

static void close_sample(Sample *base) {
  BevSample *sample = (BevSample *)base;
  j3d_free(base->context, base->output);
  j3d_free(base->context, sample->map.memory);
  j3d_free(base->context, sample->source.workspace);
  j3d_free(base->context, sample->source.positions.data);
  j3d_free(base->context, sample->source.coords.data);
  free(sample->cells);
  for (int i = 0; i < TENSORS; i++) {
    j3d_free(base->context, sample->inputs[i].data);
    free(sample->values[i]);
  }
}

static j3d_status prepare(Sample *base, const LoadedVariant *variant) {
  BevSample *sample = (BevSample *)base;
  return bev_map_build(&sample->pooling, variant, &sample->source, &sample->map, base->stream);
}

static j3d_status run(Sample *base, const LoadedVariant *variant) {
  const BevSample *sample = (const BevSample *)base;
  const j3d_bev_args args = {.features = sample->inputs[FEATURES],
                             .depth = sample->inputs[DEPTH],
                             .grid = sample->outputs[GRID],
                             .workspace = sample->source.workspace};
  const j3d_bev_gradients gradients = {
      .grid = sample->inputs[GRID], .features = sample->outputs[FEATURES], .depth = sample->outputs[DEPTH]};
  TRY(bev_forward(&sample->pooling, variant, &sample->map, &args, base->stream));
  return bev_backward(&sample->pooling, variant, &sample->map, &args, &gradients, base->stream);
}

/* ---- Checking ---- */

/* From an element's place in channel-last order to its place in memory. */
static int64_t stored_at(const BevSample *sample, int which, int64_t place) {
  const int channels = sample->pooling.channels;
  const int64_t cells = cell_count(&sample->map) / sample->map.batch, cell = place / channels;
  return which == GRID && sample->pooling.channels_first
             ? (cell / cells * channels + place % channels) * cells + cell % cells
             : place;
}

/* Terms are at most 1, so the order of a sum moves it far less than this, and a lost term more. */
static j3d_status check_value(const BevSample *sample, int which, int64_t place, double value,
                              double expected) {
  static const char *const NAMES[] = {"the grid", "the features' gradient", "the depths' gradient"};
  if (fabs(value - expected) <= 2e-3 + 2 * value_rounding(sample->pooling.dtype) * fabs(expected))
    return J3D_OK;
  return FAIL(J3D_ERROR_MISMATCH, "element %" PRId64 " of %s is %g, not %g", place, NAMES[which], value,
              expected);
}

static j3d_status compare(const Sample *base, const void *expected, const void *output) {
  const BevSample *sample = (const BevSample *)base;
  for (int which = 0; which < TENSORS; which++) {
    const size_t offset = output_offset(sample, which);
    const char *wanted = (const char *)expected + offset, *got = (const char *)output + offset;
    const j3d_tensor *shape = &sample->inputs[which];
    for (int64_t i = memcmp(wanted, got, tensor_bytes(shape)) == 0 ? elements(shape) : 0; i < elements(shape);
         i++)
      TRY(check_value(sample, which, i, value_load(shape->dtype, got, i),
                      value_load(shape->dtype, wanted, i)));
  }
  return J3D_OK;
}

static j3d_status check_with(const BevSample *sample, const void *output, float *const *inputs,
                             double *const *expected) {
  for (int which = 0; which < TENSORS; which++)
    for (int64_t i = 0; i < elements(&sample->inputs[which]); i++)
      inputs[which][i] =
          (float)value_load(sample->pooling.dtype, sample->values[which], stored_at(sample, which, i));
  const j3d_bev_map *map = &sample->map;
  const BevCase bev = {map->points,   cell_count(map),         sample->pooling.channels,
                       sample->cells, inputs[FEATURES],        sample->pooling.fused ? inputs[DEPTH] : NULL,
                       map->depths,   map->height * map->width};
  bev_reference(&bev, expected[GRID], NULL);
  bev_reference_backward(&bev, inputs[GRID], expected[FEATURES], expected[DEPTH]);
  for (int which = 0; which < TENSORS; which++) {
    const char *got = (const char *)output + output_offset(sample, which);
    for (int64_t i = 0; i < elements(&sample->inputs[which]); i++)
      TRY(check_value(sample, which, i, value_load(sample->pooling.dtype, got, stored_at(sample, which, i)),
                      expected[which][i]));
  }
  return J3D_OK;
}

static j3d_status check_against_reference(const Sample *base, const void *output) {
  const BevSample *sample = (const BevSample *)base;
  float *inputs[TENSORS];
  double *expected[TENSORS];
  bool has_memory = true;
  for (int i = 0; i < TENSORS; i++) {
    inputs[i] = calloc(elements(&sample->inputs[i]) + 1, sizeof(float));
    expected[i] = calloc(elements(&sample->inputs[i]) + 1, sizeof(double));
    has_memory &= inputs[i] && expected[i];
  }
  const j3d_status status = has_memory ? check_with(sample, output, inputs, expected) : OUT_OF_MEMORY();
  for (int i = 0; i < TENSORS; i++) {
    free(inputs[i]);
    free(expected[i]);
  }
  return status;
}

static size_t plain_bytes(const Params *problem, int64_t size) { return device_bytes(problem, false, size); }
static size_t fused_bytes(const Params *problem, int64_t size) { return device_bytes(problem, true, size); }
static j3d_status open_plain(Sample *base, const Params *problem, int64_t size) {
  return open_sample(base, problem, false, size);
}
static j3d_status open_fused(Sample *base, const Params *problem, int64_t size) {
  return open_sample(base, problem, true, size);
}

#define BOTH_FORMS                                                                                           \
  .fields = BEV_FIELDS, .field_count = BEV_FIELD_COUNT, .typical_size = 1 << 18,                             \
  .largest_size = MAX_BEV_POINTS, .tunes_every_request = true, .sample_struct_bytes = sizeof(BevSample),     \
  .close_sample = close_sample, .prepare = prepare, .run = run,                                              \
  .check_against_reference = check_against_reference, .compare = compare

const Operation BEV = {.name = "bev",
                       .list_requests = bev_requests,
                       .sample_device_bytes = plain_bytes,
                       .size_of_data = size_of_data,
                       .open_sample = open_plain,
                       BOTH_FORMS};
const Operation BEV_FUSED = {.name = "bev_fused",
                             .list_requests = bev_fused_requests,
                             .sample_device_bytes = fused_bytes,
                             .open_sample = open_fused,
                             BOTH_FORMS};
