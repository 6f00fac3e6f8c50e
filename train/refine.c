/* What happens between rounds of steps: cloning, splitting, pruning and fading. */
#include "train/trainer.h"

j3d_status make_room(j3d_trainer *trainer, int64_t wanted, int64_t *room) {
  const int64_t most = max_i64(trainer->recipe.max_gaussians, trainer->count);
  wanted = min_i64(wanted, most);
  if (wanted > trainer->capacity && !trainer->is_short_of_memory) {
    const j3d_status status = reserve_gaussians(trainer, min_i64(wanted + wanted / 8, most));
    trainer->is_short_of_memory = status == J3D_ERROR_MEMORY;
    if (!trainer->is_short_of_memory)
      TRY(status);
  }
  *room = min_i64(wanted, trainer->is_short_of_memory ? trainer->count : trainer->capacity);
  return J3D_OK;
}

j3d_status gather_set(j3d_trainer *trainer, Set set, int64_t rows) {
  for (Part part = 0; part < PARTS && part_width(trainer->sh_degree, part); part++) {
    const j3d_buffer spare = trainer->sets[GRADIENTS][part];
    j3d_densify_gather_call call = J3D_DENSIFY_GATHER_CALL_INIT;
    call.zero_new = set != PARAMETERS;
    call.origins = i32_at(trainer->origins.data, rows, 2);
    call.values = part_of(trainer, set, part);
    call.gathered = f32_at(spare.data, rows, call.values.cols);
    TRY(j3d_op_run(trainer->plans[DENSIFY_PLAN], &call.head, trainer->stream));
    trainer->sets[GRADIENTS][part] = trainer->sets[set][part];
    trainer->sets[set][part] = spare;
  }
  forget_graphs(trainer);
  return J3D_OK;
}

/* Lists the next generation in `origins`, which has room for `room`. */
static j3d_status choose(j3d_trainer *trainer, j3d_buffer origins, int64_t room, int32_t *count) {
  const Recipe *recipe = &trainer->recipe;
  j3d_densify_choose_call call = J3D_DENSIFY_CHOOSE_CALL_INIT;
  call.capacity = room;
  call.threshold = recipe->threshold;
  call.split_log_scale = log(recipe->split_scale * trainer->extent);
  if (trainer->step > recipe->prune_large_after)
    call.most_log_scale = log(recipe->most_scale * trainer->extent);
  call.least_logit_opacity = logit(recipe->least_opacity);
  call.log_scales = part_of(trainer, PARAMETERS, LOG_SCALES);
  call.logit_opacities = part_of(trainer, PARAMETERS, LOGIT_OPACITIES);
  call.statistics = f32_at(trainer->statistics.data, trainer->count, 2);
  call.origins = i32_at(origins.data, room, 2);
  call.count = i32_at(&trainer->control->count, 1, 1);
  TRY(run_operator(trainer, trainer->plans[DENSIFY_PLAN], &call.head));
  return j3d_download(trainer->context, count, call.count.data, sizeof *count, trainer->stream);
}

static j3d_status split(const j3d_trainer *trainer) {
  j3d_densify_split_call call = J3D_DENSIFY_SPLIT_CALL_INIT;
  call.seed = seed_for(trainer, FOR_REFINING, trainer->step);
  call.origins = i32_at(trainer->origins.data, trainer->count, 2);
  call.quats = part_of(trainer, PARAMETERS, QUATS);
  call.means = part_of(trainer, PARAMETERS, MEANS);
  call.log_scales = part_of(trainer, PARAMETERS, LOG_SCALES);
  return j3d_op_run(trainer->plans[DENSIFY_PLAN], &call.head, trainer->stream);
}

/* A first choice, with room for all to grow, finds how much memory is wanted. Its list just fits in the
 * gradients of the quaternions. */
static j3d_status densify(j3d_trainer *trainer) {
  int32_t count;
  int64_t room;
  TRY(choose(trainer, trainer->sets[GRADIENTS][QUATS], min_i64(2 * trainer->count, MOST_GAUSSIANS), &count));
  if (!count)
    return FAIL(J3D_ERROR_DATA, "after step %d no Gaussian is left; do the poses fit the photos?",
                trainer->step);
  TRY(make_room(trainer, max_i64(count, trainer->count), &room));
  TRY(choose(trainer, trainer->origins, room, &count));
  for (Set set = 0; set < GRADIENTS; set++)
    TRY(gather_set(trainer, set, count));
  const int64_t likely_pairs = trainer->most_pairs * count / trainer->count;
  trainer->count = count;
  const j3d_status status = reserve_for_rendering(trainer, trainer->capacity, likely_pairs);
  if (status != J3D_ERROR_MEMORY) /* it is only a guess */
    TRY(status);
  TRY(split(trainer));
  return j3d_fill(trainer->context, trainer->statistics.data, 0, trainer->statistics.bytes, trainer->stream);
}

/* Caps the opacities, so that those that are not needed fall to be pruned. It is rare enough for the host. */
static j3d_status fade(const j3d_trainer *trainer) {
  const size_t bytes = part_bytes(trainer, LOGIT_OPACITIES, trainer->count);
  const float most = (float)logit(2 * trainer->recipe.least_opacity);
  for (Set set = FIRST_MOMENTS; set <= SECOND_MOMENTS; set++)
    TRY(j3d_fill(trainer->context, trainer->sets[set][LOGIT_OPACITIES].data, 0, bytes, trainer->stream));
  float *logits = malloc(bytes), *on_device = trainer->sets[PARAMETERS][LOGIT_OPACITIES].data;
  j3d_status status =
      logits ? j3d_download(trainer->context, logits, on_device, bytes, trainer->stream) : OUT_OF_MEMORY();
  for (int64_t row = 0; status == J3D_OK && row < trainer->count; row++)
    logits[row] = fminf(logits[row], most);
  status = status ?: j3d_upload(trainer->context, on_device, logits, bytes, trainer->stream);
  free(logits);
  return status;
}

j3d_status refine(j3d_trainer *trainer) {
  const Recipe *recipe = &trainer->recipe;
  if (trainer->step % ROUND || trainer->step <= recipe->refine_after || trainer->step == recipe->steps)
    return J3D_OK;
  if (trainer->step >= recipe->refine_before) {
    if (trainer->step < recipe->refine_before + ROUND)
      forget_graphs(trainer); /* the next keep no statistics */
    return J3D_OK;
  }
  TRY(recipe->relocates ? relocate(trainer) : densify(trainer));
  return recipe->steps_a_fade && trainer->step % recipe->steps_a_fade == 0 ? fade(trainer) : J3D_OK;
}
