/* L1 and SSIM, one channel at a time, with each of SSIM's five moments blurred on its own. */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include <jit3d/operation.h>
#include <jit3d/ops/image_loss.h>

#include "base/status.h"
#include "reference/values.h"

j3d_hook image_loss_reference, image_loss_backward_reference, image_loss_sample;

enum { RADIUS = 5 };
enum { X, Y, MEAN_X, MEAN_Y, MEAN_XX, MEAN_YY, MEAN_XY, SCRATCH, PLANES };

typedef struct {
  const j3d_image_loss_call *call;
  int64_t pixels, border;
  double elements, inner_elements;
  double *at[PLANES];
} Planes;

static j3d_status planes_open(const j3d_image_loss_call *call, Planes *planes) {
  const int64_t pixels = call->width * call->height, count = call->batch * call->channels;
  const int64_t border = call->padding == J3D_IMAGE_LOSS_PADDING_VALID ? RADIUS : 0;
  double *memory = calloc(PLANES * pixels, sizeof(double));
  *planes = (Planes){call,
                     pixels,
                     border,
                     (double)(count * pixels),
                     (double)(count * (call->width - 2 * border) * (call->height - 2 * border)),
                     {memory}};
  if (!memory)
    return OUT_OF_MEMORY();
  for (int i = 0; i < PLANES; i++)
    planes->at[i] = memory + i * pixels;
  return J3D_OK;
}

static int64_t index_of(const j3d_image_loss_call *call, bool channels_last, int64_t plane, int64_t pixel) {
  const int64_t pixels = call->width * call->height;
  return channels_last ? (plane / call->channels * pixels + pixel) * call->channels + plane % call->channels
                       : plane * pixels + pixel;
}

static double target_at(const j3d_image_loss_call *call, int64_t plane, int64_t pixel) {
  const int64_t index = index_of(call, call->target_channels_last, plane, pixel);
  return value_load(call->target.dtype, call->target.data, index) / (call->target.dtype == J3D_U8 ? 255 : 1);
}

static void blur(const Planes *planes, double *plane) {
  const int64_t width = planes->call->width, height = planes->call->height;
  double weights[2 * RADIUS + 1], total = 0, *scratch = planes->at[SCRATCH];
  for (int d = -RADIUS; d <= RADIUS; d++)
    total += weights[d + RADIUS] = exp(-d * d / 4.5);
  for (int64_t i = 0; i < planes->pixels; i++) {
    const int64_t x = i % width;
    scratch[i] = 0;
    for (int d = -RADIUS; d <= RADIUS; d++)
      scratch[i] += x + d >= 0 && x + d < width ? weights[d + RADIUS] * plane[i + d] : 0;
  }
  for (int64_t i = 0; i < planes->pixels; i++) {
    const int64_t y = i / width;
    double sum = 0;
    for (int d = -RADIUS; d <= RADIUS; d++)
      sum += y + d >= 0 && y + d < height ? weights[d + RADIUS] * scratch[i + d * width] : 0;
    plane[i] = sum / (total * total);
  }
}

static void find_moments(const Planes *planes, int64_t plane) {
  const j3d_image_loss_call *call = planes->call;
  double *const *at = planes->at;
  for (int64_t i = 0; i < planes->pixels; i++) {
    const double x = value_load(J3D_F32, call->image.data, index_of(call, call->channels_last, plane, i));
    const double y = target_at(call, plane, i);
    at[X][i] = at[MEAN_X][i] = x;
    at[Y][i] = at[MEAN_Y][i] = y;
    at[MEAN_XX][i] = x * x;
    at[MEAN_YY][i] = y * y;
    at[MEAN_XY][i] = x * y;
  }
  for (int moment = MEAN_X; moment <= MEAN_XY; moment++)
    blur(planes, at[moment]);
}

/* SSIM is ab / pq. */
typedef struct {
  double a, b, p, q;
} Factors;

static Factors factors_at(const Planes *planes, int64_t i) {
  double *const *at = planes->at;
  const double m = at[MEAN_X][i], n = at[MEAN_Y][i], c1 = planes->call->c1, c2 = planes->call->c2;
  return (Factors){2 * m * n + c1, 2 * (at[MEAN_XY][i] - m * n) + c2, m * m + n * n + c1,
                   at[MEAN_XX][i] - m * m + at[MEAN_YY][i] - n * n + c2};
}

static bool is_inner(const Planes *planes, int64_t i) {
  const int64_t x = i % planes->call->width, y = i / planes->call->width, border = planes->border;
  return x >= border && x < planes->call->width - border && y >= border && y < planes->call->height - border;
}

j3d_status image_loss_reference(const j3d_run *run) {
  const j3d_image_loss_call *call = run->call;
  Planes planes;
  double l1 = 0, ssim = 0, mse = 0;
  TRY(planes_open(call, &planes));
  for (int64_t plane = 0; plane < call->batch * call->channels; plane++) {
    find_moments(&planes, plane);
    for (int64_t i = 0; i < planes.pixels; i++) {
      const Factors f = factors_at(&planes, i);
      const double difference = planes.at[X][i] - planes.at[Y][i], similarity = f.a * f.b / (f.p * f.q);
      l1 += fabs(difference) / planes.elements;
      mse += difference * difference / planes.elements;
      ssim += is_inner(&planes, i) ? similarity / planes.inner_elements : 0;
      element_store(&call->ssim_map, plane * call->height, i, similarity);
    }
  }
  free(planes.at[0]);
  element_store(&call->loss, 0, 0, (1 - call->ssim_weight) * l1 + call->ssim_weight * (1 - ssim));
  element_store(&call->l1, 0, 0, l1);
  element_store(&call->ssim, 0, 0, ssim);
  element_store(&call->mse, 0, 0, mse);
  return J3D_OK;
}

static double or_zero(const j3d_tensor *gradient, int64_t index) {
  return gradient->data ? value_load(J3D_F32, gradient->data, index) : 0;
}

/* The slopes are found anew, from the forward call. Each moment of x is replaced by its gradient. */
j3d_status image_loss_backward_reference(const j3d_run *run) {
  const j3d_image_loss_backward_call *call = run->call;
  const j3d_image_loss_call *forward = run->earlier->call;
  Planes planes;
  TRY(planes_open(forward, &planes));
  double *const *at = planes.at;
  const double on_loss = or_zero(&call->grad_loss, 0), on_mse = or_zero(&call->grad_mse, 0) / planes.elements;
  const double on_l1 = (or_zero(&call->grad_l1, 0) + (1 - call->ssim_weight) * on_loss) / planes.elements;
  const double on_ssim = (or_zero(&call->grad_ssim, 0) - call->ssim_weight * on_loss) / planes.inner_elements;
  for (int64_t plane = 0; plane < call->batch * call->channels; plane++) {
    find_moments(&planes, plane);
    for (int64_t i = 0; i < planes.pixels; i++) {
      const Factors f = factors_at(&planes, i);
      const double upstream =
          (is_inner(&planes, i) ? on_ssim : 0) + or_zero(&call->grad_ssim_map, plane * planes.pixels + i);
      const double on_a = upstream * f.b / (f.p * f.q), on_b = upstream * f.a / (f.p * f.q);
      const double on_p = -on_a * f.a / f.p, on_q = -on_a * f.a / f.q;
      at[MEAN_X][i] = 2 * at[MEAN_Y][i] * (on_a - on_b) + 2 * at[MEAN_X][i] * (on_p - on_q);
      at[MEAN_XX][i] = on_q;
      at[MEAN_XY][i] = 2 * on_b;
    }
    blur(&planes, at[MEAN_X]);
    blur(&planes, at[MEAN_XX]);
    blur(&planes, at[MEAN_XY]);
    for (int64_t i = 0; i < planes.pixels; i++) {
      const double x = at[X][i], y = at[Y][i];
      value_store(J3D_F32, call->grad_image.data, index_of(forward, call->channels_last, plane, i),
                  at[MEAN_X][i] + 2 * x * at[MEAN_XX][i] + y * at[MEAN_XY][i] + on_l1 * ((x > y) - (x < y)) +
                      2 * on_mse * (x - y));
    }
  }
  free(planes.at[0]);
  return J3D_OK;
}

/* Unrelated images have an SSIM near 0, which would hide a wrong factor. */
j3d_status image_loss_sample(const j3d_run *run) {
  const j3d_image_loss_call *call = run->call;
  float *image = call->image.data;
  for (int64_t plane = 0; plane < call->batch * call->channels; plane++)
    for (int64_t i = 0; i < call->width * call->height; i++) {
      float *value = &image[index_of(call, call->channels_last, plane, i)];
      *value = (float)((*value + target_at(call, plane, i)) / 2);
    }
  return J3D_OK;
}
