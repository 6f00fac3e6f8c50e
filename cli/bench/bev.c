/* The benchmarks of BEV pooling. A scene is made once for the workloads that follow one another on it, and a
 * workload's tensors and answers once for all its variants. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/bench/bench.h"
#include "cli/bench/bev_check.h"
#include "cli/bench/bev_rig.h"

enum { EMULATED_POINTS = 5000, MAX_EMULATED_POINTS = 250000 };

struct BevBench {
  const Workload *first_user; /* of the scene and the values */
  BevScene scene;
  BevValues values;
  BevJob job;
  BevAnswers answers;
};

static bool is_shrunk(const Bench *bench) { return !bench->folder && session_is_emulated(bench->session); }

void bench_bev_name(const Bench *bench, char *name, size_t capacity) {
  static const char *const SHRUNK_NAMES[] = {
      [SCATTERED] = "synth5k", [FUSION_RIG] = "rig5k", [DET_RIG] = "rig5k", [ONE_CELL] = "one-cell5k"};
  const Workload *work = bench->workload;
  const BevWork *bev = &work->bev;
  const bool is_whole = bev->form == UNSORTED_COORDS; /* which implies the map and channels first */
  snprintf(name, capacity, "bev/%s/%s%s%s%s%s%s",
           bench->folder      ? work->data->name
           : is_shrunk(bench) ? SHRUNK_NAMES[bev->geometry]
                              : work->data->generated_name,
           bev->form == FUSED_RANKS ? "fused-" : "",
           is_whole        ? "whole"
           : bev->backward ? "bwd"
                           : "fwd",
           bev->with_map && !is_whole ? "+map" : "", bev->channels_first && !is_whole ? "-first" : "",
           bev->deterministic ? "-deterministic" : "", bev->half ? "-f16" : "");
}

bool bench_bev_is_too_large(const Bench *bench) {
  return bench->folder && session_is_emulated(bench->session) &&
         bench->workload->data->size > MAX_EMULATED_POINTS;
}

/* ---- Scenes ---- */

static bool make_scene(const Bench *bench, const char *path, BevScene *scene) {
  const BevWork *bev = &bench->workload->bev;
  const int64_t points = is_shrunk(bench) ? EMULATED_POINTS : bench->workload->data->size;
  if (bev->geometry == SCATTERED)
    return bev_scene_scattered(scene, points);
  Frustum frustum = frustum_generate(1, points);
  if (bev->geometry == ONE_CELL)
    return bev_scene_one_cell(scene, &frustum);
  return (!path || bev_rig_read(path, bev->geometry == DET_RIG ? BEV_DET : BEV_FUSION, &frustum)) &&
         bev_scene_from_frustum(scene, &frustum, bev->form);
}

void bench_bev_close(Bench *bench) {
  BevBench *bev = bench->bev;
  if (!bev)
    return;
  bev_scene_free(&bev->scene);
  bev_values_free(&bev->values);
  bev_answers_free(&bev->answers);
  free(bev);
  bench->bev = NULL;
}

static bool have_the_same_inputs(const BevWork *a, const BevWork *b) {
  return a->geometry == b->geometry && a->form == b->form && a->half == b->half;
}

static bool stage_scene(Bench *bench, const char *path) {
  const Workload *work = bench->workload;
  if (bench->bev && have_the_same_inputs(&bench->bev->first_user->bev, &work->bev))
    return true;
  bench_bev_close(bench);
  BevBench *bev = bench->bev = calloc(1, sizeof *bev);
  if (!bev)
    return FAILED("out of memory");
  bev->first_user = work;
  return make_scene(bench, path, &bev->scene) &&
         bev_values_generate(&bev->values, work->bev.half ? J3D_F16 : J3D_F32, &bev->scene.map);
}

/* ---- Workloads ---- */

static bool make_job(BevBench *bev, Session *session, const Workload *work) {
  BevJob *job = &bev->job;
  *job = (BevJob){.desc = {.dtype = bev->values.dtype,
                           .channels = work->channels,
                           .channels_first = work->bev.channels_first,
                           .fused = work->bev.form == FUSED_RANKS,
                           .deterministic = work->bev.deterministic},
                  .map = bev->scene.map};
  job->map.passes = work->bev.backward ? J3D_BEV_BACKWARD_ONLY : J3D_BEV_FORWARD_ONLY;
  bev_answers_free(&bev->answers);
  return bev_prepare_checked(job, session, &bev->scene, &bev->values, &bev->answers);
}

bool bench_bev_prepare(Bench *bench, const char *path) {
  if (stage_scene(bench, path) && make_job(bench->bev, bench->session, bench->workload))
    return true;
  bench_bev_close(bench);
  return false;
}

/* ---- Variants ---- */

/* The plain and the fused form have separate search spaces, and a sweep may mix them. */
static bool is_of_the_other_form(Session *session, j3d_bev_desc desc) {
  j3d_bev_plan *plan = NULL;
  desc.fused = !desc.fused;
  const j3d_status status = j3d_bev_plan_create(session->context, &desc, &plan);
  j3d_bev_plan_destroy(plan);
  return status != J3D_ERROR_ARGUMENT;
}

static bool check_and_time(const Bench *bench) {
  BevJob *job = &bench->bev->job;
  Measurement result = {.choice = job->choice,
                        .bytes = (int64_t)(job->map.memory_bytes + job->args.workspace_bytes)};
  if (!bev_run_checked(job, bench->session, &bench->bev->answers) ||
      !session_time_cold(bench->session,
                         bench->workload->bev.with_map ? bev_job_build_and_pool : bev_job_pool, job,
                         &result.microseconds) ||
      !ok(j3d_check(bench->session->context, NULL)))
    return false;
  bench_print(bench, &result);
  return true;
}

bool bench_bev(const Bench *bench) {
  Session *session = bench->session;
  BevJob *job = &bench->bev->job;
  job->desc.variant = bench->variant;
  const j3d_status status = bev_job_start(job, session);
  const bool fine = ok(status) && check_and_time(bench);
  const bool is_skipped =
      bench->variant && (status == J3D_ERROR_UNSUPPORTED ||
                         (status == J3D_ERROR_ARGUMENT && is_of_the_other_form(session, job->desc)));
  if (is_skipped)
    note("%s skips %s: %s", bench->name, bench->variant, failure_message());
  bev_job_end(job, session);
  return fine || is_skipped;
}
