/* The benchmarks of farthest point sampling. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "cli/array.h"
#include "cli/bench.h"
#include "cli/fps_job.h"
#include "reference/fps.h"

enum { MAX_EMULATED_FPS_WORK = 1 << 21, MAX_CHECKED_FPS_WORK = 1 << 29 };

static bool load_cloud(const Workload *work, const char *path, FpsJob *job) {
  *job = (FpsJob){.clouds = work->clouds, .points = work->points, .samples = work->samples, .columns = 3};
  if (!path)
    return (job->values = cloud_uniform(1, job->clouds * job->points)) || FAILED("out of memory");
  Array cloud;
  const bool fine = array_read_npy(path, &cloud) &&
                    ((cloud.rank == 2 && cloud.shape[1] == 3) || FAILED("%s is not [points, 3]", path)) &&
                    array_convert(&cloud, J3D_F32, (void **)&job->values);
  job->points = cloud.shape[0];
  free(cloud.data);
  return fine;
}

/* A shorter run is a prefix of a longer one, so the slow reference checks the start of a large job. */
static bool check_samples(const FpsJob *job) {
  const int64_t checked = min_i64(job->samples, MAX_CHECKED_FPS_WORK / (job->clouds * job->points));
  int32_t *expected = calloc(checked + 1, sizeof *expected);
  bool fine = expected || FAILED("out of memory");
  for (int64_t cloud = 0; fine && cloud < job->clouds; cloud++)
    fine = (fps_reference(job->values + cloud * job->points * 3, job->points, 3, checked, expected) ||
            FAILED("out of memory")) &&
           (memcmp(expected, job->indices + cloud * job->samples, checked * sizeof *expected) == 0 ||
            FAILED("%s differs from the reference on cloud %" PRId64, job->choice.variant, cloud));
  free(expected);
  return fine;
}

bool bench_fps(const Bench *bench, const char *path) {
  const Workload *work = bench->workload;
  if (session_is_emulated(bench->session) &&
      (int64_t)work->clouds * work->points * work->samples > MAX_EMULATED_FPS_WORK) {
    note("%s is too large to emulate", bench->name);
    return true;
  }
  FpsJob job;
  double microseconds;
  const bool fine = load_cloud(work, path, &job) && fps_job_run(&job, bench->session, bench->variant) &&
                    check_samples(&job) && session_time(bench->session, fps_job_sample, &job, &microseconds);
  if (fine)
    bench_print(bench, &(Measurement){.microseconds = microseconds, .choice = job.choice});
  fps_job_free(&job);
  return fine;
}
