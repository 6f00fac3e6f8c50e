/* Winners as the tuner sees them: from the cache and from configs/winners.yaml, by size bucket. */
#pragma once

#include "autotune/candidates.h"

/* Bucket b holds the sizes above 2^(b-1) and up to 2^b. The first takes all smaller ones too. */
enum { FIRST_BUCKET = 8, LAST_BUCKET = 31, ANY_BUCKET = -1 };

int size_bucket(int64_t size);

/* Adds the stored winners of the problem on the context's device, or without a device on its target. */
j3d_status winners_stored(j3d_context *context, const Problem *problem, Winners *winners);
/* Likewise the shipped ones. With `any_device`, those of every device of the target. */
j3d_status winners_shipped(j3d_context *context, const Problem *problem, bool any_device, Winners *winners);

/* Whether the source that it was measured on is no longer what its variant generates. */
j3d_status winner_is_stale(const Space *space, const Winner *winner, bool *is_stale);

/* Moves a winner that is known to be stale behind a later one of its bucket, even a provisional one. */
j3d_status winners_demote_stale(const Space *space, Winners *stored);

/* Adds the variants of the bucket's stored and shipped winners that still apply. */
j3d_status winners_add_variants(j3d_context *context, const Space *space, int bucket, VariantList *list);

j3d_status winners_have_final(const Space *space, const Winners *stored, int bucket, bool *have);

/* Describes a measurement made just now on the context's device. */
j3d_status winner_make(j3d_context *context, const Space *space, int64_t size, const char *variant,
                       const j3d_timing *timing, bool provisional, Winner *winner);
