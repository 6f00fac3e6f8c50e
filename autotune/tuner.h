/* Checking and timing variants on a sample input. The rest of its interface is public, in jit3d/tooling.h. */
#pragma once

#include "autotune/winners.h"

/* `wanted` has a sample's problem, size, data and most bytes. */
j3d_status tuner_create(j3d_context *context, Sample wanted, j3d_tuner **tuner);

/* As candidates_list, with the known winners right after the default: a search that is cut short then cannot
 * replace one with something slower. */
j3d_status tuner_list_candidates(j3d_context *context, const Space *space, int64_t size, Breadth breadth,
                                 VariantList *list);

/* Tries the candidates in this process, starting none after `deadline_us` on the now_us clock.
 * One that fails is skipped with a warning. The winner is final if the whole space was timed or found wrong.
 */
j3d_status tune_in_process(j3d_context *context, const Space *space, int64_t size, Breadth breadth,
                           double deadline_us, Winner *winner);
