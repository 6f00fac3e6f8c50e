/* A step as one graph for each size of photo. Its first kernel fetches all that differs between steps.
 * Once a step's pairs overflow, it and those that are queued after it change nothing, and are taken again. */
#include "train/trainer.h"

enum { SETTINGS_FLOATS = sizeof(Settings) / sizeof(float), SSIM_TAPS = 11 };
static const double ADAM_EPSILON = 1e-15;

static j3d_tensor i64_column(const void *data, int64_t rows) {
  return (j3d_tensor){.data = (void *)data, .dtype = J3D_I64, .rows = rows, .cols = 1};
}

/* A Gaussian has both of its radii or neither. */
static j3d_tensor visibility(const j3d_trainer *trainer) {
  j3d_tensor radii = i32_at(trainer->radii.data, trainer->count, 1);
  radii.row_stride = 2;
  return radii;
}

static j3d_status queue(const j3d_trainer *trainer, PlanName plan, const j3d_call *call) {
  return j3d_op_run(trainer->plans[plan], call, trainer->stream);
}

/* ---- Forward ---- */

static j3d_status queue_beginning(const j3d_trainer *trainer, const TrainingView *view) {
  Control *control = trainer->control;
  j3d_begin_step_call call = J3D_BEGIN_STEP_CALL_INIT;
  call.pixels = (int64_t)view->width * view->height;
  call.step = step_number(trainer);
  call.schedule = f32_at(control->orders.schedule, ROUND, SETTINGS_FLOATS);
  call.starts = i64_column(control->orders.starts, ROUND);
  call.photos = i32_at(trainer->photos.data, (int64_t)(trainer->photos.bytes / sizeof(int32_t)), 1);
  call.settings = f32_at(&control->settings, 1, SETTINGS_FLOATS);
  call.target = i32_at(trainer->target.data, call.pixels, 1);
  return queue(trainer, STEP_PLAN, &call.head);
}

j3d_status queue_activation(const j3d_trainer *trainer) {
  j3d_activate_call call = J3D_ACTIVATE_CALL_INIT;
  call.log_scales = part_of(trainer, PARAMETERS, LOG_SCALES);
  call.logit_opacities = part_of(trainer, PARAMETERS, LOGIT_OPACITIES);
  call.scales = f32_at(trainer->scales.data, trainer->count, 3);
  call.opacities = f32_at(trainer->opacities.data, trainer->count, 1);
  return queue(trainer, STEP_PLAN, &call.head);
}

/* At degree 0 the other harmonics are left out of the step. */
static j3d_tensor higher_harmonics(const j3d_trainer *trainer) {
  return active_degree(trainer) ? part_of(trainer, PARAMETERS, SH_REST) : (j3d_tensor){0};
}

j3d_splat_args rasterizer_args(const j3d_trainer *trainer, int32_t width, int32_t height) {
  Control *control = trainer->control;
  return (j3d_splat_args){.size = sizeof(j3d_splat_args),
                          .means = part_of(trainer, PARAMETERS, MEANS),
                          .scales = f32_at(trainer->scales.data, trainer->count, 3),
                          .quats = part_of(trainer, PARAMETERS, QUATS),
                          .opacities = f32_at(trainer->opacities.data, trainer->count, 1),
                          .sh = part_of(trainer, PARAMETERS, SH_CONSTANT),
                          .sh_rest = higher_harmonics(trainer),
                          .cameras = f32_at(&control->settings.camera, 1, J3D_SPLAT_CAMERA_FLOATS),
                          .background = f32_at(control->settings.background, 1, 3),
                          .width = width,
                          .height = height,
                          .near_plane = near_plane(trainer),
                          .image = f32_at(trainer->image.data, (int64_t)3 * height, width),
                          .radii = i32_at(trainer->radii.data, trainer->count, 2),
                          .pairs = &control->pairs,
                          .pair_capacity = trainer->pair_capacity,
                          .state = trainer->state.data,
                          .state_bytes = trainer->state.bytes,
                          .workspace = trainer->workspace.data,
                          .workspace_bytes = trainer->workspace.bytes};
}

j3d_image_loss_call loss_call(const j3d_trainer *trainer, int32_t width, int32_t height) {
  j3d_image_loss_call call = J3D_IMAGE_LOSS_CALL_INIT;
  call.head.workspace = trainer->workspace;
  call.batch = 1;
  call.channels = 3;
  call.width = width;
  call.height = height;
  call.target_channels_last = 1;
  call.target_dtype = J3D_U8;
  call.padding =
      width < SSIM_TAPS || height < SSIM_TAPS ? J3D_IMAGE_LOSS_PADDING_SAME : J3D_IMAGE_LOSS_PADDING_VALID;
  call.image = f32_at(trainer->image.data, (int64_t)3 * height, width);
  call.target = (j3d_tensor){trainer->target.data, J3D_U8, (int64_t)width * height, 3, .row_stride = 4};
  call.loss = f32_at(&trainer->control->loss, 1, 1);
  call.slopes = trainer->slopes;
  return call;
}

/* ---- Backward ---- */

static j3d_status queue_loss(const j3d_trainer *trainer, const TrainingView *view,
                             j3d_tensor image_gradient) {
  const j3d_image_loss_call loss = loss_call(trainer, view->width, view->height);
  TRY(queue(trainer, LOSS_PLAN, &loss.head));
  j3d_image_loss_backward_call call = J3D_IMAGE_LOSS_BACKWARD_CALL_INIT;
  call.batch = loss.batch;
  call.channels = loss.channels;
  call.width = loss.width;
  call.height = loss.height;
  call.target_channels_last = loss.target_channels_last;
  call.target_dtype = loss.target_dtype;
  call.padding = loss.padding;
  call.image = loss.image;
  call.target = loss.target;
  call.slopes = loss.slopes;
  call.grad_loss = f32_at(&trainer->control->orders.one, 1, 1);
  call.grad_image = image_gradient;
  return queue(trainer, LOSS_PLAN, &call.head);
}

/* From here on, the step's number on the device counts from 1, as Adam's does. */
static j3d_status queue_record(const j3d_trainer *trainer) {
  Control *control = trainer->control;
  j3d_record_step_call call = J3D_RECORD_STEP_CALL_INIT;
  call.loss = f32_at(&control->loss, 1, 1);
  call.pairs = i64_column(&control->pairs, 2);
  call.step = step_number(trainer);
  call.losses = f32_at(control->results.losses, ROUND, 1);
  call.most_pairs = i64_column(&control->results.most_pairs, 1);
  call.skipped = skipped_steps(trainer);
  return queue(trainer, STEP_PLAN, &call.head);
}

static j3d_status queue_activation_backward(const j3d_trainer *trainer, const j3d_splat_args *args) {
  j3d_activate_backward_call call = J3D_ACTIVATE_BACKWARD_CALL_INIT;
  call.opacity_penalty = trainer->recipe.penalty / (double)trainer->count;
  call.scale_penalty = call.opacity_penalty / (3 * trainer->extent);
  call.scales = args->scales;
  call.opacities = args->opacities;
  call.grad_scales = call.grad_log_scales = part_of(trainer, GRADIENTS, LOG_SCALES);
  call.grad_opacities = call.grad_logit_opacities = part_of(trainer, GRADIENTS, LOGIT_OPACITIES);
  return queue(trainer, STEP_PLAN, &call.head);
}

static j3d_status queue_backward(const j3d_trainer *trainer, const j3d_splat_args *args,
                                 j3d_tensor image_gradient) {
  const Recipe *recipe = &trainer->recipe;
  const bool keeps_statistics = !recipe->relocates && trainer->step < recipe->refine_before;
  j3d_densify_tally_call tally = J3D_DENSIFY_TALLY_CALL_INIT;
  tally.width = args->width;
  tally.height = args->height;
  tally.radii = visibility(trainer);
  tally.screen_gradients = f32_at(trainer->screen_gradients.data, trainer->count, 2);
  tally.statistics = f32_at(trainer->statistics.data, trainer->count, 2);
  tally.skip = skipped_steps(trainer);
  j3d_splat_gradients gradients = {.size = sizeof gradients,
                                   .image = image_gradient,
                                   .means = part_of(trainer, GRADIENTS, MEANS),
                                   .scales = part_of(trainer, GRADIENTS, LOG_SCALES),
                                   .quats = part_of(trainer, GRADIENTS, QUATS),
                                   .opacities = part_of(trainer, GRADIENTS, LOGIT_OPACITIES),
                                   .sh = part_of(trainer, GRADIENTS, SH_CONSTANT)};
  if (keeps_statistics)
    *(recipe->has_absolute_gradient ? &gradients.abs_means2d : &gradients.means2d) = tally.screen_gradients;
  TRY(j3d_splat_backward(trainer->rasterizer, args, &gradients, trainer->stream));
  TRY(queue_activation_backward(trainer, args));
  return keeps_statistics ? queue(trainer, DENSIFY_PLAN, &tally.head) : J3D_OK;
}

static j3d_tensor stepped_rows(const j3d_trainer *trainer) {
  return trainer->recipe.steps_visible_only ? visibility(trainer) : (j3d_tensor){0};
}

/* Before the means move. */
static j3d_status queue_harmonics_adam(const j3d_trainer *trainer) {
  const Settings *settings = &trainer->control->settings;
  j3d_adam_harmonics_call call = J3D_ADAM_HARMONICS_CALL_INIT;
  call.degree = active_degree(trainer);
  call.parameters = part_of(trainer, PARAMETERS, SH_REST);
  call.exp_avg = part_of(trainer, FIRST_MOMENTS, SH_REST);
  call.exp_avg_sq = part_of(trainer, SECOND_MOMENTS, SH_REST);
  call.means = part_of(trainer, PARAMETERS, MEANS);
  call.position = f32_at(settings->camera.position, 1, 3);
  call.grad_constant = part_of(trainer, GRADIENTS, SH_CONSTANT);
  call.rates = f32_at(&settings->rates[SH_REST], 1, 1);
  call.epsilon = ADAM_EPSILON;
  call.device_step = step_number(trainer);
  call.skip = skipped_steps(trainer);
  call.visible_dtype = J3D_I32;
  call.visible = stepped_rows(trainer);
  return call.degree ? queue(trainer, ADAM_PLAN, &call.head) : J3D_OK;
}

static j3d_status queue_adam(const j3d_trainer *trainer) {
  const int64_t parts = SH_REST; /* those before it */
  j3d_tensor columns[SETS][PARTS];
  for (Set set = 0; set < SETS; set++)
    for (Part part = 0; part < parts; part++)
      columns[set][part] =
          f32_at(trainer->sets[set][part].data, trainer->count * part_width(trainer->sh_degree, part), 1);
  j3d_adam_call call = J3D_ADAM_CALL_INIT;
  call.parameters = (j3d_tensor_list){columns[PARAMETERS], parts};
  call.gradients = (j3d_tensor_list){columns[GRADIENTS], parts};
  call.exp_avg = (j3d_tensor_list){columns[FIRST_MOMENTS], parts};
  call.exp_avg_sq = (j3d_tensor_list){columns[SECOND_MOMENTS], parts};
  call.rates = f32_at(trainer->control->settings.rates, parts, 1);
  call.epsilon = ADAM_EPSILON;
  call.device_step = step_number(trainer);
  call.skip = skipped_steps(trainer);
  call.visible_dtype = J3D_I32;
  call.visible = stepped_rows(trainer);
  return queue(trainer, ADAM_PLAN, &call.head);
}

/* ---- Whole steps ---- */

static j3d_status queue_step(const j3d_trainer *trainer, const TrainingView *view) {
  const j3d_splat_args args = rasterizer_args(trainer, view->width, view->height);
  const j3d_tensor image_gradient = f32_at(trainer->image_gradient.data, args.image.rows, args.image.cols);
  TRY(queue_beginning(trainer, view));
  TRY(queue_activation(trainer));
  TRY(j3d_splat_forward(trainer->rasterizer, &args, trainer->stream));
  TRY(queue_loss(trainer, view, image_gradient));
  TRY(queue_record(trainer));
  TRY(queue_backward(trainer, &args, image_gradient));
  TRY(queue_harmonics_adam(trainer));
  TRY(queue_adam(trainer));
  return trainer->recipe.relocates ? queue_noise(trainer) : J3D_OK;
}

static j3d_status capture(const j3d_trainer *trainer, TrainingView *view) {
  TRY(j3d_capture_begin(trainer->context, trainer->stream));
  const j3d_status queued = queue_step(trainer, view);
  const j3d_status ended = j3d_capture_end(trainer->context, trainer->stream, &view->graph);
  return queued ?: ended;
}

static Settings settings_of(const j3d_trainer *trainer, const TrainingView *view, int32_t step) {
  Settings settings = {.camera = view->camera};
  Random random = random_for(trainer, FOR_BACKGROUND, step);
  for (int channel = 0; channel < 3; channel++)
    settings.background[channel] =
        view->is_opaque ? trainer->background[channel] : (float)random_unit(&random);
  for (Part part = 0; part < PARTS; part++)
    settings.rates[part] =
        (float)(recipe_rate(&trainer->recipe, part, step) * (part == MEANS ? trainer->extent : 1));
  return settings;
}

j3d_status prepare_steps(j3d_trainer *trainer, int32_t end) {
  TRY(reserve_rasterizer(trainer));
  for (int32_t step = trainer->step; step < end; step++) {
    TrainingView *first = &trainer->views[view_of_step(trainer, step)->first_of_size];
    if (!first->graph)
      TRY(capture(trainer, first));
  }
  return J3D_OK;
}

static j3d_status take_results(j3d_trainer *trainer, int32_t end) {
  struct Results results;
  TRY(j3d_download(trainer->context, &results, &trainer->control->results, sizeof results, trainer->stream));
  for (; trainer->step < end - results.skipped; trainer->step++)
    if (!isfinite(trainer->losses[trainer->step] = results.losses[trainer->step % ROUND]))
      return FAIL(J3D_ERROR_DATA, "the loss of step %d is not finite", trainer->step);
  trainer->overflowed_steps += results.skipped > 0;
  return expect_pairs(trainer, results.most_pairs);
}

j3d_status take_steps(j3d_trainer *trainer, int32_t end) {
  struct Orders orders = {.step = trainer->step, .one = 1};
  j3d_graph graphs[ROUND] = {0};
  for (int32_t step = trainer->step; step < end; step++) {
    const TrainingView *view = view_of_step(trainer, step);
    graphs[step % ROUND] = trainer->views[view->first_of_size].graph;
    orders.schedule[step % ROUND] = settings_of(trainer, view, step);
    orders.starts[step % ROUND] = view->start;
  }
  TRY(j3d_fill(trainer->context, &trainer->control->results, 0, sizeof(struct Results), trainer->stream));
  TRY(j3d_upload(trainer->context, &trainer->control->orders, &orders, sizeof orders, trainer->stream));
  for (int32_t step = trainer->step; step < end; step++)
    TRY(j3d_graph_launch(trainer->context, graphs[step % ROUND], trainer->stream));
  return take_results(trainer, end);
}
