/* The command's verbs. main opens the outputs and the session before each, and closes them after. */
#pragma once

#include "cli/session.h"

typedef struct {
  const char *name;
  bool (*run)(Session *session, const Arguments *arguments);
  Need need;
  int least_positional, most_positional;
  const char *options, *usage, *summary; /* a verb without a summary is not listed */
} Verb;

extern const Verb VERB_INFO, VERB_EMIT, VERB_WARM, VERB_TUNE, VERB_CACHE, VERB_BENCH, VERB_DEMO, VERB_CONV,
    VERB_RUN, VERB_OPS, VERB_BEV, VERB_FPS, VERB_VOXELIZE, VERB_RENDER, VERB_CONVERT, VERB_WORKER,
    VERB_DEVICE_WORKER, VERB_SELFTEST, VERB_NET, VERB_TRAIN;
