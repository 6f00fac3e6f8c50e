#include "cli/bench/bev_check.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "reference/bev.h"
#include "reference/values.h"

enum { STRETCHES = 64, STRETCH_ROWS = 32, SAMPLED_ROWS = STRETCHES * STRETCH_ROWS };

typedef struct {
  const BevJob *job;
  const BevScene *scene;
  const BevValues *values;
  int64_t channels;
  int64_t rows[SAMPLED_ROWS]; /* of the output: cells, points or pixels */
  int row_count;
  int32_t *places; /* of each stretch of the output: 1 + where its rows begin in `rows`, or 0 */
} Sample;

/* ---- Sampling ---- */

static void add_stretch(Sample *sample, int64_t row, int64_t rows) {
  const int64_t stretch = row / STRETCH_ROWS;
  if (row < 0 || sample->places[stretch])
    return;
  sample->places[stretch] = 1 + sample->row_count;
  for (row = stretch * STRETCH_ROWS; row < min_i64((stretch + 1) * STRETCH_ROWS, rows); row++)
    sample->rows[sample->row_count++] = row;
}

/* Both ends, and at random. Half of the cells are those of random points, which favours the crowded. */
static bool choose_rows(Sample *sample, int64_t rows, bool are_cells) {
  const BevScene *scene = sample->scene;
  Random random = {6};
  if (rows < 1 || scene->map.points < 1)
    return FAILED("no point is inside the grid");
  if (!(sample->places = calloc(ceil_div(rows, STRETCH_ROWS), sizeof *sample->places)))
    return FAILED("out of memory");
  add_stretch(sample, 0, rows);
  add_stretch(sample, rows - 1, rows);
  for (int i = 2; i < STRETCHES; i++)
    add_stretch(sample,
                are_cells && i % 2 ? scene->cells[random_below(&random, (int)scene->map.points)]
                                   : random_below(&random, (int)rows),
                rows);
  return true;
}

/* Where a row is in the sample, or -1. */
static int32_t place_of(const Sample *sample, int32_t row) {
  const int32_t first = row < 0 ? 0 : sample->places[row / STRETCH_ROWS];
  return first ? first - 1 + row % STRETCH_ROWS : -1;
}

static int64_t grid_index(const Sample *sample, int64_t cell, int channel) {
  return sample->job->desc.channels_first ? channel * bev_scene_cell_count(sample->scene) + cell
                                          : cell * sample->channels + channel;
}

static float depth_of(const Sample *sample, int64_t point) {
  return sample->values->depth ? sample->values->depth[point] : 1;
}

static void gather_features(const Sample *sample, int64_t row, float *features) {
  for (int channel = 0; channel < sample->channels; channel++)
    features[channel] = bev_value_at(sample->values, row * sample->channels + channel);
}

/* ---- Answers ---- */

static bool reserve(AnswerList *list, int64_t count) {
  return (list->items = calloc(count + 1, sizeof *list->items));
}

/* Terms of random sign, summed in f32 in any order, are off by less than one rounding of the sum of their
 * magnitudes on average, however many they are. The result is then rounded once. */
static void add_answer(AnswerList *list, j3d_dtype dtype, int64_t index, double value, double magnitude) {
  enum { ROUNDINGS = 16 };
  const double least_normal = dtype == J3D_F16 ? 0x1p-14 : 0;
  list->items[list->count++] = (Answer){index, value,
                                        ROUNDINGS * value_rounding(J3D_F32) * magnitude +
                                            value_rounding(dtype) * fmax(fabs(value), least_normal)};
}

/* Points of the sampled cells, each as a pixel of its own. One cell may hold too many to gather at once. */
enum { BATCH_POINTS = 1 << 15 };
typedef struct {
  int32_t *cells;
  float *features, *depth;
  double *sums; /* of each sampled cell and channel, and then their magnitudes */
} Batch;

/* Takes points from `*point` on, and gives how many. */
static int64_t gather_batch(const Sample *sample, int64_t *point, const Batch *batch) {
  const BevScene *scene = sample->scene;
  int64_t count = 0;
  for (; *point < scene->map.points && count < BATCH_POINTS; ++*point) {
    if ((batch->cells[count] = place_of(sample, scene->cells[*point])) < 0)
      continue;
    gather_features(sample, bev_scene_feature_row(scene, *point), batch->features + count * sample->channels);
    batch->depth[count++] = depth_of(sample, *point);
  }
  return count;
}

static void answer_cells(const Sample *sample, const Batch *batch, double *totals, AnswerList *list) {
  const int64_t count = sample->row_count * sample->channels;
  BevCase bev = {.cell_count = sample->row_count,
                 .channels = (int)sample->channels,
                 .cells = batch->cells,
                 .features = batch->features,
                 .depth = batch->depth,
                 .depths = 1,
                 .image_pixels = BATCH_POINTS};
  for (int64_t point = 0; (bev.points = gather_batch(sample, &point, batch));) {
    bev_reference(&bev, batch->sums, batch->sums + count);
    for (int64_t i = 0; i < 2 * count; i++)
      totals[i] += batch->sums[i];
  }
  for (int place = 0, i = 0; place < sample->row_count; place++)
    for (int channel = 0; channel < sample->channels; channel++, i++)
      add_answer(list, sample->values->dtype, grid_index(sample, sample->rows[place], channel), totals[i],
                 totals[count + i]);
}

static bool answer_forward(const Sample *sample, AnswerList *list) {
  const int64_t count = SAMPLED_ROWS * sample->channels;
  const Batch batch = {.cells = calloc(BATCH_POINTS, sizeof(int32_t)),
                       .features = calloc(BATCH_POINTS * sample->channels, sizeof(float)),
                       .depth = calloc(BATCH_POINTS, sizeof(float)),
                       .sums = calloc(2 * count, sizeof(double))};
  double *totals = calloc(2 * count, sizeof *totals);
  const bool fine =
      batch.cells && batch.features && batch.depth && batch.sums && totals && reserve(list, count);
  if (fine)
    answer_cells(sample, &batch, totals, list);
  free(batch.cells);
  free(batch.features);
  free(batch.depth);
  free(batch.sums);
  free(totals);
  return fine || FAILED("out of memory");
}

/* One row of the features and the points that read it, each in a cell of its own. */
typedef struct {
  int points;
  int32_t *cells;
  float *features, *depth, *upstream;
  double *gradients; /* of the features and the depths, and then the magnitudes of both */
} Ray;

static int64_t point_on_ray(const j3d_bev_map *map, int64_t row, int bin) {
  const int64_t pixels = (int64_t)map->height * map->width;
  return map->depths ? (row / pixels * map->depths + bin) * pixels + row % pixels : row;
}

static void gather_ray(const Sample *sample, int64_t row, const Ray *ray) {
  gather_features(sample, row, ray->features);
  for (int bin = 0; bin < ray->points; bin++) {
    const int64_t point = point_on_ray(&sample->scene->map, row, bin), cell = sample->scene->cells[point];
    ray->cells[bin] = cell < 0 ? -1 : bin;
    ray->depth[bin] = depth_of(sample, point);
    for (int channel = 0; cell >= 0 && channel < sample->channels; channel++)
      ray->upstream[bin * sample->channels + channel] =
          bev_value_at(sample->values, grid_index(sample, cell, channel));
  }
}

static void drop_signs(float *values, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    values[i] = fabsf(values[i]);
}

static void answer_ray(const Sample *sample, int64_t row, const Ray *ray, BevAnswers *answers) {
  const j3d_dtype dtype = sample->values->dtype;
  const int64_t channels = sample->channels;
  const BevCase bev = {ray->points,   ray->points, (int)channels, ray->cells,
                       ray->features, ray->depth,  ray->points,   1};
  double *gradients = ray->gradients, *magnitudes = gradients + channels + ray->points;
  gather_ray(sample, row, ray);
  bev_reference_backward(&bev, ray->upstream, gradients, gradients + channels);
  drop_signs(ray->features, channels);
  drop_signs(ray->upstream, ray->points * channels);
  bev_reference_backward(&bev, ray->upstream, magnitudes, magnitudes + channels);
  for (int i = 0; i < channels; i++)
    add_answer(&answers->feature_gradient, dtype, row * channels + i, gradients[i], magnitudes[i]);
  for (int bin = 0; bin < sample->scene->map.depths; bin++)
    add_answer(&answers->depth_gradient, dtype, point_on_ray(&sample->scene->map, row, bin),
               gradients[channels + bin], magnitudes[channels + bin]);
}

static bool answer_backward(const Sample *sample, BevAnswers *answers) {
  const int64_t channels = sample->channels, depths = sample->scene->map.depths, points = max_i64(depths, 1);
  const Ray ray = {.points = (int)points,
                   .cells = calloc(points, sizeof(int32_t)),
                   .features = calloc(channels, sizeof(float)),
                   .depth = calloc(points, sizeof(float)),
                   .upstream = calloc(points * channels, sizeof(float)),
                   .gradients = calloc(2 * (channels + points), sizeof(double))};
  const bool fine = ray.cells && ray.features && ray.depth && ray.upstream && ray.gradients &&
                    reserve(&answers->feature_gradient, SAMPLED_ROWS * channels) &&
                    reserve(&answers->depth_gradient, SAMPLED_ROWS * depths);
  for (int place = 0; fine && place < sample->row_count; place++)
    answer_ray(sample, sample->rows[place], &ray, answers);
  free(ray.cells);
  free(ray.features);
  free(ray.depth);
  free(ray.upstream);
  free(ray.gradients);
  return fine || FAILED("out of memory");
}

static int by_index(const void *first, const void *second) {
  const int64_t a = ((const Answer *)first)->index, b = ((const Answer *)second)->index;
  return (a > b) - (a < b);
}

static void sort_answers(AnswerList *list) {
  if (list->count)
    qsort(list->items, list->count, sizeof *list->items, by_index);
}

static bool find_answers(BevAnswers *answers, const BevJob *job, const BevScene *scene,
                         const BevValues *values) {
  Sample sample = {.job = job, .scene = scene, .values = values, .channels = job->desc.channels};
  *answers = (BevAnswers){0};
  const bool fine = bev_job_is_backward(job) ? choose_rows(&sample, job->gradients.features.rows, false) &&
                                                   answer_backward(&sample, answers)
                                             : choose_rows(&sample, bev_scene_cell_count(scene), true) &&
                                                   answer_forward(&sample, &answers->grid);
  free(sample.places);
  sort_answers(&answers->grid);
  sort_answers(&answers->feature_gradient);
  sort_answers(&answers->depth_gradient);
  return fine;
}

void bev_answers_free(BevAnswers *answers) {
  free(answers->grid.items);
  free(answers->feature_gradient.items);
  free(answers->depth_gradient.items);
  *answers = (BevAnswers){0};
}

/* ---- Comparing ---- */

static bool poison(Session *session, const j3d_tensor *tensor) {
  return !tensor->data || ok(j3d_fill(session->context, tensor->data, 0xff,
                                      tensor->rows * tensor->cols * j3d_dtype_bytes(tensor->dtype), NULL));
}

/* Downloads only the windows of the tensor that hold an answer. */
static bool compare(Session *session, const char *name, const j3d_tensor *tensor, const AnswerList *list) {
  enum { WINDOW = 1 << 15 };
  const size_t item_bytes = j3d_dtype_bytes(tensor->dtype);
  void *window = malloc(WINDOW * sizeof(float));
  bool fine = window || FAILED("out of memory");
  for (int64_t i = 0, first = -WINDOW; fine && i < list->count; i++) {
    const Answer *answer = &list->items[i];
    if (answer->index >= first + WINDOW) {
      first = answer->index;
      fine = ok(j3d_download(session->context, window, (char *)tensor->data + first * item_bytes,
                             min_i64(WINDOW, tensor->rows * tensor->cols - first) * item_bytes, NULL));
    }
    const double value = fine ? value_load(tensor->dtype, window, answer->index - first) : 0;
    fine = fine && (fabs(value - answer->value) <= answer->tolerance ||
                    FAILED("%s has %.9g at [%" PRId64 ", %" PRId64 "], where the reference has %.9g", name,
                           value, answer->index / tensor->cols, answer->index % tensor->cols, answer->value));
  }
  free(window);
  return fine;
}

static bool new_features(const BevJob *job, Session *session, j3d_tensor *features, j3d_tensor *depth) {
  const j3d_bev_desc *desc = &job->desc;
  const int64_t points = job->map.points, rows = desc->fused ? points / job->map.depths : points;
  return session_tensor(session, NULL, desc->dtype, rows, desc->channels, features) &&
         (!desc->fused || session_tensor(session, NULL, desc->dtype, points, 1, depth));
}

static bool make_features(BevJob *job, Session *session, const BevValues *values) {
  j3d_bev_args *args = &job->args;
  return new_features(job, session, &args->features, &args->depth) &&
         bev_values_fill(values, session, &args->features) &&
         (!job->desc.fused || bev_values_fill_depth(values, session, &args->depth));
}

static bool make_tensors(BevJob *job, Session *session, const BevValues *values) {
  j3d_bev_gradients *gradients = &job->gradients;
  if (!bev_job_is_backward(job))
    return make_features(job, session, values) && bev_job_grid(job, session, &job->args.grid);
  return (!job->desc.fused || make_features(job, session, values)) &&
         bev_job_grid(job, session, &gradients->grid) && bev_values_fill(values, session, &gradients->grid) &&
         new_features(job, session, &gradients->features, &gradients->depth);
}

bool bev_prepare_checked(BevJob *job, Session *session, const BevScene *scene, const BevValues *values,
                         BevAnswers *answers) {
  *answers = (BevAnswers){0};
  return bev_scene_upload(scene, session, &job->source) && make_tensors(job, session, values) &&
         find_answers(answers, job, scene, values);
}

bool bev_run_checked(BevJob *job, Session *session, const BevAnswers *answers) {
  const j3d_bev_gradients *gradients = &job->gradients;
  return poison(session, &job->args.grid) && poison(session, &gradients->features) &&
         poison(session, &gradients->depth) && ok(bev_job_build_and_pool(job)) &&
         ok(j3d_check(session->context, NULL)) &&
         compare(session, "the grid", &job->args.grid, &answers->grid) &&
         compare(session, "the features' gradient", &gradients->features, &answers->feature_gradient) &&
         compare(session, "the depths' gradient", &gradients->depth, &answers->depth_gradient);
}
