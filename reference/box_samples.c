/* Seeded boxes, scores and points. Any one can be made without those before it. */
#include "reference/boxes.h"
#include "reference/random.h"

enum { OBJECT_SEED = 1, POINT_SEED = 7, POINT_RUN = 24 };

double box_noise(uint64_t seed, int64_t index) {
  Random random = {((seed << 32) + (uint64_t)index) * 0x9e3779b97f4a7c15u};
  return random_between(&random, -1, 1);
}

static Box object_at(int64_t object) {
  return (Box){.x = 35.2 * (1 + box_noise(OBJECT_SEED, 3 * object)),
               .y = 40 * box_noise(OBJECT_SEED, 3 * object + 1),
               .z = -1,
               .length = 3.9,
               .width = 1.6,
               .height = 1.56,
               .heading = M_PI * box_noise(OBJECT_SEED, 3 * object + 2)};
}

void box_clustered(uint64_t seed, int64_t index, float box[7]) {
  const Box car = object_at(index % CLUSTERED_OBJECTS);
  const double means[] = {car.x, car.y, car.z, car.length, car.width, car.height, car.heading};
  const double spreads[] = {0.5, 0.5, 0.1, car.length / 10, car.width / 10, car.height / 10, 0.15};
  for (int i = 0; i < 7; i++)
    box[i] = (float)(means[i] + spreads[i] * box_noise(seed, 7 * index + i));
}

float box_score(int64_t index, int64_t count) {
  return (float)(((double)(7919 * index % count) + 0.5) / (double)count);
}

void box_nearby_point(int64_t index, int64_t objects, float point[3]) {
  const Box car = object_at(index / POINT_RUN % objects);
  const double means[] = {car.x, car.y, car.z}, spreads[] = {2, 2, 1};
  for (int i = 0; i < 3; i++)
    point[i] = (float)(means[i] + spreads[i] * box_noise(POINT_SEED, 3 * index + i));
}
