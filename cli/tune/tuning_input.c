#include "cli/tune/tuning_input.h"

#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "cli/jobs/voxel_grid.h"
#include "formats/cloud/cloud_file.h"
#include "formats/cloud/origin.h"

typedef enum { FOR_ANY, FOR_CLOUD, FOR_SCENE } Use;

static const struct {
  const char *name;
  Use use;
} OPTIONS[OWN_DATA_WORDS / 2] = {{"--data", FOR_ANY},   {"--columns", FOR_CLOUD}, {"--voxel", FOR_CLOUD},
                                 {"--grid", FOR_CLOUD}, {"--cameras", FOR_SCENE}, {"--view", FOR_SCENE}};

static bool refuse_options(const Arguments *arguments, Use use, const char *what) {
  for (int i = 0; i < COUNT_OF(OPTIONS); i++)
    if (OPTIONS[i].use == use && option(arguments, OPTIONS[i].name))
      return MISUSED("%s needs --data with %s", OPTIONS[i].name, what);
  return true;
}

/* ---- Scenes ---- */

static bool read_scene(const File *file, const Arguments *arguments, OwnData *own) {
  const char *cameras = option(arguments, "--cameras"), *view = option(arguments, "--view");
  if (view && !cameras)
    return MISUSED("--view needs --cameras");
  if (!scene_file_parse(file, &own->file) ||
      (cameras && !view_read(cameras, view, placement_at(own->file.origin), &own->view)))
    return false;
  const j3d_splat_args args =
      scene_args(&own->file.scene, &own->view.camera, own->view.width, own->view.height);
  own->data = (j3d_tuning_data){.size = sizeof own->data,
                                .means = args.means,
                                .scales = args.scales,
                                .quats = args.quats,
                                .opacities = args.opacities,
                                .sh = args.sh,
                                .camera = cameras ? args.cameras : (j3d_tensor){0},
                                .width = args.width,
                                .height = args.height};
  return args.means.rows || FAILED("%s has no Gaussians", file->name);
}

/* ---- Points and coordinates ---- */

static bool take_tensor(const Cloud *cloud, j3d_dtype dtype, j3d_tensor *tensor) {
  *tensor = (j3d_tensor){
      .dtype = dtype, .rows = cloud->values.count / cloud_columns(cloud), .cols = cloud_columns(cloud)};
  return dtype == J3D_I32 ? array_convert(&cloud->values, dtype, &tensor->data)
                          : cloud_convert_near_origin(cloud, tensor->cols, dtype, &tensor->data);
}

/* Sampling takes each site's last three coordinates as its position. */
static bool take_coords(const Cloud *cloud, j3d_tuning_data *data) {
  if (!cloud_check_shape(cloud, 1, false) || !take_tensor(cloud, J3D_I32, &data->coords))
    return false;
  const j3d_tensor *coords = &data->coords;
  const int64_t axes = coords->cols < AXES ? coords->cols : AXES;
  double *points = calloc(coords->rows * axes, sizeof *points);
  data->points = (j3d_tensor){.data = points, .dtype = J3D_F64, .rows = coords->rows, .cols = axes};
  for (int64_t i = 0; points && i < coords->rows * axes; i++)
    points[i] = array_at(&cloud->values, (i / axes + 1) * coords->cols - axes + i % axes);
  return points || FAILED("out of memory");
}

static bool voxelize(const Cloud *cloud, const Arguments *arguments, j3d_tuning_data *data) {
  double voxel[AXES];
  Array coords = {0};
  if (!required_numbers(arguments, "--voxel", AXES, voxel))
    return false;
  const bool fine = voxels_of_cloud(cloud, voxel, &coords) ||
                    MISUSED("--voxel is '%s': %s", option(arguments, "--voxel"), failure_message());
  data->coords = (j3d_tensor){.data = coords.data, .dtype = J3D_I32, .rows = coords.shape[0], .cols = AXES};
  return fine;
}

static bool take_cloud(const Cloud *cloud, const Arguments *arguments, j3d_tuning_data *data) {
  const bool has_voxel = option(arguments, "--voxel"), has_grid = option(arguments, "--grid");
  if (has_voxel && has_grid)
    return MISUSED("--voxel and --grid are both given");
  if (!cloud->values.count)
    return FAILED("%s has no points", cloud->values.name);
  if (has_grid)
    return integer_option(arguments, "--grid", 1, COUNT_OF(data->grid), data->grid) &&
           cloud_check_shape(cloud, 1, false) && take_tensor(cloud, J3D_I32, &data->cells);
  if (cloud->values.kind != 'f' && !has_voxel)
    return take_coords(cloud, data);
  data->clouds = cloud->values.rank == 3 ? cloud->values.shape[0] : 1;
  return cloud_check_shape(cloud, has_voxel ? AXES : 1, !has_voxel) &&
         take_tensor(cloud, J3D_F64, &data->points) && (!has_voxel || voxelize(cloud, arguments, data));
}

static bool read_cloud(const File *file, const Arguments *arguments, j3d_tuning_data *data) {
  int32_t bin_columns = 0;
  Cloud cloud = {0};
  const bool fine = integer_option(arguments, "--columns", AXES, 1, &bin_columns) &&
                    cloud_file_parse(file, bin_columns, &cloud) && take_cloud(&cloud, arguments, data);
  cloud_free(&cloud);
  return fine;
}

/* ---- Either ---- */

bool own_data_read(const Arguments *arguments, OwnData *own) {
  *own = (OwnData){.data.size = sizeof own->data};
  const char *path = option(arguments, "--data");
  File file = {0};
  bool fine = !path || file_open(path, &file);
  const bool has_scene = fine && path && scene_file_is_recognised(&file), has_cloud = path && !has_scene;
  fine = fine &&
         (has_scene ? read_scene(&file, arguments, own) : refuse_options(arguments, FOR_SCENE, "a scene")) &&
         (has_cloud ? read_cloud(&file, arguments, &own->data)
                    : refuse_options(arguments, FOR_CLOUD, "points or coordinates"));
  file_close(&file);
  return fine;
}

void own_data_free(OwnData *own) {
  free(own->data.coords.data);
  free(own->data.points.data);
  free(own->data.cells.data);
  scene_free(&own->file.scene);
}

uint64_t own_data_hash(const OwnData *own) {
  const j3d_tuning_data *data = &own->data;
  const j3d_tensor tensors[] = {data->coords, data->points,    data->cells, data->means, data->scales,
                                data->quats,  data->opacities, data->sh,    data->camera};
  const int64_t extents[] = {data->clouds, data->width, data->height};
  uint64_t hash = hash_bytes(hash_bytes(0, extents, sizeof extents), data->grid, sizeof data->grid);
  for (const j3d_tensor *tensor = tensors; tensor < tensors + COUNT_OF(tensors); tensor++)
    hash = hash_bytes(hash + tensor->cols, tensor->data,
                      tensor->rows * tensor->cols * j3d_dtype_bytes(tensor->dtype));
  return hash;
}

void own_data_words(const Arguments *arguments, const char *words[OWN_DATA_WORDS]) {
  for (int i = 0; i < COUNT_OF(OPTIONS); i++)
    if (option(arguments, OPTIONS[i].name)) {
      *words++ = OPTIONS[i].name;
      *words++ = option(arguments, OPTIONS[i].name);
    }
  *words = NULL;
}
