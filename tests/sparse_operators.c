/* The sparse-tensor operators against float64 loops and recorded results. Seeded values are small multiples
 * of 1/8, so sums are exact in f32, maxima tie often, and results must match exactly. */
#include <math.h>

#include <jit3d/sparse.h>

#include "reference/values.h"
#include "tests/jobs.h"
#include "tests/recorded.h"

/* ---- Tensors on the device ---- */

/* How the running test lays its tensors out and makes its calls. */
static struct {
  j3d_dtype dtype;
  int channels;
  int margin;        /* unused columns before each row */
  int spare_rows;    /* capacity past the rows in use, which are then counted on the device */
  bool in_a_graph;   /* captured while every count is zero, and replayed with the real ones */
  const char *fault; /* what j3d_check must say after each call on coordinates */
} setting;

static Random generator = {1};

static struct { int32_t *device, value; } row_counts[64];
static int row_counts_used;

static void *zeros(int64_t count, size_t item_bytes) { return keep(calloc(count + 1, item_bytes)); }

static double *eighths(int64_t count) {
  double *values = zeros(count, sizeof(double));
  for (int64_t i = 0; i < count; i++)
    values[i] = (random_below(&generator, 129) - 64) / 8.0;
  return values;
}

static void store(j3d_dtype dtype, void *array, int64_t index, double value) {
  if (dtype == J3D_I32)
    ((int32_t *)array)[index] = (int32_t)value;
  else
    value_store(dtype, array, index, value);
}

static size_t image_bytes(const j3d_tensor *tensor) {
  return (tensor->rows * tensor->row_stride + setting.margin) * j3d_dtype_bytes(tensor->dtype);
}

/* The tensor's memory if its first `rows` rows hold `values`, and all else is ones. */
static char *image_of(const j3d_tensor *tensor, const double *values, int64_t rows) {
  char *image = memset(zeros((int64_t)image_bytes(tensor), 1), 0xff, image_bytes(tensor));
  for (int64_t row = 0; row < rows; row++)
    for (int64_t col = 0; col < tensor->cols; col++)
      store(tensor->dtype, image, setting.margin + row * tensor->row_stride + col,
            values[row * tensor->cols + col]);
  return image;
}

/* `values` may be NULL. */
static j3d_tensor place(j3d_dtype dtype, const double *values, int64_t rows, int64_t spare_rows,
                        int64_t cols) {
  j3d_tensor tensor = {
      .dtype = dtype, .rows = rows + spare_rows, .cols = cols, .row_stride = cols + setting.margin};
  char *memory = on_device(image_of(&tensor, values, values ? rows : 0), image_bytes(&tensor));
  tensor.data = memory ? memory + setting.margin * j3d_dtype_bytes(dtype) : NULL;
  return tensor;
}

static j3d_tensor place_features(const double *values, int64_t rows) {
  return place(setting.dtype, values, rows, setting.spare_rows, setting.channels);
}

/* The first `rows` rows are `values`, rounded, and nothing else was written. */
static void expect(const char *label, const j3d_tensor *tensor, const double *values, int64_t rows) {
  const size_t item = j3d_dtype_bytes(tensor->dtype), bytes = image_bytes(tensor);
  const char *wanted = image_of(tensor, values, rows);
  const char *got = on_host(bytes ? (char *)tensor->data - setting.margin * item : NULL, bytes);
  int64_t i = 0;
  const int64_t count = (int64_t)(bytes / item);
  for (; i < count; i++) {
    const int64_t at = i - setting.margin;
    const bool is_written =
        at >= 0 && at < rows * tensor->row_stride && at % tensor->row_stride < tensor->cols;
    if (memcmp(got + i * item, wanted + i * item, item) != 0 &&
        !(is_written && tensor->dtype != J3D_I32 && isnan(value_load(tensor->dtype, got, i)) &&
          isnan(value_load(tensor->dtype, wanted, i))))
      break;
  }
  cr_assert_eq(i, count, "%s differs in row %ld of %ld, with %d channels of %s", label,
               (long)((i - setting.margin) / tensor->row_stride), (long)rows, setting.channels,
               j3d_dtype_name(setting.dtype));
}

/* ---- Sparse tensors on the host ---- */

typedef struct {
  Sites sites;
  double *features;
} Sparse;

static int64_t volume_of(const Sites *sites) {
  int64_t volume = 1;
  for (int axis = 0; axis < sites->dims; axis++)
    volume *= sites->shape[axis];
  return volume;
}

/* -1 outside the grid. */
static int64_t cell_at(const Sites *sites, int64_t row) {
  int64_t cell = 0;
  for (int column = 0; column <= sites->dims; column++) {
    const int32_t at = site_at(sites, row)[column], extent = column ? sites->shape[column - 1] : sites->batch;
    if (at < 0 || at >= extent)
      return -1;
    cell = cell * extent + at;
  }
  return cell;
}

static void move_to_cell(const Sites *sites, int64_t row, int64_t cell) {
  for (int axis = sites->dims - 1; axis >= 0; cell /= sites->shape[axis--])
    site_at(sites, row)[1 + axis] = (int32_t)(cell % sites->shape[axis]);
  site_at(sites, row)[0] = (int32_t)cell;
}

/* A fifth of the rows repeat another. With more than two samples, the second is empty. */
static Sparse random_sparse(int dims, int64_t count, int batch) {
  Sites sites = crowded_sites(&generator, dims, count);
  sites.batch = batch;
  for (int64_t row = 0; row < count; row++) {
    const int sample = random_below(&generator, batch);
    site_at(&sites, row)[0] = batch > 2 && sample == 1 ? 0 : sample;
    if (row % 5 == 4)
      move_to_cell(&sites, row, cell_at(&sites, random_below(&generator, (int)row)));
  }
  return (Sparse){sites, eighths(count * setting.channels)};
}

static double *coords_of(const Sites *sites) {
  double *coords = zeros(sites->count * (1 + sites->dims), sizeof(double));
  for (int64_t i = 0; i < sites->count * (1 + sites->dims); i++)
    coords[i] = sites->coords[i];
  return coords;
}

static j3d_sparse_tensor place_sparse(const Sparse *sparse) {
  const Sites *sites = &sparse->sites;
  j3d_sparse_tensor tensor = {
      place(J3D_I32, coords_of(sites), sites->count, setting.spare_rows, 1 + sites->dims),
      place_features(sparse->features, sites->count)};
  if (setting.spare_rows) {
    const int i = row_counts_used++;
    cr_assert_lt(i, COUNT_OF(row_counts));
    row_counts[i].value = (int32_t)sites->count;
    tensor.coords.device_rows = row_counts[i].device = on_device(&row_counts[i].value, 4);
  }
  return tensor;
}

static j3d_sparse_tensor place_result(int dims, int64_t capacity) {
  return (j3d_sparse_tensor){place(J3D_I32, NULL, capacity, 0, 1 + dims),
                             place(setting.dtype, NULL, capacity, 0, setting.channels)};
}

/* As much of `wanted` as fits, and the count that says so. */
static int64_t expect_result(const j3d_sparse_tensor *result, const int32_t *count, const Sparse *wanted) {
  const int64_t capacity = result->coords.rows,
                kept = wanted->sites.count < capacity ? wanted->sites.count : capacity;
  cr_assert_eq(*(int32_t *)on_host(count, 4), kept);
  expect("the coordinates", &result->coords, coords_of(&wanted->sites), kept);
  expect("the features", &result->features, wanted->features, kept);
  return kept;
}

/* ---- Making calls ---- */

typedef struct {
  j3d_sparse_plan *plan;
  void *workspace;
  size_t bytes;
} Planned;

static Planned plan_for(j3d_sparse_kind kind, const Sites *grid, int64_t capacity) {
  const j3d_sparse_desc desc = {sizeof desc, kind, setting.dtype, setting.channels, grid->dims};
  Planned planned;
  OK(j3d_sparse_plan_create(context, &desc, &planned.plan));
  OK(j3d_sparse_workspace_bytes(planned.plan, capacity, grid->batch, grid->shape, &planned.bytes));
  planned.workspace = on_device(NULL, planned.bytes);
  return planned;
}

/* The fields that the arguments of every forward call have. */
#define COMMON_ARGS(type, grid, planned)                                                                     \
  .size = sizeof(type), .batch = (grid)->batch,                                                              \
  .shape = {(grid)->shape[0], (grid)->shape[1], (grid)->shape[2], (grid)->shape[3]},                         \
  .workspace = (planned).workspace, .workspace_bytes = (planned).bytes

static void set_row_counts(bool real) {
  for (int i = 0; i < row_counts_used; i++)
    OK(j3d_upload(context, row_counts[i].device, &(int32_t){real ? row_counts[i].value : 0}, 4, NULL));
}

static j3d_stream stream;

static void begin_call(void) {
  if (!setting.in_a_graph)
    return;
  set_row_counts(false);
  OK(j3d_stream_create(context, &stream));
  OK(j3d_capture_begin(context, stream));
}

static void end_call(const char *fault) {
  if (setting.in_a_graph) {
    j3d_graph graph;
    OK(j3d_capture_end(context, stream, &graph));
    for (int replay = 0; replay < 3; replay++) {
      set_row_counts(replay > 0);
      OK(j3d_graph_launch(context, graph, stream));
      OK(j3d_stream_wait(context, stream));
    }
    j3d_graph_destroy(context, graph);
    j3d_stream_destroy(context, stream);
    stream = NULL;
  }
  if (fault)
    FAILS(j3d_check(context, NULL), J3D_ERROR_DATA, fault);
  else
    OK(j3d_check(context, NULL));
}

#define CALL(function, planned, args, fault)                                                                 \
  (begin_call(), OK(function((planned).plan, &(args), stream)), end_call(fault))

static const char *overflow_message(int64_t rows, int64_t capacity) {
  return rows > capacity ? text_of("has %ld rows, but the capacity given is %ld", (long)rows, (long)capacity)
                         : NULL;
}

/* ---- Each operator and its gradient against the reference ---- */

static void verify_pool(const Sparse *input, bool average) {
  const Sites *sites = &input->sites;
  const int64_t channels = setting.channels, batch = sites->batch;
  double *pooled = zeros(batch * channels, 8), *argmax = zeros(batch * channels, 8),
         *counts = zeros(batch, 8);
  for (int64_t i = 0; i < batch * channels; i++)
    argmax[i] = -1;
  for (int64_t row = 0; row < sites->count; row++) {
    if (cell_at(sites, row) < 0)
      continue;
    const int sample = site_at(sites, row)[0];
    counts[sample]++;
    for (int64_t c = 0, i = sample * channels; c < channels; c++, i++) {
      const double value = input->features[row * channels + c];
      if (average) {
        pooled[i] += value;
      } else if (argmax[i] < 0 || value > pooled[i] || (isnan(value) && !isnan(pooled[i]))) {
        pooled[i] = value;
        argmax[i] = (double)row;
      }
    }
  }
  for (int64_t i = 0; average && i < batch * channels; i++)
    pooled[i] = (float)(pooled[i] / fmax(counts[i / channels], 1));

  const Planned planned = plan_for(average ? J3D_SPARSE_GLOBAL_AVERAGE : J3D_SPARSE_GLOBAL_MAX, sites,
                                   sites->count + setting.spare_rows);
  j3d_global_pool_args args = {COMMON_ARGS(j3d_global_pool_args, sites, planned),
                               .sparse = place_sparse(input),
                               .pooled = place(setting.dtype, NULL, batch, 0, channels)};
  j3d_tensor *tallies = average ? &args.counts : &args.argmax;
  *tallies = place(J3D_I32, NULL, batch, 0, average ? 1 : channels);
  CALL(j3d_global_pool, planned, args, setting.fault);
  expect("pooled", &args.pooled, pooled, batch);
  expect("argmax or counts", tallies, average ? counts : argmax, batch);

  const double *incoming = eighths(batch * channels);
  double *gradient = zeros(sites->count * channels, 8);
  for (int64_t row = 0; row < sites->count; row++)
    for (int64_t c = 0; c < channels && cell_at(sites, row) >= 0; c++) {
      const int64_t sample = site_at(sites, row)[0], i = sample * channels + c;
      gradient[row * channels + c] = average                    ? (float)(incoming[i] / counts[sample])
                                     : argmax[i] == (double)row ? incoming[i]
                                                                : 0;
    }
  args.pooled = place(setting.dtype, incoming, batch, 0, channels);
  args.sparse.features = place_features(NULL, sites->count);
  args.workspace = NULL;
  CALL(j3d_global_pool_backward, planned, args, setting.fault);
  expect("the pooling's gradient", &args.sparse.features, gradient, sites->count);
  j3d_sparse_plan_destroy(planned.plan);
}

/* Gives the dense tensor that the device was found to hold. */
static double *verify_to_dense(const Sparse *input, bool channels_first) {
  const Sites *sites = &input->sites;
  const int64_t channels = setting.channels, volume = volume_of(sites), cells = sites->batch * volume;
  const int64_t rows = channels_first ? sites->batch * channels : cells, cols = cells * channels / rows;
  const double *incoming = eighths(cells * channels);
  double *dense = zeros(cells * channels, 8), *gradient = zeros(sites->count * channels, 8);
  bool *taken = zeros(cells, 1);
  for (int64_t row = 0; row < sites->count; row++) {
    const int64_t cell = cell_at(sites, row);
    if (cell < 0 || taken[cell])
      continue;
    taken[cell] = true;
    for (int64_t c = 0; c < channels; c++) {
      const int64_t i =
          channels_first ? (cell / volume * channels + c) * volume + cell % volume : cell * channels + c;
      dense[i] = input->features[row * channels + c];
      gradient[row * channels + c] = incoming[i];
    }
  }

  const Planned planned = plan_for(J3D_SPARSE_DENSE, sites, sites->count + setting.spare_rows);
  j3d_dense_args args = {COMMON_ARGS(j3d_dense_args, sites, planned), .sparse = place_sparse(input),
                         .channels_first = channels_first,
                         .dense = place(setting.dtype, NULL, rows, 0, cols)};
  CALL(j3d_to_dense, planned, args, setting.fault);
  expect("dense", &args.dense, dense, rows);
  args.dense = place(setting.dtype, incoming, rows, 0, cols);
  args.sparse.features = place_features(NULL, sites->count);
  CALL(j3d_to_dense_backward, planned, args, setting.fault);
  expect("the gradient of to_dense", &args.sparse.features, gradient, sites->count);
  j3d_sparse_plan_destroy(planned.plan);
  return dense;
}

static Sparse empty_like(const Sites *grid, int64_t room) {
  Sparse sparse = {*grid, zeros(room * setting.channels, 8)};
  sparse.sites.count = 0;
  sparse.sites.coords = zeros(room * (1 + grid->dims), 4);
  return sparse;
}

static Sparse verify_from_dense(const Sites *grid, const double *dense, int64_t capacity) {
  const int64_t channels = setting.channels, cells = grid->batch * volume_of(grid);
  Sparse wanted = empty_like(grid, cells);
  for (int64_t cell = 0; cell < cells; cell++) {
    bool is_occupied = false;
    for (int64_t c = 0; c < channels; c++)
      is_occupied |= dense[cell * channels + c] != 0;
    if (is_occupied) {
      memcpy(wanted.features + wanted.sites.count * channels, dense + cell * channels, channels * 8);
      move_to_cell(&wanted.sites, wanted.sites.count++, cell);
    }
  }
  const Planned planned = plan_for(J3D_SPARSE_DENSE, grid, capacity);
  const j3d_dense_args args = {
      COMMON_ARGS(j3d_dense_args, grid, planned), .sparse = place_result(grid->dims, capacity),
      .dense = place(setting.dtype, dense, cells, 0, channels), .count = on_device(NULL, 4)};
  CALL(j3d_from_dense, planned, args, overflow_message(wanted.sites.count, capacity));
  expect_result(&args.sparse, args.count, &wanted);
  j3d_sparse_plan_destroy(planned.plan);
  return wanted;
}

/* Adds `operand` to `sum`, and gives the row that each of its own joined. */
static double *add_to(Sparse *sum, const Sparse *operand) {
  double *places = zeros(operand->sites.count, 8);
  int64_t *cells = zeros(sum->sites.count + operand->sites.count, 8);
  for (int64_t row = 0; row < sum->sites.count; row++)
    cells[row] = cell_at(&sum->sites, row);
  for (int64_t row = 0; row < operand->sites.count; row++) {
    const int64_t cell = cells[sum->sites.count] = cell_at(&operand->sites, row);
    int64_t at = 0;
    while (cells[at] != cell)
      at++;
    places[row] = cell < 0 ? -1 : (double)at;
    if (cell < 0)
      continue;
    if (at == sum->sites.count)
      move_to_cell(&sum->sites, sum->sites.count++, cell);
    for (int c = 0; c < setting.channels; c++)
      sum->features[at * setting.channels + c] += operand->features[row * setting.channels + c];
  }
  return places;
}

static Sparse verify_add(const Sparse *a, const Sparse *b, int64_t capacity) {
  const int64_t channels = setting.channels, counts[] = {a->sites.count, b->sites.count};
  Sparse sum = empty_like(&a->sites, counts[0] + counts[1]);
  double *places[2];
  places[0] = add_to(&sum, a);
  places[1] = add_to(&sum, b);

  const Planned planned =
      plan_for(J3D_SPARSE_ADD, &a->sites, counts[0] + counts[1] + 2L * setting.spare_rows);
  const j3d_sparse_add_args args = {COMMON_ARGS(j3d_sparse_add_args, &a->sites, planned),
                                    .a = place_sparse(a),
                                    .b = place_sparse(b),
                                    .sum = place_result(a->sites.dims, capacity),
                                    .count = on_device(NULL, 4),
                                    .a_places = place(J3D_I32, NULL, counts[0], setting.spare_rows, 1),
                                    .b_places = place(J3D_I32, NULL, counts[1], setting.spare_rows, 1)};
  CALL(j3d_sparse_add, planned, args,
       setting.fault ? setting.fault : overflow_message(sum.sites.count, capacity));
  const int64_t kept = expect_result(&args.sum, args.count, &sum);

  const double *incoming = eighths(kept * channels);
  for (int i = 0; i < 2; i++) {
    double *gradient = zeros(counts[i] * channels, 8);
    for (int64_t row = 0; row < counts[i]; row++)
      if (places[i][row] >= (double)kept)
        places[i][row] = -1;
      else if (places[i][row] >= 0)
        memcpy(gradient + row * channels, incoming + (int64_t)places[i][row] * channels, channels * 8);
    j3d_sparse_add_backward_args back = {sizeof back, place_features(incoming, kept),
                                         i ? args.b_places : args.a_places, place_features(NULL, counts[i])};
    back.places.device_rows = (i ? args.b : args.a).coords.device_rows;
    expect("places", &back.places, places[i], counts[i]);
    CALL(j3d_sparse_add_backward, planned, back, NULL);
    expect("the sum's gradient", &back.gradient, gradient, counts[i]);
  }
  j3d_sparse_plan_destroy(planned.plan);
  return sum;
}

static Sparse slice(Sparse whole, int64_t first, int64_t count) {
  whole.features += first * setting.channels;
  whole.sites.coords = site_at(&whole.sites, first);
  whole.sites.count = count;
  return whole;
}

static void verify_all(Sparse input) {
  const int64_t count = input.sites.count;
  const Sparse a = slice(input, 0, count / 3), b = slice(input, count / 3, count - count / 3);
  verify_pool(&input, false);
  verify_pool(&input, true);
  verify_to_dense(&input, true);
  verify_from_dense(&input.sites, verify_to_dense(&input, false), count);
  verify_add(&a, &b, count);
}

static void use(j3d_dtype dtype, int channels) {
  setting.dtype = dtype;
  setting.channels = channels;
}

/* ---- Seeded cases. Most share f16, 72 channels and 3 dimensions, since each choice costs compiles. ---- */

ON_EVERY_MACHINE(sparse, interleaved_samples_with_repeats) {
  use(J3D_F16, 72);
  verify_all(random_sparse(3, 1300, 3));
}

ON_GPU_AND_HOST(sparse, other_dtypes_widths_and_dimensions) {
  use(J3D_BF16, 22);
  verify_all(random_sparse(4, 600, 2));
  use(J3D_F32, 1);
  verify_all(random_sparse(1, 2200, 1));
}

ON_GPU_AND_HOST(sparse, strided_and_unaligned_tensors) {
  use(J3D_F16, 72);
  for (setting.margin = 1; setting.margin <= 8; setting.margin += 7)
    verify_all(random_sparse(3, 200, 2));
}

ON_EVERY_MACHINE(sparse, planes_on_and_off_16_bytes) {
  use(J3D_F16, 72);
  Sparse input = random_sparse(3, 300, 2);
  for (int width = 15; width <= 16; width++) {
    memcpy(input.sites.shape, (int32_t[]){9, 11, width}, 12);
    verify_to_dense(&input, true);
  }
}

ON_GPU_AND_HOST(sparse, empty_tensors) {
  use(J3D_F16, 72);
  for (setting.spare_rows = 0; setting.spare_rows <= 3; setting.spare_rows += 3) {
    verify_all(random_sparse(3, 0, 2));
    const Sparse some = random_sparse(3, 9, 2), none = slice(some, 0, 0);
    verify_add(&some, &none, 9);
    verify_add(&none, &some, 9);
  }
}

ON_GPU_AND_HOST(sparse, graphs_follow_counts_on_the_device) {
  use(J3D_F16, 72);
  setting.spare_rows = 70;
  setting.in_a_graph = true;
  verify_all(random_sparse(3, 100, 2));
}

ON_GPU_AND_HOST(sparse, a_count_past_the_capacity_is_clamped_and_reported) {
  use(J3D_F16, 72);
  const Sparse input = random_sparse(3, 20, 2);
  const Planned pool = plan_for(J3D_SPARSE_GLOBAL_AVERAGE, &input.sites, 20);
  j3d_global_pool_args args = {COMMON_ARGS(j3d_global_pool_args, &input.sites, pool),
                               .sparse = place_sparse(&input), .pooled = place_features(NULL, 2),
                               .counts = place(J3D_I32, NULL, 2, 0, 1)};
  args.sparse.coords.device_rows = on_device(&(int32_t){21}, 4);
  CALL(j3d_global_pool, pool, args, "is 21, but the tensor holds 0 to 20 rows");
  const int32_t *counts = on_host(args.counts.data, 8);
  cr_assert_eq(counts[0] + counts[1], 20);
  CALL(j3d_global_pool_backward, pool, args, "is 21, but the tensor holds 0 to 20 rows");
  j3d_sparse_plan_destroy(pool.plan);
}

ON_GPU_AND_HOST(sparse, sites_outside_the_grid_are_reported_and_left_out) {
  use(J3D_F16, 72);
  for (int batch = 1; batch <= 2; batch++) {
    const Sparse input = random_sparse(3, 60, batch);
    site_at(&input.sites, 7)[batch == 1 ? 2 : 0] = batch == 1 ? INT32_MIN : 2;
    setting.fault = batch == 1 ? "row 7 of the coordinates has -2147483648 in column 2"
                               : "row 7 of the coordinates has 2 in column 0";
    verify_all(input);
    site_at(&input.sites, 0)[0] = -1;
    site_at(&input.sites, 58)[3] = site_at(&input.sites, 59)[0] = INT32_MAX;
    setting.fault = "outside 0 to";
    verify_all(input);
  }
}

ON_GPU_AND_HOST(sparse, a_small_capacity_keeps_the_first_sites) {
  use(J3D_F16, 72);
  const Sparse input = random_sparse(3, 150, 2), a = slice(input, 0, 90), b = slice(input, 50, 100);
  const double *dense = verify_to_dense(&input, false);
  for (int capacity = 0; capacity <= 80; capacity += 80) {
    cr_assert_gt(verify_from_dense(&input.sites, dense, capacity).sites.count, capacity);
    cr_assert_gt(verify_add(&a, &b, capacity).sites.count, capacity);
  }
}

ON_GPU_AND_HOST(sparse, a_maximum_has_no_floor_and_keeps_nan) {
  use(J3D_F16, 72);
  const Sparse input = random_sparse(3, 700, 1);
  for (int64_t row = 0; row < 700; row++) {
    double *features = input.features + row * 72;
    features[0] = -1 - fabs(features[0]);
    features[1] = -INFINITY;
    features[2] = row % 300 == 299 ? NAN : INFINITY;
    features[3] = row % 2 ? 0.0 : -0.0;
  }
  verify_pool(&input, false);
}

ON_GPU_AND_HOST(sparse, many_samples_and_many_pieces) {
  use(J3D_F32, 1);
  const Sparse small_samples = random_sparse(1, 500, 260), one_sample = random_sparse(1, 17000, 1);
  verify_pool(&small_samples, true);
  verify_pool(&one_sample, false);
  verify_pool(&one_sample, true);
}

ON_GPU_AND_HOST(sparse, only_signed_zeros_are_empty) {
  use(J3D_F16, 72);
  const Sites grid = {.dims = 3, .batch = 1, .shape = {1, 2, 3}};
  double dense[6][72] = {{-0.0, -0.0}, {[71] = NAN}, {0}, {[9] = 0x1p-24}, {[70] = -0.0}, {-1}};
  cr_assert_eq(verify_from_dense(&grid, (const double *)dense, 6).sites.count, 3);
}

ON_GPU_AND_HOST(sparse, cells_past_32_bits_stay_distinct) {
  use(J3D_F16, 72);
  Sparse input = random_sparse(3, 80, 2);
  for (int axis = 0; axis < 3; axis++)
    input.sites.shape[axis] = 1 << 20;
  const Sparse b = slice(input, 30, 50);
  verify_add(&input, &b, 80);
}

/* Sums of these values round, so their order shows. Optional outputs are left out. */
ON_GPU_AND_HOST(sparse, sums_give_the_same_bits_on_every_run) {
  enum { ROWS = 2400, CELLS = 16 };
  use(J3D_F32, 1);
  const Sparse input = random_sparse(1, ROWS, 2);
  for (int row = 0; row < ROWS; row++) {
    site_at(&input.sites, row)[1] %= CELLS / 2;
    input.features[row] = random_between(&generator, -100, 100);
  }
  const Planned pool = plan_for(J3D_SPARSE_GLOBAL_AVERAGE, &input.sites, ROWS),
                add = plan_for(J3D_SPARSE_ADD, &input.sites, 2L * ROWS);
  const j3d_sparse_tensor sparse = place_sparse(&input);
  const j3d_global_pool_args pool_args = {COMMON_ARGS(j3d_global_pool_args, &input.sites, pool),
                                          .sparse = sparse, .pooled = place_features(NULL, 2)};
  const j3d_sparse_add_args add_args = {COMMON_ARGS(j3d_sparse_add_args, &input.sites, add), .a = sparse,
                                        .b = sparse, .sum = place_result(1, CELLS),
                                        .count = on_device(NULL, 4)};
  const void *averages[3], *sums[3];
  for (int run = 0; run < 3; run++) {
    CALL(j3d_global_pool, pool, pool_args, NULL);
    CALL(j3d_sparse_add, add, add_args, NULL);
    averages[run] = on_host(pool_args.pooled.data, sizeof(float[2]));
    sums[run] = on_host(add_args.sum.features.data, sizeof(float[CELLS]));
    cr_assert_arr_eq(averages[run], averages[0], sizeof(float[2]));
    cr_assert_arr_eq(sums[run], sums[0], sizeof(float[CELLS]));
  }
  cr_assert(isfinite(*(const float *)averages[0]) && isfinite(*(const float *)sums[0]));
  j3d_sparse_plan_destroy(pool.plan);
  j3d_sparse_plan_destroy(add.plan);
}

/* ---- Large tensors ---- */

Test(full_size, sparse_operators_gpu) {
  open_machine("gpu");
  use(J3D_F16, 72);
  verify_all(random_sparse(3, 60000, 5));
  use(J3D_BF16, 1000);
  verify_all(random_sparse(2, 3000, 1));
  use(J3D_F32, 4);
  const Sparse one_sample = random_sparse(3, 2000000, 1);
  verify_pool(&one_sample, false);
  verify_pool(&one_sample, true);
}

/* Sends features to a dense tensor and back, then reuses its memory for rows that lie far apart. */
static void verify_far_offsets(int32_t side) {
  enum { ROWS = 50, CHANNELS = 72 };
  use(J3D_F16, CHANNELS);
  Sparse input = random_sparse(3, ROWS, 2);
  memcpy(input.sites.shape, (int32_t[]){side, side, side}, 12);
  const Sites *sites = &input.sites;
  const int64_t volume = volume_of(sites), cells = 2 * volume, step = cells / ROWS;
  for (int row = 0; row < ROWS; row++)
    move_to_cell(sites, row, cells - 1 - (ROWS - 1 - row) * step);
  uint16_t *memory = on_device(NULL, cells * CHANNELS * 2);
  const Planned dense = plan_for(J3D_SPARSE_DENSE, sites, ROWS), add = plan_for(J3D_SPARSE_ADD, sites, ROWS),
                pool = plan_for(J3D_SPARSE_GLOBAL_MAX, sites, ROWS);
  j3d_dense_args args = {COMMON_ARGS(j3d_dense_args, sites, dense), .count = on_device(NULL, 4)};
  for (args.channels_first = 1; args.channels_first >= 0; args.channels_first--) {
    const int64_t rows = args.channels_first ? 2L * CHANNELS : cells;
    args.dense =
        (j3d_tensor){.data = memory, .dtype = J3D_F16, .rows = rows, .cols = cells * CHANNELS / rows};
    args.sparse = place_sparse(&input);
    CALL(j3d_to_dense, dense, args, NULL);
    cr_assert_eq(value_load(J3D_F16, on_host(memory + cells * CHANNELS - 1, 2), 0),
                 input.features[ROWS * CHANNELS - 1]);
    args.sparse.features = place_features(NULL, ROWS);
    CALL(j3d_to_dense_backward, dense, args, NULL);
    expect("the gathered features", &args.sparse.features, input.features, ROWS);
  }
  args.channels_first = 0;
  args.sparse = place_result(3, ROWS);
  CALL(j3d_from_dense, dense, args, NULL);
  expect_result(&args.sparse, args.count, &input);

  j3d_sparse_tensor spread = args.sparse;
  spread.features.data = memory + cell_at(sites, 0) * CHANNELS;
  spread.features.row_stride = step * CHANNELS;
  const j3d_sparse_add_args add_args = {COMMON_ARGS(j3d_sparse_add_args, sites, add), .a = spread,
                                        .b = place_result(3, 0), .sum = place_result(3, ROWS),
                                        .count = args.count};
  CALL(j3d_sparse_add, add, add_args, NULL);
  expect_result(&add_args.sum, add_args.count, &input);

  const void *maxima[2];
  for (int i = 0; i < 2; i++) {
    const j3d_global_pool_args pool_args = {COMMON_ARGS(j3d_global_pool_args, sites, pool),
                                            .sparse = i ? spread : args.sparse,
                                            .pooled = place_features(NULL, 2)};
    CALL(j3d_global_pool, pool, pool_args, NULL);
    maxima[i] = on_host(pool_args.pooled.data, sizeof(uint16_t[2][CHANNELS]));
  }
  cr_assert_arr_eq(maxima[0], maxima[1], sizeof(uint16_t[2][CHANNELS]));
  j3d_sparse_plan_destroy(dense.plan);
  j3d_sparse_plan_destroy(add.plan);
  j3d_sparse_plan_destroy(pool.plan);
}

ON_GPU_AND_HOST(sparse, round_trips_through_dense) { verify_far_offsets(6); }

Test(full_size, sparse_offsets_past_32_bits_gpu) {
  open_machine("gpu");
  verify_far_offsets(320);
}

/* ---- Recorded results: the device must match the reference, and the reference the record ---- */

static double *recorded_values(const char *archive, const char *key) {
  const Array array = npz_member(archive, key);
  double *values = zeros(array.count, 8);
  for (int64_t i = 0; i < array.count; i++)
    values[i] = array_at(&array, i);
  return values;
}

/* `batch_side` is the tensor that the batch size is recorded with. */
static Sparse recorded_sparse(const char *archive, const char *side, const char *batch_side) {
  const Array coords = npz_member(archive, text_of("%s.indices", side));
  const double *shape = recorded_values(archive, text_of("%s.spatial_shape", side));
  const Sites sites = {.dims = 3,
                       .batch = (int)*recorded_values(archive, text_of("%s.batch_size", batch_side)),
                       .shape = {(int32_t)shape[0], (int32_t)shape[1], (int32_t)shape[2]},
                       .count = coords.shape[0],
                       .coords = converted(coords, J3D_I32)};
  return (Sparse){sites, recorded_values(archive, text_of("%s.features", side))};
}

ON_GPU_AND_HOST(sparse, recorded_to_dense) {
  use(J3D_F32, 5);
  const Sparse input = recorded_sparse("to_dense", "in", "in");
  const size_t bytes = input.sites.batch * volume_of(&input.sites) * sizeof(double[5]);
  cr_assert_arr_eq(verify_to_dense(&input, true), recorded_values("to_dense", "out.dense_cf"), bytes);
  cr_assert_arr_eq(verify_to_dense(&input, false), recorded_values("to_dense", "out.dense_cl"), bytes);
}

ON_GPU_AND_HOST(sparse, recorded_from_dense) {
  use(J3D_F32, 4);
  const Sparse wanted = recorded_sparse("from_dense", "out", "out");
  const int64_t count = wanted.sites.count;
  const Sparse got = verify_from_dense(&wanted.sites, recorded_values("from_dense", "in.dense"), count);
  cr_assert_eq(got.sites.count, count);
  cr_assert_arr_eq(got.sites.coords, wanted.sites.coords, count * sizeof(int32_t[4]));
  cr_assert_arr_eq(got.features, wanted.features, count * sizeof(double[4]));
}

ON_GPU_AND_HOST(sparse, recorded_sum) {
  use(J3D_F32, 8);
  const Sparse a = recorded_sparse("sparse_add", "in0", "in0"),
               b = recorded_sparse("sparse_add", "in1", "in1");
  const Sparse wanted = recorded_sparse("sparse_add", "out", "in0");
  Sparse got = verify_add(&a, &b, wanted.sites.count);
  cr_assert_eq(got.sites.count, wanted.sites.count);
  const double *features =
      memcpy(zeros(got.sites.count * 8, 8), got.features, got.sites.count * sizeof(double[8]));
  const double *places = add_to(&got, &wanted); /* the record's rows are in another order */
  cr_assert_eq(got.sites.count, wanted.sites.count);
  int64_t wrong = 0;
  for (int64_t i = 0; i < wanted.sites.count * 8; i++)
    wrong += (float)features[(int64_t)places[i / 8] * 8 + i % 8] != wanted.features[i];
  cr_assert_eq(wrong, 0);
}
