#include "cli/tune/network_frame.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/jobs/net_job.h"

enum { MAX_COUNTS = 256 };

typedef struct {
  NetworkFrame *frame;
  Session *session;
  bool has_sites[MAX_COUNTS];
} Gathering;

/* Not through array_write_npy, which writes only the command's outputs. */
static bool write_sites(const char *path, const j3d_tensor *coords, const int32_t *values) {
  enum { HEADER_BYTES = 118 };
  char header[HEADER_BYTES];
  snprintf(header, sizeof header,
           "{'descr': '<i4', 'fortran_order': False, 'shape': (%" PRId64 ", %" PRId64 ")}", coords->rows,
           coords->cols);
  FILE *file = fopen(path, "wb");
  if (!file)
    return FAILED("cannot write %s", path);
  fprintf(file, NPY_MAGIC "%c%c%c%c%-*s\n", 1, 0, HEADER_BYTES, 0, HEADER_BYTES - 1, header);
  fwrite(values, sizeof *values * coords->cols, coords->rows, file);
  const bool is_whole = !ferror(file);
  return (fclose(file) == 0 && is_whole) || FAILED("cannot write %s", path);
}

/* A linear layer is a `conv` too, but on a map of its own. */
static bool is_sparse_layer(const j3d_net_step *step) {
  return (!strcmp(step->op, "conv") || !strcmp(step->op, "conv_grouped")) &&
         strncmp(step->folded, "linear", strlen("linear")) != 0;
}

static void name_sites(const NetworkFrame *frame, int count, FrameSites *sites) {
  snprintf(sites->path, sizeof sites->path, "%s/%d.npy", frame->folder, count);
}

/* Sites are kept by their row count, since a map's are gone by the time of its later layers. */
static j3d_status keep_sites(void *user, const j3d_net_step *step) {
  Gathering *gathering = user;
  FrameSites sites;
  void *values = NULL;
  if (step->count < 0 || !step->rows || !step->coords.data || step->coords.row_stride ||
      gathering->has_sites[step->count])
    return J3D_OK;
  name_sites(gathering->frame, step->count, &sites);
  gathering->has_sites[step->count] = session_fetch(gathering->session, &step->coords, &values) &&
                                      write_sites(sites.path, &step->coords, values);
  free(values);
  if (!gathering->has_sites[step->count])
    note("the layers on the sites of %s get a generated input: %s", step->name, failure_message());
  return J3D_OK;
}

/* The file's steps have the problems that are tuned. The frame's may have other sizes, by --set. */
static j3d_status add_layer(void *user, const j3d_net_step *step) {
  const Gathering *gathering = user;
  NetworkFrame *frame = gathering->frame;
  if (!is_sparse_layer(step) || step->count < 0 || !gathering->has_sites[step->count])
    return J3D_OK;
  FrameSites *layer = &frame->layers[frame->count++];
  name_sites(frame, step->count, layer);
  snprintf(layer->parameters, sizeof layer->parameters, "%s", step->problem.parameters);
  layer->size = step->problem.size;
  return J3D_OK;
}

bool network_frame_open(NetworkFrame *frame, Session *session, const char *path, const Arguments *arguments) {
  const char *words[MAX_ARGUMENTS + 1];
  int count = 0;
  while ((words[count] = option_at(arguments, "--input", count)))
    count++;
  Session untuned = {0}; /* this frame is only for its sites */
  j3d_context_options options = session->options;
  options.tune = J3D_TUNE_OFF;
  NetJob job = {0};
  Gathering gathering = {.frame = frame, .session = &untuned};
  const bool fine =
      session_open_with(&untuned, &options) && net_job_open(&job, &untuned, path, arguments) &&
      net_job_read_inputs(&job, words, count) && ok(net_job_run(&job)) &&
      ok(j3d_net_wait(job.instance, NULL)) && scratch_make(frame->folder) &&
      ((frame->layers = calloc(job.info.steps + 1, sizeof *frame->layers)) || FAILED("out of memory")) &&
      ok(j3d_net_profile(job.instance, job.inputs, job.outputs, keep_sites, &gathering)) &&
      ok(j3d_net_steps(job.net, add_layer, &gathering));
  net_job_close(&job);
  session_close(&untuned);
  return fine;
}

void network_frame_close(NetworkFrame *frame) {
  if (*frame->folder)
    scratch_remove(frame->folder);
  free(frame->layers);
}

const char *network_frame_sites(const NetworkFrame *frame, const j3d_problem *problem) {
  for (int i = 0; i < frame->count; i++)
    if (!strcmp(frame->layers[i].parameters, problem->parameters) && frame->layers[i].size == problem->size)
      return frame->layers[i].path;
  return NULL;
}
