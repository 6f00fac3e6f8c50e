/* A network with one instance, and a frame from the files that the command line names. */
#pragma once

#include "cli/session.h"

enum { MAX_NET_PORTS = 64 };

typedef struct {
  Session *session;
  j3d_net *net;
  j3d_net_info info;
  j3d_net_instance *instance;
  j3d_tensor inputs[MAX_NET_PORTS];
  j3d_buffer outputs[MAX_NET_PORTS];
} NetJob;

/* With the sizes of each --set NAME=VALUE, and memory for the outputs. Close it whatever this returns. */
bool net_job_open(NetJob *job, Session *session, const char *path, const Arguments *arguments);
void net_job_close(NetJob *job);

j3d_net_port net_job_input(const NetJob *job, int index);
j3d_net_port net_job_output(const NetJob *job, int index);

/* The file in a word NAME=FILE, if it has that name. */
const char *file_for(const char *name, const char *word);

/* Reads each input from its word. A network's only input needs no name. */
bool net_job_read_inputs(NetJob *job, const char *const *words, int count);

/* A frame with no rows, and zeros in the inputs of a fixed shape. */
bool net_job_clear_inputs(NetJob *job);

/* Only queues it. */
j3d_status net_job_run(void *job);
