/* Runs the stages, a camera at a time. */
#include <stdlib.h>
#include <string.h>

#include "reference/splat_stages.h"

typedef struct {
  OracleSplat *items;
  int64_t count, capacity;
} Splats;

/* The splats of tile t are members[t == 0 ? 0 : ends[t - 1]] up to members[ends[t]]. */
typedef struct {
  int64_t *ends;
  OracleSplat **members;
} TileLists;

static float or_default(float value, float fallback) {
  return value == 0 && !signbit(value) ? fallback : value;
}

OracleView oracle_view(const j3d_splat_desc *desc, const j3d_splat_args *args,
                       const j3d_splat_gradients *gradients, int64_t index) {
  const bool gsplat = desc->convention == J3D_SPLAT_GSPLAT;
  return (OracleView){.args = args,
                      .gradients = gradients,
                      .camera = (const j3d_splat_camera *)oracle_row(args->cameras, index),
                      .index = index,
                      .gsplat = gsplat,
                      .camera_model = desc->camera_model,
                      .features = desc->features,
                      .sh_degree = desc->sh_degree,
                      .channels = desc->features ? desc->features : 3,
                      .size = {args->width, args->height},
                      .tiles = {(args->width + ORACLE_TILE - 1) / ORACLE_TILE,
                                (args->height + ORACLE_TILE - 1) / ORACLE_TILE},
                      .scale_modifier = or_default(args->scale_modifier, 1),
                      .low_pass = or_default(args->low_pass, 0.3f),
                      .near_plane = or_default(args->near_plane, gsplat ? 0.01f : 0.2f),
                      .far_plane = or_default(args->far_plane, gsplat ? 1e10f : INFINITY),
                      .max_alpha = or_default(args->max_alpha, 0.99f)};
}

static void clear(j3d_tensor tensor) {
  for (int64_t row = 0; tensor.data && row < tensor.rows; row++)
    memset(oracle_row(tensor, row), 0, tensor.cols * sizeof(float));
}

/* The first of the splat's tiles after `tile` that is drawn, or -1. Start at -1. */
static int next_tile(const OracleView *view, const OracleSplat *splat, int tile, int tile_step) {
  const int columns = view->tiles[0], first_row = tile < 0 ? splat->first_tile[1] : tile / columns;
  for (int row = first_row; row < splat->end_tile[1]; row++) {
    const int row_start = row * columns + splat->first_tile[0];
    const int64_t from = row_start > tile ? row_start : tile + 1;
    const int64_t drawn = (from + tile_step - 1) / tile_step * tile_step;
    if (drawn < row * columns + splat->end_tile[0])
      return (int)drawn;
  }
  return -1;
}

static bool append(Splats *splats, const OracleSplat *splat) {
  if (splats->count == splats->capacity) {
    splats->capacity = 2 * splats->capacity + 256;
    OracleSplat *grown = realloc(splats->items, splats->capacity * sizeof *grown);
    if (!grown)
      return false;
    splats->items = grown;
  }
  splats->items[splats->count++] = *splat;
  return true;
}

/* Writes the radii of all, but keeps only the splats that reach a tile that is drawn. */
static bool project_all(const OracleView *view, int tile_step, Splats *splats) {
  const j3d_tensor means = view->args->means, radii = view->args->radii;
  const int64_t count =
      means.device_rows && *means.device_rows < means.rows ? *means.device_rows : means.rows;
  for (int64_t i = 0; i < count; i++) {
    OracleSplat splat = {.gaussian = i};
    if (!oracle_project(view, &splat) || !oracle_shade(view, &splat))
      continue;
    if (radii.data)
      memcpy(oracle_row(radii, oracle_view_row(view, i)), splat.radii, radii.cols * sizeof(int32_t));
    if (next_tile(view, &splat, -1, tile_step) >= 0 && !append(splats, &splat))
      return false;
  }
  return true;
}

static int nearest_first(const void *left, const void *right) {
  const OracleSplat *a = *(OracleSplat *const *)left, *b = *(OracleSplat *const *)right;
  if (a->sort_depth != b->sort_depth)
    return a->sort_depth < b->sort_depth ? -1 : 1;
  return (a->gaussian > b->gaussian) - (a->gaussian < b->gaussian);
}

static bool list_by_tile(const OracleView *view, const Splats *splats, int tile_step, TileLists *lists) {
  const int tiles = view->tiles[0] * view->tiles[1];
  int64_t *cursors = lists->ends = calloc(tiles + 1, sizeof *cursors);
  if (!cursors)
    return false;
  for (int64_t i = 0; i < splats->count; i++)
    for (int tile = -1; (tile = next_tile(view, &splats->items[i], tile, tile_step)) >= 0;)
      cursors[tile + 1]++;
  for (int tile = 0; tile < tiles; tile++)
    cursors[tile + 1] += cursors[tile];
  lists->members = calloc(cursors[tiles] + 1, sizeof(OracleSplat *));
  if (!lists->members)
    return false;
  for (int64_t i = 0; i < splats->count; i++)
    for (int tile = -1; (tile = next_tile(view, &splats->items[i], tile, tile_step)) >= 0;)
      lists->members[cursors[tile]++] = &splats->items[i];
  return true;
}

static bool draw(const OracleView *view, const TileLists *lists, int tile_step) {
  for (int tile = 0; tile < view->tiles[0] * view->tiles[1]; tile++) {
    const int64_t start = tile ? lists->ends[tile - 1] : 0, count = lists->ends[tile] - start;
    qsort(lists->members + start, count, sizeof(OracleSplat *), nearest_first);
    if (tile % tile_step)
      oracle_skip_tile(view, tile);
    else if (!oracle_blend_tile(view, tile, lists->members + start, count))
      return false;
  }
  return true;
}

static void backward_all(const OracleView *view, const Splats *splats) {
  OraclePoseGradient pose = {0};
  for (int64_t i = 0; i < splats->count; i++)
    if (splats->items[i].blended) {
      oracle_shade_backward(view, &splats->items[i], &pose);
      oracle_project_backward(view, &splats->items[i], &pose);
    }
  if (!view->gradients->cameras.data)
    return;
  j3d_splat_camera *camera = (j3d_splat_camera *)oracle_row(view->gradients->cameras, view->index);
  for (int i = 0; i < 3; i++) {
    for (int j = 0; j < 3; j++)
      camera->rotation[3 * i + j] = (float)pose.rotation[i][j];
    camera->translation[i] = (float)pose.translation[i];
    camera->position[i] = (float)pose.position[i];
  }
  camera->fx = (float)pose.focal[0], camera->fy = (float)pose.focal[1];
  camera->cx = (float)pose.principal[0], camera->cy = (float)pose.principal[1];
}

bool splat_reference(const j3d_splat_desc *desc, const j3d_splat_args *args,
                     const j3d_splat_gradients *gradients, int tile_step) {
  const j3d_splat_gradients of = gradients ? *gradients : (j3d_splat_gradients){0};
  const j3d_tensor outputs[] = {args->radii,    of.means,     of.scales,  of.quats,
                                of.covariances, of.opacities, of.sh,      of.sh_rest,
                                of.features,    of.cameras,   of.means2d, of.abs_means2d};
  for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
    clear(outputs[i]);

  bool ok = true;
  for (int64_t index = 0; ok && index < args->cameras.rows; index++) {
    const OracleView view = oracle_view(desc, args, &of, index);
    Splats splats = {0};
    TileLists lists = {0};
    ok = project_all(&view, tile_step, &splats) && list_by_tile(&view, &splats, tile_step, &lists) &&
         draw(&view, &lists, tile_step);
    if (ok && gradients)
      backward_all(&view, &splats);
    free(splats.items);
    free(lists.ends);
    free(lists.members);
  }
  return ok;
}

bool splat_reference_kinks(const j3d_splat_desc *desc, const j3d_splat_args *args, float margin,
                           int tile_step) {
  const j3d_tensor kinks = args->image;
  const int64_t gaussians = args->opacities.rows;
  j3d_splat_args moved = *args;
  moved.alpha = moved.depth = moved.inverse_depth = moved.radii = (j3d_tensor){0};
  moved.opacities.row_stride = moved.image.row_stride = 0;
  float *opacities = moved.opacities.data = calloc(gaussians + 1, sizeof *opacities);
  float *image = moved.image.data = calloc(kinks.rows * kinks.cols + 1, sizeof *image);
  bool ok = opacities && image;
  clear(kinks);
  for (int side = -1; ok && side <= 1; side++) {
    for (int64_t i = 0; i < gaussians; i++)
      opacities[i] = *oracle_row(args->opacities, i) * (1 + (float)side * margin);
    ok = splat_reference(desc, &moved, NULL, tile_step);
    for (int64_t i = 0; i < kinks.rows * kinks.cols; i++)
      oracle_row(kinks, i / kinks.cols)[i % kinks.cols] += side ? image[i] : -2 * image[i];
  }
  free(opacities);
  free(image);
  return ok;
}
