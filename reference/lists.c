#include "reference/lists.h"

#include <stdlib.h>

#include "reference/neighbours.h"
#include "reference/values.h"

static int64_t result_element(const Lists *lists, int64_t query, int64_t place, int64_t channel) {
  const int64_t samples = lists->indices->cols, channels = lists->features->cols;
  if (lists->cells)
    query = query * (lists->results->rows / lists->indices->rows) + lists->cells[query * samples + place];
  return lists->weights          ? query * channels + channel
         : lists->channels_first ? (query * channels + channel) * samples + place
                                 : (query * samples + place) * channels + channel;
}

static void add_query(const Lists *lists, bool backward, int64_t query, double *sums) {
  const j3d_tensor *features = lists->features, *source = backward ? lists->results : features;
  const int64_t cloud = cloud_holding(lists->query_offsets, lists->clouds, lists->indices->rows, query),
                begin = cloud_start(lists->offsets, lists->clouds, features->rows, cloud),
                end = cloud_start(lists->offsets, lists->clouds, features->rows, cloud + 1);
  for (int64_t place = 0; place < lists->indices->cols; place++) {
    if (lists->cells && lists->cells[query * lists->indices->cols + place] < 0)
      continue;
    const int64_t row = begin + (int64_t)element_load(lists->indices, query, place);
    const double weight = lists->weights ? lists->weights[query * lists->indices->cols + place] : 1;
    for (int64_t channel = 0; row >= begin && row < end && channel < features->cols; channel++) {
      const int64_t feature = row * features->cols + channel,
                    result = result_element(lists, query, place, channel);
      sums[backward ? feature : result] +=
          weight * value_load(source->dtype, source->data, backward ? result : feature);
    }
  }
}

bool lists_reference(const Lists *lists, bool backward) {
  const j3d_tensor *target = backward ? lists->features : lists->results;
  double *sums = calloc(target->rows * target->cols + 1, sizeof *sums);
  if (!sums)
    return false;
  for (int64_t query = 0; query < lists->indices->rows; query++)
    add_query(lists, backward, query, sums);
  for (int64_t i = 0; i < target->rows * target->cols; i++)
    value_store(target->dtype, target->data, i, sums[i]);
  free(sums);
  return true;
}
