/* A Gaussian's colour, from its spherical harmonics in the direction that the camera sees it. */
#include "reference/splat_stages.h"

/* Each harmonic is one of these times a polynomial. */
static const double FACTORS[25] = {
    0.28209479177387814, -0.4886025119029199, 0.4886025119029199,  -0.4886025119029199, 1.0925484305920792,
    -1.0925484305920792, 0.31539156525252005, -1.0925484305920792, 0.5462742152960396,  -0.5900435899266435,
    2.890611442640554,   -0.4570457994644658, 0.3731763325901154,  -0.4570457994644658, 1.445305721320277,
    -0.5900435899266435, 2.5033429417967046,  -1.7701307697799304, 0.9461746957575601,  -0.6690465435572892,
    0.10578554691520431, -0.6690465435572892, 0.47308734787878004, -1.7701307697799304, 0.6258357354491761};

typedef struct {
  double direction[3], distance;
  int count;
  struct {
    double value, slope[3];
  } polynomials[25];
} Basis;

static Basis basis_of(const OracleView *view, int64_t gaussian) {
  const float *mean = oracle_row(view->args->means, gaussian), *eye = view->camera->position;
  const double ray[3] = {(double)mean[0] - eye[0], (double)mean[1] - eye[1], (double)mean[2] - eye[2]};
  const double distance = sqrt(ray[0] * ray[0] + ray[1] * ray[1] + ray[2] * ray[2]);
  const double x = ray[0] / distance, y = ray[1] / distance, z = ray[2] / distance;
  const double xx = x * x, yy = y * y, zz = z * z, rr = xx + yy;
  return (Basis){
      {x, y, z},
      distance,
      (view->sh_degree + 1) * (view->sh_degree + 1),
      {{1, {0, 0, 0}},
       {y, {0, 1, 0}},
       {z, {0, 0, 1}},
       {x, {1, 0, 0}},
       {x * y, {y, x, 0}},
       {y * z, {0, z, y}},
       {2 * zz - xx - yy, {-2 * x, -2 * y, 4 * z}},
       {x * z, {z, 0, x}},
       {xx - yy, {2 * x, -2 * y, 0}},
       {y * (3 * xx - yy), {6 * x * y, 3 * (xx - yy), 0}},
       {x * y * z, {y * z, x * z, x * y}},
       {y * (4 * zz - xx - yy), {-2 * x * y, 4 * zz - xx - 3 * yy, 8 * y * z}},
       {z * (2 * zz - 3 * xx - 3 * yy), {-6 * x * z, -6 * y * z, 6 * zz - 3 * xx - 3 * yy}},
       {x * (4 * zz - xx - yy), {4 * zz - 3 * xx - yy, -2 * x * y, 8 * x * z}},
       {z * (xx - yy), {2 * x * z, -2 * y * z, xx - yy}},
       {x * (xx - 3 * yy), {3 * (xx - yy), -6 * x * y, 0}},
       {x * y * (xx - yy), {y * (3 * xx - yy), x * (xx - 3 * yy), 0}},
       {y * z * (3 * xx - yy), {6 * x * y * z, 3 * z * (xx - yy), y * (3 * xx - yy)}},
       {x * y * (6 * zz - rr), {y * (6 * zz - rr - 2 * xx), x * (6 * zz - rr - 2 * yy), 12 * x * y * z}},
       {y * z * (4 * zz - 3 * rr), {-6 * x * y * z, z * (4 * zz - 3 * rr - 6 * yy), y * (12 * zz - 3 * rr)}},
       {8 * zz * zz - 24 * zz * rr + 3 * rr * rr,
        {12 * x * (rr - 4 * zz), 12 * y * (rr - 4 * zz), z * (32 * zz - 48 * rr)}},
       {x * z * (4 * zz - 3 * rr), {z * (4 * zz - 3 * rr - 6 * xx), -6 * x * y * z, x * (12 * zz - 3 * rr)}},
       {(xx - yy) * (6 * zz - rr), {4 * x * (3 * zz - xx), 4 * y * (yy - 3 * zz), 12 * z * (xx - yy)}},
       {x * z * (xx - 3 * yy), {3 * z * (xx - yy), -6 * x * y * z, x * (xx - 3 * yy)}},
       {rr * rr - 8 * xx * yy, {4 * x * (xx - 3 * yy), 4 * y * (yy - 3 * xx), 0}}}};
}

/* The three channels of coefficient k, among the inputs or their gradients. NULL if that is left out. */
static float *coefficient(const OracleView *view, j3d_tensor sh, j3d_tensor sh_rest, int64_t gaussian,
                          int64_t k) {
  if (k > 0 && view->args->sh_rest.data)
    return sh_rest.data ? oracle_row(sh_rest, gaussian) + 3 * (k - 1) : NULL;
  return sh.data ? oracle_row(sh, gaussian) + 3 * k : NULL;
}

static double unclamped_colour(const OracleView *view, const Basis *basis, int64_t gaussian, int channel) {
  double colour = 0.5;
  for (int k = 0; k < basis->count; k++)
    colour += FACTORS[k] * basis->polynomials[k].value *
              coefficient(view, view->args->sh, view->args->sh_rest, gaussian, k)[channel];
  return colour;
}

static bool features_are_finite(const OracleView *view, int64_t gaussian) {
  const float *features = oracle_row(view->args->features, oracle_feature_row(view, gaussian));
  for (int channel = 0; channel < view->features; channel++)
    if (!isfinite(features[channel]))
      return false;
  return true;
}

bool oracle_shade(const OracleView *view, OracleSplat *splat) {
  if (view->features)
    return features_are_finite(view, splat->gaussian);
  const Basis basis = basis_of(view, splat->gaussian);
  for (int channel = 0; channel < 3; channel++) {
    const double colour = unclamped_colour(view, &basis, splat->gaussian, channel);
    if (!oracle_finite(colour))
      return false;
    splat->shape.colour[channel] = fmax(0, colour);
  }
  return true;
}

void oracle_shade_backward(const OracleView *view, const OracleSplat *splat, OraclePoseGradient *pose) {
  if (view->features)
    return;
  const j3d_splat_gradients *of = view->gradients;
  const int64_t gaussian = splat->gaussian;
  const Basis basis = basis_of(view, gaussian);
  double by_direction[3] = {0};
  for (int channel = 0; channel < 3; channel++) {
    if (unclamped_colour(view, &basis, gaussian, channel) < 0)
      continue;
    for (int k = 0; k < basis.count; k++) {
      const double by_term = FACTORS[k] * splat->gradient.colour[channel];
      const float *input = coefficient(view, view->args->sh, view->args->sh_rest, gaussian, k);
      float *output = coefficient(view, of->sh, of->sh_rest, gaussian, k);
      if (output)
        output[channel] += (float)(by_term * basis.polynomials[k].value);
      for (int axis = 0; axis < 3; axis++)
        by_direction[axis] += by_term * input[channel] * basis.polynomials[k].slope[axis];
    }
  }
  if (view->sh_degree == 0) /* there may be no direction */
    return;
  double radial = 0;
  for (int axis = 0; axis < 3; axis++)
    radial += by_direction[axis] * basis.direction[axis];
  for (int axis = 0; axis < 3; axis++) {
    const double by_ray = (by_direction[axis] - radial * basis.direction[axis]) / basis.distance;
    oracle_add(of->means, gaussian, axis, by_ray);
    pose->position[axis] -= by_ray;
  }
}
