/* MCMC: Gaussians that have faded move onto others, the scene grows in the same way, and all are shaken. The
 * host makes the draws. */
#include "train/trainer.h"

enum { KEPT, NEW }; /* in the second column of `origins` */

typedef struct {
  int64_t rows; /* after this sampling */
  float *logits, *log_scales;
  double *cumulative_weights;
  int32_t *draws, (*origins)[2];
  /* Of those that were drawn, in order. */
  float *opacities, *scales;
  int32_t *ratios;
} Sampling;

static double opacity_of(float logit_opacity) { return 1 / (1 + exp(-(double)logit_opacity)); }

static j3d_status download(const j3d_trainer *trainer, void *to, j3d_buffer from, int64_t words) {
  return j3d_download(trainer->context, to, from.data, words * sizeof(float), trainer->stream);
}

static j3d_status upload(const j3d_trainer *trainer, j3d_buffer to, const void *from, int64_t words) {
  return j3d_upload(trainer->context, to.data, from, words * sizeof(float), trainer->stream);
}

static int32_t draw(const double *cumulative_weights, int64_t count, Random *random) {
  const double place = ldexp((double)(random_bits(random) >> 12), -52) * cumulative_weights[count - 1];
  int64_t low = 0;
  for (int64_t high = count - 1; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (cumulative_weights[middle] > place)
      high = middle;
    else
      low = middle + 1;
  }
  return (int32_t)low;
}

/* Each new row, or if there are none each dead one, draws a Gaussian by opacity. False if none is drawn. */
static bool draw_sources(const j3d_trainer *trainer, const Sampling *sampling, Random *random) {
  const int64_t count = trainer->count;
  const float death = sampling->rows > count ? -INFINITY : (float)logit(trainer->recipe.least_opacity);
  double total = 0;
  for (int64_t row = 0; row < count; row++)
    sampling->cumulative_weights[row] = total +=
        sampling->logits[row] > death ? opacity_of(sampling->logits[row]) : 0;
  bool has_drawn = false;
  for (int64_t row = 0; total > 0 && row < sampling->rows; row++) {
    const bool stays = row < count && sampling->logits[row] > death;
    const int32_t source = stays ? (int32_t)row : draw(sampling->cumulative_weights, count, random);
    sampling->origins[row][0] = source;
    sampling->origins[row][1] = stays ? KEPT : NEW;
    sampling->draws[source] += !stays;
    has_drawn |= !stays;
  }
  return has_drawn;
}

static j3d_status run_relocation(const j3d_trainer *trainer, const Sampling *sampling, int64_t drawn) {
  const j3d_buffer *results = trainer->sets[GRADIENTS];
  TRY(upload(trainer, trainer->opacities, sampling->opacities, drawn));
  TRY(upload(trainer, trainer->scales, sampling->scales, 3 * drawn));
  TRY(upload(trainer, trainer->radii, sampling->ratios, drawn));
  j3d_mcmc_relocation_call call = J3D_MCMC_RELOCATION_CALL_INIT;
  call.opacities = f32_at(trainer->opacities.data, drawn, 1);
  call.scales = f32_at(trainer->scales.data, drawn, 3);
  call.ratios = i32_at(trainer->radii.data, drawn, 1);
  call.new_opacities = f32_at(results[LOGIT_OPACITIES].data, drawn, 1);
  call.new_scales = f32_at(results[LOG_SCALES].data, drawn, 3);
  TRY(j3d_op_run(trainer->plans[MCMC_PLAN], &call.head, trainer->stream));
  TRY(download(trainer, sampling->opacities, results[LOGIT_OPACITIES], drawn));
  return download(trainer, sampling->scales, results[LOG_SCALES], 3 * drawn);
}

/* Makes each drawn Gaussian fainter and smaller, so that with its copies it looks as it did. */
static j3d_status share_out(const j3d_trainer *trainer, const Sampling *sampling) {
  const double most_opacity = 1 - 0x1p-23;
  const j3d_buffer *parameters = trainer->sets[PARAMETERS];
  int64_t drawn = 0;
  TRY(download(trainer, sampling->log_scales, parameters[LOG_SCALES], 3 * trainer->count));
  for (int64_t row = 0; row < trainer->count; row++) {
    if (!sampling->draws[row])
      continue;
    for (int axis = 0; axis < 3; axis++)
      sampling->scales[3 * drawn + axis] = expf(sampling->log_scales[3 * row + axis]);
    sampling->opacities[drawn] = (float)fmin(opacity_of(sampling->logits[row]), most_opacity);
    sampling->ratios[drawn++] = sampling->draws[row] + 1;
  }
  TRY(run_relocation(trainer, sampling, drawn));
  for (int64_t row = 0, i = 0; row < trainer->count; row++) {
    if (!sampling->draws[row])
      continue;
    for (int axis = 0; axis < 3; axis++)
      sampling->log_scales[3 * row + axis] = logf(sampling->scales[3 * i + axis]);
    sampling->logits[row] =
        (float)logit(fmin(fmax(sampling->opacities[i++], trainer->recipe.least_opacity), most_opacity));
  }
  TRY(upload(trainer, parameters[LOG_SCALES], sampling->log_scales, 3 * trainer->count));
  return upload(trainer, parameters[LOGIT_OPACITIES], sampling->logits, trainer->count);
}

static j3d_status resample_in(j3d_trainer *trainer, const Sampling *sampling, Random *random) {
  TRY(download(trainer, sampling->logits, trainer->sets[PARAMETERS][LOGIT_OPACITIES], trainer->count));
  if (!draw_sources(trainer, sampling, random))
    return J3D_OK;
  TRY(share_out(trainer, sampling));
  TRY(upload(trainer, trainer->origins, sampling->origins, 2 * sampling->rows));
  TRY(gather_set(trainer, PARAMETERS, sampling->rows));
  if (sampling->rows == trainer->count) { /* the drawn lose their moments, and the dead keep theirs */
    for (int32_t row = 0; row < trainer->count; row++) {
      sampling->origins[row][0] = row;
      sampling->origins[row][1] = sampling->draws[row] ? NEW : KEPT;
    }
    TRY(upload(trainer, trainer->origins, sampling->origins, 2 * sampling->rows));
  }
  TRY(gather_set(trainer, FIRST_MOMENTS, sampling->rows));
  TRY(gather_set(trainer, SECOND_MOMENTS, sampling->rows));
  trainer->count = sampling->rows;
  return J3D_OK;
}

static j3d_status resample(j3d_trainer *trainer, int64_t rows, Random *random) {
  const Sampling sampling = {.rows = rows,
                             .logits = calloc(rows, sizeof(float)),
                             .log_scales = calloc(rows, sizeof(float[3])),
                             .cumulative_weights = calloc(rows, sizeof(double)),
                             .draws = calloc(rows, sizeof(int32_t)),
                             .origins = calloc(rows, sizeof(int32_t[2])),
                             .opacities = calloc(rows, sizeof(float)),
                             .scales = calloc(rows, sizeof(float[3])),
                             .ratios = calloc(rows, sizeof(int32_t))};
  void *const arrays[] = {sampling.logits, sampling.log_scales, sampling.cumulative_weights,
                          sampling.draws,  sampling.origins,    sampling.opacities,
                          sampling.scales, sampling.ratios};
  bool has_all = true;
  for (int i = 0; i < COUNT_OF(arrays); i++)
    has_all = has_all && arrays[i];
  const j3d_status status = has_all ? resample_in(trainer, &sampling, random) : OUT_OF_MEMORY();
  for (int i = 0; i < COUNT_OF(arrays); i++)
    free(arrays[i]);
  return status;
}

j3d_status relocate(j3d_trainer *trainer) {
  Random random = random_for(trainer, FOR_REFINING, trainer->step);
  int64_t rows;
  TRY(resample(trainer, trainer->count, &random));
  TRY(make_room(trainer, (int64_t)(trainer->recipe.growth * (double)trainer->count), &rows));
  if (rows > trainer->count)
    TRY(resample(trainer, rows, &random));
  return j3d_fill(trainer->context, trainer->statistics.data, 0, trainer->statistics.bytes, trainer->stream);
}

/* The noise is a covariance times a rate, so the cube of a length where a length is wanted. */
j3d_status queue_noise(const j3d_trainer *trainer) {
  j3d_mcmc_noise_call call = J3D_MCMC_NOISE_CALL_INIT;
  call.means = part_of(trainer, PARAMETERS, MEANS);
  call.log_scales = part_of(trainer, PARAMETERS, LOG_SCALES);
  call.quats = part_of(trainer, PARAMETERS, QUATS);
  call.logit_opacities = part_of(trainer, PARAMETERS, LOGIT_OPACITIES);
  call.strength = trainer->recipe.noise / (trainer->extent * trainer->extent);
  call.rate = f32_at(&trainer->control->settings.rates[MEANS], 1, 1);
  call.seed = seed_for(trainer, FOR_NOISE, 0);
  call.device_step = step_number(trainer);
  call.skip = skipped_steps(trainer);
  return j3d_op_run(trainer->plans[MCMC_PLAN], &call.head, trainer->stream);
}
