/* A frame's calls to the vendors' drivers, against their stand-ins. */
#include "tests/net/files.h"
#include "tests/support/standins.h"

typedef struct {
  j3d_net *net;
  j3d_net_instance *instance;
  j3d_tensor points;
  j3d_buffer bev;
} Detector;

static j3d_status run_frames(Detector *job, Text file, int frames) {
  j3d_net_port port = {.size = sizeof port};
  TRY(j3d_net_load_memory(context, file.data, file.length, &job->net));
  TRY(j3d_net_instance_create(job->net, NULL, &job->instance));
  TRY(j3d_net_output(job->instance, 0, &port));
  TRY(j3d_malloc(context, job->bev.bytes = port.bytes, &job->bev.data));
  TRY(j3d_malloc(context, frames * sizeof(float[4]), &job->points.data));
  for (int alive = 0; job->points.rows < frames; job->points.rows++) {
    TRY(j3d_net_run(job->instance, &job->points, &job->bev, NULL));
    cr_assert(!alive || standin->alive == alive, "a later frame made or destroyed something");
    alive = standin->alive;
  }
  return j3d_net_wait(job->instance, NULL);
}

static j3d_status detect(Text file, int frames) {
  Detector job = {.points = {.dtype = J3D_F32, .cols = 4}};
  const j3d_status status = run_frames(&job, file, frames);
  j3d_free(context, job.points.data);
  j3d_free(context, job.bev.data);
  j3d_net_instance_destroy(job.instance);
  j3d_net_destroy(job.net);
  return status;
}

ON_BOTH_STANDINS(net_drivers, ten_thousand_frames_share_one_graph) {
  OK(open_standin((j3d_context_options){0}));
  OK(detect(detector_file(), 10000));
}
