#include "cli/bev_rig.h"

#include "cli/json_reader.h"

static const struct {
  const char *transform;
  Frustum frustum;
} MODELS[] = {[BEV_FUSION] = {"cam2lidar",
                              {.scale = 0.48,
                               .crop_x = 32,
                               .crop_y = 176,
                               .depths = 118,
                               .height = 32,
                               .width = 88,
                               .depth_step = 0.5,
                               .lower = {-54, -54, -10},
                               .step = {0.3f, 0.3f, 20},
                               .extent = {360, 360, 1}}},
              [BEV_DET] = {"cam2ego",
                           {.scale = 0.44,
                            .crop_y = 140,
                            .depths = 59,
                            .height = 16,
                            .width = 44,
                            .depth_step = 1,
                            .lower = {-51.2f, -51.2f, -5},
                            .step = {0.8f, 0.8f, 8},
                            .extent = {128, 128, 1}}}};

static bool is_list_of(const Json *value, int count) {
  return value && value->kind == JSON_LIST && value->count == count;
}

static bool read_matrix(const File *file, const Json *camera, const char *key, int columns,
                        double matrix[3][4]) {
  const Json *rows = json_member(camera, key);
  bool fine = is_list_of(rows, 3);
  for (int row = 0; fine && row < 3; row++) {
    fine = is_list_of(&rows->items[row], columns);
    for (int column = 0; fine && column < columns; column++) {
      const Json *value = &rows->items[row].items[column];
      fine = value->kind == JSON_NUMBER;
      matrix[row][column] = value->number;
    }
  }
  return fine || FAILED("%s, line %d: the camera needs \"%s\", 3 lists of %d numbers", file->name,
                        camera->line, key, columns);
}

static bool read_camera(const File *file, const Json *entry, const char *transform, RigCamera *camera) {
  double intrinsics[3][4];
  if (!read_matrix(file, entry, "intrinsics", 3, intrinsics))
    return false;
  *camera = (RigCamera){
      .fx = intrinsics[0][0], .fy = intrinsics[1][1], .cx = intrinsics[0][2], .cy = intrinsics[1][2]};
  return read_matrix(file, entry, transform, 4, camera->to_vehicle);
}

static bool read_cameras(const File *file, const Json *root, BevModel model, Frustum *frustum) {
  const Json *cameras = json_member(root, "cameras");
  bool fine = is_list_of(cameras, RIG_CAMERAS) ||
              FAILED("%s needs \"cameras\", a list of %d", file->name, RIG_CAMERAS);
  *frustum = MODELS[model].frustum;
  for (int i = 0; fine && i < RIG_CAMERAS; i++)
    fine = read_camera(file, &cameras->items[i], MODELS[model].transform, &frustum->cameras[i]);
  return fine;
}

bool bev_rig_read(const char *path, BevModel model, Frustum *frustum) {
  File file;
  Json root = {0};
  const bool fine =
      file_open(path, &file) && json_parse(&file, &root) && read_cameras(&file, &root, model, frustum);
  json_free(&root);
  file_close(&file);
  return fine;
}
