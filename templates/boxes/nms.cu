// Takes the boxes in order of score, CHUNK at a time, with two kernels a chunk. `nms_compare` holds each box
// against the survivors of earlier chunks, and against the better boxes of its own. In `nms_decide` a block
// then settles the chunk, wave after wave. So a box that has gone is never looked at again, memory is linear,
// and once a sample has its limit its later chunks do nothing.
J3D_CHOICE(CHUNK, 1024, 256, 512);
J3D_CONST(THREADS, 128);
J3D_CONST(CHUNK_WAVES, CHUNK / WAVE);
J3D_CONST(VERDICT_BYTES, CHUNK / 8);

#include "boxes/footprint.cuh"
#include "boxes/nms.h"

static_assert(sizeof(Footprint) == FOOTPRINT_BYTES, "the host lays out the workspace");

// The best score has the lowest key.
DEVICE u32 key_of(f32 score) {
  const u32 bits = score == 0 ? 0 : bits_of(score);
  return bits >> 31 ? bits : bits ^ 0x7fffffff;
}

DEVICE int index_at(const NmsArgs &args, int sample, int place) {
  return args.order ? int(args.order[sample * args.box_count + place]) - sample * args.box_count : place;
}

DEVICE LaneMask *rivals_of(const NmsArgs &args, int sample, int rivals_wave, int own_wave) {
  const i64 pair = (i64(sample) * args.waves + rivals_wave) * args.waves + own_wave;
  return static_cast<LaneMask *>(args.rivals) + pair * WAVE + lane_index();
}

J3D_KERNEL(nms_keys, NmsArgs, THREADS, 0) {
  follow_previous_launch();
  fill_words<THREADS>(args.sort_counters, args.sort_counter_bytes / 16, 0);
  const int row = int(global_thread_index(THREADS)), sample = row / args.box_count;
  if (sample < args.batch)
    args.keys[row] = u64(sample) << 32 | key_of(row_of<f32>(args.scores, sample)[row % args.box_count]);
}

// A thread for each place among the boxes or the results.
J3D_KERNEL(nms_gather, NmsArgs, THREADS, 0) {
  follow_previous_launch();
  const int places = max(max(args.box_count, args.limit), 1), item = int(global_thread_index(THREADS));
  const int sample = item / places, place = item % places;
  if (sample >= args.batch)
    return;
  if (place == 0)
    args.counts[sample] = 0;
  if (place < args.limit)
    row_of<int>(args.kept, sample)[place] = -1;
  if (place >= args.box_count)
    return;
  const int index = index_at(args, sample, place), start = sample * args.box_count;
  Footprint footprint =
      footprint_of(row_of<f32>(args.boxes, start + index), args.columns, args.ignore_heading);
  footprint.group = args.groups.data ? row_of<int>(args.groups, sample)[index] : 0;
  args.candidates[start + place] = footprint;
  args.is_dropped[start + place] =
      args.scores.data && !(row_of<f32>(args.scores, sample)[index] >= args.min_score);
}

// Which of the `eligible` among the first `count` others overlap `own` too much.
DEVICE LaneMask find_rivals(const Footprint &own, const Footprint *others, int count, LaneMask eligible,
                            f32 threshold) {
  LaneMask near = 0, rivals = 0;
#pragma unroll 8
  for (int i = 0; i < count; i++)
    near |= LaneMask(may_meet(others[i], own)) << i;
  for (near &= eligible; near; near &= near - 1) {
    const int i = first_lane(near);
    const Footprint other = others[i];
    rivals |= LaneMask(over_union(shared_area(other, own), area_of(other), area_of(own)) > threshold) << i;
  }
  return rivals;
}

// A wave takes a wave's worth of the chunk, and a slice of the survivors or another wave's worth of the
// chunk.
J3D_KERNEL(nms_compare, NmsArgs, THREADS, 0) {
  follow_previous_launch();
  const i64 task = global_thread_index(THREADS) / WAVE;
  const int slices = args.survivor_slices + args.waves, sample = int(task / args.waves / slices);
  const int own_wave = int(task % args.waves), slice = int(task / args.waves % slices);
  const int place = args.first + own_wave * WAVE + lane_index();
  if (sample >= args.batch || place >= args.box_count || args.counts[sample] >= args.limit)
    return;
  const int start = sample * args.box_count, survivors = args.counts[sample];
  const Footprint own = args.candidates[start + place];

  if (const int rivals_wave = slice - args.survivor_slices; rivals_wave < 0) {
    for (int next = slice * WAVE; next < survivors; next += args.survivor_slices * WAVE)
      if (find_rivals(own, args.survivors + start + next, min(survivors - next, WAVE), ~LaneMask(0),
                      args.threshold)) {
        args.is_dropped[start + place] = true;
        return;
      }
  } else if (rivals_wave <= own_wave) {
    const int next = args.first + rivals_wave * WAVE;
    *rivals_of(args, sample, rivals_wave, own_wave) =
        find_rivals(own, args.candidates + start + next, min(args.box_count - next, WAVE),
                    rivals_wave == own_wave ? lanes_below() : ~LaneMask(0), args.threshold);
  }
}

// The lanes to keep, where each one's rivals are below it. Every round is right for at least one more lane.
DEVICE LaneMask decide_wave(bool is_alive, LaneMask rivals) {
  for (LaneMask kept = wave_ballot(is_alive);;) {
    const LaneMask revised = wave_ballot(is_alive && !(rivals & kept));
    if (revised == kept)
      return kept;
    kept = revised;
  }
}

J3D_KERNEL(nms_decide, NmsArgs, CHUNK, VERDICT_BYTES) {
  follow_previous_launch();
  const int sample = block_index(), start = sample * args.box_count, place = args.first + thread_index();
  int count = args.counts[sample], rank = 0;
  if (count >= args.limit)
    return;
  bool is_alive = place < args.box_count && !args.is_dropped[start + place];
  const LaneMask own_rivals = is_alive ? *rivals_of(args, sample, wave_index(), wave_index()) : 0;
  LaneMask rivals[CHUNK_WAVES]; // in earlier waves
#pragma unroll
  for (int wave = 0; wave < CHUNK_WAVES; wave++)
    rivals[wave] = is_alive && wave < wave_index() ? *rivals_of(args, sample, wave, wave_index()) : 0;

  auto &verdicts = shared_memory<LaneMask[CHUNK_WAVES], VERDICT_BYTES>();
#pragma unroll
  for (int wave = 0; wave < CHUNK_WAVES; wave++)
    if (wave < args.waves) {
      if (wave == wave_index()) {
        const LaneMask kept = decide_wave(is_alive, own_rivals);
        is_alive = kept >> lane_index() & 1;
        rank = count + popcount(kept & lanes_below());
        if (lane_index() == 0)
          verdicts[wave] = kept;
      }
      sync_block();
      is_alive &= !(rivals[wave] & verdicts[wave]);
      count += popcount(verdicts[wave]);
    }

  if (is_alive && rank < args.limit) {
    args.survivors[start + rank] = args.candidates[start + place];
    row_of<int>(args.kept, sample)[rank] = index_at(args, sample, place);
  }
  if (thread_index() == 0)
    args.counts[sample] = min(count, args.limit);
}
