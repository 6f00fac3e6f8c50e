#include "cli/bench/street.h"

#include <stdlib.h>
#include <string.h>

#include "formats/cloud/cloud_file.h"
#include "reference/boxes.h"

enum { ROI_HEADING_SEED = 4, COLOURED_COLUMNS = 6 };

bool load_points(const char *path, void **points, int64_t *count) {
  if (!path) {
    *points = calloc(3 * *count + 1, sizeof(float));
    for (int64_t i = 0; *points && i < *count; i++)
      box_nearby_point(i, CLUSTERED_OBJECTS, (float *)*points + 3 * i);
    return *points || FAILED("out of memory");
  }
  Cloud cloud = {0};
  const bool fine =
      cloud_file_read(path, strcmp(path + strlen(path) - 4, ".bin") == 0 ? COLOURED_COLUMNS : 0, &cloud) &&
      cloud_check_shape(&cloud, AXES, false) && cloud_convert(&cloud, AXES, J3D_F32, points);
  *count = fine ? cloud_points(&cloud) : 0;
  cloud_free(&cloud);
  return fine;
}

bool is_in_front(const float point[3]) {
  return point[0] >= 0 && point[0] < 70.4 && point[1] >= -40 && point[1] < 40 && point[2] >= -3 &&
         point[2] < 1;
}

bool place_rois(const float *points, int64_t rows, int64_t count, float *rois) {
  int64_t in_front = 0, placed = 0;
  for (int64_t row = 0; row < rows; row++)
    in_front += is_in_front(points + 3 * row);
  for (int64_t row = 0, seen = 0; row < rows; seen += is_in_front(points + 3 * row++))
    for (const float *at = points + 3 * row;
         placed < count && is_in_front(at) && placed * in_front / count == seen; placed++) {
      const float roi[] = {
          at[0], at[1], at[2], 3.9f, 1.6f, 1.56f, (float)(M_PI * box_noise(ROI_HEADING_SEED, placed))};
      memcpy(rois + 7 * placed, roi, sizeof roi);
    }
  return in_front || FAILED("no point lies in front of the sensor");
}
