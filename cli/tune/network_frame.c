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

/* Sites are kept by their row count, since a map's are gone by the time of its later layers. */
static j3d_status gather(void *user, const j3d_net_step *step) {
  Gathering *gathering = user;
  FrameSites *layer = &gathering->frame->layers[gathering->frame->count];
  if (step->count < 0 || !step->rows)
    return J3D_OK;
  snprintf(layer->path, sizeof layer->path, "%s/%d.npy", gathering->frame->folder, step->count);
  if (step->coords.data && !step->coords.row_stride && !gathering->has_sites[step->count]) {
    void *values = NULL;
    gathering->has_sites[step->count] = session_fetch(gathering->session, &step->coords, &values) &&
                                        write_sites(layer->path, &step->coords, values);
    free(values);
    if (!gathering->has_sites[step->count])
      note("the layers on the sites of %s get a generated input: %s", step->name, failure_message());
  }
  if (is_sparse_layer(step) && gathering->has_sites[step->count]) {
    snprintf(layer->parameters, sizeof layer->parameters, "%s", step->problem.parameters);
    layer->size = step->problem.size;
    gathering->frame->count++;
  }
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
  const bool fine =
      session_open_with(&untuned, &options) && net_job_open(&job, &untuned, path, arguments) &&
      net_job_read_inputs(&job, words, count) && ok(net_job_run(&job)) &&
      ok(j3d_net_wait(job.instance, NULL)) && scratch_make(frame->folder) &&
      ((frame->layers = calloc(job.info.steps + 1, sizeof *frame->layers)) || FAILED("out of memory")) &&
      ok(j3d_net_profile(job.instance, job.inputs, job.outputs, gather,
                         &(Gathering){.frame = frame, .session = &untuned}));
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
