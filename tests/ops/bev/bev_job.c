#include "tests/ops/bev/bev_job.h"

#include <inttypes.h>
#include <math.h>

#include "autotune/operation.h"
#include "base/numbers.h"
#include "reference/bev.h"
#include "reference/values.h"

enum { MARGIN = 272 }; /* which leaves memory aligned to 16 bytes and no more */

/* ---- Memory with margins ---- */

static char *with_margins(size_t bytes) {
  return (char *)on_device(NULL, bytes + 2 * (size_t)MARGIN) + MARGIN;
}

static bool is_poison(const unsigned char *bytes, size_t count) {
  while (count && bytes[count - 1] == POISON)
    count--;
  return count == 0;
}

static void expect_margins(const char *name, const char *memory, size_t bytes) {
  cr_assert(is_poison(on_host(memory - MARGIN, MARGIN), MARGIN), "a write before %s", name);
  cr_assert(is_poison(on_host(memory + bytes, MARGIN), MARGIN), "a write after %s", name);
}

static size_t row_bytes(const j3d_tensor *tensor) { return tensor->cols * j3d_dtype_bytes(tensor->dtype); }

static size_t stride_bytes(const j3d_tensor *tensor) {
  return max_i64(tensor->row_stride, tensor->cols) * j3d_dtype_bytes(tensor->dtype);
}

static size_t span_bytes(const j3d_tensor *tensor) { return tensor->rows * stride_bytes(tensor); }

static j3d_tensor new_tensor(j3d_dtype dtype, int64_t rows, int64_t cols, BevSpacing spacing) {
  j3d_tensor tensor = {
      .dtype = dtype, .rows = rows, .cols = cols, .row_stride = spacing.padding ? cols + spacing.padding : 0};
  const size_t lead = spacing.lead * j3d_dtype_bytes(dtype);
  tensor.data = with_margins(lead + span_bytes(&tensor)) + lead;
  return tensor;
}

static void poison(const j3d_tensor *tensor) {
  if (tensor->data)
    OK(j3d_fill(context, tensor->data, POISON, span_bytes(tensor), NULL));
}

void bev_upload(const j3d_tensor *tensor, const void *values) {
  char *spaced = memset(keep(malloc(span_bytes(tensor) + 1)), POISON, span_bytes(tensor));
  for (int64_t row = 0; row < tensor->rows; row++)
    memcpy(spaced + row * stride_bytes(tensor), (const char *)values + row * row_bytes(tensor),
           row_bytes(tensor));
  OK(j3d_upload(context, tensor->data, spaced, span_bytes(tensor), NULL));
}

void *bev_download(const j3d_tensor *tensor) {
  const size_t width = row_bytes(tensor), stride = stride_bytes(tensor);
  unsigned char *values = on_host(tensor->data, span_bytes(tensor));
  expect_margins("a tensor", tensor->data, span_bytes(tensor));
  for (int64_t row = 0; stride > width && row < tensor->rows; row++) {
    cr_assert(is_poison(values + row * stride + width, stride - width), "a write after row %" PRId64, row);
    memmove(values + row * width, values + row * stride, width);
  }
  return values;
}

/* ---- Setting up ---- */

static int64_t feature_rows(const BevJob *job) {
  return job->desc.fused ? job->map.points / job->map.depths : job->map.points;
}

static int64_t feature_row(const BevJob *job, int64_t point) {
  const int64_t pixels = (int64_t)job->map.height * job->map.width;
  return job->desc.fused ? point / pixels / job->map.depths * pixels + point % pixels : point;
}

/* Where an element of a channel-last grid is in the job's own. */
static int64_t grid_index(const BevJob *job, int64_t index) {
  const int64_t channels = job->desc.channels, cells = bev_cell_count(&job->map) / job->map.batch;
  const int64_t cell = index / channels, channel = index % channels;
  return job->desc.channels_first ? (cell / cells * channels + channel) * cells + cell % cells : index;
}

static float *random_rows(Random *random, j3d_dtype dtype, int64_t rows, int64_t cols, const bool *is_read) {
  static const float UNREAD[] = {NAN, INFINITY, -INFINITY};
  const void *stored = keep(values_random(random, dtype, rows * cols, 1));
  float *values = keep(calloc(rows * cols + 1, sizeof *values));
  for (int64_t row = 0, i = 0; row < rows; row++)
    for (int64_t col = 0; col < cols; col++, i++)
      values[i] = is_read[row] ? (float)value_load(dtype, stored, i) : UNREAD[i % COUNT_OF(UNREAD)];
  return values;
}

static void make_values(BevJob *job) {
  const int64_t points = job->map.points, cell_count = bev_cell_count(&job->map);
  bool *is_kept = keep(calloc(points + 1, 1)), *is_seen = keep(calloc(feature_rows(job) + 1, 1)),
       *is_occupied = keep(calloc(cell_count, 1));
  for (int64_t point = 0; point < points; point++)
    if (job->cells[point] >= 0)
      is_kept[point] = is_seen[feature_row(job, point)] = is_occupied[job->cells[point]] = true;
  Random random = {points};
  job->features = random_rows(&random, job->desc.dtype, feature_rows(job), job->desc.channels, is_seen);
  job->upstream = random_rows(&random, job->desc.dtype, cell_count, job->desc.channels, is_occupied);
  job->depth = job->desc.fused ? random_rows(&random, job->desc.dtype, points, 1, is_kept) : NULL;
}

static void upload_floats(const BevJob *job, const j3d_tensor *tensor, const float *values, bool is_grid) {
  void *stored = keep(malloc(tensor->rows * row_bytes(tensor) + 1));
  for (int64_t i = 0; i < tensor->rows * tensor->cols; i++)
    value_store(tensor->dtype, stored, is_grid ? grid_index(job, i) : i, values[i]);
  bev_upload(tensor, stored);
}

void bev_upload_values(const BevJob *job) {
  upload_floats(job, &job->args.features, job->features, false);
  upload_floats(job, &job->gradients.grid, job->upstream, true);
  if (job->desc.fused)
    upload_floats(job, &job->args.depth, job->depth, false);
}

static void make_tensors(const BevJob *job, BevSpacing spacing, j3d_tensor *features, j3d_tensor *depth,
                         j3d_tensor *grid) {
  const j3d_bev_desc *desc = &job->desc;
  const int64_t cells = bev_cell_count(&job->map), batch = job->map.batch;
  *features = new_tensor(desc->dtype, feature_rows(job), desc->channels, spacing);
  *grid = desc->channels_first ? new_tensor(desc->dtype, batch * desc->channels, cells / batch, spacing)
                               : new_tensor(desc->dtype, cells, desc->channels, spacing);
  if (desc->fused)
    *depth = new_tensor(desc->dtype, job->map.points, 1, (BevSpacing){.lead = spacing.lead});
}

#define TENSORS_OF(source)                                                                                   \
  {                                                                                                          \
    &(source).coords, &(source).positions, &(source).starts, &(source).lengths, &(source).ranks_bev,         \
        &(source).ranks_depth, &(source).ranks_feat                                                          \
  }

static j3d_bev_source upload_source(j3d_bev_source source, BevSpacing spacing) {
  j3d_tensor *const tensors[] = TENSORS_OF(source);
  for (int i = 0; i < COUNT_OF(tensors); i++) {
    const j3d_tensor host = *tensors[i];
    if (!host.data)
      continue;
    *tensors[i] = new_tensor(host.dtype, host.rows, host.cols, spacing);
    bev_upload(tensors[i], host.data);
  }
  source.size = sizeof source;
  return source;
}

BevJob bev_set_up(j3d_bev_desc desc, const BevGeometry *geometry, j3d_bev_source source, BevSpacing spacing) {
  BevJob job = {.desc = desc,
                .map = geometry->map,
                .source = upload_source(source, spacing),
                .args.size = sizeof job.args,
                .gradients.size = sizeof job.gradients,
                .cells = geometry->cells};
  job.desc.size = sizeof job.desc;
  job.desc.points = (j3d_sizes){.min = job.map.points, .max = max_i64(job.map.points, 1)};
  job.map.size = sizeof job.map;
  OK(j3d_bev_plan_create(context, &job.desc, &job.plan));
  OK(j3d_bev_map_bytes(job.plan, &job.map, &job.map.memory_bytes));
  OK(j3d_bev_workspace_bytes(job.plan, &job.map, &job.args.workspace_bytes));
  job.map.memory = with_margins(job.map.memory_bytes);
  job.source.workspace = job.args.workspace = with_margins(job.args.workspace_bytes);
  job.source.workspace_bytes = job.args.workspace_bytes;
  make_tensors(&job, spacing, &job.args.features, &job.args.depth, &job.args.grid);
  make_tensors(&job, spacing, &job.gradients.features, &job.gradients.depth, &job.gradients.grid);
  make_values(&job);
  bev_upload_values(&job);
  return job;
}

BevJob bev_set_up_from(j3d_bev_desc desc, const BevGeometry *geometry, BevOrigin origin) {
  return bev_set_up(desc, geometry, bev_describe(&(Random){1}, geometry, origin), (BevSpacing){0});
}

void bev_tear_down(const BevJob *job) {
  expect_margins("the map", job->map.memory, job->map.memory_bytes);
  expect_margins("the workspace", job->args.workspace, job->args.workspace_bytes);
  j3d_bev_plan_destroy(job->plan);
}

j3d_status bev_build(BevJob *job) {
  OK(j3d_bev_map_build(job->plan, &job->source, &job->map, NULL));
  return j3d_check(context, NULL);
}

/* ---- Checking ---- */

static double *new_doubles(int64_t count) { return keep(calloc(count + 1, sizeof(double))); }

static BevCase case_of(const BevJob *job, const float *features, const float *depth) {
  return (BevCase){.points = job->map.points,
                   .cell_count = bev_cell_count(&job->map),
                   .channels = job->desc.channels,
                   .cells = job->cells,
                   .features = features,
                   .depth = depth,
                   .depths = job->map.depths,
                   .image_pixels = job->map.height * job->map.width};
}

/* Terms of random sign, summed in f32 in any order, are off by less than one rounding of the sum of their
 * magnitudes on average, however many they are. The result is then rounded once. */
static bool is_close(j3d_dtype dtype, double got, double wanted, double magnitude) {
  enum { ROUNDINGS = 16 };
  const double least_normal = dtype == J3D_F16 ? 0x1p-14 : 0;
  if (!isfinite(wanted))
    return isnan(wanted) ? isnan(got) : got == wanted;
  return fabs(got - wanted) <= ROUNDINGS * value_rounding(J3D_F32) * magnitude +
                                   value_rounding(dtype) * fmax(fabs(wanted), least_normal);
}

/* Without `magnitudes`, the values must be equal. */
static void expect_values(const BevJob *job, const char *name, const j3d_tensor *tensor, const double *wanted,
                          const double *magnitudes) {
  const j3d_bev_desc *desc = &job->desc;
  const void *values = bev_download(tensor);
  j3d_choice choice;
  OK(j3d_bev_plan_choice(job->plan, job->map.points, &choice));
  for (int64_t i = 0; i < tensor->rows * tensor->cols; i++) {
    const int64_t at = tensor == &job->args.grid ? grid_index(job, i) : i;
    const double got = value_load(desc->dtype, values, at);
    if (magnitudes ? !is_close(desc->dtype, got, wanted[i], magnitudes[i]) : got != wanted[i])
      cr_assert_fail("%s has %.9g at [%" PRId64 ", %" PRId64 "], not %.9g: %" PRId64
                     " points of %d x %s by %s",
                     name, got, at / tensor->cols, at % tensor->cols, wanted[i], job->map.points,
                     desc->channels, j3d_dtype_name(desc->dtype), choice.variant);
  }
}

void bev_expect_grid(const BevJob *job) {
  const BevCase bev = case_of(job, job->features, job->depth);
  double *grid = new_doubles(bev.cell_count * bev.channels),
         *magnitudes = new_doubles(bev.cell_count * bev.channels);
  bev_reference(&bev, grid, magnitudes);
  expect_values(job, "the grid", &job->args.grid, grid, magnitudes);
}

static float *without_signs(const float *values, int64_t count) {
  float *magnitudes = keep(calloc(count + 1, sizeof *magnitudes));
  for (int64_t i = 0; i < count; i++)
    magnitudes[i] = fabsf(values[i]);
  return magnitudes;
}

void bev_expect_gradients(const BevJob *job) {
  const j3d_bev_gradients *gradients = &job->gradients;
  const BevCase bev = case_of(job, job->features, job->depth);
  const int64_t count = feature_rows(job) * bev.channels;
  double *wanted = new_doubles(count + bev.points); /* for the features, and then for the depths */
  bev_reference_backward(&bev, job->upstream, wanted, wanted + count);
  if (!job->desc.fused) {
    expect_values(job, "the features' gradient", &gradients->features, wanted, NULL);
    return;
  }
  const BevCase positive =
      case_of(job, without_signs(job->features, count), without_signs(job->depth, bev.points));
  double *magnitudes = new_doubles(count + bev.points);
  bev_reference_backward(&positive, without_signs(job->upstream, bev.cell_count * bev.channels), magnitudes,
                         magnitudes + count);
  if (gradients->features.data)
    expect_values(job, "the features' gradient", &gradients->features, wanted, magnitudes);
  if (gradients->depth.data)
    expect_values(job, "the depths' gradient", &gradients->depth, wanted + count, magnitudes + count);
}

static void poison_outputs(const BevJob *job) {
  OK(j3d_fill(context, job->args.workspace, POISON, job->args.workspace_bytes, NULL));
  poison(&job->args.grid);
  poison(&job->gradients.features);
  poison(&job->gradients.depth);
}

void bev_verify_passes(const BevJob *job) {
  const void *map_before = on_host(job->map.memory, job->map.memory_bytes);
  if (job->map.passes != J3D_BEV_FORWARD_ONLY) {
    poison_outputs(job);
    OK(j3d_bev_backward(job->plan, &job->map, &job->args, &job->gradients, NULL));
    OK(j3d_check(context, NULL));
    bev_expect_gradients(job);
  }
  if (job->map.passes != J3D_BEV_BACKWARD_ONLY) {
    poison_outputs(job);
    OK(j3d_bev_forward(job->plan, &job->map, &job->args, NULL));
    OK(j3d_check(context, NULL));
    bev_expect_grid(job);
  }
  cr_assert(!memcmp(on_host(job->map.memory, job->map.memory_bytes), map_before, job->map.memory_bytes),
            "pooling wrote to the map");
}

void bev_verify_job(BevJob job) {
  const j3d_tensor *const sources[] = TENSORS_OF(job.source);
  OK(bev_build(&job));
  for (int i = 0; i < COUNT_OF(sources); i++)
    poison(sources[i]);
  bev_verify_passes(&job);
  bev_tear_down(&job);
}

void bev_verify(j3d_bev_desc desc, const BevGeometry *geometry, BevOrigin origin) {
  bev_verify_job(bev_set_up_from(desc, geometry, origin));
}

void bev_verify_every_origin(j3d_bev_desc desc, const BevGeometry *geometry) {
  const BevGeometry grouped = bev_grouped(&(Random){2}, geometry);
  for (BevOrigin origin = 0; origin < BEV_ORIGINS; origin++)
    bev_verify(desc, origin == FROM_INTERVALS ? &grouped : geometry, origin);
}

void bev_expect_reproducible(j3d_bev_desc desc, const BevGeometry *geometry) {
  static const BevOrigin ORIGINS[] = {FROM_COORDS, FROM_COORDS, FROM_POSITIONS, FROM_RANKS};
  const void *firsts[3];
  for (int run = 0; run < COUNT_OF(ORIGINS); run++) {
    const BevSpacing spacing = {.lead = run == 1}; /* unaligned tensors take other kernels */
    BevJob job = bev_set_up(desc, geometry, bev_describe(&(Random){1}, geometry, ORIGINS[run]), spacing);
    const j3d_tensor *const outputs[] = {&job.args.grid, &job.gradients.features, &job.gradients.depth};
    OK(bev_build(&job));
    bev_verify_passes(&job);
    OK(j3d_bev_backward(job.plan, &job.map, &job.args, &job.gradients, NULL));
    for (int i = 0; i < (desc.fused ? 3 : 2); i++) {
      const void *values = bev_download(outputs[i]);
      firsts[i] = run ? firsts[i] : values;
      cr_assert(!memcmp(values, firsts[i], span_bytes(outputs[i])), "output %d differs in run %d", i, run);
    }
    bev_tear_down(&job);
  }
}
