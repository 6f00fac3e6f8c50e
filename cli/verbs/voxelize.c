/* jit3d voxelize: the coordinates of a cloud's voxels, and their means, to .npy files. */
#include <stdlib.h>

#include "cli/verbs.h"
#include "cli/verbs/voxel_means.h"
#include "formats/cloud/cloud_file.h"

typedef struct {
  const char *coords_path, *means_path; /* the second is optional */
  VoxelGrid grid;
  bool xyz_order;
  int32_t bin_columns, max_voxels, max_points, cells[AXES];
  Cloud cloud;
  VoxelProblem problem;
  j3d_voxelize_plan *plan;
  j3d_voxelize_args args;
  int32_t voxels, uncapped_voxels;
  int32_t *ids; /* each point's voxel, or -1 */
} Job;

static bool read_options(const Arguments *arguments, Job *job) {
  double range[2 * AXES];
  job->max_voxels = job->max_points = INT32_MAX;
  job->means_path = option(arguments, "--means");
  job->xyz_order = option(arguments, "--xyz");
  if (!required_option(arguments, "-o", &job->coords_path) ||
      !required_numbers(arguments, "--voxel", AXES, job->grid.voxel) ||
      !required_numbers(arguments, "--range", 2 * AXES, range) ||
      !integer_option(arguments, "--columns", AXES, 1, &job->bin_columns) ||
      !integer_option(arguments, "--max-voxels", 0, 1, &job->max_voxels) ||
      !integer_option(arguments, "--max-points", 1, 1, &job->max_points))
    return false;
  for (int axis = 0; axis < AXES; axis++) {
    job->grid.low[axis] = range[axis];
    job->grid.high[axis] = range[AXES + axis];
  }
  return voxel_grid_cells(&job->grid, job->cells);
}

static bool read_points(const char *path, Job *job) {
  return cloud_file_read(path, job->bin_columns, &job->cloud) &&
         cloud_check_shape(&job->cloud, AXES, false) &&
         voxel_grid_problem(&job->grid, &job->cloud, &job->problem);
}

static bool upload(Session *session, Job *job) {
  const int64_t points = cloud_points(&job->cloud);
  j3d_voxelize_args *args = &job->args;
  *args = (j3d_voxelize_args){.size = sizeof *args, .max_voxels = min_i64(points, job->max_voxels)};
  return ok(j3d_voxelize_workspace_bytes(job->plan, points, &args->workspace_bytes)) &&
         session_allocate(session, args->workspace_bytes, &args->workspace) &&
         session_allocate(session, sizeof(int32_t), (void **)&args->voxel_count) &&
         session_allocate(session, sizeof(int32_t), (void **)&args->uncapped_count) &&
         session_tensor(session, job->problem.points, J3D_F32, points, AXES, &args->points) &&
         session_tensor(session, NULL, J3D_I32, args->max_voxels, 1 + AXES, &args->coords) &&
         session_tensor(session, NULL, J3D_I32, points, 1, &args->voxel_ids);
}

static bool run(Session *session, Job *job) {
  j3d_context *context = session->context;
  job->problem.desc.xyz_order = job->xyz_order;
  return ok(j3d_voxelize_plan_create(context, &job->problem.desc, &job->plan)) && upload(session, job) &&
         ok(j3d_voxelize(job->plan, &job->args, NULL)) &&
         ok(j3d_download(context, &job->voxels, job->args.voxel_count, sizeof(int32_t), NULL)) &&
         ok(j3d_download(context, &job->uncapped_voxels, job->args.uncapped_count, sizeof(int32_t), NULL)) &&
         session_fetch(session, &job->args.voxel_ids, (void **)&job->ids);
}

/* Of x, y and z, the one that is written in this place. */
static int axis_at(const Job *job, int place) { return job->xyz_order ? place : AXES - 1 - place; }

static bool write_coords(Session *session, const Job *job) {
  j3d_tensor coords = job->args.coords;
  coords.rows = job->voxels;
  Array array = {.rank = 2, .shape = {coords.rows, coords.cols}};
  bool fine = session_fetch_array(session, &coords, &array);
  int32_t(*sites)[1 + AXES] = array.data;
  for (int64_t voxel = 0; fine && voxel < coords.rows; voxel++)
    for (int place = 0; place < AXES; place++)
      sites[voxel][1 + place] += job->problem.first_cell[axis_at(job, place)];
  fine = fine && array_write_npy(job->coords_path, &array);
  free(array.data);
  return fine;
}

static bool write_means(const Job *job) {
  Array means;
  const bool fine = voxel_means(&job->cloud, &job->grid, job->ids, job->voxels, job->max_points, &means) &&
                    array_write_npy(job->means_path, &means);
  free(means.data);
  return fine;
}

static void report(Session *session, const Job *job) {
  const int32_t shape[AXES] = {job->cells[axis_at(job, 0)], job->cells[1], job->cells[axis_at(job, 2)]};
  int64_t dropped = 0;
  for (int64_t point = 0; point < cloud_points(&job->cloud); point++)
    dropped += job->ids[point] < 0;
  if (job->uncapped_voxels > job->voxels)
    note("--max-voxels kept the first %d of %d voxels", job->voxels, job->uncapped_voxels);
  if (session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_text("output", job->coords_path);
    json_int("points", cloud_points(&job->cloud));
    json_int("dropped", dropped);
    json_int("voxels", job->voxels);
    json_int("uncapped_voxels", job->uncapped_voxels);
    json_open("shape", '[');
    for (int axis = 0; axis < AXES; axis++)
      json_int(NULL, shape[axis]);
    json_close(']');
    json_close('}');
  } else {
    printf("%s: %d voxels of %" PRId64 " points in a grid of %d,%d,%d, with %" PRId64 " points dropped; ",
           job->coords_path, job->voxels, cloud_points(&job->cloud), shape[0], shape[1], shape[2], dropped);
    session_print_counts(session);
  }
}

static bool verb_voxelize(Session *session, const Arguments *arguments) {
  Job job = {0};
  const bool fine = read_options(arguments, &job) && read_points(arguments->positional[0], &job) &&
                    run(session, &job) && write_coords(session, &job) &&
                    (!job.means_path || write_means(&job));
  if (fine)
    report(session, &job);
  j3d_voxelize_plan_destroy(job.plan);
  free(job.problem.points);
  free(job.ids);
  cloud_free(&job.cloud);
  return fine;
}

const Verb VERB_VOXELIZE = {
    .name = "voxelize",
    .run = verb_voxelize,
    .need = NEEDS_DEVICE,
    .least_positional = 1,
    .most_positional = 1,
    .options = "--target= --voxel= --range= --max-voxels= --max-points= --means=> --xyz --columns= -o=>",
    .usage = " CLOUD --voxel X,Y,Z --range X0,Y0,Z0,X1,Y1,Z1 [--max-voxels N]\n"
             "             [--means MEANS.npy] [--max-points N] [--xyz] [--columns N] -o COORDS.npy",
    .summary = "the voxels that hold a cloud's points, as sample, z, y, x",
};
