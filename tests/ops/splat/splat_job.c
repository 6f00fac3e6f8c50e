#include "tests/ops/splat/splat_job.h"

#include <math.h>

#include "reference/splat.h"

const j3d_splat_desc INRIA_PLAN = {.size = sizeof(j3d_splat_desc),
                                   .sh_degree = 3,
                                   .alpha = 1,
                                   .depth = 1,
                                   .inverse_depth = 1,
                                   .backward = 1,
                                   .absolute_gradient = 1};
const j3d_splat_desc GSPLAT_PLAN = {.size = sizeof(j3d_splat_desc),
                                    .convention = J3D_SPLAT_GSPLAT,
                                    .sh_degree = 2,
                                    .alpha = 1,
                                    .depth = 1,
                                    .backward = 1,
                                    .absolute_gradient = 1};

/* ---- Device memory ---- */

enum { GUARD_BYTES = 256 };
static j3d_splat_plan *latest_plan;

static void destroy_latest_plan(void) {
  j3d_splat_plan_destroy(latest_plan);
  latest_plan = NULL;
}

static bool is_poison(const unsigned char *bytes, size_t count) {
  return count == 0 || (bytes[0] == 0xff && memcmp(bytes, bytes + 1, count - 1) == 0);
}

static size_t row_offset(SplatSpacing spacing, j3d_tensor tensor, int64_t row) {
  return (spacing.lead + row * (tensor.cols + spacing.padding)) * sizeof(float);
}

static size_t buffer_bytes(SplatSpacing spacing, j3d_tensor tensor) {
  return row_offset(spacing, tensor, tensor.rows) + GUARD_BYTES;
}

static void *buffer_of(const SplatJob *job, const SplatField *field) {
  return (float *)splat_tensor(&job->device, field->offset)->data - job->spacing.lead;
}

void splat_reload(SplatJob *job, const SplatCase *splat) {
  job->host = *splat;
  FOR_EACH_SPLAT_FIELD(field) {
    const j3d_tensor tensor = *splat_tensor(splat, field->offset);
    if (!tensor.data)
      continue;
    const size_t bytes = buffer_bytes(job->spacing, tensor);
    char *staged = memset(keep(malloc(bytes)), 0xff, bytes);
    for (int64_t row = 0; !splat_is_output(field) && row < tensor.rows; row++)
      memcpy(staged + row_offset(job->spacing, tensor, row), row_of(tensor, row),
             tensor.cols * sizeof(float));
    OK(j3d_upload(context, buffer_of(job, field), staged, bytes, NULL));
  }
}

void splat_set_capacity(SplatJob *job, int64_t pairs) {
  j3d_splat_args *args = &job->device.args;
  args->pair_capacity = pairs;
  OK(j3d_splat_state_bytes(job->plan, args, &args->state_bytes));
  args->state = on_device(NULL, args->state_bytes + GUARD_BYTES);
  OK(j3d_splat_workspace_bytes(job->plan, args, &args->workspace_bytes));
  args->workspace = on_device(NULL, args->workspace_bytes + GUARD_BYTES);
}

SplatJob splat_set_up_spaced(const SplatCase *splat, SplatSpacing spacing) {
  destroy_latest_plan();
  OK(j3d_splat_plan_create(context, &splat->desc, &latest_plan));
  atexit(destroy_latest_plan); /* registered after the context's, so it runs before */

  SplatJob job = {.device = *splat, .spacing = spacing, .plan = latest_plan};
  FOR_EACH_SPLAT_FIELD(field) {
    j3d_tensor *tensor = splat_tensor(&job.device, field->offset);
    if (!tensor->data)
      continue;
    tensor->data = (float *)on_device(NULL, buffer_bytes(spacing, *tensor)) + spacing.lead;
    tensor->row_stride = spacing.padding ? tensor->cols + spacing.padding : 0;
    if (tensor->device_rows)
      tensor->device_rows = on_device(tensor->device_rows, sizeof(int32_t));
  }
  job.device.args.pairs = on_device(NULL, sizeof(j3d_splat_pairs));
  splat_reload(&job, splat);
  splat_set_capacity(&job, 20000 + 12 * splat->args.cameras.rows * splat->args.means.rows);
  return job;
}

SplatJob splat_set_up(const SplatCase *splat) { return splat_set_up_spaced(splat, (SplatSpacing){0}); }

void splat_queue(const SplatJob *job, j3d_stream stream) {
  OK(j3d_splat_forward(job->plan, &job->device.args, stream));
  if (job->device.desc.backward)
    OK(j3d_splat_backward(job->plan, &job->device.args, &job->device.gradients, stream));
}

SplatCase splat_download(const SplatJob *job) {
  SplatCase got = job->host;
  FOR_EACH_SPLAT_FIELD(field) {
    j3d_tensor *tensor = splat_tensor(&got, field->offset);
    if (!splat_is_output(field) || !tensor->data)
      continue;
    const size_t bytes = buffer_bytes(job->spacing, *tensor), row_bytes = tensor->cols * sizeof(float);
    unsigned char *buffer = on_host(buffer_of(job, field), bytes);
    *tensor = host_copy(*tensor);
    for (int64_t row = 0; row < tensor->rows; row++) {
      memcpy(row_of(*tensor, row), buffer + row_offset(job->spacing, *tensor, row), row_bytes);
      memset(buffer + row_offset(job->spacing, *tensor, row), 0xff, row_bytes);
    }
    cr_assert(is_poison(buffer, bytes), "something was written between or around the rows of %s",
              field->name);
  }
  const j3d_splat_args *args = &job->device.args;
  cr_assert(is_poison(on_host((char *)args->state + args->state_bytes, GUARD_BYTES), GUARD_BYTES),
            "something was written past the state");
  cr_assert(is_poison(on_host((char *)args->workspace + args->workspace_bytes, GUARD_BYTES), GUARD_BYTES),
            "something was written past the workspace");
  return got;
}

j3d_splat_pairs splat_pairs(const SplatJob *job) {
  return *(j3d_splat_pairs *)on_host(job->device.args.pairs, sizeof(j3d_splat_pairs));
}

SplatCase splat_run(const SplatJob *job) {
  splat_queue(job, NULL);
  OK(j3d_check(context, NULL));
  return splat_download(job);
}

/* ---- Expectations ---- */

typedef struct {
  int64_t camera, channel, pixel; /* the pixel counts through all cameras */
} Place;

static int64_t pixel_count(const j3d_splat_args *args) {
  return args->cameras.rows * args->height * args->width;
}

static Place place_of(const j3d_splat_args *args, j3d_tensor image, int64_t element) {
  const int64_t area = (int64_t)args->height * args->width,
                channels = element_count(image) / pixel_count(args);
  const int64_t camera = element / (channels * area);
  if (args->channels_last)
    return (Place){camera, element % channels, element / channels};
  return (Place){camera, element / area % channels, camera * area + element % area};
}

/* Leaving these few pixels out lets the rest have tight bounds. They are where the image jumps or kinks as
 * the opacities move by a little more than float32's error in an alpha. */
static bool *find_borderline(const SplatCase *splat) {
  j3d_splat_args args = splat->args;
  const j3d_tensor image = args.image = host_copy(args.image);
  cr_assert(splat_reference_kinks(&splat->desc, &args, 2e-4f, 1));
  const int64_t pixels = pixel_count(&splat->args);
  bool *borderline = keep(calloc(pixels, sizeof *borderline));
  int64_t count = 0;
  for (int64_t i = 0; i < element_count(image); i++) {
    bool *flag = &borderline[place_of(&splat->args, image, i).pixel];
    if (!*flag && fabsf(row_of(image, 0)[i]) > 4e-6f)
      *flag = true, count++;
  }
  cr_assert(count <= 2 + pixels / 25, "%ld of the case's %ld pixels are borderline", count, pixels);
  return borderline;
}

SplatExpectation splat_expectation(SplatCase *splat) {
  const bool *borderline = find_borderline(splat);
  FOR_EACH_SPLAT_FIELD(field) {
    j3d_tensor *upstream = splat_tensor(splat, field->offset);
    if (field->role != SPLAT_UPSTREAM || !upstream->data)
      continue;
    *upstream = host_copy(*upstream);
    for (int64_t i = 0; i < element_count(*upstream); i++)
      if (borderline[place_of(&splat->args, *upstream, i).pixel])
        row_of(*upstream, 0)[i] = 0;
  }
  return (SplatExpectation){splat_oracle(splat), borderline};
}

static double norm_of(const float *values, int64_t count) {
  double squares = 0;
  for (int64_t i = 0; i < count; i++)
    squares += (double)values[i] * values[i];
  return sqrt(squares);
}

static void expect_radii(const char *name, j3d_tensor got, j3d_tensor wanted) {
  const int32_t *ours = got.data, *theirs = wanted.data;
  for (int64_t i = 0; i < element_count(wanted); i++)
    if (abs(ours[i] - theirs[i]) > theirs[i] >> 18) /* a large radius is past float32's precision */
      cr_assert_fail("%s: row %ld has %d, not %d", name, i / wanted.cols, ours[i], theirs[i]);
}

static void expect_image(const char *name, j3d_tensor got, j3d_tensor wanted,
                         const SplatExpectation *expectation) {
  const float *ours = got.data, *theirs = wanted.data;
  double largest = 1;
  for (int64_t i = 0; i < element_count(wanted); i++)
    largest = fmax(largest, fabsf(theirs[i]));
  if (expectation->wanted.desc.fast) {
    const double rms = relative_error(got, wanted) * norm_of(theirs, element_count(wanted)) /
                       sqrt((double)element_count(wanted));
    cr_assert(rms <= 1e-3 * largest, "%s has a PSNR of %.1f dB", name, 20 * log10(largest / rms));
    return;
  }
  for (int64_t i = 0; i < element_count(wanted); i++) {
    const Place place = place_of(&expectation->wanted.args, wanted, i);
    const double limit = expectation->borderline[place.pixel] ? 0.03 : 5e-5;
    if (!(fabsf(ours[i] - theirs[i]) <= limit * largest))
      cr_assert_fail("%s: channel %ld of pixel %ld is %.7g, not %.7g", name, place.channel, place.pixel,
                     ours[i], theirs[i]);
  }
}

/* Of a tensor with a row for each Gaussian, or for each camera's. */
static bool is_dropped(const j3d_splat_args *args, j3d_tensor gradient, int64_t row) {
  const int32_t *radii = args->radii.data;
  for (int64_t seen = row; radii && seen < args->radii.rows; seen += gradient.rows)
    if (radii[seen * args->radii.cols])
      return false;
  return radii != NULL;
}

/* The bound on each row keeps a small Gaussian's error from hiding behind the large ones. */
static void expect_gradient(const char *name, j3d_tensor got, j3d_tensor wanted, const SplatCase *splat) {
  const bool is_per_gaussian = wanted.data != splat->gradients.cameras.data;
  const double typical_row = norm_of(wanted.data, element_count(wanted)) / sqrt((double)wanted.rows);
  for (int64_t row = 0; row < wanted.rows; row++) {
    const float *ours = row_of(got, row), *theirs = row_of(wanted, row);
    const bool is_exact = is_per_gaussian && is_dropped(&splat->args, wanted, row);
    const double limit = is_exact ? 0 : 2e-3 * norm_of(theirs, wanted.cols) + 2e-4 * typical_row;
    for (int64_t col = 0; col < wanted.cols; col++)
      if (!(fabsf(ours[col] - theirs[col]) <= limit))
        cr_assert_fail("%s: [%ld, %ld] is %g, not %g", name, row, col, ours[col], theirs[col]);
  }
  cr_assert(relative_error(got, wanted) <= 2e-4, "%s is off by %g", name, relative_error(got, wanted));
  if (!is_per_gaussian) {
    const double error = relative_error(splat_intrinsics(got), splat_intrinsics(wanted));
    cr_assert(error <= 1e-3, "%s: the intrinsics' are off by %g", name, error);
  }
}

void splat_expect(const SplatCase *got, const SplatExpectation *expectation) {
  const SplatCase *splat = &expectation->wanted;
  FOR_EACH_SPLAT_FIELD(field) {
    const j3d_tensor ours = *splat_tensor(got, field->offset), wanted = *splat_tensor(splat, field->offset);
    const char *name =
        splat->desc.variant ? text_of("%s: %s", splat->desc.variant, field->name) : field->name;
    if (!wanted.data)
      continue;
    if (field->role == SPLAT_RADII)
      expect_radii(name, ours, wanted);
    if (field->role == SPLAT_IMAGE)
      expect_image(name, ours, wanted, expectation);
    if (field->role == SPLAT_GRADIENT)
      expect_gradient(name, ours, wanted, splat);
  }
}

SplatCase splat_verify(SplatCase splat) {
  const SplatExpectation expectation = splat_expectation(&splat);
  const SplatJob job = splat_set_up(&splat);
  const SplatCase got = splat_run(&job);
  splat_expect(&got, &expectation);
  return got;
}

void splat_expect_same_bits(const SplatCase *got, const SplatCase *wanted, SplatRole role) {
  FOR_EACH_SPLAT_FIELD(field) {
    const j3d_tensor ours = *splat_tensor(got, field->offset), theirs = *splat_tensor(wanted, field->offset);
    if (field->role == role && ours.data)
      cr_assert_arr_eq(ours.data, theirs.data, element_count(ours) * sizeof(float), "%s differs",
                       field->name);
  }
}

void splat_expect_blank(const SplatCase *got) {
  const j3d_splat_args *args = &got->args;
  FOR_EACH_SPLAT_FIELD(field) {
    const j3d_tensor tensor = *splat_tensor(got, field->offset);
    const bool has_background = tensor.data == args->image.data;
    if (field->role != SPLAT_IMAGE && field->role != SPLAT_GRADIENT)
      continue;
    for (int64_t i = 0; i < element_count(tensor); i++) {
      const Place place = has_background ? place_of(args, tensor, i) : (Place){0};
      const float wanted = has_background ? row_of(args->background, place.camera)[place.channel] : 0;
      if (row_of(tensor, 0)[i] != wanted)
        cr_assert_fail("%s: element %ld is %g, not %g", field->name, i, row_of(tensor, 0)[i], wanted);
    }
  }
}

int splat_count_visible(const SplatCase *got) {
  const j3d_tensor radii = got->args.radii;
  int count = 0;
  for (int64_t row = 0; row < radii.rows; row++)
    count += ((const int32_t *)radii.data)[row * radii.cols] > 0;
  return count;
}
