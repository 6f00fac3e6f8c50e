/* The sites that each convolution of a network meets in the user's frame, as files for the tuner. */
#pragma once

#include "cli/scratch.h"
#include "cli/session.h"

typedef struct {
  char parameters[256];
  int64_t size;
  char path[PATH_MAX + 16];
} FrameSites;

typedef struct {
  char folder[PATH_MAX];
  FrameSites *layers;
  int count;
} NetworkFrame;

/* Runs the network on the files of --input. The frame starts zeroed. Close it whatever this returns. */
bool network_frame_open(NetworkFrame *frame, Session *session, const char *path, const Arguments *arguments);
void network_frame_close(NetworkFrame *frame);

/* A .npy of coordinates, or NULL if the frame has none for this problem. */
const char *network_frame_sites(const NetworkFrame *frame, const j3d_problem *problem);
