/* jit3d voxelize: the coordinates of a cloud's voxels, and their means, to .npy files. */
#include <stdlib.h>
#include <string.h>

#include <jit3d/voxelize.h>

#include "cli/cloud_file.h"
#include "cli/verbs.h"

enum { DIMS = 3, DEFAULT_MAX_POINTS = 32 };

typedef struct {
  const char *coords_path, *means_path; /* the second is optional */
  j3d_voxelize_desc desc;
  int32_t bin_columns, max_voxels, shape[J3D_MAX_DIMS];
  Cloud cloud;
  int64_t channels;
  void *points;
  j3d_voxelize_plan *plan;
  j3d_voxelize_args args;
  int32_t voxels, uncapped_voxels;
} Job;

static bool read_options(const Arguments *arguments, Job *job) {
  j3d_voxelize_desc *desc = &job->desc;
  float range[2 * DIMS];
  *desc = (j3d_voxelize_desc){.size = sizeof *desc,
                              .dims = DIMS,
                              .max_points = DEFAULT_MAX_POINTS,
                              .xyz_order = option(arguments, "--xyz") != NULL};
  job->max_voxels = INT32_MAX;
  job->means_path = option(arguments, "--means");
  if (!required_option(arguments, "-o", &job->coords_path))
    return false;
  if (job->means_path && strcmp(job->means_path, job->coords_path) == 0)
    return MISUSED("--means and -o are both %s", job->coords_path);
  if (!required_floats(arguments, "--voxel", DIMS, desc->voxel_size) ||
      !required_floats(arguments, "--range", 2 * DIMS, range) ||
      !integer_option(arguments, "--columns", DIMS, 1, &job->bin_columns) ||
      !integer_option(arguments, "--max-voxels", 0, 1, &job->max_voxels) ||
      !integer_option(arguments, "--max-points", 1, 1, &desc->max_points))
    return false;
  for (int axis = 0; axis < DIMS; axis++) {
    desc->range_min[axis] = range[axis];
    desc->range_max[axis] = range[DIMS + axis];
  }
  return j3d_voxelize_shape(desc, job->shape) == J3D_OK || MISUSED("%s", j3d_last_error());
}

static bool read_points(const char *path, Job *job) {
  Cloud *cloud = &job->cloud;
  if (!cloud_file_read(path, job->bin_columns, cloud) || !cloud_check_shape(cloud, DIMS, false))
    return false;
  if (!cloud_survives_f32(cloud, DIMS))
    note("%s is far from the origin, and loses precision in f32; subtract an offset from it first", path);
  job->channels = job->means_path ? cloud_columns(cloud) : DIMS;
  return cloud_convert(cloud, job->channels, J3D_F32, &job->points);
}

static bool upload(Session *session, Job *job) {
  const int64_t points = cloud_points(&job->cloud), channels = job->channels;
  j3d_voxelize_args *args = &job->args;
  *args = (j3d_voxelize_args){.size = sizeof *args, .max_voxels = min_i64(points, job->max_voxels)};
  return ok(j3d_voxelize_workspace_bytes(job->plan, points, &args->workspace_bytes)) &&
         session_allocate(session, args->workspace_bytes, &args->workspace) &&
         session_allocate(session, sizeof(int32_t), (void **)&args->voxel_count) &&
         session_allocate(session, sizeof(int32_t), (void **)&args->uncapped_count) &&
         session_tensor(session, job->points, J3D_F32, points, channels, &args->points) &&
         session_tensor(session, NULL, J3D_I32, args->max_voxels, 1 + DIMS, &args->coords) &&
         (!job->means_path ||
          session_tensor(session, NULL, J3D_F32, args->max_voxels, channels, &args->means));
}

static bool run(Session *session, Job *job) {
  j3d_context *context = session->context;
  return ok(j3d_voxelize_plan_create(context, &job->desc, &job->plan)) && upload(session, job) &&
         ok(j3d_voxelize(job->plan, &job->args, NULL)) &&
         ok(j3d_download(context, &job->voxels, job->args.voxel_count, sizeof(int32_t), NULL)) &&
         ok(j3d_download(context, &job->uncapped_voxels, job->args.uncapped_count, sizeof(int32_t), NULL));
}

static bool write_rows(Session *session, j3d_tensor tensor, int64_t rows, const char *path) {
  Array array = {.kind = tensor.dtype == J3D_I32 ? 'i' : 'f',
                 .item_bytes = (int)j3d_dtype_bytes(tensor.dtype),
                 .rank = 2,
                 .shape = {rows, tensor.cols},
                 .count = rows * tensor.cols};
  tensor.rows = rows;
  const bool fine = session_fetch(session, &tensor, &array.data) && array_write_npy(path, &array);
  free(array.data);
  return fine;
}

static void report(Session *session, const Job *job) {
  if (job->uncapped_voxels > job->voxels)
    note("--max-voxels kept the first %d of %d voxels", job->voxels, job->uncapped_voxels);
  if (session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_string("output", job->coords_path);
    json_integer("points", cloud_points(&job->cloud));
    json_integer("voxels", job->voxels);
    json_integer("uncapped_voxels", job->uncapped_voxels);
    json_open("shape", '[');
    for (int axis = 0; axis < DIMS; axis++)
      json_integer(NULL, job->shape[axis]);
    json_close(']');
    json_close('}');
  } else {
    printf("%s: %d voxels of %" PRId64 " points in a grid of %d,%d,%d; ", job->coords_path, job->voxels,
           cloud_points(&job->cloud), job->shape[0], job->shape[1], job->shape[2]);
    session_print_counts(session);
  }
}

static bool verb_voxelize(Session *session, const Arguments *arguments) {
  Job job = {0};
  const bool fine = read_options(arguments, &job) && read_points(arguments->positional[0], &job) &&
                    run(session, &job) &&
                    (!job.means_path || write_rows(session, job.args.means, job.voxels, job.means_path)) &&
                    write_rows(session, job.args.coords, job.voxels, job.coords_path);
  if (fine)
    report(session, &job);
  j3d_voxelize_plan_destroy(job.plan);
  free(job.points);
  cloud_free(&job.cloud);
  return fine;
}

const Verb VERB_VOXELIZE = {
    .name = "voxelize",
    .run = verb_voxelize,
    .need = NEEDS_DEVICE,
    .least_positional = 1,
    .most_positional = 1,
    .options = "--target= --voxel= --range= --max-voxels= --max-points= --means= --xyz --columns= -o=",
    .usage = " CLOUD --voxel X,Y,Z --range X0,Y0,Z0,X1,Y1,Z1 [--max-voxels N]\n"
             "             [--means MEANS.npy] [--max-points N] [--xyz] [--columns N] -o COORDS.npy",
    .summary = "the voxels that hold a cloud's points, as sample, z, y, x",
};
