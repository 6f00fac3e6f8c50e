#include "cli/bench/bev_values.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "reference/values.h"

static float rounded(j3d_dtype dtype, double value) {
  union {
    float wide;
    uint16_t narrow;
  } stored;
  value_store(dtype, &stored, 0, value);
  return (float)value_load(dtype, &stored, 0);
}

/* By Box and Muller's method. */
static double random_normal(Random *random) {
  const double radius = sqrt(-2 * log(1 - random_unit(random)));
  return radius * cos(2 * M_PI * random_unit(random));
}

/* The block gives the logits. */
static void take_softmax(BevValues *values, int64_t first, int depths, int64_t stride) {
  const int64_t end = first + depths * stride;
  double total = 0;
  for (int64_t point = first; point < end; point += stride)
    total += values->depth[point] = expf(bev_value_at(values, point));
  for (int64_t point = first; point < end; point += stride)
    values->depth[point] = rounded(values->dtype, values->depth[point] / total);
}

bool bev_values_generate(BevValues *values, j3d_dtype dtype, const j3d_bev_map *map) {
  *values = (BevValues){.dtype = dtype,
                        .block = malloc(BEV_BLOCK_VALUES * sizeof(float)),
                        .depth = map->depths ? malloc(map->points * sizeof(float)) : NULL};
  if (!values->block || (map->depths && !values->depth))
    return FAILED("out of memory");
  Random random = {5};
  for (int i = 0; i < BEV_BLOCK_VALUES; i++)
    values->block[i] = rounded(dtype, random_normal(&random));
  const int64_t pixels = (int64_t)map->height * map->width;
  for (int64_t image = 0; map->depths && image < map->points; image += map->depths * pixels)
    for (int64_t pixel = 0; pixel < pixels; pixel++)
      take_softmax(values, image + pixel, map->depths, pixels);
  return true;
}

void bev_values_free(BevValues *values) {
  free(values->block);
  free(values->depth);
  *values = (BevValues){0};
}

static bool upload(Session *session, const j3d_tensor *tensor, const float *values, int64_t count) {
  const size_t bytes = count * j3d_dtype_bytes(tensor->dtype);
  void *stored = malloc(bytes + 1);
  for (int64_t i = 0; stored && i < count; i++)
    value_store(tensor->dtype, stored, i, values[i]);
  const bool fine = (stored || FAILED("out of memory")) &&
                    ok(j3d_upload(session->context, tensor->data, stored, bytes, NULL));
  free(stored);
  return fine;
}

bool bev_values_fill(const BevValues *values, Session *session, const j3d_tensor *tensor) {
  const int64_t count = tensor->rows * tensor->cols;
  const size_t item_bytes = j3d_dtype_bytes(tensor->dtype);
  bool fine = upload(session, tensor, values->block, min_i64(count, BEV_BLOCK_VALUES));
  for (int64_t filled = BEV_BLOCK_VALUES; fine && filled < count; filled *= 2)
    fine = ok(j3d_copy(session->context, (char *)tensor->data + filled * item_bytes, tensor->data,
                       min_i64(filled, count - filled) * item_bytes, NULL));
  return fine;
}

bool bev_values_fill_depth(const BevValues *values, Session *session, const j3d_tensor *depth) {
  return upload(session, depth, values->depth, depth->rows);
}
