/* A Gaussian's centre, covariance and extent on the screen. The matrices of the screen are 3 x 3 with zeros
 * beyond their second row, so that one product serves. `by_x` is the gradient of the loss by x. */
#include "reference/splat_stages.h"

static const double LEAST_AREA_RATIO = 2.5e-5, LARGEST_RADIUS = 0x1p30;
/* What Inria's backward pass adds to two of its divisors. */
static const double INRIA_EPSILON = 1e-7;
/* The columns of a packed covariance. */
static const int PACKED[3][3] = {{0, 1, 2}, {1, 3, 4}, {2, 4, 5}};

typedef struct {
  double at[3][3];
} Matrix;

typedef struct {
  double quat[4], quat_norm; /* divided by the norm, which Inria's convention takes for 1 */
  double scales[3];
  Matrix rotation, axes; /* the axes are the rotation's columns, scaled */
  Matrix covariance;
} Ellipsoid;

typedef struct {
  Ellipsoid world;
  Matrix camera_rotation, jacobian, world_to_screen;
  double point[3], focal[2], principal[2];
  double place[2];        /* the centre at unit focal length */
  double slope[2];        /* a pinhole's x / z and y / z, as limited for the Jacobian */
  double sizing_focal[2]; /* a pinhole's, for the Jacobian */
  bool limited[2];
  double sharp[3], blurred[3]; /* the covariance before and after the low-pass: xx, xy, yy */
  double area_ratio, fade;     /* of antialiasing */
} Projection;

static inline Matrix times(Matrix a, Matrix b) {
  Matrix product;
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++)
      product.at[i][j] = a.at[i][0] * b.at[0][j] + a.at[i][1] * b.at[1][j] + a.at[i][2] * b.at[2][j];
  return product;
}

static inline Matrix transposed(Matrix a) {
  Matrix result;
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++)
      result.at[i][j] = a.at[j][i];
  return result;
}

static double determinant(const double symmetric[3]) {
  return symmetric[0] * symmetric[2] - symmetric[1] * symmetric[1];
}

/* ---- Forward ---- */

static Matrix rotation_of(const double quat[4]) {
  const double w = quat[0], x = quat[1], y = quat[2], z = quat[3];
  return (Matrix){{{1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)},
                   {2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)},
                   {2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)}}};
}

/* Normalising a zero quaternion gives NaN, which drops the Gaussian. */
static void build_ellipsoid(const OracleView *view, int64_t gaussian, Ellipsoid *world) {
  const j3d_splat_args *args = view->args;
  if (args->covariances.data) {
    for (int i = 0; i < 3; i++)
      for (int j = 0; j < 3; j++)
        world->covariance.at[i][j] = oracle_row(args->covariances, gaussian)[PACKED[i][j]];
    return;
  }
  const float *quat = oracle_row(args->quats, gaussian), *scales = oracle_row(args->scales, gaussian);
  double squares = 0;
  for (int i = 0; i < 4; i++)
    squares += (double)quat[i] * quat[i];
  world->quat_norm = view->gsplat ? sqrt(squares) : 1;
  for (int i = 0; i < 4; i++)
    world->quat[i] = quat[i] / world->quat_norm;
  world->rotation = rotation_of(world->quat);
  for (int j = 0; j < 3; j++) {
    world->scales[j] = (double)view->scale_modifier * scales[j];
    for (int i = 0; i < 3; i++)
      world->axes.at[i][j] = world->rotation.at[i][j] * world->scales[j];
  }
  world->covariance = times(world->axes, transposed(world->axes));
}

/* An orthographic or fisheye camera of unit focal length. Returns its Jacobian. */
static Matrix through_lens(const OracleView *view, const double point[3], double place[2]) {
  const double x = point[0], y = point[1], z = point[2], r = hypot(x, y), squared_distance = r * r + z * z;
  const bool is_fisheye = view->camera_model == J3D_SPLAT_FISHEYE;
  const double stretch = !is_fisheye ? 1 : r ? atan2(r, z) / r : 1 / z;
  const double bend = is_fisheye && r ? (z / squared_distance - stretch) / (r * r) : 0;
  Matrix jacobian = {0};
  for (int axis = 0; axis < 2; axis++) {
    place[axis] = stretch * point[axis];
    for (int j = 0; j < 2; j++)
      jacobian.at[axis][j] = (axis == j) * stretch + bend * point[axis] * point[j];
    jacobian.at[axis][2] = is_fisheye ? -point[axis] / squared_distance : 0;
  }
  return jacobian;
}

static void through_pinhole(const OracleView *view, Projection *p) {
  const double z = p->point[2];
  for (int axis = 0; axis < 2; axis++) {
    const double size = view->size[axis], slope = p->point[axis] / z;
    const double own_tangent = size / 2 / p->focal[axis], tangent = view->args->tan_half_fov[axis];
    const bool is_loose = tangent > 0 && fabs(tangent / fabs(own_tangent) - 1) > 0.02;
    const double focal = p->sizing_focal[axis] =
        is_loose ? size / 2 / copysign(tangent, own_tangent) : p->focal[axis];
    const double principal = view->gsplat ? p->principal[axis] : size / 2;
    const double edges[] = {(-0.15 * size - principal) / focal, (1.15 * size - principal) / focal};
    const double least = fmin(edges[0], edges[1]), most = fmax(edges[0], edges[1]);
    p->place[axis] = slope;
    p->limited[axis] = slope < least || slope > most;
    p->slope[axis] = fmin(most, fmax(least, slope));
    p->jacobian.at[axis][axis] = focal / z;
    p->jacobian.at[axis][2] = -focal * p->slope[axis] / z;
  }
}

static Projection projection_of(const OracleView *view, int64_t gaussian) {
  const j3d_splat_camera *camera = view->camera;
  const float *mean = oracle_row(view->args->means, gaussian);
  Projection p = {.focal = {camera->fx, camera->fy}, .principal = {camera->cx, camera->cy}};
  for (int i = 0; i < 3; i++) {
    p.point[i] = camera->translation[i];
    for (int j = 0; j < 3; j++) {
      p.camera_rotation.at[i][j] = camera->rotation[3 * i + j];
      p.point[i] += p.camera_rotation.at[i][j] * mean[j];
    }
  }
  build_ellipsoid(view, gaussian, &p.world);
  if (view->camera_model == J3D_SPLAT_PINHOLE)
    through_pinhole(view, &p);
  else
    p.jacobian = times((Matrix){{{p.focal[0]}, {0, p.focal[1]}}}, through_lens(view, p.point, p.place));
  p.world_to_screen = times(p.jacobian, p.camera_rotation);
  const Matrix screen = times(times(p.world_to_screen, p.world.covariance), transposed(p.world_to_screen));
  for (int i = 0; i < 3; i++) {
    p.sharp[i] = screen.at[i / 2][(i + 1) / 2];
    p.blurred[i] = p.sharp[i] + (i == 1 ? 0 : view->low_pass);
  }
  p.area_ratio = determinant(p.sharp) / determinant(p.blurred);
  p.fade = view->args->antialiasing ? sqrt(fmax(LEAST_AREA_RATIO, p.area_ratio)) : 1;
  return p;
}

/* The order and the planes are decided on this float, bit for bit. */
static float sort_depth(const j3d_splat_camera *camera, const float *mean) {
  const float *row = &camera->rotation[6];
  return fmaf(row[0], mean[0], fmaf(row[1], mean[1], fmaf(row[2], mean[2], camera->translation[2])));
}

static bool is_between_planes(const OracleView *view, float z) {
  return isfinite(z) && (view->gsplat ? z >= view->near_plane : z > view->near_plane) && z <= view->far_plane;
}

static double radius_along(const OracleView *view, const double covariance[3], double opacity, int axis) {
  if (view->gsplat)
    return fmin(3.33, sqrt(2 * log(fmax(1, 255 * opacity)))) * sqrt(covariance[axis ? 2 : 0]);
  const double half_trace = (covariance[0] + covariance[2]) / 2;
  return 3 * sqrt(half_trace + sqrt(fmax(0.1, half_trace * half_trace - determinant(covariance))));
}

static bool find_tiles(const OracleView *view, const double covariance[3], OracleSplat *splat) {
  for (int axis = 0; axis < 2; axis++) {
    const double radius =
        fmin(LARGEST_RADIUS, ceil(radius_along(view, covariance, splat->shape.opacity, axis)));
    const double centre = splat->shape.centre[axis] + (view->gsplat ? 0.5 : 0);
    const double low = centre - radius, high = centre + radius;
    const double end =
        view->gsplat ? ceil(high / ORACLE_TILE) : floor((high + ORACLE_TILE - 1) / ORACLE_TILE);
    splat->radii[axis] = (int32_t)radius;
    splat->first_tile[axis] = (int)fmin(view->tiles[axis], fmax(0, floor(low / ORACLE_TILE)));
    splat->end_tile[axis] = (int)fmin(view->tiles[axis], fmax(0, end));
    if (splat->first_tile[axis] >= splat->end_tile[axis] || (view->gsplat && low >= view->size[axis]))
      return false;
  }
  return fmax(splat->radii[0], splat->radii[1]) > view->args->radius_clip;
}

bool oracle_project(const OracleView *view, OracleSplat *splat) {
  splat->sort_depth = sort_depth(view->camera, oracle_row(view->args->means, splat->gaussian));
  if (!is_between_planes(view, splat->sort_depth))
    return false;
  const Projection p = projection_of(view, splat->gaussian);
  const double a = p.blurred[0], b = p.blurred[1], c = p.blurred[2], d = determinant(p.blurred);
  OracleShape *shape = &splat->shape;
  *shape = (OracleShape){.conic = {c / d, -b / d, a / d},
                         .opacity = *oracle_row(view->args->opacities, splat->gaussian) * p.fade,
                         .z = p.point[2]};
  for (int axis = 0; axis < 2; axis++)
    shape->centre[axis] = p.focal[axis] * p.place[axis] + p.principal[axis] - 0.5;

  const double must_be_finite[] = {shape->centre[0], shape->centre[1], a, b, c, shape->opacity};
  for (size_t i = 0; i < sizeof must_be_finite / sizeof *must_be_finite; i++)
    if (!oracle_finite(must_be_finite[i]))
      return false;
  if (d <= 0 || a <= 0 || (view->gsplat && shape->opacity < ORACLE_LEAST_ALPHA))
    return false;
  return find_tiles(view, p.blurred, splat);
}

/* ---- Backward ---- */

static void conic_backward(const OracleView *view, const Projection *p, const double by_conic[3],
                           double by_screen[3]) {
  const double a = p->blurred[0], b = p->blurred[1], c = p->blurred[2], d = determinant(p->blurred);
  const double divisor = d * d + (view->gradients->inria_gradients ? INRIA_EPSILON : 0);
  by_screen[0] = (-c * c * by_conic[0] + b * c * by_conic[1] - b * b * by_conic[2]) / divisor;
  by_screen[1] =
      (2 * b * c * by_conic[0] - (a * c + b * b) * by_conic[1] + 2 * a * b * by_conic[2]) / divisor;
  by_screen[2] = (-b * b * by_conic[0] + a * b * by_conic[1] - a * a * by_conic[2]) / divisor;
}

static void fade_backward(const OracleView *view, const Projection *p, double by_fade, double by_screen[3]) {
  if (!view->args->antialiasing || p->area_ratio <= LEAST_AREA_RATIO)
    return;
  /* Inria's takes the right derivative at the wrong point. */
  const double *at = view->gradients->inria_gradients ? p->blurred : p->sharp;
  const double blurred[3] = {at[0] + view->low_pass, at[1], at[2] + view->low_pass};
  const double ratio = determinant(at) / determinant(blurred);
  const double factor = by_fade / (2 * p->fade) / determinant(blurred);
  by_screen[0] += factor * (at[2] - ratio * blurred[2]);
  by_screen[1] += factor * -2 * at[1] * (1 - ratio);
  by_screen[2] += factor * (at[0] - ratio * blurred[0]);
}

static void quat_backward(const OracleView *view, int64_t gaussian, const Ellipsoid *world,
                          Matrix by_rotation) {
  const double w = world->quat[0], x = world->quat[1], y = world->quat[2], z = world->quat[3];
  const Matrix half_slopes[4] = {{{{0, -z, y}, {z, 0, -x}, {-y, x, 0}}},
                                 {{{0, y, z}, {y, -2 * x, -w}, {z, w, -2 * x}}},
                                 {{{-2 * y, x, w}, {x, 0, z}, {-w, z, -2 * y}}},
                                 {{{-2 * z, -w, x}, {w, -2 * z, y}, {x, y, 0}}}};
  double by_quat[4] = {0}, radial = 0;
  for (int k = 0; k < 4; k++) {
    for (int i = 0; i < 3; i++)
      for (int j = 0; j < 3; j++)
        by_quat[k] += 2 * half_slopes[k].at[i][j] * by_rotation.at[i][j];
    radial += view->gsplat ? by_quat[k] * world->quat[k] : 0;
  }
  for (int k = 0; k < 4; k++)
    oracle_add(view->gradients->quats, gaussian, k,
               (by_quat[k] - radial * world->quat[k]) / world->quat_norm);
}

static void ellipsoid_backward(const OracleView *view, int64_t gaussian, const Ellipsoid *world,
                               Matrix by_covariance) {
  const j3d_splat_gradients *of = view->gradients;
  if (view->args->covariances.data) {
    for (int i = 0; i < 3; i++)
      for (int j = 0; j < 3; j++)
        oracle_add(of->covariances, gaussian, PACKED[i][j], by_covariance.at[i][j]);
    return;
  }
  const Matrix half_by_axes = times(by_covariance, world->axes);
  Matrix by_rotation;
  for (int j = 0; j < 3; j++) {
    double by_scale = 0;
    for (int i = 0; i < 3; i++) {
      by_scale += 2 * half_by_axes.at[i][j] * world->rotation.at[i][j];
      by_rotation.at[i][j] = 2 * half_by_axes.at[i][j] * world->scales[j];
    }
    oracle_add(of->scales, gaussian, j, by_scale * (of->inria_gradients ? 1 : view->scale_modifier));
  }
  quat_backward(view, gaussian, world, by_rotation);
}

static void jacobian_backward(const OracleView *view, const Projection *p, Matrix by_jacobian,
                              double by_point[3]) {
  for (int axis = 0; axis < 2; axis++) {
    const double factor = p->sizing_focal[axis] / (p->point[2] * p->point[2]),
                 by_shear = by_jacobian.at[axis][2];
    /* A limited slope does not change with z, but Inria's has it that it does. */
    const int powers_of_z = p->limited[axis] && !view->gradients->inria_gradients ? 1 : 2;
    by_point[axis] -= p->limited[axis] ? 0 : factor * by_shear;
    by_point[2] += factor * (powers_of_z * p->slope[axis] * by_shear - by_jacobian.at[axis][axis]);
  }
}

static void centre_backward(const OracleView *view, const Projection *p, const OracleSplat *splat,
                            double by_point[3]) {
  const double z = p->point[2] + (view->gradients->inria_gradients ? INRIA_EPSILON : 0);
  for (int axis = 0; axis < 2; axis++) {
    by_point[axis] += splat->gradient.centre[axis] * p->focal[axis] / z;
    by_point[2] -= splat->gradient.centre[axis] * p->focal[axis] * p->point[axis] / (z * z);
  }
}

static void store_centre_gradients(const OracleView *view, const OracleSplat *splat) {
  const int64_t row = oracle_view_row(view, splat->gaussian);
  for (int axis = 0; axis < 2; axis++) {
    const double unit = view->gsplat ? 1 : view->size[axis] / 2.0;
    oracle_add(view->gradients->means2d, row, axis, unit * splat->gradient.centre[axis]);
    oracle_add(view->gradients->abs_means2d, row, axis, unit * splat->absolute_centre_gradient[axis]);
  }
}

/* Where the slope is limited, the Jacobian's shear is the limit in pixels, which no focal length changes. */
static void intrinsics_backward(const OracleView *view, const Projection *p, const OracleSplat *splat,
                                Matrix by_jacobian, OraclePoseGradient *pose) {
  for (int axis = 0; axis < 2; axis++) {
    const double z = p->point[2], by_centre = splat->gradient.centre[axis],
                 by_shear = by_jacobian.at[axis][2];
    pose->focal[axis] += by_centre * p->point[axis] / z;
    if (p->sizing_focal[axis] == p->focal[axis])
      pose->focal[axis] +=
          (by_jacobian.at[axis][axis] - (p->limited[axis] ? 0 : by_shear * p->slope[axis])) / z;
    pose->principal[axis] += by_centre + (p->limited[axis] && view->gsplat ? by_shear / z : 0);
  }
}

/* The Jacobian's own derivatives are central differences, which float64 gives to nine digits. */
static void lens_backward(const OracleView *view, const Projection *p, const OracleSplat *splat,
                          Matrix by_jacobian, double by_point[3], OraclePoseGradient *pose) {
  const double step = 1e-5 * fmax(hypot(hypot(p->point[0], p->point[1]), p->point[2]), 1e-30);
  double unused[2];
  for (int j = 0; j < 3; j++) {
    double ahead[3] = {p->point[0], p->point[1], p->point[2]}, behind[3] = {ahead[0], ahead[1], ahead[2]};
    ahead[j] += step;
    behind[j] -= step;
    const Matrix after = through_lens(view, ahead, unused), before = through_lens(view, behind, unused);
    for (int axis = 0; axis < 2; axis++) {
      by_point[j] += splat->gradient.centre[axis] * p->jacobian.at[axis][j];
      pose->focal[axis] += by_jacobian.at[axis][j] * p->jacobian.at[axis][j] / p->focal[axis];
      for (int k = 0; k < 3; k++)
        by_point[j] +=
            by_jacobian.at[axis][k] * p->focal[axis] * (after.at[axis][k] - before.at[axis][k]) / (2 * step);
    }
  }
  for (int axis = 0; axis < 2; axis++) {
    pose->focal[axis] += splat->gradient.centre[axis] * p->place[axis];
    pose->principal[axis] += splat->gradient.centre[axis];
  }
}

void oracle_project_backward(const OracleView *view, const OracleSplat *splat, OraclePoseGradient *pose) {
  const int64_t gaussian = splat->gaussian;
  const Projection p = projection_of(view, gaussian);
  double by_packed[3], by_point[3] = {0, 0, splat->gradient.z};
  oracle_add(view->gradients->opacities, gaussian, 0, splat->gradient.opacity * p.fade);
  conic_backward(view, &p, splat->gradient.conic, by_packed);
  fade_backward(view, &p, splat->gradient.opacity * *oracle_row(view->args->opacities, gaussian), by_packed);

  const Matrix by_screen = {{{by_packed[0], by_packed[1] / 2}, {by_packed[1] / 2, by_packed[2]}}};
  const Matrix twice = {{{2}, {0, 2}}}, pulled_back = times(by_screen, p.world_to_screen);
  const Matrix by_world_to_screen = times(twice, times(pulled_back, p.world.covariance));
  ellipsoid_backward(view, gaussian, &p.world, times(transposed(p.world_to_screen), pulled_back));
  const Matrix by_jacobian = times(by_world_to_screen, transposed(p.camera_rotation));
  if (view->camera_model == J3D_SPLAT_PINHOLE) {
    jacobian_backward(view, &p, by_jacobian, by_point);
    intrinsics_backward(view, &p, splat, by_jacobian, pose);
    centre_backward(view, &p, splat, by_point);
  } else {
    lens_backward(view, &p, splat, by_jacobian, by_point, pose);
  }
  store_centre_gradients(view, splat);

  const Matrix by_camera_rotation = times(transposed(p.jacobian), by_world_to_screen);
  const float *mean = oracle_row(view->args->means, gaussian);
  for (int j = 0; j < 3; j++) {
    double by_mean = 0;
    for (int i = 0; i < 3; i++) {
      by_mean += by_point[i] * p.camera_rotation.at[i][j];
      pose->rotation[i][j] += by_point[i] * mean[j] + by_camera_rotation.at[i][j];
    }
    oracle_add(view->gradients->means, gaussian, j, by_mean);
    pose->translation[j] += by_point[j];
  }
}
