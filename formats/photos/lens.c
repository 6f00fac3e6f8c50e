#include "formats/photos/lens.h"

#include <math.h>
#include <stdlib.h>

bool lens_is_sound(const Lens *lens) {
  double sum = lens->width + lens->height + lens->fx + lens->fy + fabs(lens->cx) + fabs(lens->cy) +
               fabs(lens->tangential[0]) + fabs(lens->tangential[1]);
  for (int i = 0; i < COUNT_OF(lens->radial); i++)
    sum += fabs(lens->radial[i]);
  return sum < 1e12 && lens->width >= 1 && lens->height >= 1 && lens->fx > 1e-6 && lens->fy > 1e-6;
}

Lens lens_resized(const Lens *lens, int32_t width, int32_t height) {
  Lens resized = *lens;
  resized.width = width;
  resized.height = height;
  resized.fx *= width / lens->width;
  resized.cx *= width / lens->width;
  resized.fy *= height / lens->height;
  resized.cy *= height / lens->height;
  return resized;
}

void lens_project(const Lens *lens, double x, double y, double pixel[2]) {
  const double *k = lens->radial, *p = lens->tangential, s = x * x + y * y;
  double factor = 1;
  if (!lens->is_fisheye) {
    factor = (1 + s * (k[0] + s * (k[1] + s * k[2]))) / (1 + s * (k[3] + s * (k[4] + s * k[5])));
  } else if (s > 0) {
    const double angle = atan(sqrt(s)), t = angle * angle;
    factor = angle * (1 + t * (k[0] + t * (k[1] + t * (k[2] + t * k[3])))) / sqrt(s);
  }
  pixel[0] = lens->cx + lens->fx * (x * factor + 2 * p[0] * x * y + p[1] * (s + 2 * x * x));
  pixel[1] = lens->cy + lens->fy * (y * factor + p[0] * (s + 2 * y * y) + 2 * p[1] * x * y);
}

static void replace_picture(Picture *picture, Picture fresh) {
  free(picture->pixels);
  fresh.has_alpha = picture->has_alpha;
  *picture = fresh;
}

/* ---- Shrinking ---- */

/* How much of pixel `i` lies between two edges. */
static float share_of(int i, double from, double to) { return (float)(fmin(i + 1, to) - fmax(i, from)); }

/* The mean of each column of bytes, over the rows between two edges. */
static void average_rows(const Picture *picture, double top, double bottom, float *means) {
  const int count = PICTURE_CHANNELS * picture->width;
  for (int i = 0; i < count; i++)
    means[i] = 0;
  for (int y = (int)top; y < bottom && y < picture->height; y++) {
    const float weight = share_of(y, top, bottom) / (float)(bottom - top);
    const uint8_t *row = picture_at(picture, 0, y);
    for (int i = 0; i < count; i++)
      means[i] += weight * (float)row[i];
  }
}

static void average_columns(const float *row, int width, double left, double right, uint8_t *pixel) {
  float sums[PICTURE_CHANNELS] = {0};
  for (int x = (int)left; x < right && x < width; x++)
    for (int channel = 0; channel < PICTURE_CHANNELS; channel++)
      sums[channel] += share_of(x, left, right) * row[PICTURE_CHANNELS * x + channel];
  for (int channel = 0; channel < PICTURE_CHANNELS; channel++)
    pixel[channel] = (uint8_t)fmin(sums[channel] / (right - left) + 0.5, 255);
}

bool picture_shrink(Picture *picture, int32_t width, int32_t height) {
  if (width == picture->width && height == picture->height)
    return true;
  const double across = (double)picture->width / width, down = (double)picture->height / height;
  Picture shrunk;
  float *row = calloc(picture->width, sizeof(float[PICTURE_CHANNELS]));
  const bool fine = (row || FAILED("out of memory")) && picture_allocate(&shrunk, width, height);
  for (int y = 0; fine && y < height; y++) {
    average_rows(picture, y * down, (y + 1) * down, row);
    for (int x = 0; x < width; x++)
      average_columns(row, picture->width, x * across, (x + 1) * across, picture_at(&shrunk, x, y));
  }
  free(row);
  if (fine)
    replace_picture(picture, shrunk);
  return fine;
}

/* ---- Undistorting ---- */

static bool is_pinhole(const Lens *lens) {
  bool is_straight = !lens->is_fisheye && lens->tangential[0] == 0 && lens->tangential[1] == 0;
  for (int i = 0; i < COUNT_OF(lens->radial); i++)
    is_straight &= lens->radial[i] == 0;
  return is_straight;
}

/* Where in the photo a place lies, for a pinhole with `zoom` times the focal lengths. */
static void find_source(const Lens *lens, double zoom, double u, double v, double source[2]) {
  lens_project(lens, (u - lens->cx) / (zoom * lens->fx), (v - lens->cy) / (zoom * lens->fy), source);
}

/* Far from the axis a polynomial folds back into the photo, which a slightly wider view gives away. */
static bool is_in_photo(const Lens *lens, double zoom, double u, double v) {
  double source[2], wider[2];
  find_source(lens, zoom, u, v, source);
  find_source(lens, 0.99 * zoom, u, v, wider);
  return source[0] >= 0 && source[0] <= lens->width && source[1] >= 0 && source[1] <= lens->height &&
         (wider[0] - source[0]) * (u - lens->cx) + (wider[1] - source[1]) * (v - lens->cy) >= 0;
}

static bool is_filled(const Lens *lens, double zoom) {
  enum { PLACES = 64 };
  for (int i = 0; i <= PLACES; i++) {
    const double u = 0.5 + (lens->width - 1) * i / PLACES, v = 0.5 + (lens->height - 1) * i / PLACES;
    if (!is_in_photo(lens, zoom, u, 0.5) || !is_in_photo(lens, zoom, u, lens->height - 0.5) ||
        !is_in_photo(lens, zoom, 0.5, v) || !is_in_photo(lens, zoom, lens->width - 0.5, v))
      return false;
  }
  return true;
}

static void sample_bilinearly(const Picture *picture, const double at[2], uint8_t *pixel) {
  const double x = fmin(fmax(at[0] - 0.5, 0), picture->width - 1);
  const double y = fmin(fmax(at[1] - 0.5, 0), picture->height - 1);
  const int left = (int)x, top = (int)y, right = left + (x > left), bottom = top + (y > top);
  const uint8_t *a = picture_at(picture, left, top), *b = picture_at(picture, right, top);
  const uint8_t *c = picture_at(picture, left, bottom), *d = picture_at(picture, right, bottom);
  for (int i = 0; i < PICTURE_CHANNELS; i++) {
    const double upper = a[i] + (x - left) * (b[i] - a[i]), lower = c[i] + (x - left) * (d[i] - c[i]);
    pixel[i] = (uint8_t)lrint(upper + (y - top) * (lower - upper));
  }
}

bool picture_undistort(Picture *picture, Lens *lens) {
  enum { MOST_ZOOM = 4 };
  if (is_pinhole(lens))
    return true;
  double zoom = 1;
  while (!is_filled(lens, zoom))
    if ((zoom *= 1.005) > MOST_ZOOM)
      return FAILED("its lens distorts too much for a pinhole camera to stand in");
  Picture straight;
  if (!picture_allocate(&straight, picture->width, picture->height))
    return false;
  for (int y = 0; y < straight.height; y++)
    for (int x = 0; x < straight.width; x++) {
      double source[2];
      find_source(lens, zoom, x + 0.5, y + 0.5, source);
      sample_bilinearly(picture, source, picture_at(&straight, x, y));
    }
  replace_picture(picture, straight);
  *lens = (Lens){.width = lens->width,
                 .height = lens->height,
                 .fx = zoom * lens->fx,
                 .fy = zoom * lens->fy,
                 .cx = lens->cx,
                 .cy = lens->cy};
  return true;
}
