/* The checks of the operators that need no map. Their results are exact, and evident from the input. */
#include <math.h>
#include <string.h>

#include "cli/selftest/check.h"
#include "reference/random.h"

enum { BATCH = 2, SIDE = 10, VOLUME = SIDE * SIDE * SIDE, CELLS = BATCH * VOLUME, CHANNELS = 24 };
enum { SITES = CELLS / 3, THIRD = SITES / 3 };

/* One site in each three cells, in rising order. */
typedef struct {
  int32_t coords[SITES][4];
  float features[SITES][CHANNELS], dense[CELLS][CHANNELS];
  j3d_sparse_plan *plan;
  j3d_sparse_tensor input, result;
  j3d_tensor count;
  void *workspace;
  size_t workspace_bytes;
  union {
    j3d_dense_args conversion;
    j3d_sparse_add_args addition;
    j3d_global_pool_args pooling;
  };
} SparseJob;

#define COMMON_ARGS(job)                                                                                     \
  .batch = BATCH, .shape = {SIDE, SIDE, SIDE}, .workspace = (job).workspace,                                 \
  .workspace_bytes = (job).workspace_bytes

static bool make_sparse(Session *session, const void *coords, const void *features,
                        j3d_sparse_tensor *sparse) {
  return session_tensor(session, coords, J3D_I32, SITES, 4, &sparse->coords) &&
         session_tensor(session, features, J3D_F32, SITES, CHANNELS, &sparse->features);
}

/* Destroy the job's plan whatever this returns. */
static bool start(SparseJob *job, Session *session, j3d_sparse_kind kind) {
  const j3d_sparse_desc desc = {
      .size = sizeof desc, .kind = kind, .dtype = J3D_F32, .channels = CHANNELS, .dims = 3};
  Random random = {1};
  *job = (SparseJob){0};
  for (int row = 0; row < SITES; row++) {
    const int cell = 3 * row + random_below(&random, 3);
    const int32_t site[] = {cell / VOLUME, cell / (SIDE * SIDE) % SIDE, cell / SIDE % SIDE, cell % SIDE};
    memcpy(job->coords[row], site, sizeof site);
    for (int c = 0; c < CHANNELS; c++)
      job->dense[cell][c] = job->features[row][c] = (float)random_between(&random, -1, 1);
  }
  return make_sparse(session, job->coords, job->features, &job->input) &&
         make_sparse(session, NULL, NULL, &job->result) &&
         session_tensor(session, NULL, J3D_I32, 1, 1, &job->count) &&
         ok(j3d_sparse_plan_create(session->context, &desc, &job->plan)) &&
         ok(j3d_sparse_workspace_bytes(job->plan, 2L * SITES, BATCH, (int32_t[]){SIDE, SIDE, SIDE},
                                       &job->workspace_bytes)) &&
         session_allocate(session, job->workspace_bytes, &job->workspace);
}

static bool expect_every_site(const Trial *trial, const SparseJob *job) {
  return trial_expect(trial, "count", &job->count, &(int32_t){SITES}, 1) &&
         trial_expect(trial, "coords", &job->result.coords, job->coords, SITES) &&
         trial_expect(trial, "features", &job->result.features, job->features, SITES);
}

static j3d_status to_dense_and_back(void *state, j3d_stream stream) {
  const SparseJob *job = state;
  j3d_dense_args back = job->conversion;
  back.sparse = job->result;
  back.count = job->count.data;
  const j3d_status status = j3d_to_dense(job->plan, &job->conversion, stream);
  return status == J3D_OK ? j3d_from_dense(job->plan, &back, stream) : status;
}

bool check_dense_conversion(Trial *trial) {
  SparseJob job;
  j3d_tensor *dense = &job.conversion.dense;
  const j3d_tensor *const outputs[] = {dense, &job.result.coords, &job.result.features, &job.count, NULL};
  bool fine = start(&job, trial->session, J3D_SPARSE_DENSE);
  job.conversion = (j3d_dense_args){.size = sizeof job.conversion, .sparse = job.input, COMMON_ARGS(job)};
  fine = fine && session_tensor(trial->session, NULL, J3D_F32, CELLS, CHANNELS, dense) &&
         trial_run(trial, to_dense_and_back, &job, outputs) &&
         trial_expect(trial, "dense", dense, job.dense, CELLS) && expect_every_site(trial, &job);
  j3d_sparse_plan_destroy(job.plan);
  return fine;
}

static j3d_status add(void *state, j3d_stream stream) {
  const SparseJob *job = state;
  j3d_sparse_add_args args = job->addition;
  args.a = args.b = job->input;
  args.a.coords.rows = args.a.features.rows = THIRD;
  return j3d_sparse_add(job->plan, &args, stream);
}

/* The first third of the sites, and all of them. */
bool check_addition(Trial *trial) {
  SparseJob job;
  const j3d_tensor *const outputs[] = {&job.result.coords, &job.result.features, &job.count, NULL};
  bool fine = start(&job, trial->session, J3D_SPARSE_ADD);
  job.addition = (j3d_sparse_add_args){
      .size = sizeof job.addition, .sum = job.result, .count = job.count.data, COMMON_ARGS(job)};
  for (int i = 0; i < THIRD * CHANNELS; i++)
    job.features[i / CHANNELS][i % CHANNELS] *= 2;
  fine = fine && trial_run(trial, add, &job, outputs) && expect_every_site(trial, &job);
  j3d_sparse_plan_destroy(job.plan);
  return fine;
}

static j3d_status pool_globally(void *state, j3d_stream stream) {
  const SparseJob *job = state;
  return j3d_global_pool(job->plan, &job->pooling, stream);
}

bool check_global_maximum(Trial *trial) {
  SparseJob job;
  j3d_tensor *pooled = &job.pooling.pooled;
  float maxima[BATCH][CHANNELS] = {0}; /* each is above 0 */
  bool fine = start(&job, trial->session, J3D_SPARSE_GLOBAL_MAX);
  job.pooling = (j3d_global_pool_args){.size = sizeof job.pooling, .sparse = job.input, COMMON_ARGS(job)};
  for (int cell = 0; cell < CELLS; cell++)
    for (int c = 0; c < CHANNELS; c++)
      maxima[cell / VOLUME][c] = fmaxf(maxima[cell / VOLUME][c], job.dense[cell][c]);
  fine = fine && session_tensor(trial->session, NULL, J3D_F32, BATCH, CHANNELS, pooled) &&
         trial_run(trial, pool_globally, &job, (const j3d_tensor *[]){pooled, NULL}) &&
         trial_expect(trial, "pooled", pooled, maxima, BATCH);
  j3d_sparse_plan_destroy(job.plan);
  return fine;
}
