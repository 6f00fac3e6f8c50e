/* Greedy suppression, one box at a time against those kept so far. */
#include <stdlib.h>

#include "reference/boxes.h"

#define IOU_SLACK 1e-5

typedef struct {
  Box box;
  float score;
  int32_t index, group;
} Candidate;

static int better_first(const void *one, const void *other) {
  const Candidate *a = one, *b = other;
  return a->score != b->score ? (a->score < b->score) - (a->score > b->score) : a->index - b->index;
}

/* A new array of the sample's boxes that have the least score, best first; or NULL. */
static Candidate *list_candidates(const j3d_box_nms_call *call, int64_t sample, int64_t *count) {
  Candidate *candidates = malloc((call->box_count + 1) * sizeof *candidates);
  *count = 0;
  if (!candidates)
    return NULL;
  for (int32_t i = 0; i < call->box_count; i++) {
    Candidate *next = &candidates[*count];
    *next = (Candidate){box_at(&call->boxes, sample * call->box_count + i, 2),
                        call->scores.data ? float_row(&call->scores, sample)[i] : 0, i,
                        call->groups.data ? int_row(&call->groups, sample)[i] : 0};
    next->box.heading = call->ignore_heading ? 0 : next->box.heading;
    *count += !call->scores.data || next->score >= (float)call->min_score;
  }
  qsort(candidates, *count, sizeof *candidates, better_first);
  return candidates;
}

static bool has_rival(const Candidate *candidate, const Candidate *kept, int64_t count, double threshold) {
  for (const Candidate *other = kept; other < kept + count; other++)
    if (other->group == candidate->group && (float)box_iou(&other->box, &candidate->box) > threshold)
      return true;
  return false;
}

bool box_nms_on_host(const j3d_box_nms_call *call) {
  for (int64_t sample = 0; sample < call->batch; sample++) {
    int64_t count, kept = 0;
    Candidate *candidates = list_candidates(call, sample, &count);
    if (!candidates)
      return false;
    for (int64_t i = 0; i < count && kept < call->limit; i++)
      if (!has_rival(&candidates[i], candidates, kept, (float)call->threshold))
        candidates[kept++] = candidates[i];
    for (int64_t i = 0; i < call->limit; i++)
      int_row(&call->kept, sample)[i] = i < kept ? candidates[i].index : -1;
    *int_row(&call->counts, sample) = (int32_t)kept;
    free(candidates);
  }
  return true;
}

bool box_nms_is_right(const j3d_box_nms_call *call, int64_t sample) {
  int64_t count, kept = 0;
  Candidate *candidates = list_candidates(call, sample, &count);
  bool is_right = candidates;
  for (int64_t i = 0; is_right && i < count && kept < call->limit; i++) {
    const bool is_kept = int_row(&call->kept, sample)[kept] == candidates[i].index;
    const double threshold = is_kept ? call->threshold + IOU_SLACK : fmax(call->threshold - IOU_SLACK, 0);
    is_right = is_kept != has_rival(&candidates[i], candidates, kept, threshold);
    if (is_kept)
      candidates[kept++] = candidates[i];
  }
  for (int64_t i = kept; i < call->limit; i++)
    is_right &= int_row(&call->kept, sample)[i] == -1;
  free(candidates);
  return is_right && *int_row(&call->counts, sample) == kept;
}
