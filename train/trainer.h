/* A trainer's state, and what its files share. It reaches operators only through the public API. */
#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/jit3d.h>

#include "base/status.h"
#include "reference/random.h"
#include "train/recipe.h"

/* Each is a tensor for every part. */
typedef enum { PARAMETERS, FIRST_MOMENTS, SECOND_MOMENTS, GRADIENTS, SETS } Set;

typedef enum { STEP_PLAN, DENSIFY_PLAN, LOSS_PLAN, ADAM_PLAN, MCMC_PLAN, PLANS } PlanName;

/* What differs from step to step. begin_step wants the background first. */
typedef struct {
  float background[3], unused;
  j3d_splat_camera camera;
  float rates[PARTS];
  float padding[2];
} Settings;

/* The small tensors, as they lie on the device. A step's row is its number modulo ROUND. */
typedef struct {
  struct Orders { /* uploaded before a run of steps */
    Settings schedule[ROUND];
    int64_t starts[ROUND];
    int32_t step;
    float one;
  } orders;
  struct Results { /* downloaded after it */
    int64_t most_pairs;
    int32_t skipped; /* the steps from the first whose pairs overflowed */
    float losses[ROUND];
  } results;
  Settings settings;
  j3d_splat_pairs pairs;
  float loss, ssim, mse;
  int32_t count;
} Control;

typedef struct {
  j3d_splat_camera camera;
  int32_t width, height;
  int64_t start; /* of its pixels among all */
  bool is_opaque;
  int64_t first_of_size; /* the view whose graph it shares */
  j3d_graph graph;       /* or NULL */
} TrainingView;

struct j3d_trainer {
  j3d_context *context;
  j3d_stream stream;
  j3d_train_strategy strategy;
  Recipe recipe;
  int32_t sh_degree, first_sh_degree, seed;
  float background[3];
  double centre[3], extent, stride; /* of the cameras: see views.c */

  TrainingView *views;
  int64_t view_count;
  uint64_t views_hash;
  int64_t *order, epoch; /* of the views in that pass over them */
  j3d_buffer photos;
  bool are_photos_on_host;

  int32_t step;
  float *losses;
  int64_t count, most_pairs, overflowed_steps;
  bool is_short_of_memory, has_failed;

  j3d_operation_plan *plans[PLANS];
  j3d_splat_plan *rasterizer;
  int64_t rasterizer_size;
  int32_t rasterizer_degree;

  Control *control;
  /* These have room for `capacity` Gaussians, */
  int64_t capacity;
  j3d_buffer sets[SETS][PARTS], statistics, scales, opacities, radii, screen_gradients, origins;
  /* and these for an image of this size. */
  int32_t width, height;
  j3d_buffer image, image_gradient, target, slopes;
  int64_t pair_capacity;
  j3d_buffer state, workspace;
};

static inline j3d_tensor f32_at(const void *data, int64_t rows, int64_t cols) {
  return (j3d_tensor){.data = (void *)data, .dtype = J3D_F32, .rows = rows, .cols = cols};
}

static inline j3d_tensor i32_at(const void *data, int64_t rows, int64_t cols) {
  return (j3d_tensor){.data = (void *)data, .dtype = J3D_I32, .rows = rows, .cols = cols};
}

static inline int64_t part_width(int32_t sh_degree, Part part) {
  static const int64_t WIDTHS[] = {
      [MEANS] = 3, [LOG_SCALES] = 3, [QUATS] = 4, [LOGIT_OPACITIES] = 1, [SH_CONSTANT] = 3};
  return part == SH_REST ? (int64_t)3 * sh_degree * (sh_degree + 2) : WIDTHS[part];
}

static inline size_t part_bytes(const j3d_trainer *trainer, Part part, int64_t rows) {
  return sizeof(float) * rows * part_width(trainer->sh_degree, part);
}

static inline j3d_tensor part_of(const j3d_trainer *trainer, Set set, Part part) {
  return f32_at(trainer->sets[set][part].data, trainer->count, part_width(trainer->sh_degree, part));
}

static inline j3d_tensor step_number(const j3d_trainer *trainer) {
  return i32_at(&trainer->control->orders.step, 1, 1);
}

/* The `skip` of every call in a step that changes what is trained. */
static inline j3d_tensor skipped_steps(const j3d_trainer *trainer) {
  return i32_at(&trainer->control->results.skipped, 1, 1);
}

static inline int32_t active_degree(const j3d_trainer *trainer) {
  const int32_t rises = trainer->step / trainer->recipe.steps_a_degree;
  return (int32_t)min_i64(trainer->first_sh_degree + rises, trainer->sh_degree);
}

static inline double logit(double opacity) { return log(opacity / (1 - opacity)); }

/* Every draw follows from the seed and its occasion, so a checkpoint needs no generator's state. */
typedef enum { FOR_ORDER, FOR_BACKGROUND, FOR_REFINING, FOR_NOISE } Purpose;

static inline Random random_for(const j3d_trainer *trainer, Purpose purpose, int64_t occasion) {
  return (Random){random_bits(&(Random){(uint64_t)trainer->seed << 32 | (uint64_t)purpose << 28 | occasion})};
}

static inline int32_t seed_for(const j3d_trainer *trainer, Purpose purpose, int64_t occasion) {
  return (int32_t)(random_for(trainer, purpose, occasion).state >> 33);
}

/* ---- memory.c. Each only grows, and on failure leaves all as it was. ---- */

/* The first `kept_bytes` stay as they are. */
j3d_status reserve(j3d_trainer *trainer, j3d_buffer *buffer, size_t bytes, size_t kept_bytes);
/* With what rendering that many needs. It keeps the present Gaussians. */
j3d_status reserve_gaussians(j3d_trainer *trainer, int64_t capacity);
j3d_status reserve_images(j3d_trainer *trainer, int32_t width, int32_t height);
/* Brings the rasterizer's plan and buffers up to the degree, the count and the pairs seen so far. */
j3d_status reserve_rasterizer(j3d_trainer *trainer);
/* For this many Gaussians and, with a margin, pairs. */
j3d_status reserve_for_rendering(j3d_trainer *trainer, int64_t gaussians, int64_t pairs);
/* The next reserve_rasterizer makes room for these. */
j3d_status expect_pairs(j3d_trainer *trainer, int64_t pairs);
void free_memory(j3d_trainer *trainer);

/* A graph holds addresses, sizes and kernels, so this follows a change of any. */
void forget_graphs(j3d_trainer *trainer);

/* For a call outside the graphs: lends it the workspace, and queues it. */
j3d_status run_operator(j3d_trainer *trainer, const j3d_operation_plan *plan, j3d_call *call);

/* ---- views.c ---- */

j3d_status check_photo(const j3d_photo *photo);
j3d_status take_photos(j3d_trainer *trainer, const j3d_photo *photos, int64_t count);
float near_plane(const j3d_trainer *trainer);
TrainingView *view_of_step(j3d_trainer *trainer, int32_t step);

/* ---- start.c and checkpoint.c ---- */

j3d_status start_from_points(j3d_trainer *trainer, const float *points, const float *colours, int64_t count);
j3d_status start_from_scene(j3d_trainer *trainer, const j3d_train_scene *scene, int64_t count);
j3d_status start_from_checkpoint(j3d_trainer *trainer, const void *checkpoint, size_t bytes);
size_t checkpoint_bytes(const j3d_trainer *trainer);
j3d_status checkpoint_write(const j3d_trainer *trainer, void *checkpoint);

/* ---- step.c ---- */

j3d_status queue_activation(const j3d_trainer *trainer);
j3d_splat_args rasterizer_args(const j3d_trainer *trainer, int32_t width, int32_t height);
j3d_image_loss_call loss_call(const j3d_trainer *trainer, int32_t width, int32_t height);

/* Makes the memory and the graphs of the steps before `end`, which is within the present round. */
j3d_status prepare_steps(j3d_trainer *trainer, int32_t end);
/* Takes those steps, or the ones before the first whose pairs overflow. */
j3d_status take_steps(j3d_trainer *trainer, int32_t end);

/* ---- evaluate.c ---- */

/* Into `image`, with the pairs that it needs. It waits. */
j3d_status render_view(j3d_trainer *trainer, const j3d_splat_camera *camera, int32_t width, int32_t height);
j3d_status evaluate(j3d_trainer *trainer, const j3d_photo *photo, j3d_train_score *score);
j3d_status export_scene(j3d_trainer *trainer, const j3d_train_scene *scene);

/* ---- refine.c and mcmc.c ---- */

/* Whatever the recipe does after this many steps. */
j3d_status refine(j3d_trainer *trainer);
/* The most Gaussians, up to `wanted`, that the recipe and the memory allow. It reserves them. */
j3d_status make_room(j3d_trainer *trainer, int64_t wanted, int64_t *room);
/* Replaces a set by the `rows` that `origins` lists. The gradients are lost. */
j3d_status gather_set(j3d_trainer *trainer, Set set, int64_t rows);

j3d_status relocate(j3d_trainer *trainer);
j3d_status queue_noise(const j3d_trainer *trainer);
