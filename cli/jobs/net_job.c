#include "cli/jobs/net_job.h"

#include <stdlib.h>
#include <string.h>

#include "formats/cloud/cloud_file.h"

enum { MAX_SETTINGS = 256, NAME_BYTES = 256 };

static bool create_instance(NetJob *job, const Arguments *arguments) {
  char names[MAX_SETTINGS][NAME_BYTES];
  j3d_net_setting settings[MAX_SETTINGS];
  j3d_net_options options = {.size = sizeof options, .settings = settings};
  for (const char *word; (word = option_at(arguments, "--set", options.setting_count));
       options.setting_count++) {
    const int length = (int)strcspn(word, "="), i = options.setting_count;
    char *end = NULL;
    const long long value = word[length] ? strtoll(word + length + 1, &end, 10) : 0;
    if (!end || *end || end == word + length + 1 || i == MAX_SETTINGS)
      return MISUSED("--set is '%s', but must be NAME=INTEGER", word);
    snprintf(names[i], NAME_BYTES, "%.*s", length, word);
    settings[i] = (j3d_net_setting){.name = names[i], .value = value};
  }
  return ok(j3d_net_instance_create(job->net, &options, &job->instance));
}

bool net_job_open(NetJob *job, Session *session, const char *path, const Arguments *arguments) {
  *job = (NetJob){.session = session, .info.size = sizeof job->info};
  bool fine = ok(j3d_net_load(session->context, path, &job->net)) &&
              ok(j3d_net_query(job->net, &job->info)) && create_instance(job, arguments);
  for (int i = 0; fine && i < job->info.outputs; i++) {
    job->outputs[i].bytes = net_job_output(job, i).bytes;
    fine = session_allocate(session, job->outputs[i].bytes, &job->outputs[i].data);
  }
  return fine;
}

void net_job_close(NetJob *job) {
  j3d_net_instance_destroy(job->instance);
  j3d_net_destroy(job->net);
}

j3d_net_port net_job_input(const NetJob *job, int index) {
  j3d_net_port port = {.size = sizeof port};
  j3d_net_input(job->instance, index, &port);
  return port;
}

j3d_net_port net_job_output(const NetJob *job, int index) {
  j3d_net_port port = {.size = sizeof port};
  j3d_net_output(job->instance, index, &port);
  return port;
}

const char *file_for(const char *name, const char *word) {
  const size_t length = strlen(name);
  return strncmp(word, name, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

static int64_t columns_of(int rank, const int64_t *shape) { return rank > 1 ? shape[rank - 1] : 1; }

static bool read_input(NetJob *job, int index, const char *path) {
  const j3d_net_port port = net_job_input(job, index);
  Cloud cloud = {0};
  void *values = NULL;
  bool fine =
      cloud_file_read(path, has_extension(path, ".bin") ? (int)columns_of(port.rank, port.shape) : 0, &cloud);
  const Array *array = &cloud.values;
  const int64_t columns = fine ? max_i64(columns_of(array->rank, array->shape), 1) : 1;
  fine =
      fine && array_convert(array, port.dtype, &values) &&
      session_tensor(job->session, values, port.dtype, array->count / columns, columns, &job->inputs[index]);
  free(values);
  cloud_free(&cloud);
  return fine;
}

bool net_job_read_inputs(NetJob *job, const char *const *words, int count) {
  for (int i = 0; i < job->info.inputs; i++) {
    const char *name = net_job_input(job, i).name, *path = NULL;
    for (int j = 0; j < count && !path; j++)
      path = job->info.inputs == 1 && !strchr(words[j], '=') ? words[j] : file_for(name, words[j]);
    if (!path)
      return MISUSED("the input `%s` needs a file, as in %s=FILE.npy", name, name);
    if (!read_input(job, i, path))
      return false;
  }
  return count == job->info.inputs ||
         MISUSED("%d files are given for the network's %d inputs; `jit3d net show` lists its names", count,
                 job->info.inputs);
}

bool net_job_clear_inputs(NetJob *job) {
  for (int i = 0; i < job->info.inputs; i++) {
    const j3d_net_port port = net_job_input(job, i);
    const int64_t columns = columns_of(port.rank, port.shape),
                  bytes = port.count < 0 ? (int64_t)port.bytes : 0;
    if (!session_tensor(job->session, NULL, port.dtype,
                        bytes / columns / (int64_t)j3d_dtype_bytes(port.dtype), columns, &job->inputs[i]) ||
        !ok(j3d_fill(job->session->context, job->inputs[i].data, 0, bytes, NULL)))
      return false;
  }
  return true;
}

j3d_status net_job_run(void *job) {
  const NetJob *own = job;
  return j3d_net_run(own->instance, own->inputs, own->outputs, NULL);
}
