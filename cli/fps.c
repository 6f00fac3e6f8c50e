/* jit3d fps: the indices of a cloud's farthest point samples, to a .npy file. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/array.h"
#include "cli/fps_job.h"
#include "cli/verbs.h"

static bool describe_job(const Array *cloud, int32_t samples, FpsJob *job) {
  const int rank = cloud->rank;
  if ((rank != 2 && rank != 3) || cloud->shape[rank - 1] < 3 || cloud->shape[rank - 1] > INT16_MAX)
    return FAILED("%s has shape %s, but must be [points, 3 or more] or [clouds, points, 3 or more]",
                  cloud->name, array_shape_text(cloud));
  job->clouds = rank == 3 ? cloud->shape[0] : 1;
  job->points = cloud->shape[rank - 2];
  job->columns = (int)cloud->shape[rank - 1];
  job->samples = job->points ? samples : 0;
  if (job->samples > job->points)
    return FAILED("-m is %d, but %s has only %" PRId64 " points; ask for fewer", samples, cloud->name,
                  job->points);
  return array_convert(cloud, J3D_F32, (void **)&job->values);
}

static bool write_indices(Session *session, const FpsJob *job, bool batched, const char *path) {
  const Array indices = {.kind = 'i',
                         .item_bytes = 4,
                         .rank = 1 + batched,
                         .shape = {batched ? job->clouds : job->samples, job->samples},
                         .count = job->clouds * job->samples,
                         .data = job->indices};
  if (!array_write_npy(path, &indices))
    return false;
  if (session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_string("output", path);
    json_integer("points", job->points);
    json_integer("samples", job->samples);
    json_string("variant", job->choice.variant);
    json_string("origin", job->choice.origin);
    json_close('}');
  } else {
    printf("%s: %s of %" PRId64 " points by %s (%s); ", path, array_shape_text(&indices), job->points,
           job->choice.variant, job->choice.origin);
    session_print_counts(session);
  }
  return true;
}

bool verb_fps(Session *session, const Arguments *arguments) {
  Array cloud = {0};
  FpsJob job = {0};
  const char *path, *given;
  int32_t samples = 0;
  const bool fine =
      required_option(arguments, "-o", &path) && required_option(arguments, "-m", &given) &&
      integer_option(arguments, "-m", 0, 1, &samples) && array_read_cloud(arguments->positional[0], &cloud) &&
      describe_job(&cloud, samples, &job) && fps_job_run(&job, session, option(arguments, "--variant")) &&
      write_indices(session, &job, cloud.rank == 3, path);
  fps_job_free(&job);
  free(cloud.data);
  return fine;
}
