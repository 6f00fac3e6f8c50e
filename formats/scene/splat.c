/* The .splat of antimatter15's viewer: records of 32 bytes, with no header. */
#include <string.h>

#include "formats/scene/readers.h"

bool splat_parse(const File *file, SceneFile *result) {
  const Scene *scene = &result->scene;
  struct {
    float mean[3], scale[3];
    uint8_t colour[3], opacity, quat[4];
  } record;
  if (file->length % sizeof record)
    return FAILED("%s is truncated, or not a .splat file: its %zu bytes are not whole Gaussians of %zu",
                  file->name, file->length, sizeof record);
  if (!scene_file_allocate(file, (int64_t)(file->length / sizeof record), 0, result))
    return false;
  for (int64_t row = 0; row < scene->count; row++) {
    memcpy(&record, file->bytes + row * sizeof record, sizeof record);
    memcpy(&scene->means[3 * row], record.mean, sizeof record.mean);
    memcpy(&scene->scales[3 * row], record.scale, sizeof record.scale);
    scene->opacities[row] = (float)(record.opacity / 255.0);
    for (int i = 0; i < 3; i++)
      scene->sh[3 * row + i] = harmonic_of_colour(record.colour[i] / 255.0);
    for (int i = 0; i < 4; i++)
      scene->quats[4 * row + i] = (float)(record.quat[i] / 128.0 - 1);
  }
  store_means(scene->means, sizeof(float), result);
  return true;
}
