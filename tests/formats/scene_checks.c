#include "tests/formats/scene_checks.h"

static SceneFile kept_scene(bool read, const SceneFile *file) {
  cr_assert(read, "%s", failure_message());
  const Scene *scene = &file->scene;
  keep(scene->means), keep(scene->scales), keep(scene->quats), keep(scene->opacities), keep(scene->sh);
  return *file;
}

SceneFile parsed_scene(const char *name, Text text) {
  const File file = file_of(name, text);
  SceneFile result;
  return kept_scene(scene_file_parse(&file, &result), &result);
}

SceneFile loaded_scene(const char *path) {
  SceneFile result;
  return kept_scene(scene_file_read(path, &result), &result);
}

bool is_accepted_scene(const char *name, Text text) {
  const File file = file_of(name, text);
  SceneFile result;
  const bool fine = scene_file_parse(&file, &result);
  scene_free(&result.scene);
  return fine;
}

void expect_refused_scene(const char *name, Text text, const char *fragment) {
  cr_assert(!is_accepted_scene(name, text), "%zu bytes of %s were not refused as '%s'", text.length, name,
            fragment);
  CONTAINS(failure_message(), fragment);
}

Text text_replaced(Text text, const char *old, const char *fresh) {
  const char *at = memmem(text.data, text.length, old, strlen(old));
  cr_assert(at, "no '%s'", old);
  Text result = {0};
  text_append(&result, text.data, at - text.data);
  text_printf(&result, "%s", fresh);
  text_append(&result, at + strlen(old), text.data + text.length - at - strlen(old));
  keep(result.data);
  return result;
}

void expect_scene(const Scene *got, const Scene *wanted, Steps steps) {
  const int got_values = scene_sh_floats(got), wanted_values = scene_sh_floats(wanted);
  cr_assert_eq(got->count, wanted->count);
  for (int64_t row = 0; row < got->count; row++) {
    for (int64_t i = 3 * row; i < 3 * row + 3; i++) {
      NEAR(got->means[i], wanted->means[i], steps.mean);
      NEAR(logf(got->scales[i] / wanted->scales[i]), 0, steps.log_scale);
    }
    const float *p = &got->quats[4 * row], *q = &wanted->quats[4 * row];
    const float sign = copysignf(1, p[0] * q[0] + p[1] * q[1] + p[2] * q[2] + p[3] * q[3]);
    for (int i = 0; i < 4; i++)
      NEAR(sign * p[i], q[i], steps.quat);
    NEAR(hypotf(hypotf(p[0], p[1]), hypotf(p[2], p[3])), 1, 1e-6);
    NEAR(got->opacities[row], wanted->opacities[row], steps.opacity);
    for (int i = 0; i < got_values; i++)
      NEAR(got->sh[row * got_values + i], wanted->sh[row * wanted_values + i],
           i < 3 ? steps.colour : steps.harmonic);
  }
}

double harmonic_at(int degree, int order, const double direction[3]) {
  const int m = abs(order);
  const double z = direction[2], angle = m * atan2(direction[1], direction[0]);
  double below = 0, legendre = 1;
  for (int i = 1; i <= m; i++)
    legendre *= (1 - 2 * i) * sqrt(1 - z * z);
  for (int l = m + 1; l <= degree; l++) {
    const double next = ((2 * l - 1) * z * legendre - (l + m - 1) * below) / (l - m);
    below = legendre;
    legendre = next;
  }
  return sqrt((m ? 2 : 1) * (2 * degree + 1) / (4 * M_PI) * tgamma(degree + 1 - m) / tgamma(degree + 1 + m)) *
         legendre * (order < 0 ? sin(angle) : cos(angle));
}

static void map_vector(const Map *map, double vector[3]) {
  const double x = vector[0], y = vector[1], z = vector[2];
  for (int i = 0; i < 3; i++)
    vector[i] = map->rows[i][0] * x + map->rows[i][1] * y + map->rows[i][2] * z;
}

/* Adds the outer product of each of the ellipsoid's axes, times `sign`. */
static void add_covariance(const Scene *scene, int64_t row, const Map *map, double sign, double sum[9]) {
  const float *quat = &scene->quats[4 * row], *v = quat + 1;
  for (int i = 0; i < 3; i++) {
    const int next = (i + 1) % 3, last = (i + 2) % 3;
    double axis[3];
    axis[i] = 1 - 2 * (v[next] * v[next] + v[last] * v[last]);
    axis[next] = 2 * (v[i] * v[next] + quat[0] * v[last]);
    axis[last] = 2 * (v[i] * v[last] - quat[0] * v[next]);
    if (map)
      map_vector(map, axis);
    for (int j = 0; j < 9; j++)
      sum[j] += sign * pow(scene->scales[3 * row + i], 2) * axis[j / 3] * axis[j % 3];
  }
}

static void expect_same_colours(const SceneFile *got, int64_t got_row, const Scene *source, int64_t row,
                                const Map *turn, double tolerance) {
  const double z = sin(1.0 + (double)row), ring = sqrt(1 - z * z), azimuth = 2.4 * (double)row + 0.3;
  const double before[3] = {ring * cos(azimuth), ring * sin(azimuth), z};
  double after[3] = {before[0], before[1], before[2]};
  map_vector(turn, after);
  for (int degree = 0; degree <= source->sh_degree; degree++)
    for (int channel = 0; channel < 3; channel++) {
      double colour = 0, wanted = 0;
      for (int order = -degree, k = degree * degree; order <= degree; order++, k++) {
        colour += scene_file_harmonic(got, got_row, k)[channel] * harmonic_at(degree, order, after);
        wanted +=
            source->sh[row * scene_sh_floats(source) + 3L * k + channel] * harmonic_at(degree, order, before);
      }
      NEAR(colour, wanted, tolerance);
    }
}

void expect_mapped_scene(const SceneFile *got, int64_t first, const Scene *source, Map map, Map turn,
                         double tolerance) {
  cr_assert(first + source->count <= got->scene.count && source->sh_degree <= got->scene.sh_degree);
  for (int64_t row = 0; row < source->count; row++) {
    const float *given = &source->means[3 * row];
    double mean[3] = {given[0], given[1], given[2]}, covariance[9] = {0};
    map_vector(&map, mean);
    for (int i = 0; i < 3; i++)
      NEAR(got->origin[i] + got->scene.means[3 * (first + row) + i], mean[i] + map.rows[i][3],
           fmax(tolerance, 2e-4));
    add_covariance(source, row, &map, 1, covariance);
    const double trace = covariance[0] + covariance[4] + covariance[8];
    add_covariance(&got->scene, first + row, NULL, -1, covariance);
    for (int i = 0; i < 9; i++)
      NEAR(covariance[i] / trace, 0, 4 * tolerance);
    NEAR(got->scene.opacities[first + row], source->opacities[row], tolerance);
    expect_same_colours(got, first + row, source, row, &turn, tolerance);
  }
}
