/* Holds a BEV job's outputs against the float64 reference, on a seeded sample of stretches of rows. */
#pragma once

#include "cli/bench/bev_scene.h"
#include "cli/bench/bev_values.h"
#include "cli/jobs/bev_job.h"

typedef struct {
  int64_t index; /* in a dense tensor */
  double value, tolerance;
} Answer;

typedef struct {
  Answer *items; /* by rising index */
  int64_t count;
} AnswerList;

/* Those of the outputs that the job does not write are empty. */
typedef struct {
  AnswerList grid, feature_gradient, depth_gradient;
} BevAnswers;

/* Gives a job that has its `desc` and `map` the scene, and tensors that hold `values`. The answers serve
 * every variant. Free them whatever this returns. */
bool bev_prepare_checked(BevJob *job, Session *session, const BevScene *scene, const BevValues *values,
                         BevAnswers *answers);
void bev_answers_free(BevAnswers *answers);

/* Poisons the outputs of a started job, builds its map, pools and compares. */
bool bev_run_checked(BevJob *job, Session *session, const BevAnswers *answers);
