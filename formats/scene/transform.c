#include "formats/scene/transform.h"

#include <math.h>
#include <string.h>

const Affine AFFINE_IDENTITY = {.linear.at = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

/* ---- Matrices and quaternions ---- */

static double dot(const double *a, const double *b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

static Matrix transposed(Matrix matrix) {
  Matrix result;
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++)
      result.at[i][j] = matrix.at[j][i];
  return result;
}

static Matrix product(Matrix left, Matrix right) {
  const Matrix columns = transposed(right);
  Matrix result;
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++)
      result.at[i][j] = dot(left.at[i], columns.at[j]);
  return result;
}

static void apply(const Affine *map, double point[3]) {
  const double given[3] = {point[0], point[1], point[2]};
  for (int i = 0; i < 3; i++)
    point[i] = dot(map->linear.at[i], given) + map->offset[i];
}

Affine affine_after(const Affine *second, const Affine *first) {
  Affine both = *first;
  both.linear = product(second->linear, first->linear);
  apply(second, both.offset);
  return both;
}

Matrix matrix_of_quat(const double quat[4]) {
  const double w = quat[0], x = quat[1], y = quat[2], z = quat[3], squares = w * w + dot(quat + 1, quat + 1);
  const double s = squares ? 2 / squares : 0;
  return (Matrix){{{1 - s * (y * y + z * z), s * (x * y - w * z), s * (x * z + w * y)},
                   {s * (x * y + w * z), 1 - s * (x * x + z * z), s * (y * z - w * x)},
                   {s * (x * z - w * y), s * (y * z + w * x), 1 - s * (x * x + y * y)}}};
}

/* Of an orthogonal matrix. One that mirrors is negated first, which leaves an ellipsoid as it is. Each row of
 * `multiples` is the quaternion times four of one component, and the longest is the most precise. */
static void store_quat(Matrix matrix, float quat[4]) {
  double(*m)[3] = matrix.at;
  const double normal[3] = {m[1][1] * m[2][2] - m[1][2] * m[2][1], m[1][2] * m[2][0] - m[1][0] * m[2][2],
                            m[1][0] * m[2][1] - m[1][1] * m[2][0]};
  const double one = dot(m[0], normal) < 0 ? -1 : 1;
  const double multiples[4][4] = {
      {one + m[0][0] + m[1][1] + m[2][2], m[2][1] - m[1][2], m[0][2] - m[2][0], m[1][0] - m[0][1]},
      {m[2][1] - m[1][2], one + m[0][0] - m[1][1] - m[2][2], m[0][1] + m[1][0], m[0][2] + m[2][0]},
      {m[0][2] - m[2][0], m[0][1] + m[1][0], one - m[0][0] + m[1][1] - m[2][2], m[1][2] + m[2][1]},
      {m[1][0] - m[0][1], m[0][2] + m[2][0], m[1][2] + m[2][1], one - m[0][0] - m[1][1] + m[2][2]}};
  int longest = 0;
  for (int i = 1; i < 4; i++)
    longest = fabs(multiples[i][i]) > fabs(multiples[longest][longest]) ? i : longest;
  const double length = 2 * sqrt(fabs(multiples[longest][longest]));
  for (int i = 0; i < 4; i++)
    quat[i] = (float)(multiples[longest][i] / length);
}

/* By Gram-Schmidt on the columns. */
static bool find_orthogonal_part(Matrix linear, Matrix *orthogonal) {
  Matrix columns = transposed(linear);
  for (int i = 0; i < 3; i++) {
    double *column = columns.at[i];
    const double whole_length = sqrt(dot(column, column));
    for (int earlier = 0; earlier < i; earlier++) {
      const double along = dot(column, columns.at[earlier]);
      for (int j = 0; j < 3; j++)
        column[j] -= along * columns.at[earlier][j];
    }
    const double length = sqrt(dot(column, column));
    if (!(length > 1e-9 * whole_length))
      return false;
    for (int j = 0; j < 3; j++)
      column[j] /= length;
  }
  *orthogonal = transposed(columns);
  return true;
}

/* ---- Shapes ---- */

static void rotate_rows(Matrix *matrix, int first, int second, double angle) {
  const double cosine = cos(angle), sine = sin(angle);
  for (int j = 0; j < 3; j++) {
    const double a = matrix->at[first][j], b = matrix->at[second][j];
    matrix->at[first][j] = cosine * a + sine * b;
    matrix->at[second][j] = cosine * b - sine * a;
  }
}

/* Jacobi's rotations make the rows of `shape` orthogonal, and turn those of `axes` with them. */
static void find_principal_axes(Matrix *shape, Matrix *axes) {
  enum { MOST_SWEEPS = 8 };
  const double tolerance = 1e-7;
  bool has_turned = true;
  for (int sweep = 0; has_turned && sweep < MOST_SWEEPS; sweep++) {
    has_turned = false;
    for (int first = 0; first < 3; first++) {
      const int second = (first + 1) % 3;
      const double *a = shape->at[first], *b = shape->at[second];
      if (!(dot(a, b) * dot(a, b) > tolerance * tolerance * dot(a, a) * dot(b, b)))
        continue;
      const double angle = atan(2 * dot(a, b) / (dot(a, a) - dot(b, b))) / 2;
      rotate_rows(shape, first, second, angle);
      rotate_rows(axes, first, second, angle);
      has_turned = true;
    }
  }
}

/* The ellipsoid is the unit ball under linear x rotation x scales. Seen along its old axes, as the orthogonal
 * part carries them, that is diagonal already unless the map stretches. */
static void transform_shape(Matrix linear, Matrix orthogonal, float scales[3], float quat[4]) {
  const Matrix rotation = matrix_of_quat((double[]){quat[0], quat[1], quat[2], quat[3]});
  Matrix axes = transposed(product(orthogonal, rotation)), shape = product(axes, product(linear, rotation));
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++)
      shape.at[i][j] = fabs(shape.at[i][j]) > 1e-12 * fabs(shape.at[j][j]) ? shape.at[i][j] * scales[j] : 0;
  find_principal_axes(&shape, &axes);
  for (int i = 0; i < 3; i++)
    scales[i] = (float)sqrt(dot(shape.at[i], shape.at[i]));
  store_quat(transposed(axes), quat);
}

/* ---- Scenes ---- */

static void transform_harmonics(const SceneFile *file, const Matrix *orthogonal) {
  const int harmonics = harmonics_up_to(file->scene.sh_degree);
  double matrix[MAX_HARMONICS][MAX_HARMONICS];
  harmonics_rotation(orthogonal->at, matrix);
  /* Bands do not mix, and most changes of axes leave one term in a row. */
  struct Term {
    int to, from;
    double weight;
  } terms[MAX_HARMONICS * MAX_HARMONICS], *end = terms;
  for (int to = 0; to < harmonics; to++)
    for (int from = 0; from < harmonics; from++)
      if (fabs(matrix[to][from]) > 1e-12)
        *end++ = (struct Term){to, from, matrix[to][from]};
  for (int64_t row = 0; row < file->scene.count; row++) {
    double sums[MAX_HARMONICS][3] = {0};
    for (const struct Term *term = terms; term < end; term++)
      for (int channel = 0; channel < 3; channel++)
        sums[term->to][channel] += term->weight * scene_file_harmonic(file, row, term->from)[channel];
    for (int k = 0; k < harmonics; k++)
      for (int channel = 0; channel < 3; channel++)
        scene_file_harmonic(file, row, k)[channel] = (float)sums[k][channel];
  }
}

static bool is_identity(Matrix matrix) {
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++)
      if (matrix.at[i][j] != (i == j))
        return false;
  return true;
}

bool scene_transform(SceneFile *file, const Affine *map) {
  Matrix orthogonal;
  if (!find_orthogonal_part(map->linear, &orthogonal))
    return false;
  apply(map, file->origin);
  if (is_identity(map->linear))
    return true;
  const Scene *scene = &file->scene;
  for (int64_t row = 0; row < scene->count; row++) {
    float *mean = &scene->means[3 * row];
    const double given[3] = {mean[0], mean[1], mean[2]};
    for (int i = 0; i < 3; i++)
      mean[i] = (float)dot(map->linear.at[i], given);
    transform_shape(map->linear, orthogonal, &scene->scales[3 * row], &scene->quats[4 * row]);
  }
  transform_harmonics(file, &orthogonal);
  return true;
}

void scene_turn(SceneFile *file, Axes axes) {
  Matrix images = AFFINE_IDENTITY.linear;
  for (int axis = 0; axis < 3; axis++) {
    axes_to_camera(file->axes, images.at[axis]);
    axes_from_camera(axes, images.at[axis]);
  }
  scene_transform(file, &(Affine){.linear = transposed(images)});
  file->axes = axes;
}
