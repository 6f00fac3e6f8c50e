#include "ops/spconv/sample.h"

#include <inttypes.h>
#include <math.h>

#include <jit3d/ops/conv.h>
#include <jit3d/ops/conv_backward.h>

#include "ops/spconv/layer.h"
#include "ops/spconv/map.h"
#include "reference/conv.h"

/* The gradient's fields are the first of these. */
static int64_t dims_of(const void *problem) { return ((const j3d_conv_problem *)problem)->kernel.count; }

j3d_status layer_size_of_data(const void *problem, const j3d_tuning_data *data, int64_t *size) {
  const j3d_tensor *coords = &data->coords;
  if (!coords->rows)
    return FAIL(J3D_ERROR_UNSUPPORTED, "the data has no voxel coordinates");
  TRY(tensor_check("coords", coords, J3D_I32, ANY_EXTENT, ANY_EXTENT));
  if (coords->cols != dims_of(problem) && coords->cols != 1 + dims_of(problem))
    return FAIL(J3D_ERROR_UNSUPPORTED,
                "coordinates of %" PRId64 " columns do not suit a %" PRId64 "-D kernel", coords->cols,
                dims_of(problem));
  *size = coords->rows;
  return J3D_OK;
}

/* Their grid is the smallest that holds them. */
static j3d_status take_sites(Trial *trial, const Sample *sample) {
  const j3d_tensor *coords = &sample->data->coords;
  const int64_t dims = dims_of(sample->problem->values), first_column = 1 + dims - coords->cols;
  int32_t extents[1 + J3D_MAX_AXES] = {1};
  for (int64_t row = 0; row < coords->rows; row++)
    for (int64_t column = 0; column < coords->cols; column++) {
      const int32_t value = ((const int32_t *)coords->data)[row * tensor_stride(coords) + column];
      REQUIRE(value >= 0 && value < INT32_MAX,
              "row %" PRId64 " of the coordinates holds %d, which is outside any grid", row, value);
      extents[first_column + column] = (int32_t)max_i64(extents[first_column + column], value + 1);
    }
  const j3d_integers shape = {dims, {extents[1], extents[2], extents[3], extents[4]}};
  TRY(trial_set_integer(trial, "batch", extents[0]));
  TRY(trial_set(trial, (Setting){.name = "shape", .type = FIELD_INTEGERS, .value.integers = shape}));
  return trial_set(
      trial, (Setting){.name = "coords", .is_tensor = true, .tensor = *coords, .first_column = first_column});
}

static j3d_status shape_sample(Trial *trial, const Sample *sample, bool backward) {
  Layer layer;
  TRY(layer_from_problem(sample->problem, &layer));
  const Geometry geometry = geometry_for_tuning(&layer.window, backward);
  if (sample->most_bytes)
    TRY(map_measure(&geometry, WHOLE_MAP, sample->size, sample->size, &trial->foreseen_bytes, &(size_t){0}));
  return sample->data ? take_sites(trial, sample) : J3D_OK;
}

j3d_status conv_shape_sample(Trial *trial, const Sample *sample) {
  return shape_sample(trial, sample, false);
}
j3d_status gradient_shape_sample(Trial *trial, const Sample *sample) {
  return shape_sample(trial, sample, true);
}

static double error_unit(const j3d_run *run, const j3d_tensor *output, double terms) {
  const ConvCase layer = {.tf32 = ((const j3d_conv_problem *)run->problem)->dtype == J3D_TF32};
  return conv_error_unit(&layer, output->dtype, terms);
}

/* The sample's results are below 2, and typically a third. The second bound catches a small, steady error. */
void conv_tolerance(const j3d_run *run, const j3d_tensor *output, Tolerance *tolerance) {
  const double unit = error_unit(run, output, (double)((const j3d_conv_call *)run->call)->weight.cols);
  *tolerance = (Tolerance){unit * (2 + 8.0 / 3), 0, unit * 2 / 3, INFINITY};
}

/* The centre tap's sums are the largest: a product a site, each typically a third. */
void gradient_tolerance(const j3d_run *run, const j3d_tensor *output, Tolerance *tolerance) {
  const double sites = (double)((const j3d_conv_backward_call *)run->call)->outputs;
  const double typical = error_unit(run, output, sites) * sqrt(sites) / 3;
  *tolerance = (Tolerance){14 * typical, 0, 2 * typical, INFINITY};
}
