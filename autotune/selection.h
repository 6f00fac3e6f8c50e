/* The loaded variants of a plan: one for each size bucket in its range. */
#pragma once

#include "autotune/winners.h"

typedef struct {
  j3d_sizes sizes;
  const char *pinned; /* optional */
  j3d_stream stream;  /* no tuning while it captures */
  bool is_for_sample; /* then it is neither tuned, logged nor recorded */
  bool defers_spares, skips_auto_tuning;
} PlanOptions;

typedef struct {
  int first_bucket, last_bucket;
  int64_t expected_size;
  LoadedVariant *variants; /* each once */
  int variant_count;
  struct {
    int variant;
    const char *origin;
  } buckets[LAST_BUCKET + 1];
} Selection;

/* Tunes first if the context's mode calls for it. Free the selection whatever this returns. */
j3d_status selection_create(j3d_context *context, const Problem *problem, const PlanOptions *options,
                            Selection *selection);
void selection_free(Selection *selection);

typedef struct {
  Request *items;
  int count;
} RequestList;

/* Adds what selection_create would compile if it tuned nothing, but no spares. The caller frees `items`. */
j3d_status selection_add_requests(j3d_context *context, const Problem *problem, const j3d_sizes *sizes,
                                  RequestList *list);

/* An index into `variants`. With the true size on the device, `size` is a capacity. */
int selection_pick(const Selection *selection, int64_t size, bool size_is_on_device);

j3d_status selection_describe(const Selection *selection, int64_t size, j3d_choice *choice);

/* Adds everything that selection_create may load for this target at any size, short of full tuning. */
j3d_status selection_add_reachable(j3d_context *context, const Space *space, VariantList *list);
