/* Scatters Gaussians evenly over a few lit surfaces, each lying flat on its own. */
#include <math.h>

#include "reference/random.h"
#include "reference/scene.h"

static const double FLOOR_Y = 0.4, SH_CONSTANT = 0.28209479177387814;
static const double TO_LIGHT[3] = {-0.48, -0.8, -0.36};

typedef enum { FLOOR, BALL, CUBE, RING } Form;

/* It stands on the floor at x, z. `size` is a radius or half a side. */
typedef struct {
  Form form;
  double x, z, size, colour[3];
} Object;

static const Object OBJECTS[] = {{FLOOR, 0, 0, 1, {0.8, 0.78, 0.72}},
                                 {BALL, -0.42, 0.3, 0.4, {0.9, 0.2, 0.15}},
                                 {CUBE, 0.55, 0.45, 0.28, {0.15, 0.4, 0.9}},
                                 {RING, 0.35, -0.45, 0.3, {0.95, 0.75, 0.1}},
                                 {BALL, -0.55, -0.55, 0.2, {0.2, 0.75, 0.3}}};
enum { OBJECT_COUNT = sizeof OBJECTS / sizeof *OBJECTS };
static const double RING_THICKNESS = 0.35; /* the tube's radius over the ring's */

typedef struct {
  double position[3], normal[3];
} Point;

static double area_of(const Object *object) {
  const double unit_areas[] = {
      [FLOOR] = 4, [BALL] = 4 * M_PI, [CUBE] = 24, [RING] = 4 * M_PI * M_PI * RING_THICKNESS};
  return unit_areas[object->form] * object->size * object->size;
}

static const Object *random_object(Random *random, double total_area) {
  double area = total_area * random_unit(random);
  const Object *object = OBJECTS;
  while (object < OBJECTS + OBJECT_COUNT - 1 && area >= area_of(object))
    area -= area_of(object++);
  return object;
}

/* On the form of size 1 that stands at the origin. */
static Point random_point(Random *random, Form form) {
  const double s = random_between(random, -1, 1), t = random_between(random, -1, 1);
  const double east = cos(M_PI * s), north = sin(M_PI * s);
  if (form == FLOOR)
    return (Point){{s, 0, t}, {0, -1, 0}};
  if (form == BALL) {
    const double out = sqrt(1 - t * t);
    return (Point){{out * east, t - 1, out * north}, {out * east, t, out * north}};
  }
  if (form == RING) {
    const double out = cos(M_PI * t), down = sin(M_PI * t), reach = 1 + RING_THICKNESS * out;
    return (Point){{reach * east, RING_THICKNESS * (down - 1), reach * north},
                   {out * east, down, out * north}};
  }
  const int face = random_below(random, 6), axis = face / 2;
  Point point = {0};
  point.position[axis] = point.normal[axis] = face % 2 ? 1 : -1;
  point.position[(axis + 1) % 3] = s;
  point.position[(axis + 2) % 3] = t;
  point.position[1] -= 1;
  return point;
}

/* Spins about z, then takes z to the normal or, since a disc has no front, to its opposite. */
static void lay_flat(const double normal[3], double spin, float quat[4]) {
  const double sign = normal[2] < 0 ? -1 : 1, w = sqrt((1 + sign * normal[2]) / 2);
  const double x = -sign * normal[1] / (2 * w), y = sign * normal[0] / (2 * w);
  const double c = cos(spin / 2), s = sin(spin / 2);
  quat[0] = (float)(w * c);
  quat[1] = (float)(x * c + y * s);
  quat[2] = (float)(y * c - x * s);
  quat[3] = (float)(w * s);
}

static double brightness_of(const Object *object, const Point *point) {
  const double *at = point->position, *normal = point->normal;
  const double lit = normal[0] * TO_LIGHT[0] + normal[1] * TO_LIGHT[1] + normal[2] * TO_LIGHT[2];
  const bool is_dark_square = object->form == FLOOR && ((int)(4 * at[0] + 4) + (int)(4 * at[2] + 4)) % 2;
  return (0.35 + 0.65 * fmax(0, lit)) * (is_dark_square ? 0.45 : 1);
}

bool scene_generate(Scene *scene, uint64_t seed, int64_t count, int sh_degree) {
  if (!scene_allocate(scene, count, sh_degree))
    return false;
  Random random = {seed};
  double area = 0;
  for (int i = 0; i < OBJECT_COUNT; i++)
    area += area_of(&OBJECTS[i]);
  const int sh_floats = scene_sh_floats(scene);

  for (int64_t i = 0; i < count; i++) {
    const Object *object = random_object(&random, area);
    const Point point = random_point(&random, object->form);
    const double base[3] = {object->x, FLOOR_Y, object->z}, brightness = brightness_of(object, &point);
    const double size = sqrt(area / (double)count) * exp(random_between(&random, -1, 0.5));
    const double stretch = exp(random_between(&random, 0, 0.7)), shape[3] = {stretch, 1 / stretch, 0.1};
    float *sh = scene->sh + i * sh_floats;
    for (int j = 0; j < 3; j++) {
      scene->means[3 * i + j] = (float)(base[j] + object->size * point.position[j]);
      scene->scales[3 * i + j] = (float)(size * shape[j]);
      sh[j] = (float)((brightness * object->colour[j] - 0.5) / SH_CONSTANT);
    }
    for (int j = 3; j < sh_floats; j++)
      sh[j] = (float)random_between(&random, -0.04, 0.04);
    lay_flat(point.normal, random_between(&random, 0, 2 * M_PI), scene->quats + 4 * i);
    scene->opacities[i] = (float)(1 - pow(random_unit(&random), 3));
  }
  return true;
}
