#include "cli/bench/splat_check.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "reference/splat.h"

static const double MOST_RMS = 2e-5, OUTLIER = 1e-4, MOST_OUTLIERS = 1e-3, MOST_GRADIENT_ERROR = 1e-3,
                    LEAST_FAST_PSNR_DB = 60;

/* Those that a training step asks for. */
static j3d_tensor *splat_gradient(j3d_splat_gradients *gradients, int which) {
  return (j3d_tensor *[SPLAT_GRADIENTS]){
      &gradients->means,     &gradients->scales, &gradients->quats,
      &gradients->opacities, &gradients->sh,     &gradients->means2d}[which];
}

static const char *splat_gradient_name(int which) {
  return (const char *[SPLAT_GRADIENTS]){"means", "scales", "quats", "opacities", "sh", "means2d"}[which];
}

static int64_t values_in(const j3d_tensor *tensor) { return tensor->rows * tensor->cols; }

/* ---- Answers ---- */

static bool host_tensor_like(const j3d_tensor *model, j3d_tensor *tensor) {
  *tensor = *model;
  tensor->data = calloc(values_in(model) + 1, j3d_dtype_bytes(model->dtype));
  return tensor->data;
}

bool splat_answers_from_reference(SplatAnswers *answers, const SplatJob *job, const j3d_splat_args *inputs,
                                  const float *upstream, int tile_step) {
  j3d_splat_args args = *inputs;
  j3d_splat_gradients on_device = job->gradients, *gradients = &answers->gradients;
  bool fine =
      host_tensor_like(&job->args.image, &args.image) && host_tensor_like(&job->args.radii, &args.radii);
  *answers = (SplatAnswers){args.image.data, args.radii.data, {.size = sizeof *gradients}};
  fine = fine && (!upstream || host_tensor_like(&args.image, &gradients->image));
  for (int i = 0; fine && upstream && i < SPLAT_GRADIENTS; i++)
    fine = host_tensor_like(splat_gradient(&on_device, i), splat_gradient(gradients, i));
  j3d_splat_gradients from_all_pixels = *gradients;
  from_all_pixels.image.data = (void *)upstream;
  if (!fine || !splat_reference(&job->desc, &args, upstream ? &from_all_pixels : NULL, tile_step))
    return FAILED("out of memory");
  for (int64_t i = 0; upstream && i < values_in(&args.image); i++)
    ((float *)gradients->image.data)[i] = isnan(answers->image[i]) ? 0 : upstream[i];
  return true;
}

bool splat_leave_out_borderline(const SplatJob *job, const j3d_splat_args *inputs, float *upstream,
                                int tile_step) {
  const float margin = 2e-3f, least_kink = 4e-5f;
  j3d_splat_args args = *inputs;
  const bool fine = host_tensor_like(&job->args.image, &args.image) &&
                    splat_reference_kinks(&job->desc, &args, margin, tile_step);
  const float *kinks = args.image.data;
  const int64_t area = (int64_t)args.width * args.height;
  for (int64_t i = 0; fine && i < values_in(&args.image); i++)
    for (int64_t same_pixel = i % area; fabsf(kinks[i]) > least_kink && same_pixel < values_in(&args.image);
         same_pixel += area)
      upstream[same_pixel] = 0;
  free(args.image.data);
  return fine || FAILED("out of memory");
}

void splat_answers_free(SplatAnswers *answers) {
  free(answers->image);
  free(answers->radii);
  free(answers->gradients.image.data);
  for (int i = 0; i < SPLAT_GRADIENTS; i++)
    free(splat_gradient(&answers->gradients, i)->data);
  *answers = (SplatAnswers){0};
}

/* ---- Errors ---- */

static bool measure_image(Session *session, const j3d_tensor *tensor, const float *expected,
                          SplatErrors *errors) {
  float *image;
  double squares = 0, compared = 0, outliers = 0;
  const bool fine = session_fetch(session, tensor, (void **)&image);
  for (int64_t i = 0; fine && i < values_in(tensor); i++) {
    /* Even a pixel that the reference left out must have been written. */
    const double error = isnan(expected[i]) ? 0 * image[i] : image[i] - expected[i];
    compared += !isnan(expected[i]);
    squares += error * error;
    outliers += fabs(error) > OUTLIER;
  }
  free(image);
  errors->image_rms = sqrt(squares / compared);
  errors->psnr_db = -20 * log10(errors->image_rms);
  errors->image_outliers = outliers / compared;
  return fine;
}

/* A radius is rounded up, so f32 may put a few on the other side of an integer. */
static bool measure_radii(Session *session, const j3d_tensor *tensor, const int32_t *expected,
                          double *share) {
  int32_t *radii;
  int64_t different = 0;
  const bool fine = session_fetch(session, tensor, (void **)&radii);
  for (int64_t i = 0; fine && i < values_in(tensor); i++)
    different += radii[i] != expected[i];
  free(radii);
  *share = (double)different / (double)max_i64(values_in(tensor), 1);
  return fine;
}

/* Gigabytes would take longer to fetch than to time, so a large tensor is compared in evenly spread runs. */
static bool measure_gradient(Session *session, const j3d_tensor *tensor, const float *expected,
                             double *error) {
  enum { RUNS = 64, RUN_VALUES = 1 << 18 };
  const int64_t total = values_in(tensor), stride = max_i64(RUN_VALUES, ceil_div(total, RUNS));
  float *run = malloc(RUN_VALUES * sizeof *run);
  double squares = 0, expected_squares = 0;
  bool fine = run || FAILED("out of memory");
  for (int64_t end = total; fine && end > 0; end -= stride) {
    const int64_t count = min_i64(end, RUN_VALUES), start = end - count;
    fine = ok(j3d_download(session->context, run, (float *)tensor->data + start, count * sizeof *run, NULL));
    for (int64_t i = 0; fine && i < count; i++) {
      const double wanted = expected[start + i];
      squares += (run[i] - wanted) * (run[i] - wanted);
      expected_squares += wanted * wanted;
    }
  }
  free(run);
  *error = sqrt(squares / expected_squares);
  return fine;
}

static bool poison(Session *session, const j3d_tensor *tensor) {
  return ok(j3d_fill(session->context, tensor->data, 0xff, values_in(tensor) * j3d_dtype_bytes(tensor->dtype),
                     NULL));
}

bool splat_errors_measure(SplatErrors *errors, SplatJob *job, Session *session, const SplatAnswers *answers) {
  const int gradients = job->desc.backward ? SPLAT_GRADIENTS : 0;
  j3d_splat_gradients expected = answers->gradients;
  *errors = (SplatErrors){0};
  bool fine = poison(session, &job->args.image) && poison(session, &job->args.radii);
  for (int i = 0; fine && i < gradients; i++)
    fine = poison(session, splat_gradient(&job->gradients, i));
  fine =
      fine && ok(splat_job_run(job)) && measure_image(session, &job->args.image, answers->image, errors) &&
      (!answers->radii || measure_radii(session, &job->args.radii, answers->radii, &errors->radii_outliers));
  for (int i = 0; fine && i < gradients; i++)
    fine = measure_gradient(session, splat_gradient(&job->gradients, i), splat_gradient(&expected, i)->data,
                            &errors->gradients[i]);
  return fine;
}

/* Each comparison is one that NaN fails. */
bool splat_errors_are_within_limits(const SplatErrors *errors, const SplatJob *job) {
  if (job->desc.fast)
    return errors->psnr_db >= LEAST_FAST_PSNR_DB ||
           FAILED("the image is %.1f dB from the exact one, not %g", errors->psnr_db, LEAST_FAST_PSNR_DB);
  if (!(errors->image_rms <= MOST_RMS && errors->image_outliers <= MOST_OUTLIERS))
    return FAILED(
        "the image has an RMS error of %.3g, and %.3g of it is over %g off; the limits are %g and %g",
        errors->image_rms, errors->image_outliers, OUTLIER, MOST_RMS, MOST_OUTLIERS);
  if (!(errors->radii_outliers <= MOST_OUTLIERS))
    return FAILED("%.3g of the radii are not the reference's", errors->radii_outliers);
  for (int i = 0; i < SPLAT_GRADIENTS; i++)
    if (!(errors->gradients[i] <= MOST_GRADIENT_ERROR))
      return FAILED("the gradient of %s has a relative error of %.3g; the limit is %g",
                    splat_gradient_name(i), errors->gradients[i], MOST_GRADIENT_ERROR);
  return true;
}

void splat_errors_describe(const SplatErrors *errors, const SplatJob *job) {
  if (job->desc.fast) {
    json_number("psnr_db", errors->psnr_db);
    return;
  }
  json_open("errors", '{');
  json_number("image_rms", errors->image_rms);
  json_number("image_outliers", errors->image_outliers);
  json_number("radii_outliers", errors->radii_outliers);
  for (int i = 0; job->desc.backward && i < SPLAT_GRADIENTS; i++)
    json_number(splat_gradient_name(i), errors->gradients[i]);
  json_close('}');
}
