/* The voxelizer in plain C: one pass over the points, then one over the voxels. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/voxelize/job.h"
#include "reference/values.h"

typedef struct {
  VoxelJob job;
  int dims;
  j3d_dtype dtype;
  int cells; /* seen so far, those past the cap included */
  int table_bits;
  int32_t *table;       /* by hash: one more than a cell's number, or 0 */
  uint64_t *keys;       /* [cell] */
  int32_t *kept_counts; /* [voxel] */
  float *sums;          /* [voxel][channel], or NULL if no output needs them */
} Pass;

static int32_t *integer_row(const VoxelOutput *output, int row) {
  return (int32_t *)output->data + row * output->stride;
}

static float *padded_place(const VoxelJob *job, int voxel, int64_t place) {
  return (float *)job->voxels.data + voxel * job->voxels.stride + place * job->channels;
}

/* False outside the grid. A NaN fails both comparisons. */
static bool locate(const Pass *pass, const float *point, int32_t *coordinates, uint64_t *key) {
  *key = 0;
  for (int column = 0; column < pass->dims; column++) {
    const VoxelAxis *axis = &pass->job.axes[column];
    const float cell = (point[column] - axis->origin) / axis->voxel_size;
    if (!(cell >= 0 && cell < (float)axis->cells))
      return false;
    coordinates[axis->position] = (int32_t)cell;
    *key = *key * (uint64_t)axis->cells + (uint64_t)coordinates[axis->position];
  }
  return true;
}

/* Cells are numbered as they first appear. */
static int number_of(Pass *pass, uint64_t key) {
  const uint64_t last_slot = (1ULL << pass->table_bits) - 1;
  uint64_t slot = key * 0x9e3779b97f4a7c15ULL >> (64 - pass->table_bits);
  while (pass->table[slot] && pass->keys[pass->table[slot] - 1] != key)
    slot = (slot + 1) & last_slot;
  if (!pass->table[slot]) {
    pass->keys[pass->cells] = key;
    pass->table[slot] = ++pass->cells;
  }
  return pass->table[slot] - 1;
}

/* Returns the point's voxel, or -1. */
static int add_point(Pass *pass, const float *point) {
  const VoxelJob *job = &pass->job;
  int32_t site[1 + J3D_MAX_AXES] = {job->sample};
  uint64_t key;
  if (!locate(pass, point, site + job->sample_columns, &key))
    return -1;
  const int voxel = number_of(pass, key);
  if (voxel >= job->max_voxels)
    return -1;
  if (pass->kept_counts[voxel] == job->max_points)
    return voxel;

  const int place = pass->kept_counts[voxel]++;
  if (place == 0 && job->coords.data)
    memcpy(integer_row(&job->coords, voxel), site, (job->sample_columns + pass->dims) * sizeof *site);
  if (job->voxels.data)
    memcpy(padded_place(job, voxel, place), point, job->channels * sizeof *point);
  for (int channel = 0; pass->sums && channel < job->channels; channel++)
    pass->sums[(int64_t)voxel * job->channels + channel] += point[channel];
  return voxel;
}

/* Turns the voxel's sums into its means, and returns them. */
static const float *take_means(const Pass *pass, int voxel) {
  static const uint32_t NAN_BITS = MEAN_NAN_BITS;
  float *means = pass->sums + (int64_t)voxel * pass->job.channels;
  for (int channel = 0; channel < pass->job.channels; channel++) {
    means[channel] /= (float)pass->kept_counts[voxel];
    if (isnan(means[channel]))
      memcpy(&means[channel], &NAN_BITS, sizeof NAN_BITS);
  }
  return means;
}

static void finish_voxel(const Pass *pass, int voxel) {
  const VoxelJob *job = &pass->job;
  const int kept = pass->kept_counts[voxel];
  const size_t point_bytes = job->channels * sizeof(float);
  if (job->point_counts.data)
    *integer_row(&job->point_counts, voxel) = kept;
  if (job->voxels.data && !job->empty_mean)
    memset(padded_place(job, voxel, kept), 0, (job->max_points - kept) * point_bytes);
  if (!pass->sums)
    return;
  const float *means = take_means(pass, voxel);
  for (int channel = 0; job->means.data && channel < job->channels; channel++)
    value_store(pass->dtype, job->means.data, voxel * job->means.stride + channel, means[channel]);
  for (int place = kept; job->voxels.data && job->empty_mean && place < job->max_points; place++)
    memcpy(padded_place(job, voxel, place), means, point_bytes);
}

static void voxelize(Pass *pass, int points) {
  const VoxelJob *job = &pass->job;
  for (int point = 0; point < points; point++) {
    const int voxel = add_point(pass, job->points + point * job->point_stride);
    if (job->voxel_ids.data)
      *integer_row(&job->voxel_ids, point) = voxel;
  }
  const int voxels = (int)min_i64(pass->cells, job->max_voxels);
  for (int voxel = 0; voxel < voxels; voxel++)
    finish_voxel(pass, voxel);
  if (job->voxel_count)
    *job->voxel_count = voxels;
  if (job->uncapped_count)
    *job->uncapped_count = pass->cells;
}

/* Each array has a spare element, so that NULL always means failure. */
static bool allocate(Pass *pass, int points) {
  const VoxelJob *job = &pass->job;
  const int64_t most_voxels = min_i64(points, job->max_voxels);
  const bool needs_sums = job->means.data || (job->voxels.data && job->empty_mean);
  pass->table_bits = ceil_log2(points) + 1; /* at most half full */
  pass->table = calloc((size_t)1 << pass->table_bits, sizeof *pass->table);
  pass->keys = calloc((size_t)points + 1, sizeof *pass->keys);
  pass->kept_counts = calloc(most_voxels + 1, sizeof *pass->kept_counts);
  pass->sums = needs_sums ? calloc(most_voxels * job->channels + 1, sizeof *pass->sums) : NULL;
  return pass->table && pass->keys && pass->kept_counts && (pass->sums || !needs_sums);
}

j3d_status voxelize_in_plain_c(const j3d_run *run) {
  const j3d_voxelize_problem *problem = run->problem;
  Pass pass = {.dims = (int)problem->dims, .dtype = problem->dtype};
  TRY(voxel_job_make(run->call, &pass.job));
  const int points = pass.job.device_rows ? *pass.job.device_rows : pass.job.capacity;
  REQUIRE(points >= 0 && points <= pass.job.capacity,
          "the count of `points` is %d, but it holds 0 to %d rows", points, pass.job.capacity);

  const bool allocated = allocate(&pass, points);
  if (allocated)
    voxelize(&pass, points);
  free(pass.table);
  free(pass.keys);
  free(pass.kept_counts);
  free(pass.sums);
  return allocated ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status voxel_cells_in_plain_c(const j3d_run *run) {
  const j3d_voxelize_problem *problem = run->problem;
  Pass pass = {.dims = (int)problem->dims};
  const VoxelJob *job = &pass.job;
  TRY(voxel_cells_job_make(run->call, &pass.job));
  for (int point = 0; point < job->capacity; point++) {
    int32_t *cell = integer_row(&job->coords, point);
    if (!locate(&pass, job->points + point * job->point_stride, cell, &(uint64_t){0}))
      memset(cell, -1, pass.dims * sizeof *cell);
  }
  return J3D_OK;
}
