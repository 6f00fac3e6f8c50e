/* The benchmarks of the rasterizer. A scene is loaded once for all its workloads, and a workload's answers
 * are worked out once for all its variants. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "cli/bench/bench.h"
#include "cli/bench/scene_grid.h"
#include "cli/bench/splat_check.h"
#include "formats/scene/scene_file.h"

struct SplatBench {
  const Workload *loaded_for;
  Scene scene;
  Placement placement; /* of a scene from a file */
  View view;
  SplatJob job;
  float *upstream; /* on the host, once a workload has gone backward */
  SplatAnswers answers;
};

/* ---- Scenes ---- */

int64_t bench_generated_gaussians(const Bench *bench) {
  enum { EMULATED_GAUSSIANS = 2000 };
  const Workload *work = bench->workload;
  return session_is_emulated(bench->session) ? EMULATED_GAUSSIANS : work->copies * work->data->size;
}

void bench_splat_name_scene(const Bench *bench, char *name, size_t capacity) {
  const Workload *work = bench->workload;
  const char *view = work->sweep.name ?: work->view, *change = work->shuffled ? "shuffled" : work->sweep.name;
  if (!bench->folder)
    snprintf(name, capacity, "%s%" PRId64 "k%s%s", work->data->generated_name,
             bench_generated_gaussians(bench) / 1000, change ? "-" : "", change ?: "");
  else if (work->copies == 1)
    snprintf(name, capacity, "%s-%s", work->data->name, view);
  else
    snprintf(name, capacity, "%s%d-%s", work->shuffled ? "shuffled" : "grid", work->copies, view);
}

static void resize_gaussians(const Scene *scene, GaussianSizes sizes) {
  enum { HUGE_STEP = 250 };
  for (int64_t i = 0; sizes != AS_TRAINED && i < 3 * scene->count; i++)
    if (sizes != SOME_HUGE)
      scene->scales[i] *= sizes == NEEDLES && i % 3 == 0 ? 30 : 0.01f;
    else if (i / 3 % HUGE_STEP == 0)
      scene->scales[i] = 1, scene->opacities[i / 3] = 0.01f;
}

static void sweep_view(const SplatSweep *sweep, View *view) {
  j3d_splat_camera *camera = &view->camera;
  const float step_back = sweep->retreat > 0 ? (sweep->retreat - 1) * camera->translation[2] : 0;
  camera->translation[2] += step_back;
  for (int axis = 0; axis < 3; axis++)
    camera->position[axis] -= step_back * camera->rotation[6 + axis];
  if (sweep->zoom > 0)
    camera->fx *= sweep->zoom, camera->fy *= sweep->zoom;
  if (sweep->width) {
    const int width = (int)max_i64(view->width * sweep->width / 1920, 16);
    *view = view_resized(view, width, width * 9 / 16);
  }
}

static bool make_scene(const Bench *bench, const char *path, SplatBench *splat) {
  Scene *scene = &splat->scene;
  const int copies = bench->workload->copies;
  if (!path)
    return scene_generate(scene, 2, bench_generated_gaussians(bench), copies == 1 ? 2 : 3) ||
           FAILED("out of memory");
  SceneFile file;
  bool fine = scene_file_read(path, &file);
  splat->placement = placement_at(file.origin);
  if (copies == 1) {
    *scene = file.scene;
    return fine;
  }
  fine = fine && (file.scene.sh_degree == 2 || FAILED("%s is not of degree 2", path)) &&
         (scene_grid(&file.scene, copies, scene) || FAILED("out of memory"));
  scene_free(&file.scene);
  return fine;
}

static bool find_view(const Bench *bench, SplatBench *splat) {
  View *view = &splat->view;
  char path[PATH_MAX];
  const bool shrunk = !bench->folder && session_is_emulated(bench->session);
  const int32_t width = shrunk ? 160 : 1920, height = width * 9 / 16;
  if (!bench->folder)
    *view = (View){scene_frame(&splat->scene, width, height), width, height};
  else if (!bench_find_file(bench, "cameras.json", path) ||
           !view_read(path, bench->workload->view, splat->placement, view))
    return false;
  if (view->width != width || view->height != height)
    return FAILED("the view '%s' of %s is not %d x %d", bench->workload->view, path, width, height);
  sweep_view(&bench->workload->sweep, view);
  return true;
}

bool bench_read_scene(const Bench *bench, const char *path, Scene *scene, View *view) {
  SplatBench read = {0};
  const bool fine = make_scene(bench, path, &read) && find_view(bench, &read);
  *scene = read.scene;
  *view = read.view;
  return fine;
}

void bench_splat_close(Bench *bench) {
  SplatBench *splat = bench->splat;
  if (!splat)
    return;
  session_free_memory(bench->session);
  scene_free(&splat->scene);
  splat_answers_free(&splat->answers);
  free(splat->upstream);
  free(splat);
  bench->splat = NULL;
}

static bool load_scene(Bench *bench, const char *path) {
  const Workload *work = bench->workload;
  bench_splat_close(bench);
  SplatBench *splat = bench->splat = calloc(1, sizeof *splat);
  if (!splat)
    return FAILED("out of memory");
  *splat = (SplatBench){.loaded_for = work};
  if (!make_scene(bench, path, splat) || !find_view(bench, splat))
    return false;
  resize_gaussians(&splat->scene, work->sweep.sizes);
  if (work->shuffled)
    scene_shuffle(&splat->scene, 3);
  return splat_job_upload(&splat->job, bench->session, &splat->scene, &splat->view, J3D_SPLAT_INRIA);
}

static bool upload(Session *session, const j3d_tensor *tensor, const void *values) {
  return ok(
      j3d_upload(session->context, tensor->data, values, tensor->rows * tensor->cols * sizeof(float), NULL));
}

static bool stage_scene(Bench *bench, const char *path) {
  SplatBench *splat = bench->splat;
  const Workload *work = bench->workload, *loaded = splat ? splat->loaded_for : NULL;
  if (!loaded || loaded->copies != work->copies || loaded->shuffled != work->shuffled ||
      loaded->sweep.width != work->sweep.width || loaded->sweep.sizes != work->sweep.sizes)
    return load_scene(bench, path);
  return find_view(bench, splat) && upload(bench->session, &splat->job.args.cameras, &splat->view.camera);
}

/* ---- Workloads ---- */

/* A scene that covers few tiles needs more of them looked at. */
static int tile_step(const SplatSweep *sweep, int width) {
  enum { USUAL = 61, SMALL_IMAGE = 3, SMALL_WIDTH = 512 };
  const float shrinking = fmaxf(sweep->zoom > 0 ? 1 / sweep->zoom : 1, fmaxf(sweep->retreat, 1));
  return (int)((float)(width < SMALL_WIDTH ? SMALL_IMAGE : USUAL) / shrinking) | 1;
}

/* The fast mode answers to the exact plan's whole image, and the others to the reference's sample of tiles.
 */
static bool find_answers(SplatBench *splat, Session *session, const Workload *work) {
  const Measure measure = work->measure;
  SplatJob *job = &splat->job;
  splat_answers_free(&splat->answers);
  job->desc.variant = NULL;
  job->desc.fast = false;
  job->desc.backward = measure == RENDER_AND_BACKWARD;
  if (measure == FAST_RENDER) {
    const bool fine = splat_job_start(job, session) &&
                      session_fetch(session, &job->args.image, (void **)&splat->answers.image);
    splat_job_end(job, session);
    job->desc.fast = true;
    return fine;
  }
  const j3d_splat_args inputs =
      scene_args(&splat->scene, &splat->view.camera, splat->view.width, splat->view.height);
  const int step = tile_step(&work->sweep, inputs.width);
  return (!job->desc.backward || splat->upstream ||
          splat_job_add_gradients(job, session, &splat->upstream)) &&
         (work->sweep.sizes != NEEDLES || splat_leave_out_borderline(job, &inputs, splat->upstream, step)) &&
         splat_answers_from_reference(&splat->answers, job, &inputs,
                                      job->desc.backward ? splat->upstream : NULL, step);
}

bool bench_splat_prepare(Bench *bench, const char *path) {
  if (stage_scene(bench, path) && find_answers(bench->splat, bench->session, bench->workload))
    return true;
  bench_splat_close(bench);
  return false;
}

/* ---- Variants ---- */

/* The forward stages come first. */
static const char *const STAGES[] = {"project", "bin", "sort", "blend", "blend_backward", "project_backward"};
enum { FORWARD_STAGES = 4 };

static bool time_stages(Session *session, SplatJob *job, double *medians) {
  enum { CALLS = 5 };
  const int calls = session_is_emulated(session) ? 1 : CALLS;
  double times[COUNT_OF(STAGES)][CALLS];
  for (int call = 0; call < calls; call++) {
    j3d_splat_timings timings = {.size = sizeof timings};
    job->args.timings = &timings;
    const j3d_status status = splat_job_run(job);
    job->args.timings = NULL;
    if (!ok(status))
      return false;
    const double stages[] = {timings.project_us,        timings.bin_us,
                             timings.sort_us,           timings.blend_us,
                             timings.blend_backward_us, timings.project_backward_us};
    for (int stage = 0; stage < COUNT_OF(STAGES); stage++)
      times[stage][call] = stages[stage];
  }
  for (int stage = 0; stage < COUNT_OF(STAGES); stage++)
    medians[stage] = median(times[stage], calls);
  return true;
}

/* A wrong result is printed too, as unchecked: its errors tell how wrong. */
static bool report(const Bench *bench, double microseconds, const double *stages, const SplatErrors *errors) {
  const SplatJob *job = &bench->splat->job;
  const bool is_right = splat_errors_are_within_limits(errors, job);
  bench_open_line(bench, &(Measurement){.microseconds = microseconds,
                                        .choice = job->choice,
                                        .bytes = (int64_t)(job->args.state_bytes + job->args.workspace_bytes),
                                        .is_wrong = !is_right});
  json_int("gaussians", job->args.means.rows);
  json_int("pairs", job->pairs);
  json_int("pair_capacity", job->args.pair_capacity);
  json_open("stages_us", '{');
  for (int stage = 0; stage < (job->desc.backward ? COUNT_OF(STAGES) : FORWARD_STAGES); stage++)
    json_number(STAGES[stage], stages[stage]);
  json_close('}');
  splat_errors_describe(errors, job);
  bench_close_line(bench);
  return is_right;
}

static bool set_upstream(Session *session, const SplatJob *job, const float *values) {
  return !job->desc.backward || upload(session, &job->gradients.image, values);
}

bool bench_splat(const Bench *bench) {
  enum { BATCHES = 11, BATCH_CALLS = 10 };
  Session *session = bench->session;
  SplatBench *splat = bench->splat;
  SplatJob *job = &splat->job;
  SplatErrors errors;
  double microseconds, stages[COUNT_OF(STAGES)];
  job->desc.variant = bench->variant;
  const bool fine = splat_job_start(job, session) &&
                    set_upstream(session, job, splat->answers.gradients.image.data) &&
                    splat_errors_measure(&errors, job, session, &splat->answers) &&
                    set_upstream(session, job, splat->upstream) &&
                    bench_wall_time(session, (Work){splat_job_run, job, NULL}, BATCHES,
                                    session_is_emulated(session) ? 1 : BATCH_CALLS, true, &microseconds) &&
                    time_stages(session, job, stages) && report(bench, microseconds, stages, &errors);
  splat_job_end(job, session);
  return fine;
}
