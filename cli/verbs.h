/* The command's verbs. main opens the session before each, and closes it after. */
#pragma once

#include "cli/session.h"

bool verb_info(Session *session, const Arguments *arguments);
bool verb_emit(Session *session, const Arguments *arguments);
bool verb_warm(Session *session, const Arguments *arguments);
bool verb_tune(Session *session, const Arguments *arguments);
bool verb_cache(Session *session, const Arguments *arguments);
bool verb_bench(Session *session, const Arguments *arguments);
bool verb_demo(Session *session, const Arguments *arguments);
bool verb_conv(Session *session, const Arguments *arguments);
bool verb_bev(Session *session, const Arguments *arguments);
bool verb_fps(Session *session, const Arguments *arguments);
bool verb_voxelize(Session *session, const Arguments *arguments);
bool verb_render(Session *session, const Arguments *arguments);
bool verb_worker(Session *session, const Arguments *arguments);
