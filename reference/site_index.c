#include <stdlib.h>
#include <string.h>

#include "reference/sites.h"

int32_t *site_at(const Sites *sites, int64_t row) { return sites->coords + row * (1 + sites->dims); }

bool site_is_inside(const Sites *sites, const int32_t *site) {
  bool inside = site[0] >= 0 && site[0] < sites->batch;
  for (int axis = 0; axis < sites->dims; axis++)
    inside &= site[1 + axis] >= 0 && site[1 + axis] < sites->shape[axis];
  return inside;
}

/* The slot that holds the site, or the empty one where it belongs. */
static int32_t *slot_of(const SiteIndex *index, const int32_t *site) {
  const int columns = 1 + index->sites->dims;
  Random hash = {0};
  for (int column = 0; column < columns; column++)
    hash.state = hash.state * 0x100000001b3 + (uint32_t)site[column];
  uint64_t slot = random_bits(&hash) & index->mask;
  while (index->slots[slot] &&
         memcmp(site_at(index->sites, index->slots[slot] - 1), site, columns * sizeof *site) != 0)
    slot = (slot + 1) & index->mask;
  return &index->slots[slot];
}

static bool open_slots(SiteIndex *index, Sites *sites, int64_t capacity) {
  uint64_t slots = 4;
  while (slots < 4 * (uint64_t)capacity)
    slots *= 2;
  *index = (SiteIndex){sites, capacity, calloc(slots, sizeof *index->slots), slots - 1};
  return index->slots;
}

bool site_index_open(SiteIndex *index, Sites *sites) {
  if (!open_slots(index, sites, sites->count))
    return false;
  for (int64_t row = sites->count - 1; row >= 0; row--)
    if (site_is_inside(sites, site_at(sites, row)))
      *slot_of(index, site_at(sites, row)) = (int32_t)row + 1;
  return true;
}

bool site_index_open_empty(SiteIndex *index, Sites *sites, int64_t capacity) {
  sites->count = 0;
  sites->coords = calloc(capacity + 1, (1 + sites->dims) * sizeof(int32_t));
  return open_slots(index, sites, capacity) && sites->coords;
}

void site_index_close(SiteIndex *index) { free(index->slots); }

int64_t site_index_find(const SiteIndex *index, const int32_t *site) { return *slot_of(index, site) - 1; }

void site_index_collect(SiteIndex *index, const int32_t *site) {
  Sites *sites = index->sites;
  int32_t *slot = slot_of(index, site);
  if (*slot || sites->count == index->capacity || !site_is_inside(sites, site))
    return;
  memcpy(site_at(sites, sites->count), site, (1 + sites->dims) * sizeof *site);
  *slot = (int32_t)++sites->count;
}
