#include "runtime/cache/winner_list.h"

#include <stdlib.h>
#include <string.h>

j3d_status winners_add(Winners *winners, const Winner *winner) {
  if (winners->count == winners->capacity) {
    const int capacity = 2 * winners->count + 1;
    Winner *items = realloc(winners->items, capacity * sizeof *items);
    if (!items)
      return OUT_OF_MEMORY();
    *winners = (Winners){items, winners->count, capacity};
  }
  winners->items[winners->count++] = *winner;
  return J3D_OK;
}

j3d_status winners_add_all(Winners *winners, const Winners *more) {
  for (int i = 0; i < more->count; i++)
    TRY(winners_add(winners, &more->items[i]));
  return J3D_OK;
}

void winners_free(Winners *winners) {
  free(winners->items);
  *winners = (Winners){0};
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int first_difference(const int *orders, int count) {
  for (int i = 0; i < count; i++)
    if (orders[i])
      return orders[i];
  return 0;
}

static int by_key(const void *left, const void *right) {
  const Winner *a = left, *b = right;
  const int orders[] = {strcmp(a->device, b->device),   strcmp(a->backend, b->backend),
                        strcmp(a->target, b->target),   strcmp(a->operation, b->operation),
                        strcmp(a->problem, b->problem), compare(a->provisional, b->provisional),
                        compare(a->bucket, b->bucket)};
  return first_difference(orders, COUNT_OF(orders));
}

/* The later, then the faster. Every field has its say, so that no two rivals tie. */
static int by_merit(const Winner *a, const Winner *b) {
  const int orders[] = {compare(b->created_us, a->created_us),          compare(a->run_ns, b->run_ns),
                        compare(a->prepare_ns, b->prepare_ns),          strcmp(a->variant, b->variant),
                        strcmp(a->fingerprint.hex, b->fingerprint.hex), strcmp(a->provenance, b->provenance)};
  return first_difference(orders, COUNT_OF(orders));
}

static int by_key_and_merit(const void *a, const void *b) {
  const int order = by_key(a, b);
  return order ? order : by_merit(a, b);
}

void winners_settle(Winners *winners) {
  if (winners->count < 2)
    return;
  Winner *items = winners->items;
  qsort(items, winners->count, sizeof *items, by_key_and_merit);
  int kept = 1;
  for (int i = 1; i < winners->count; i++)
    if (by_key(&items[kept - 1], &items[i]))
      items[kept++] = items[i];
  winners->count = kept;
}

const Winner *winners_rival(const Winners *settled, const Winner *winner) {
  return settled->count ? bsearch(winner, settled->items, settled->count, sizeof *winner, by_key) : NULL;
}

void winners_keep_new(Winners *winners, const Winners *known) {
  int kept = 0;
  for (int i = 0; i < winners->count; i++) {
    const Winner *rival = winners_rival(known, &winners->items[i]);
    if (!rival || by_merit(&winners->items[i], rival) < 0)
      winners->items[kept++] = winners->items[i];
  }
  winners->count = kept;
}

bool winners_equal(const Winners *a, const Winners *b) {
  bool equal = a->count == b->count;
  for (int i = 0; equal && i < a->count; i++)
    equal = by_key_and_merit(&a->items[i], &b->items[i]) == 0;
  return equal;
}
